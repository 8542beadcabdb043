"""Clipping: an oversized text keeps its head and tail, and says how to get the rest."""

from __future__ import annotations

import re
from collections.abc import Callable

from turbodev import figures

_NOTE = re.compile(r"\[[\d.]+ \w?B clipped from line \d+ on: [^\]\n]*\]\n")
Count = Callable[[str], int]
_LONGEST_TOKEN = 8  # characters, on average, in the airiest text; spares counting megabytes


def clip(text: str, tokens: int, count: Count, id: int, base: int = 0) -> str:
    """`base` is where the text starts in the entry `id`. Text that fits is returned as it is."""
    keep = min(len(text), max(0, tokens) * _LONGEST_TOKEN)
    clipped = text if keep == len(text) else _cut(text, keep, id, base)
    while keep and (size := count(clipped)) > tokens:
        keep = int(keep * max(0, tokens) / size * 0.95)
        clipped = _cut(text, keep, id, base)
    return clipped if len(clipped) < len(text) else text


def _cut(text: str, keep: int, id: int, base: int) -> str:
    head, tail = keep * 3 // 5, len(text) - keep * 2 // 5
    # End and start at whole lines, where one is near.
    head = text.rfind("\n", head * 4 // 5, head) + 1 or head
    tail = text.find("\n", tail, tail + keep // 10) + 1 or tail
    if notes := [found.span() for found in _NOTE.finditer(text)]:
        # Past an earlier note, places in this text are no longer places in the whole one.
        head, tail = min(head, notes[0][0]), max(tail, min(notes[-1][1], len(text)))
    line = text.count("\n", 0, head) + 1
    how = f"recall id={id} offset={base + head}, or " if id else ""
    note = f"[{figures.size(tail - head)} clipped from line {line} on: {how}recall with a query]"
    return f"{text[:head].removesuffix(chr(10))}\n{note}\n{text[tail:]}"


class Allowance:
    """Shares a number of tokens among texts that arrive together, leaving some for each."""

    def __init__(self, tokens: int, texts: int, count: Count) -> None:
        self._left, self._texts, self._count = tokens, texts, count
        self._least = tokens // (2 * max(1, texts))

    @property
    def next(self) -> int:
        return self._left - self._least * (self._texts - 1)

    def take(self, text: str, most: int, id: int, base: int = 0) -> str:
        clipped = clip(text, min(most, self.next), self._count, id, base)
        self._left -= self._count(clipped)
        self._texts -= 1
        return clipped
