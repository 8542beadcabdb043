"""What the built-in tools work with."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from turbodev.messages import Json
from turbodev.tools.base import Output, Tool
from turbodev.workspace.project import Workspace

if TYPE_CHECKING:
    from turbodev.execution.shell import Shell

# From the kind of subagent, its prompt and a way to show its progress, to its report.
Spawn = Callable[[str, str, Callable[[str], None]], Awaitable[Output]]


class Kit(Struct, frozen=True):
    """The parts of a session that a tool may use."""

    workspace: Workspace
    shell: Shell
    may_read: Callable[[Path], bool]  # for files that a tool comes across, with no way to ask
    guarded: Callable[[Path, Sequence[str]], set[str]]  # those in a folder that it may not read
    spawn: Spawn | None  # None within a subagent, which starts no others


class BuiltInTool(Tool):
    """A tool that comes with turbodev. registry.py lists them."""

    # Arguments that it takes but does not spend tokens on declaring, each with its type.
    unlisted: tuple[tuple[str, str], ...] = ()

    def __init__(self, kit: Kit) -> None:
        self.kit = kit

    def with_real_paths(self, args: Json) -> Json:
        """In a sandbox, the model's /tmp is the one that its commands see."""
        if not (sandbox := self.kit.shell.sandbox):
            return args
        given = (name for name in ("path", "cwd") if isinstance(args.get(name), str))
        return args | {name: sandbox.seen_from_outside(args[name]) for name in given}
