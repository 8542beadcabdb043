"""`@path`, `@path:45-67` and `@folder/` in what the user typed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from turbodev.regexes import lazy_regex

# Not after a letter, so an e-mail address is none.
_REFERENCE = lazy_regex(r"""(?<![^\s(\[,;])@(?:"([^"\n]+)"(:[\dL-]+)?|((?:\\ |\S)+))""")
_CODE = lazy_regex(r"```.*?(?:```|\Z)|`[^`\n]*`", re.S)
_LINES = lazy_regex(r"(.+):L?(\d{1,9})(?:-L?(\d{1,9}))?")


class Reference(Struct, frozen=True):
    """A file that the user named, or some of its lines."""

    path: str
    first: int = 1
    limit: int = 0  # no limit
    exists: bool = True
    # Text or a picture that an editor sent along. It is attached in place of what is on disk.
    content: str | bytes | None = None


def _readings(written: str) -> Iterator[Reference]:
    """With as little of the closing punctuation taken off as possible, first."""
    for _ in range(5):
        yield Reference(written)
        if found := _LINES.fullmatch(written):
            first, last = sorted((max(1, int(found[2])), max(1, int(found[3] or found[2]))))
            yield Reference(found[1], first, last - first + 1)
        if len(written) < 2 or written[-1] not in ".,;:!?)]}'\"":
            return
        written = written[:-1]


def find(text: str, cwd: Path) -> list[Reference]:
    """What names no file stays text, as `@property` does. It is listed if it looks like a path."""
    found = []
    for match in _REFERENCE.finditer(_CODE.sub(" ", text)):
        written = match[1] + (match[2] or "") if match[1] else match[3].replace("\\ ", " ")
        readings = list(_readings(written))
        real = (
            r
            for r in readings
            if os.path.exists(cwd / os.path.expanduser(r.path.replace("\0", "?")))
        )
        if reference := next(real, None):
            found.append(reference)
        elif re.fullmatch(r"[\w./-]*/[\w.-]*\.\w+|\w+\.\w{1,4}", path := readings[-1].path):
            found.append(Reference(path, exists=False))
    return list(dict.fromkeys(found))
