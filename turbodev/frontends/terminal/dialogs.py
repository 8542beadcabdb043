"""The state of a question or a picker while it waits in the live area."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rich.console import Group, RenderableType
from rich.text import Text

from turbodev.frontends.terminal.drawing import cut, text
from turbodev.frontends.terminal.screen import filtered

_SETTLE_SECONDS = 0.3  # no one reads a question faster, so an earlier key was meant for before
_PICKER_ROWS = 8


@dataclass
class Dialog:
    """By itself, a question that takes a line of text."""

    title: str
    answer: asyncio.Future[str | None] = field(default_factory=asyncio.Future, kw_only=True)

    def settle(self, value: str | None) -> None:
        if not self.answer.done():
            self.answer.set_result(value)

    def draw(self, typed: str) -> RenderableType:
        return text(self.title, "bold")


@dataclass
class Choice(Dialog):
    choices: Mapping[str, str]
    deaf_until: float = field(default_factory=lambda: time.monotonic() + _SETTLE_SECONDS)
    drafting: bool = False  # letters of a message that is being typed are not answers

    def typed(self, draft: str) -> None:
        self.drafting, self.deaf_until = bool(draft), time.monotonic() + _SETTLE_SECONDS

    @property
    def listening(self) -> bool:
        return not self.drafting and time.monotonic() >= self.deaf_until

    def draw(self, typed: str) -> RenderableType:
        if self.drafting:
            return text("A question waits. Send your message (Enter) or erase it (Ctrl-U).", "bold")
        if not self.listening:
            return Text("…", style="dim")
        rows = (
            Text.assemble("  ", (key, "bold cyan"), "  ", text(label))
            for key, label in self.choices.items()
        )
        return Group(text(self.title, "bold"), *rows)


@dataclass
class Picker(Dialog):
    rows: Sequence[tuple[str, str]]
    place: int = 0

    def selected(self, typed: str) -> str | None:
        rows = filtered(self.rows, typed)
        return rows[self.place % len(rows)][0] if rows else None

    def draw(self, typed: str) -> RenderableType:
        rows = filtered(self.rows, typed)
        place = self.place % max(1, len(rows))
        first = max(0, min(place - _PICKER_ROWS // 2, len(rows) - _PICKER_ROWS))
        shown = [
            cut(f"❯ {label}", "bold cyan") if number == place else cut(f"  {label}")
            for number, (_, label) in enumerate(rows[first : first + _PICKER_ROWS], first)
        ]
        hint = f"{len(rows)} of {len(self.rows)} · type to filter, ↑↓ to move, Enter to pick, Esc"
        return Group(cut(self.title, "bold"), *shown, cut(hint, "dim"))
