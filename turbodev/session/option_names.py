"""Messages name options by their flags. A Python program knows them by other names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from turbodev.errors import TurbodevError
from turbodev.regexes import lazy_regex
from turbodev.session.options import Options

_FLAG = lazy_regex(r"(?<!\S)--([a-z][a-z-]*)")
_OTHER_NAMES = {"continue": "continue_", "no_sandbox": "sandbox=False"}


@contextmanager
def as_in_python() -> Iterator[None]:
    """An error that is raised inside says `max_cost` where it would have said --max-cost."""
    try:
        yield
    except TurbodevError as error:
        error.args = (_FLAG.sub(_python_name, str(error)),)
        raise


def _python_name(flag: re.Match[str]) -> str:
    name = flag[1].replace("-", "_")
    if name in _OTHER_NAMES or name in Options.__annotations__:
        return f"`{_OTHER_NAMES.get(name, name)}`"
    return flag[0]
