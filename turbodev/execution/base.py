"""Where commands run: the interface, and the place that confines nothing."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from turbodev import paths
from turbodev.execution.processes import Keeper, Process, Program


class Place(Protocol):
    """Somewhere to run programs: this machine as it is, or a sandbox."""

    @property
    def log_folder(self) -> Path:
        """A folder for logs that programs here can read."""

    async def start(self, program: Program) -> Process: ...

    def review(self, output: str, failed: bool) -> list[str]:
        """Called after each command. Says what the place kept it from doing."""

    async def close(self) -> None:
        """Ends all that still runs."""


class Unconfined(Keeper):
    """Programs run as the user, and can do all that the user can."""

    @property
    def log_folder(self) -> Path:
        return paths.log_dir()

    def review(self, output: str, failed: bool) -> list[str]:
        return []
