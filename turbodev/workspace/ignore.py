"""Which files the tools do not see."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from turbodev import paths
from turbodev.workspace import patterns

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_IGNORE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class _GitIgnore:
    """The patterns that git applies from one folder downwards."""

    folder: Path
    spec: GitIgnoreSpec


def _lines(file: Path) -> list[str]:
    try:
        if not file.is_file():
            return []
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            return opened.read(_MAX_IGNORE_BYTES).split("\n")
    except OSError:
        return []


def _as_matched(name: str, is_folder: bool) -> str:
    """A pattern that ends in a slash fits only a name that does."""
    return f"{name}/" if is_folder else name


class Ignores:
    """The user's .turbodevignore and the project's, and for a walk also git's ignore files."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.problems: list[str] = []
        # Kept apart, so that a `!pattern` in the project's file cannot undo the user's.
        self._user = self._read(paths.config_dir() / ".turbodevignore")
        self._project = self._read(root / ".turbodevignore")

    def _read(self, file: Path) -> GitIgnoreSpec | None:
        lines = _lines(file)
        for number, line in enumerate(lines, 1):
            if flaw := patterns.flaw(line):
                where = f"{paths.shown(file)}:{number}"
                self.problems.append(f"{where}: this pattern hides nothing ({flaw}). Mend it.")
        return patterns.compiled(lines) if lines else None

    def hides(self, path: Path) -> bool:
        """Whether either .turbodevignore covers a path."""
        if not (self._user or self._project) or self.root.is_relative_to(path):
            return False
        if path.is_relative_to(self.root):
            for_user = for_project = str(path.relative_to(self.root))
        else:
            # The user's `private/` also holds where a link leads to such a folder elsewhere.
            for_user = os.path.relpath(path, self.root).replace("../", "outside/")
            for_project = path.name
        is_folder = os.path.isdir(path)
        return any(
            spec and spec.match_file(_as_matched(name, is_folder))
            for spec, name in ((self._user, for_user), (self._project, for_project))
        )

    def walk(self, top: Path) -> Iterator[Path]:
        """Files below a folder in a stable order, without those that git or turbodev ignores."""
        inherited: list[_GitIgnore] = []
        for folder in reversed(top.parents):
            if folder.is_relative_to(self.root):
                inherited += _git_ignore_of(folder)
        if _git_ignores(inherited, top, is_folder=True):
            inherited = []  # a folder that was asked for by name is searched all the same
        # A stack, since a tree can be deeper than Python's limit on recursion.
        waiting = [(top, True, inherited)]
        while waiting:
            path, is_folder, ignores = waiting.pop()
            if is_folder:
                waiting += reversed(self._children(path, ignores + _git_ignore_of(path)))
            else:
                yield path

    def _children(
        self, folder: Path, ignores: list[_GitIgnore]
    ) -> list[tuple[Path, bool, list[_GitIgnore]]]:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            return []
        children = []
        for entry in entries:
            path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
            if not is_folder and not entry.is_file(follow_symlinks=False):
                continue  # a link could lead out of the project
            if entry.name == ".git" or self.hides(path) or _git_ignores(ignores, path, is_folder):
                continue
            children.append((path, is_folder, ignores))
        return children


def _git_ignore_of(folder: Path) -> list[_GitIgnore]:
    lines = _lines(folder / ".git/info/exclude") + _lines(folder / ".gitignore")
    return [_GitIgnore(folder, patterns.compiled(lines))] if lines else []


def _git_ignores(ignores: list[_GitIgnore], path: Path, is_folder: bool) -> bool:
    for ignore in reversed(ignores):  # the nearest file that has a say decides
        name = str(path).removeprefix(str(ignore.folder)).lstrip("/")
        ignored = ignore.spec.check_file(_as_matched(name, is_folder)).include
        if ignored is not None:
            return ignored
    return False
