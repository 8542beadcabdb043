"""The figures of a window."""

from __future__ import annotations

from dataclasses import dataclass

from turbodev.config.settings import DEFAULT_LIMIT, Settings
from turbodev.providers.base import ModelInfo

SMALLEST_FOR_TOOLS = 4000
_USUAL_COMPACT_TOKENS = 190_000
_TRUNCATING_PERCENT = 75  # a server that cuts silently gives no second chance


@dataclass(frozen=True)
class Window:
    size: int
    reserved: int
    compact_at: int
    notice_at: int
    max_output: int
    guessed: bool

    @property
    def least_output(self) -> int:
        """A request that leaves less than this for its reply is not worth sending."""
        return min(self.max_output, max(64, self.size // 32), 1024)


def window_for(info: ModelInfo, settings: Settings) -> Window:
    size, guessed = min(info.window, settings.limit or info.window), info.guessed
    if guessed and settings.limit not in (0, DEFAULT_LIMIT):
        size, guessed = settings.limit, False  # the user knows better than a guess
    percent = min(settings.compact_percent, _TRUNCATING_PERCENT if info.truncates else 100)
    scaled = _USUAL_COMPACT_TOKENS * max(size, DEFAULT_LIMIT) // DEFAULT_LIMIT
    compact_at = min(size * percent // 100, settings.compact_tokens or scaled)
    return Window(
        size,
        min(settings.reserve, size * 15 // 100),
        compact_at,
        max(compact_at - size // 10, compact_at // 2),
        min(settings.max_output, info.max_output or size),
        guessed,
    )
