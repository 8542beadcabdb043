"""Where the tokens of a request come from."""

from __future__ import annotations

from typing import Literal, NamedTuple

SourceKind = Literal[
    "prompt",  # the system prompt and the definitions of the built-in tools
    "mcp",
    "rule",
    "skill",
    "pin",
    "user",
    "reply",
    "file",
    "command",
    "tool",  # the result of any other call
    "input",  # what was piped in or pasted as a picture
    "folded",
    "kept",  # the message that holds the files kept in view; each file in it is a "file"
    "summary",
    "other",
]

_TITLES: dict[SourceKind, str] = {
    "pin": "your pins",
    "user": "your messages",
    "reply": "the model's replies",
    "tool": "tool steps",
    "folded": "folded steps",
    "summary": "summaries",
    "other": "not itemised",
}


class Source(NamedTuple):
    """A file, a command, or a part of the prompt."""

    kind: SourceKind
    name: str = ""  # empty for a kind that has only one source

    @property
    def title(self) -> str:
        return self.name or _TITLES.get(self.kind, self.kind)


class Portion(NamedTuple):
    """A stretch of a request that comes from one source, and its estimated tokens."""

    source: Source
    tokens: float
