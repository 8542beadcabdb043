"""What the core tells a front end, and what it asks of one. The core never prints."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Protocol

from turbodev import figures
from turbodev.messages import Purpose, ToolCall, Usage
from turbodev.text import count_of


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class Heard:
    """A message that was typed during the turn has joined it."""

    text: str


@dataclass(frozen=True)
class Activity:
    """What is being waited for."""

    label: str


@dataclass(frozen=True)
class ToolStarted:
    call: ToolCall


@dataclass(frozen=True)
class ToolProgress:
    call: ToolCall
    tail: str


@dataclass(frozen=True)
class ToolFinished:
    call: ToolCall
    text: str  # as the model gets it
    outcome: str
    failed: bool
    diff: str = ""


@dataclass(frozen=True)
class Booked:
    purpose: Purpose
    model: str
    usage: Usage
    cost: Decimal | None
    estimated: bool


@dataclass(frozen=True)
class Folded:
    steps: int
    before: int
    after: int

    def __str__(self) -> str:
        sizes = f"{figures.tokens(self.before)} → {figures.tokens(self.after)}"
        return f"Folded {count_of(self.steps, 'old step')}: {sizes}"


@dataclass(frozen=True)
class Compacted:
    method: Literal["summary", "drop"]
    before: int
    after: int
    cost: Decimal | None

    def __str__(self) -> str:
        what = "Compacted" if self.method == "summary" else "Dropped the oldest steps"
        sizes = f"{figures.tokens(self.before)} → {figures.tokens(self.after)}"
        return f"{what}: {sizes}, {figures.money(self.cost)}"


@dataclass(frozen=True)
class Notice:
    text: str


Event = (
    Text | Reasoning | Heard | Activity | ToolStarted | ToolProgress | ToolFinished
    | Booked | Folded | Compacted | Notice
)  # fmt: skip


@dataclass(frozen=True)
class Approval:
    call: ToolCall
    title: str
    preview: str
    style: Literal["diff", "bash", "json"]
    reason: str = ""  # why this asks although such calls may be allowed
    rules: tuple[str, ...] = ()  # what "always" would save


@dataclass(frozen=True)
class Answer:
    choice: Literal["once", "always", "edits", "no"]
    reason: str = ""


class Frontend(Protocol):
    def emit(self, event: Event) -> None: ...

    async def approve(self, approval: Approval) -> Answer | None:
        """None when there is no one to ask."""
