"""The one report that the toolbar, /context, the JSON result and the trigger all read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from turbodev import figures
from turbodev.context.window import Window
from turbodev.result import ContextFigures

CATEGORIES = {
    "system_prompt": "System prompt",
    "tool_definitions": "Tool definitions",
    "mcp_tools": "MCP tools",
    "rules": "Rules",
    "skills": "Skills",
    "messages": "Messages",
}
_SHORT = dict(
    zip(CATEGORIES, ("system", "tools", "MCP", "rules", "skills", "messages"), strict=True)
)


@dataclass(frozen=True)
class Row:
    category: str
    label: str
    tokens: int


@dataclass(frozen=True)
class Report:
    window: Window
    categories: dict[str, int]
    margin: int  # how much the estimated part may well be short

    @property
    def used(self) -> int:
        return sum(self.categories.values())

    @property
    def fixed(self) -> int:
        """What no compaction can remove."""
        return self.used - self.categories["messages"]

    @property
    def percent(self) -> int:
        return figures.share(self.used, self.window.size)

    @property
    def available(self) -> int:
        return max(0, self.window.size - self.used - self.window.reserved)

    @property
    def free(self) -> int:
        """What a reply can safely use."""
        return self.window.size - self.used - self.margin - 16 - self.window.size // 200

    @property
    def trigger(self) -> int:
        """The compaction point, moved up where it would leave no room above the fixed part."""
        window = self.window
        least = min(self.fixed + min(window.size // 5, 4000), window.size - window.reserved)
        return max(window.compact_at, least)

    @property
    def room(self) -> int:
        """For messages, between two compactions."""
        return max(0, min(self.trigger, self.window.size - self.window.least_output) - self.fixed)

    @property
    def colour(self) -> Literal["green", "yellow", "red"]:
        if self.used * 4 > self.window.size * 3 or self.used > self.window.notice_at:
            return "red"
        return "yellow" if self.used * 2 >= self.window.size else "green"

    @property
    def fill(self) -> str:
        size = figures.tokens(self.window.size) + "?" * self.window.guessed
        return f"{figures.tokens(self.used)}/{size} {self.percent}%"

    @property
    def breakdown(self) -> str:
        parts = (f"{_SHORT[name]} {figures.tokens(n)}" for name, n in self.categories.items() if n)
        return ", ".join(parts)

    def as_figures(self) -> ContextFigures:
        window = self.window
        return ContextFigures(
            self.used, window.size, self.percent, window.reserved, self.available, self.categories
        )
