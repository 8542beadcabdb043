"""What a tool is."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from turbodev.errors import ToolError
from turbodev.messages import Json, ToolSpec
from turbodev.store.entries import Note
from turbodev.store.log import Log


@dataclass(frozen=True)
class Output:
    text: str
    outcome: str = ""  # a few words for the screen, and for the step once it is folded
    failed: bool = False
    file: str = ""
    complete: bool = False  # the text is the whole file
    diff: str = ""
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Scope:
    """What a running call may use."""

    log: Log
    room: int  # bytes of output that surely arrive unclipped
    progress: Callable[[str], None]


@dataclass(frozen=True)
class Action:
    """A call that has been understood but has touched nothing yet."""

    kind: str  # the name that permission rules use
    target: str  # as the model wrote it
    run: Callable[[Scope], Awaitable[Output]]
    path: Path | None = None
    title: str = ""
    preview: Callable[[], str] = str
    style: Literal["diff", "bash", "json"] = "json"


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


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    def prepare(self, args: Arguments) -> Action: ...


def spec(name: str, description: str, needs: str, /, **parameters: str) -> ToolSpec:
    """Each parameter is written "type" or "type: description"."""
    properties = {}
    for key, written in parameters.items():
        kind, _, about = written.partition(": ")
        properties[key] = {"type": kind} | ({"description": about} if about else {})
    schema: Json = {"type": "object", "properties": properties}
    return ToolSpec(name, description, schema | ({"required": needs.split()} if needs else {}))
