"""The search tool."""

from __future__ import annotations

import asyncio
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from turbodev.errors import ToolError
from turbodev.text import MAX_TEXT_BYTES, count_of
from turbodev.tools.base import Action, Arguments, Output, Scope, spec
from turbodev.tools.kit import BuiltInTool
from turbodev.tools.reading import is_binary, locate, missing, name_of

if TYPE_CHECKING:
    import regex

_MOST_RESULTS = 200
_LINE_WIDTH = 240
_SECONDS = 30
_SECONDS_A_PIECE = 3  # also how long a cancelled search can linger


def _alternatives(glob: str) -> list[str]:
    """`*.{ts,tsx}` as two patterns, since ignore syntax has no braces."""
    if not (found := re.search(r"\{([^{}]*)\}", glob)) or glob.count("{") > 4:
        return [glob.removeprefix("./")]
    before, after = glob[: found.start()], glob[found.end() :]
    return [one for part in found[1].split(",") for one in _alternatives(before + part + after)]


def _matches(path: Path, pattern: regex.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Line numbers and lines. A file is read in pieces, so its size does not matter."""
    with path.open("rb") as file:
        if is_binary(file.peek(8192)):
            return
        number = 1
        while piece := file.read(2**20) + file.readline(MAX_TEXT_BYTES):
            text, at = piece.decode("utf-8-sig", "replace").replace("\r\n", "\n"), 0
            while at < len(text) and (
                found := pattern.search(text, at, concurrent=True, timeout=_SECONDS_A_PIECE)
            ):
                start = text.rfind("\n", 0, found.start()) + 1
                end = text.find("\n", found.start()) % (len(text) + 1)
                number += text.count("\n", at, start)
                left = start if end - start <= _LINE_WIDTH else max(start, found.start() - 80)
                right = min(end, left + _LINE_WIDTH)
                yield number, "…" * (left > start) + text[left:right] + "…" * (right < end)
                number, at = number + 1, end + 1
            number += text.count("\n", at)


class Search(BuiltInTool):
    spec = spec(
        "search",
        "Find lines by regular expression, as path:line:text. With no pattern, list files. "
        "Skips what git ignores.",
        "",
        pattern="string",
        path="string: file or folder",
        glob="string: such as *.py",
    )
    effect = "read"
    subject = ("pattern", "path", "glob")

    def prepare(self, args: Arguments) -> Action:
        top = locate(self.kit.workspace, args.text("path", "") or ".")
        pattern, glob = args.text("pattern", ""), args.text("glob", "")

        async def run(scope: Scope) -> Output:
            stop = threading.Event()
            try:
                return await asyncio.to_thread(self._search, top, pattern, glob, stop)
            finally:
                stop.set()

        name = name_of(self.kit.workspace, top)
        return Action("read", args.text("path", ""), run, top, f"Search {name}")

    def _files(self, top: Path, glob: str) -> Iterator[Path]:
        if top.is_file():
            return iter([top])
        if not top.is_dir():
            raise missing(name_of(self.kit.workspace, top), top)
        files = self.kit.workspace.ignores.walk(top)
        if not glob:
            return files
        from pathspec import GitIgnoreSpec

        try:
            wanted = GitIgnoreSpec.from_lines(["*"] * glob.startswith("!") + _alternatives(glob))
        except ValueError as error:
            raise ToolError(f"`glob` is not valid: {error}") from None
        return (
            file
            for file in files
            if wanted.match_file(file.relative_to(top))
            or ("/" in glob and wanted.match_file(name_of(self.kit.workspace, file)))
        )

    def _search(self, top: Path, written: str, glob: str, stop: threading.Event) -> Output:
        import regex

        try:
            pattern = regex.compile(written, regex.MULTILINE)
        except (regex.error, RecursionError, ValueError) as error:
            raise ToolError(f"`pattern` is not a regular expression: {error}") from None
        found: list[str] = []
        note, deadline = "", time.monotonic() + _SECONDS
        for file in self._files(top, glob):
            name = name_of(self.kit.workspace, file)
            try:
                if not written:
                    found.append(name)
                elif file == top or self.kit.may_read(file):
                    for number, line in _matches(file, pattern):
                        found.append(f"{name}:{number}:{line}")
                        if len(found) > _MOST_RESULTS:
                            break
            except TimeoutError:
                raise ToolError(f"The pattern is too slow on {name}. Simplify it.") from None
            except OSError:
                continue
            if len(found) > _MOST_RESULTS or stop.is_set() or time.monotonic() > deadline:
                note = "\n[Stopped early; there may be more. Narrow the pattern, path or glob.]"
                break
        del found[_MOST_RESULTS:]
        outcome = count_of(len(found), "line" if written else "file") + " or more" * bool(note)
        return Output(("\n".join(found) or "Nothing found.") + note, outcome)
