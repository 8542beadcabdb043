"""A model's price list, applied to a call."""

from __future__ import annotations

import time
from dataclasses import dataclass
from decimal import Decimal

from turbodev.messages import Json, Usage

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True)
class Rates:
    """Dollars per token, for one size of prompt at one time of day."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    reasoning: Decimal
    request: Decimal  # per call

    @property
    def fresh(self) -> Decimal:
        """What a prompt token costs when the cache does not have it."""
        return max(self.input, self.cache_write)

    @property
    def free(self) -> bool:
        return not (self.input or self.output or self.request)

    def of_input(self, usage: Usage) -> Decimal:
        plain = usage.input - usage.cached - usage.cache_write
        if plain < 0:  # Gemini reports the same tokens as both written and read
            plain = max(0, usage.input - max(usage.cached, usage.cache_write))
        cache = usage.cached * self.cache_read + usage.cache_write * self.cache_write
        return plain * self.input + cache

    def of(self, usage: Usage) -> Decimal:
        reasoning = min(usage.reasoning, usage.output)
        output = (usage.output - reasoning) * self.output + reasoning * self.reasoning
        return self.of_input(usage) + output + self.request

    def saved(self, usage: Usage) -> Decimal:
        return usage.input * self.input - self.of_input(usage)

    def likely(self, tokens: int, cached: int) -> Usage:
        """How a prompt will probably be billed, when `cached` of its tokens are warm."""
        cached = min(cached, tokens)
        return Usage(tokens, cached, tokens - cached if self.cache_write > self.input else 0)


def _applies(override: Json, prompt_tokens: int, now: time.struct_time) -> bool:
    if prompt_tokens <= override.get("min_prompt_tokens", -1):
        return False
    days = [str(day).lower()[:3] for day in override.get("utc_days") or _DAYS]
    start, end = override.get("utc_start", 0), override.get("utc_end", 2400)
    clock = now.tm_hour * 100 + now.tm_min
    in_hours = start <= clock < end if start < end else clock >= start or clock < end
    return in_hours and _DAYS[now.tm_wday] in days


def rates(
    pricing: Json, prompt_tokens: int = 0, long_cache: bool = False, at: float | None = None
) -> Rates | None:
    """None when the price is unknown. Routers list theirs as -1."""
    try:
        listed, now = dict(pricing), time.gmtime(at)
        for override in pricing.get("overrides") or []:
            if _applies(override, prompt_tokens, now):
                listed |= override
        scale = 1 - Decimal(str(listed.get("discount") or 0))

        def price(*names: str) -> Decimal:
            given = next(listed[name] for name in names if listed.get(name) is not None)
            return Decimal(str(given)) * scale

        listed = {"request": 0} | listed
        writes = ("input_cache_write_1h",) * long_cache + ("input_cache_write", "prompt")
        found = Rates(
            price("prompt"),
            price("completion"),
            price("input_cache_read", "prompt"),
            price(*writes) or price("prompt"),
            price("internal_reasoning", "completion") or price("completion"),
            price("request"),
        )
        return found if all(0 <= rate < 100 for rate in vars(found).values()) else None
    except (StopIteration, ArithmeticError, TypeError, AttributeError):
        return None
