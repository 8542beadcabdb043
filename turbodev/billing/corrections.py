"""Replacing estimates in the ledger by what the provider really charged, where it can tell."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from turbodev.errors import StoreError
from turbodev.providers.base import Provider
from turbodev.store.ledger import Ledger

_PAUSES_SECONDS = (0, 1, 3, 10, 30, 60)  # the provider needs a while to settle a call
_HURRIED_SECONDS = 2


class Corrections:
    """Asks in the background. What is left at exit waits for the next run."""

    def __init__(self, provider: Provider, ledger: Ledger) -> None:
        self._providers, self._ledger = {provider}, ledger
        self._task: asyncio.Task[None] | None = None

    def also_ask(self, provider: Provider) -> None:
        # This makes a new set, since `_ask` may be going through the old one.
        self._providers = self._providers | {provider}

    def start(self) -> None:
        if self._task:
            self._task.cancel()
        if self._ledger.to_correct():
            self._task = asyncio.create_task(self._keep_asking())

    async def hurry(self) -> None:
        """Asks now and waits a moment, for when estimates stand in the way of a call."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ask(), _HURRIED_SECONDS)

    async def _keep_asking(self) -> None:
        with suppress(StoreError):  # the next entry in the log reports it
            for pause in _PAUSES_SECONDS:
                await asyncio.sleep(pause)
                await self._ask()

    async def _ask(self) -> None:
        for row, generation in self._ledger.to_correct():
            for provider in self._providers:
                if usage := await provider.final_usage(generation):
                    self._ledger.book(row, usage, usage.cost)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
