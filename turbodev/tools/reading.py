"""The read tool."""

from __future__ import annotations

import asyncio
import hashlib
import os
from pathlib import Path
from typing import TextIO

from turbodev import figures, images, paths
from turbodev.errors import ToolError, suggest
from turbodev.text import MAX_TEXT_BYTES, MAX_TEXT_LABEL, count_of, unicode
from turbodev.tools import pictures
from turbodev.tools.base import Action, Arguments, FileUse, Output, Scope, spec
from turbodev.tools.kit import BuiltInTool
from turbodev.workspace.project import Workspace

_MOST_NAMES = 1000


def locate(workspace: Workspace, written: str) -> Path:
    """The real place of a path, with links followed."""
    if "\0" in written:
        raise ToolError("A path cannot hold a NUL character.")
    named = workspace.cwd / os.path.expanduser(written)
    path = Path(os.path.realpath(named))
    if workspace.ignores.hides(path) or workspace.ignores.hides(Path(os.path.normpath(named))):
        raise ToolError(f"{written} is hidden by .turbodevignore.")
    return path


def name_of(workspace: Workspace, path: Path) -> str:
    return unicode(paths.shown(path, workspace.cwd))


def missing(name: str, path: Path) -> ToolError:
    neighbours = os.listdir(path.parent)[:2000] if path.parent.is_dir() else []
    return ToolError(f"{name} does not exist.{suggest(path.name, neighbours)}")


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:8192]


def read(workspace: Workspace, path: Path, first: int = 1, limit: int = 0) -> Output:
    name = name_of(workspace, path)
    if path.is_dir():
        return _listing(workspace, path)
    if not path.exists():
        raise missing(name, path)
    if not path.is_file():
        raise ToolError(f"{name} is a device, pipe or socket, not a file.")
    size = path.stat().st_size
    with path.open("rb") as raw:
        start = raw.read(8192)
    if images.looks_like_picture(name, start):
        return pictures.read(path, name)
    if is_binary(start):
        raise ToolError(f"{name} is binary or UTF-16 ({figures.size(size)}), so is not shown.")
    if size > MAX_TEXT_BYTES and not limit:
        raise ToolError(
            f"{name} is {figures.size(size)}, over the {MAX_TEXT_LABEL} for a whole file. "
            "Give offset and limit, or search it."
        )
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        skipped = _skip(file, first - 1)
        text = _take(file, limit)
        more = bool(file.read(1))
    lines = text.count("\n") + (not text.endswith("\n") and bool(text))
    if not text:
        said = f"{name} has only {count_of(skipped, 'line')}." if size else f"{name} is empty."
        return Output(said, "no lines")
    digest = digest_of(path.read_bytes()) if size <= MAX_TEXT_BYTES else ""
    if first == 1 and not more:
        return Output(
            text, count_of(lines, "line"), file=FileUse(name, complete=True, digest=digest)
        )
    span = f"lines {first}-{first + lines - 1}"
    end = "more follow" if more else "end of file"
    file_use = FileUse(name, lines=(first, first + lines - 1), digest=digest)
    return Output(f"{text.removesuffix(chr(10))}\n[{span}; {end}]", span, file=file_use)


def _skip(file: TextIO, lines: int) -> int:
    skipped = 0
    while skipped < lines and (piece := file.readline(2**20)):  # a line may be any length
        skipped += piece.endswith("\n") or len(piece) < 2**20
    return skipped


def _take(file: TextIO, limit: int) -> str:
    if not limit:
        return file.read(MAX_TEXT_BYTES)
    taken: list[str] = []
    room = MAX_TEXT_BYTES
    while len(taken) < limit and (line := file.readline(room)):
        taken.append(line)
        room -= len(line)
    return "".join(taken)


def _listing(workspace: Workspace, folder: Path) -> Output:
    names = sorted(
        unicode(path.name) + "/" * path.is_dir()
        for path in folder.iterdir()
        if path.name != ".git" and not workspace.ignores.hides(path)
    )
    rest = [f"[and {len(names) - _MOST_NAMES} more]"] * (len(names) > _MOST_NAMES)
    text = "\n".join(names[:_MOST_NAMES] + rest) or "The folder is empty."
    return Output(text, count_of(len(names), "item"))


def read_action(workspace: Workspace, written: str, first: int, limit: int) -> Action:
    path = locate(workspace, written)

    async def run(scope: Scope) -> Output:
        return await asyncio.to_thread(read, workspace, path, first, limit)

    return Action("read", written, run, path, f"Read {name_of(workspace, path)}")


class Read(BuiltInTool):
    """Shows a file, some of its lines, or the names in a folder."""

    spec = spec(
        "read",
        "Read a file, or list a folder. For a large file, search first and read only that part.",
        "path",
        path="string",
        offset="integer: first line, from 1",
        limit="integer: number of lines",
    )
    effect = "read"
    subject = ("path",)
    long_output = True

    def prepare(self, args: Arguments) -> Action:
        first, limit = max(1, args.number("offset", 1)), args.number("limit", 0)
        return read_action(self.kit.workspace, args.text("path"), first, limit)
