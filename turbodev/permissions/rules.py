"""Permission rules, such as `bash(pytest *)`, and what they decide."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct


class Verdict(Struct, frozen=True):
    """Whether a call runs. The reason is shown to the user, and to the model if it is refused."""

    answer: Literal["allow", "ask", "deny"]
    reason: str = ""
    rules: tuple[str, ...] = ()  # would make it allowed from now on
    despite_yes: bool = False  # only the user's own answer to this call lets it run


ALLOWED = Verdict("allow")


class Rules(Struct, frozen=True):
    """All the rules that bind a call, from whatever source."""

    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()


def patterns_of(rules: Iterable[str], kind: str) -> dict[str, str]:
    """The rules for one kind of call, each with its pattern. A bare `bash` has an empty one."""
    return {
        rule: rule.removeprefix(kind)[1:-1]
        for rule in rules
        if rule == kind or rule.startswith(f"{kind}(")
    }
