"""Running git and gh as the user would: with their settings, hooks and credentials."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path

from turbodev.errors import UsageError
from turbodev.execution.commands import Finished
from turbodev.git import GitError
from turbodev.session.runtime import Runtime

Progress = Callable[[str], None]  # gets the end of the output so far

_MOST_SECONDS = 1800  # a hook may run a whole test suite
_MOST_ERROR_CHARACTERS = 4000


def check_rules(runtime: Runtime, *words: str) -> None:
    """The user's answer stands in for any approval, but a deny rule always holds."""
    command = shlex.join(words)
    verdict = runtime.permissions.judge_own_command(command, [runtime.conversation.mode])
    if verdict.answer == "deny":
        raise UsageError(
            f"turbodev may not run `{command}`: {verdict.reason}. To run it yourself, type "
            f"!{command}"
        )


async def run(runtime: Runtime, folder: Path, script: str, progress: Progress) -> Finished:
    return await runtime.services.shell.outside.run(script, folder, _MOST_SECONDS, progress)


def failure(what_happened: str, finished: Finished, advice: str = "") -> GitError:
    output = finished.output.strip()[-_MOST_ERROR_CHARACTERS:]
    if finished.status is None:
        output += f"\nIt was stopped after {_MOST_SECONDS // 60} minutes."
    return GitError("\n".join(filter(None, (what_happened, output, advice))))
