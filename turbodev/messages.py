"""What is sent to a model, and what comes back."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

Json = dict[str, Any]
Purpose = Literal["chat", "summary", "subagent"]


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # always a JSON object, so that the call can be sent back
    flaw: str = ""  # why the call must not run
    passback: Json = field(default_factory=dict)  # fields that the provider demands back

    @cached_property
    def args(self) -> Json:
        parsed: Json = json.loads(self.arguments)
        return parsed

    @property
    def subject(self) -> str:
        """The argument that best says what the call is about."""
        names = ("command", "pattern", "path", "glob", "query", "prompt", "name", "tool", "id")
        fallback = self.arguments if self.args else ""
        return next((str(self.args[name]) for name in names if self.args.get(name)), fallback)


@dataclass(frozen=True, eq=False)  # hashed by identity, so that its encoding can be cached
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    passback: Json = field(default_factory=dict)  # reasoning, for `model` alone
    model: str = ""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json

    @cached_property
    def definition(self) -> str:
        function = {"name": self.name, "description": self.description}
        return compact_json(
            {"type": "function", "function": function | {"parameters": self.parameters}}
        )


@dataclass(frozen=True)
class Usage:
    input: int = 0  # the whole prompt: cached and written tokens are parts of it
    cached: int = 0
    cache_write: int = 0
    output: int = 0  # reasoning is a part of it
    reasoning: int = 0
    cost: Decimal | None = None  # as the provider reported it


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    max_output: int
    purpose: Purpose
    session: str
    effort: str | None = None
    keep_cached: tuple[int, ...] = ()  # messages that end a prefix worth caching
    long_cache: bool = False


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    passback: Json = field(default_factory=dict)
    cut_off: bool = False
    usage: Usage | None = None
