"""Runs matcher.py, and ends it when its time is up or the turn is cancelled."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

from turbodev.errors import ToolError
from turbodev.tools.files import matcher
from turbodev.tools.files.matcher import Job, Matches

MOST_SECONDS = 30


async def match(job: Job, project: Path) -> Matches:
    # Neither path may lead to a program or a module that came with the project.
    programs = (f for f in os.get_exec_path() if not Path(f).is_relative_to(project))
    env = {
        "PATH": os.pathsep.join(filter(os.path.isabs, programs)),
        "PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path)),
        "PYTHONUTF8": "1" if sys.getfilesystemencoding() == "utf-8" else "0",
    }
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-S", matcher.__file__),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        env=env,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(MOST_SECONDS):
            answer, errors = await process.communicate(json.dumps(vars(job)).encode())
    except TimeoutError:
        raise ToolError(
            f"The search was stopped after {MOST_SECONDS} s. Narrow the path or the glob, or "
            "simplify the pattern."
        ) from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode == matcher.OUT_OF_MEMORY:
        raise ToolError("The pattern needs too much memory. Simplify it.")
    if process.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"The search failed: {cause or f'exit status {process.returncode}'}")
    matches = Matches(**json.loads(answer))
    if matches.too_slow_on:
        raise ToolError(f"The pattern is too slow on {matches.too_slow_on}. Simplify it.")
    return matches
