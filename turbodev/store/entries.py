"""The entries of a session's log. Their fields are the stored format: see docs/store.md."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from turbodev.messages import Json, ToolCall, compact_json
from turbodev.text import unicode


@dataclass(frozen=True, kw_only=True)
class Entry:
    seq: int = 0  # its place in the log, and its id for `recall`


@dataclass(frozen=True)
class User(Entry):
    text: str
    attached: str = ""
    # "request" opens a turn, "aside" was typed during one, "shell" is the output of !command
    origin: Literal["request", "aside", "shell"] = "request"

    @property
    def content(self) -> str:
        return "\n\n".join(filter(None, (self.text, self.attached)))


@dataclass(frozen=True)
class Assistant(Entry):
    text: str
    calls: tuple[ToolCall, ...] = ()
    passback: Json = field(default_factory=dict)
    model: str = ""
    hidden: int = 0  # tokens of reasoning that `passback` holds in encrypted form


@dataclass(frozen=True)
class Result(Entry):
    call_id: str
    text: str
    outcome: str = ""
    failed: bool = False
    file: str = ""  # the file that was read or changed
    complete: bool = False  # the text is that whole file


@dataclass(frozen=True)
class Note(Entry):
    """Text that outlives every compaction word for word. An empty one withdraws its name."""

    kind: Literal["pin", "skill", "rule"]
    name: str
    text: str


@dataclass(frozen=True)
class Fold(Entry):
    upto: int  # tool steps that begin at or before this entry are one line each
    files: str  # the text of files that stays in view
    deep: bool  # `files` replaces that of all earlier folds


@dataclass(frozen=True)
class Compaction(Entry):
    keep_from: int  # entries before this one are out of the window
    record: str  # what stands in for them
    summary: str = ""
    notes: tuple[Note, ...] = ()
    past: tuple[str, ...] = ()  # earlier user messages
    current: tuple[User, ...] = ()
    latest: str = ""  # the newest step, where it was too large to keep as it was
    files_read: tuple[str, ...] = ()
    files_changed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Clear(Entry):
    pass


@dataclass(frozen=True)
class Revert(Entry):
    spans: tuple[tuple[int, int], ...]  # first and last of each run of entries taken back


KINDS: dict[str, type[Entry]] = {
    kind.__name__.lower(): kind
    for kind in (User, Assistant, Result, Note, Fold, Compaction, Clear, Revert)
}
_NESTED: dict[str, Any] = {"calls": ToolCall, "notes": Note, "current": User}


def kind_of(entry: Entry) -> str:
    return type(entry).__name__.lower()


def as_json(item: Any) -> Json:
    data = {part.name: getattr(item, part.name) for part in fields(item)}
    return data | {key: [as_json(inner) for inner in data[key]] for key in _NESTED if key in data}


def encode(entry: Entry) -> str:
    return unicode(compact_json(as_json(entry)))


def decode(kind: str, text: str) -> Entry:
    data = json.loads(text)
    for key, value in data.items():
        if key in _NESTED:
            data[key] = tuple(_NESTED[key](**inner) for inner in value)
        elif isinstance(value, list):
            data[key] = tuple(tuple(inner) if key == "spans" else inner for inner in value)
    return KINDS[kind](**data)
