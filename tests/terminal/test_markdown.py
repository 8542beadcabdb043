"""Streamed Markdown loses no text, however it is split."""

import pytest

from turbodev.frontends.terminal import drawing
from turbodev.frontends.terminal.markdown import MarkdownStream

CASES = {
    "Use `Vec<T>` or Vec<U>\nand [red]": ["Use Vec<T> or Vec<U>", "and [red]"],
    "1. a\n1. b\n\nText\n\n1. c": [" 1 a", " 2 b", "", "Text", "", " 1 c"],
    "- ```py\n  x = 1\n  ```\n**after**": ["    x = 1", "after"],
    "Run:\n\n    if __name__:\n        go()": ["Run:", "", "    if __name__:", "        go()"],
    "````\n```\n# kept\n````\n# Title": ["  ```", "  # kept", "Title"],
    "Do ![not](x.png) push": ["Do !not (x.png) push"],
    "| a | b |\n|---|---|\n| 1 | 2 |": [" a  b", " ────", " 1  2"],
}


@pytest.mark.parametrize("text", CASES)
@pytest.mark.parametrize("size", [1, 1000])
def test_what_is_drawn(text, size):
    stream = MarkdownStream()
    parts = [part for at in range(0, len(text), size) for part in stream.feed(text[at : at + size])]
    rows = [row for part in [*parts, *stream.finish()] for row in drawing.lines(part, 60, False)]
    assert rows == CASES[text]
