"""Ending in good order when the system says so, so that no command outlives turbodev."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
ENDING = (signal.SIGTERM, signal.SIGHUP)


async def until_signal(
    work: Coroutine[Any, Any, T], signals: tuple[int, ...] = (signal.SIGINT, *ENDING)
) -> T | None:
    """The work's result, or None if a signal cancelled it."""
    task, loop = asyncio.create_task(work), asyncio.get_running_loop()
    for number in signals:
        loop.add_signal_handler(number, task.cancel)
    try:
        await asyncio.wait([task])
    finally:
        for number in signals:
            loop.remove_signal_handler(number)
    return None if task.cancelled() else task.result()
