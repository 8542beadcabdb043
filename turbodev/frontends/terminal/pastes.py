"""A long paste stands in the editor as one short label, and is put back when it is sent."""

from __future__ import annotations

import re

from turbodev.text import count_of

_MOST_LINES = 10
_MOST_CHARACTERS = 1000
_LABEL = re.compile(r"\[paste \d+: [\d,]+ (?:lines|characters)\]")


class Pastes:
    """The long pastes of this run, by their labels."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def collapsed(self, text: str) -> str:
        """A label for a long text, and a short one as it is."""
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= _MOST_LINES and len(text) <= _MOST_CHARACTERS:
            return text
        size = count_of(lines, "line") if lines > 1 else count_of(len(text), "character")
        label = f"[paste {len(self._texts) + 1}: {size}]"
        self._texts[label] = text
        return label

    def expanded(self, draft: str) -> str:
        return _LABEL.sub(lambda found: self._texts.get(found[0], found[0]), draft)

    def label_ending(self, text: str) -> str:
        """The label that the text ends with, or nothing."""
        return next((label for label in self._texts if text.endswith(label)), "")
