"""The file of what was typed at the prompt, which the Up key and Ctrl-R go through."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from turbodev.regexes import lazy_regex
from turbodev.store.entries import RAN
from turbodev.text import write_atomically

# prompt_toolkit writes a comment with the time, and then each line of the input after a plus sign.
_INPUT = lazy_regex(rb"\n#[^\n]*\n((?:\+[^\n]*\n)+)")


def forget(file: Path, messages: Collection[str]) -> None:
    """Removes the inputs that became these messages."""
    unwanted = {message.strip() for message in messages}

    def unless_unwanted(found: re.Match[bytes]) -> bytes:
        text = re.sub(r"(?m)^\+", "", found[1].decode(errors="replace")).strip()
        if text.startswith("!"):
            text = RAN + text[1:].removeprefix("!").strip()
        return b"" if text in unwanted else found[0]

    if file.is_file():
        old = file.read_bytes()
        if (new := _INPUT.sub(unless_unwanted, old)) != old:
            write_atomically(file, new)
