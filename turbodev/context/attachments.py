"""What came with a user's message, told apart by where each part is from."""

from __future__ import annotations

import re

from turbodev.regexes import lazy_regex
from turbodev.sources import Source
from turbodev.store.entries import ATTACHMENT_HEADING, RAN, User

PIPED = Source("input", "piped input")
PICTURES = Source("input", "attached pictures")
_HEADING = lazy_regex(rf"^{ATTACHMENT_HEADING}$", re.MULTILINE)


def sections(user: User) -> list[tuple[Source, str]]:
    """Joined, the texts are `user.attached`."""
    text = user.attached
    if user.origin == "shell":
        return [(Source("command", user.text.removeprefix(RAN)), text)]
    if user.origin == "hook":
        return [(Source("command", "hooks"), text)]
    starts = [(PIPED, 0)]
    for found in _HEADING.finditer(text):
        source = PIPED if found[1] == PIPED.name else Source("file", found[1])
        starts.append((source, found.start()))
    ends = [start for _, start in starts[1:]] + [len(text)]
    cut = [(source, text[start:end]) for (source, start), end in zip(starts, ends, strict=True)]
    return [(source, section) for source, section in cut if section]
