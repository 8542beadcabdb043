"""The figures of a window."""

from __future__ import annotations

from msgspec import Struct

from turbodev.config.settings import DEFAULT_LIMIT, Settings
from turbodev.providers.base import ModelInfo

SMALLEST_FOR_TOOLS = 4000
_USUAL_COMPACT_TOKENS = 190_000  # with the default limit; it grows in step with a higher one
_MOST_RESERVED_PERCENT = 15
_NOTICE_PERCENT = 10  # of the window, before the compaction point
_TRUNCATING_PERCENT = 75  # a server that cuts silently gives no second chance

# What a request must leave for its reply: a share of the window, within these bounds.
_OUTPUT_PERCENT = 3
_LEAST_OUTPUT_TOKENS, _ENOUGH_OUTPUT_TOKENS = 64, 1024
_LONG_OUTPUT_TOKENS = 20_000  # few replies need more
_UNLISTED_MAX_OUTPUT = 32_000  # for a model whose own maximum is unknown


class Window(Struct, frozen=True):
    """A model's window as turbodev uses it. All figures are tokens."""

    size: int
    reserved: int  # kept free for the reply
    compact_at: int
    notice_at: int
    max_output: int
    guessed: bool  # nobody has said what the size is

    def share(self, percent: int) -> int:
        return self.size * percent // 100

    def reply_cap(self, free: int, most_prompt_tokens: int) -> int:
        """What a reply may use, when `free` tokens are probably free.

        Many servers refuse a request whose prompt and cap pass the window together. That risk is
        not worth taking for a very long reply, so such a cap gets only what is certainly free.
        """
        certain = self.size - most_prompt_tokens
        return min(self.max_output, free, max(_LONG_OUTPUT_TOKENS, certain))

    @property
    def least_output(self) -> int:
        """A request that leaves less than this for its reply is not worth sending."""
        return min(
            self.max_output,
            max(_LEAST_OUTPUT_TOKENS, self.share(_OUTPUT_PERCENT)),
            _ENOUGH_OUTPUT_TOKENS,
        )


def window_for(info: ModelInfo, settings: Settings) -> Window:
    size, guessed = min(info.window, settings.limit or info.window), info.guessed
    if guessed and settings.limit not in (0, DEFAULT_LIMIT):
        size, guessed = settings.limit, False  # the user knows better than a guess
    percent = min(settings.compact_percent, _TRUNCATING_PERCENT if info.truncates else 100)
    scaled = _USUAL_COMPACT_TOKENS * max(size, DEFAULT_LIMIT) // DEFAULT_LIMIT
    compact_at = min(size * percent // 100, settings.compact_tokens or scaled)
    # Lists give the whole window as the longest reply where they do not know the real figure.
    listed = info.max_output if info.max_output and info.max_output < info.window else None
    max_output = settings.max_output or listed or _UNLISTED_MAX_OUTPUT
    return Window(
        size,
        reserved=min(settings.reserve, size * _MOST_RESERVED_PERCENT // 100),
        compact_at=compact_at,
        notice_at=max(compact_at - size * _NOTICE_PERCENT // 100, compact_at // 2),
        max_output=min(max_output, info.max_output or size, size),
        guessed=guessed,
    )
