"""Text for an editor, which draws it as Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence

from acp import schema

from turbodev.text import fence_for, printable, unicode


def text_block(markdown: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=unicode(markdown))


def fenced(text: str, language: str = "") -> str:
    """A code block, in which output or a file's text cannot turn into links or pictures."""
    text = printable(text).strip("\n")
    fence = fence_for(text)
    return f"{fence}{language}\n{text}\n{fence}"


def quoted(notice: str) -> str:
    """Sets turbodev's own words apart from the model's."""
    return "\n".join(f"> {line}" for line in printable(notice).split("\n"))


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column holds names, and the others figures."""
    rule = ["---", *["--:" for _ in heads[1:]]]
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in (heads, rule, *rows))


def _cell(text: str) -> str:
    return re.sub(r"([\\|`*_\[\]<])", r"\\\1", " ".join(printable(text).split()))
