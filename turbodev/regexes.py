"""Regular expressions that are compiled when they are first used.

Modules define over a hundred, and most runs use few of them. Compiling them all would add about a
tenth to the time that turbodev takes to start.
"""

from __future__ import annotations

import re
from typing import Any, AnyStr, cast


class _LazyPattern:
    """Passes each attribute on from the compiled pattern, and keeps it for the next use."""

    def __init__(self, source: str | bytes, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, value)
        return value


def lazy_regex(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Use its methods, such as `.search`. The functions of `re` do not accept it."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(source, flags))
