"""Markdown that is drawn as it streams in. Each piece is rendered once, so the cost is linear."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment

from turbodev.frontends.terminal.code import code
from turbodev.frontends.terminal.drawing import indented
from turbodev.text import printable

# With HTML on, `Vec<T>` would lose its type. Indented code is off since blocks arrive in pieces.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["code", "reference", "image"])
_ITEM = r"(?:[-*+]|\d+[.)]) "
_FENCE = re.compile(r"(\s*(?:" + _ITEM + r"+)?)(`{3,}|~{3,})\s*([^\s`]*)[^`]*$")
_STARTS_BLOCK = re.compile(_ITEM + r"|#{1,6} ")
_TABLE_RULE = re.compile(r"[ :|-]*\|[ :|-]*$")
_HELD_LINES, _HELD_CODE, _HELD_TABLE = 5, 40, 200
_PREVIEW = 1500


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for part in super().__rich_console__(console, options):
            for column in getattr(part, "columns", ()):
                column.overflow = "fold"  # rather than lose the end of a long word
            yield part


class _Prose(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "table_open": _Table,
    }

    def __init__(self, source: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(source)
        for child in (child for token in self.parsed for child in token.children or ()):
            if child.type == "softbreak":  # in a chat, a line break is meant
                child.type = "hardbreak"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        drawn = Group(*super().__rich_console__(console, options))  # type: ignore[arg-type]
        for row in console.render_lines(drawn, options, pad=False):
            if any(segment.text.strip() for segment in row):  # the stream sets the spacing
                yield from (*row, Segment.line())


class MarkdownStream:
    def __init__(self) -> None:
        self._partial: list[str] = []
        self._held: list[str] = []
        self._fence: re.Match[str] | None = None
        self._started = self._gap = self._in_list = False
        self._number = 0  # of the last item in a numbered list

    def feed(self, text: str) -> Iterator[RenderableType]:
        """What is finished now, and will not be drawn again."""
        *ended, rest = text.split("\n")
        for end in ended:
            line, self._partial = printable("".join([*self._partial, end])), []
            yield from self._code_line(line, self._fence) if self._fence else self._line(line)
        self._partial.append(rest)

    def finish(self) -> Iterator[RenderableType]:
        yield from self.feed("\n" * any(self._partial))
        yield from self._release()

    def preview(self) -> RenderableType | None:
        """The end of what is not finished yet."""
        partial = printable("".join(self._partial[-_PREVIEW:])[-_PREVIEW:])
        rows = [*self._held[-_HELD_LINES:], partial]
        if not any(row.strip() for row in rows):
            return None
        return Group(*[""] * self._gap, self._draw(rows))

    def _line(self, line: str) -> Iterator[RenderableType]:
        line = self._in_its_list(line)
        in_table = any(_TABLE_RULE.match(row) for row in self._held[: _HELD_LINES + 1])
        full = len(self._held) >= (_HELD_TABLE if in_table else _HELD_LINES)
        opens = _FENCE.match(line)
        if (
            opens
            or not line.strip()
            or _STARTS_BLOCK.match(line)
            or (full and not _TABLE_RULE.match(line))
        ):
            yield from self._release()
        if line[:1].strip():
            self._in_list = bool(re.match(_ITEM, line))
        if opens:
            self._fence = opens
        elif line.strip():
            self._held.append(line)
        else:
            self._gap = self._started

    def _in_its_list(self, line: str) -> str:
        """Items are drawn one by one, so `1.` `1.` `1.` has to be counted here."""
        if item := re.match(r"(\d{1,9})[.)] ", line):
            self._number = self._number + 1 if item[1] == "1" else int(item[1])
            line = f"{self._number}{line[len(item[1]) :]}"
        elif line[:1].strip():
            self._number = 0
        return line

    def _code_line(self, line: str, fence: re.Match[str]) -> Iterator[RenderableType]:
        bare = line.strip()
        if bare.startswith(fence[2]) and not bare.strip(fence[2][0]):
            yield from self._release()
            self._fence = None
            return
        self._held.append(line.removeprefix(" " * len(fence[1])))
        # Lines inside a long string or comment can only be highlighted together.
        source = "\n".join(self._held)
        is_open = source.count('"""') % 2 or source.count("/*") > source.count("*/")
        if not is_open or len(self._held) >= _HELD_CODE:
            yield from self._release()

    def _release(self) -> Iterator[RenderableType]:
        if self._held:
            yield from [""] * self._gap
            yield self._draw(self._held)
            self._held, self._started, self._gap = [], True, False

    def _draw(self, rows: list[str]) -> RenderableType:
        if self._fence:
            return indented(
                code("\n".join(rows), self._fence[3].lower()), len(self._fence[1]) % 12 + 2
            )
        if not self._in_list and all(row.startswith(("    ", "\t")) for row in rows if row):
            return code("\n".join(rows), "")
        depth = min(12, len(rows[0]) - len(rows[0].lstrip(" ")))
        return indented(_Prose("\n".join(row.removeprefix(" " * depth) for row in rows)), depth)


def whole(text: str) -> RenderableType:
    stream = MarkdownStream()
    return Group(*stream.feed(text), *stream.finish())
