"""What a tool is.

To add one, subclass BuiltInTool and list it in builtin/registry.py. docs/architecture.md has an
example.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from turbodev.errors import ToolError
from turbodev.events import FileEdit
from turbodev.messages import Image, Json, ToolSpec
from turbodev.store.entries import Note
from turbodev.store.log import Log
from turbodev.workspace.modes import Effect

# Which permission rules judge an action. A new tool takes one of these, and not its own name:
#   "read" or "edit"  it reads or changes the file in `Action.path`
#   "bash"            it runs the command in `Action.target`
#   NO_PERMISSION     it touches nothing that a rule could guard, so it always runs unasked
# Each of the others belongs to one tool, or to those of MCP servers and of the Python API.
Kind = Literal["read", "edit", "bash", "", "recall", "skill", "task", "mcp", "mcp_search", "tool"]
NO_PERMISSION: Kind = ""


class FileUse(Struct, frozen=True):
    """Which text of which file a call showed or changed."""

    name: str  # from the working folder, as the model would write it
    changed: bool = False
    complete: bool = False  # the result's text is the whole file
    lines: tuple[int, int] | None = None  # the first and the last, where a part was shown
    digest: str = ""  # of the whole file as the call left it; empty for a very large one


class Output(Struct, frozen=True):
    """What a call gave."""

    text: str  # for the model
    outcome: str = ""  # a few words for the screen, and for the step once it is folded
    failed: bool = False
    file: FileUse | None = None
    diff: str = ""  # for the screen
    notes: tuple[Note, ...] = ()  # instructions that now stay in view, such as a skill's
    images: tuple[Image, ...] = ()  # for the model, after the text; see turbodev/images.py
    exit_status: int | None = None  # of a command that ran to its end
    edit: FileEdit | None = None  # for an editor's own diff


class Scope(Struct, frozen=True):
    """What a running call may use."""

    log: Log  # of the conversation that made the call, which may be a subagent's
    unclipped_bytes: int  # so much output surely reaches the model whole
    progress: Callable[[str], None]  # shows the end of the output so far


class Action(Struct, frozen=True):
    """A call that has been understood but has touched nothing yet."""

    kind: Kind
    target: str  # the path or the command, as the model wrote it
    run: Callable[[Scope], Awaitable[Output]]
    path: Path | None = None  # where the target really is; `files.locating.locate` finds it
    title: str = ""  # these three are shown when the call needs approval
    preview: Callable[[], str] = str
    style: Literal["diff", "bash", "json"] = "json"
    cwd: Path | None = None  # where a command runs, if not in the working folder
    outside: bool = False  # a command that is to run outside the session's sandbox
    previewed_edit: Callable[[], FileEdit | None] = lambda: None  # what `preview` has shown


class Arguments:
    """A call's arguments. Small models quote numbers and booleans, so those are accepted."""

    def __init__(self, values: Json) -> None:
        self.values = values

    def text(self, name: str, default: str | None = None) -> str:
        value = self.values.get(name)
        value = default if value is None else value
        if not isinstance(value, str):
            raise ToolError(f"`{name}` is needed, as a string.")
        return value

    def number(self, name: str, default: int) -> int:
        value = self.values.get(name)
        try:
            return default if value in (None, "") else min(10**12, max(0, int(float(str(value)))))
        except (ValueError, OverflowError):
            raise ToolError(f"`{name}` must be a number.") from None

    def flag(self, name: str) -> bool:
        return str(self.values.get(name)).lower() in ("true", "1")


class Tool(ABC):
    """Something that the model can call. The attributes are all that the core knows about it."""

    spec: ToolSpec  # see `spec` below
    effect: Effect  # "read", "edit" or "run": it decides which modes offer the tool
    subject: tuple[str, ...] = ()  # the first of these arguments that is given names the call
    long_output: bool = False  # its output is usually wanted whole, so it is clipped later
    parallel: bool = False  # neighbouring calls of it may run at the same time

    @property
    def is_available(self) -> bool:
        """False leaves the tool out, as when there is nothing for it to work on."""
        return True

    @abstractmethod
    def prepare(self, args: Arguments) -> Action:
        """Checks the arguments and touches nothing. A ToolError goes to the model as the result."""


def spec(name: str, description: str, required: str, /, **parameters: str) -> ToolSpec:
    """A tool's definition. `required` names parameters, with spaces between them.

    Each parameter is written "type" or "type: description", with a type of JSON Schema.
    """
    properties = {}
    for key, written in parameters.items():
        kind, _, about = written.partition(": ")
        properties[key] = {"type": kind} | ({"description": about} if about else {})
    schema: Json = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required.split()
    return ToolSpec(name, description, schema)
