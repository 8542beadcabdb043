"""The edit that a model probably meant, when the text that it quoted is a little off.

It is first only offered. The model takes the offer by sending its edit again.
"""

from __future__ import annotations

import json
from typing import NamedTuple

from turbodev.errors import ToolError
from turbodev.regexes import lazy_regex

_LONGEST = 400  # characters. Suggesting more would cost as much as the model's next try
_LEAST_LIKENESS = 0.55
_WORD = lazy_regex(r"\w+|\s+|.")


class Correction(NamedTuple):
    """An edit's two texts, where the first is really in the file."""

    old: str
    new: str

    def __str__(self) -> str:
        old, new = (json.dumps(text, ensure_ascii=False) for text in self)
        return f"{old} to {new}"


class NearMissError(ToolError):
    """A failed edit, which offers its correction."""

    def __init__(self, why: str, correction: Correction) -> None:
        offer = "If that is the place, call edit again with the same arguments to change"
        super().__init__(f"{why}\n[{offer} {correction}]")
        self.correction = correction


def corrected(passage: list[str], old: str, new: str) -> Correction | None:
    """`old` as the file has it, and the same change made to that. `passage` is the nearest lines.

    This is a three-way merge by words: `old` is the base, and the file and `new` each changed it.
    """
    from difflib import SequenceMatcher

    if max(len(old), len(new), sum(map(len, passage))) > _LONGEST:
        return None
    old, new = old.strip("\n"), new.strip("\n")
    # A model may have joined two lines, so the passage is tried with and without its last.
    candidates = ["\n".join(lines).strip("\n") for lines in (passage[:-1], passage)]
    if not old[:1].isspace():
        candidates = [candidate.lstrip() for candidate in candidates]
    real = max(candidates, key=lambda text: SequenceMatcher(None, old, text, False).ratio())
    if SequenceMatcher(None, old, real, False).ratio() < _LEAST_LIKENESS:
        return None
    base, there, wanted = (_WORD.findall(text) for text in (old, real, new))
    # For each gap between the words of `old`, the first and the last place of it in the file.
    starts, ends = {0: 0}, {len(base): len(there)}
    for in_base, in_file, size in SequenceMatcher(None, base, there, False).get_matching_blocks():
        for offset in range(size):
            starts[in_base + offset + 1] = in_file + offset + 1
            ends[in_base + offset] = in_file + offset
    merged = list(there)
    changes = SequenceMatcher(None, base, wanted, False).get_opcodes()
    for kind, first, end, first_wanted, end_wanted in reversed(changes):
        if kind == "equal":
            continue
        start, stop = ends.get(first, starts.get(first)), starts.get(end, ends.get(end))
        if start is None or stop is None:
            return None  # the change is in the middle of what differs
        merged[start : max(start, stop)] = wanted[first_wanted:end_wanted]
    result = "".join(merged)
    return Correction(real, result) if result != real else None
