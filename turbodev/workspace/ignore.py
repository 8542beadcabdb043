"""Which files the tools do not see."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from turbodev import paths
from turbodev.workspace import patterns

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MOST_CHARACTERS = 1024 * 1024  # of one ignore file


def _read_lines(file: Path) -> tuple[list[str], str]:
    """The lines that can be used, and what is wrong if those are not all."""
    try:
        if not file.is_file():
            return [], ""
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            lines, goes_on = opened.read(_MOST_CHARACTERS).split("\n"), opened.read(1)
    except OSError as error:
        return [], f"{paths.shown(file)} cannot be read ({error.strerror}), so it hides nothing."
    if not goes_on:
        return lines, ""
    # The start of a line would be another pattern than the whole line.
    return lines[:-1], (
        f"{paths.shown(file)}:{len(lines)}: the file is over 1 MB, so this pattern and those after "
        "it hide nothing. Shorten it, by naming folders or using wildcards."
    )


class Ignores:
    """The user's .turbodevignore and the project's, and that of each added folder."""

    def __init__(self, root: Path, added_folders: Sequence[Path] = ()) -> None:
        self.root = root
        self.problems: list[str] = []
        # Kept apart, so that a `!pattern` in the project's file cannot undo the user's.
        self._user = self._read(paths.config_dir() / ".turbodevignore")
        self._project = self._read(root / ".turbodevignore")
        self._added = {
            os.path.join(folder, ""): spec
            for folder in added_folders
            if (spec := self._read(folder / ".turbodevignore"))
        }

    def _read(self, file: Path) -> GitIgnoreSpec | None:
        lines, problem = _read_lines(file)
        if problem:
            self.problems.append(problem)
        for number, line in enumerate(lines, 1):
            if flaw := patterns.flaw(line):
                where = f"{paths.shown(file)}:{number}"
                self.problems.append(f"{where}: this pattern hides nothing ({flaw}). Mend it.")
        return patterns.compiled(lines) if lines else None

    def hides(self, path: Path) -> bool:
        """Whether any of the files covers a path."""
        if self.root.is_relative_to(path) or not (is_hidden := self.hides_below(path.parent)):
            return False
        return is_hidden(f"{path.name}/" if os.path.isdir(path) else path.name)

    def hides_below(self, folder: Path) -> Callable[[str], bool] | None:
        """A test for names relative to a folder, or None if nothing is hidden.

        The name of a folder must end in a slash.
        """
        if not (self._user or self._project or self._added):
            return None
        root, base = os.path.join(self.root, ""), os.path.join(folder, "")

        def is_hidden(name: str) -> bool:
            whole = base + name
            for start, spec in self._added.items():
                if whole.startswith(start) and spec.match_file(whole.removeprefix(start)):
                    return True
            if whole.startswith(root):
                for_user = for_project = whole.removeprefix(root)
            elif root.startswith(whole) and whole.endswith("/"):
                return False  # a folder that holds the project
            else:
                # The user's `private/` also holds where a link leads to such a folder elsewhere.
                slash = "/" if whole.endswith("/") else ""
                for_user = os.path.relpath(whole, root).replace("../", "outside/") + slash
                for_project = os.path.basename(whole.rstrip("/")) + slash
            if self._user and self._user.match_file(for_user):
                return True
            return bool(self._project and self._project.match_file(for_project))

        return is_hidden


class GitIgnoreFiles:
    """Reads .gitignore files, for where git itself cannot be asked."""

    def __init__(self, root: Path, top: Path) -> None:
        self._top = os.path.join(top, "")
        # For each folder, the patterns that hold in it, with the folder that they come from.
        self._in_force: dict[str, list[tuple[str, GitIgnoreSpec]]] = {}
        above: list[tuple[str, GitIgnoreSpec]] = []
        for folder in reversed(top.parents):
            if folder.is_relative_to(root):
                above += _patterns_in(os.path.join(folder, ""))
        if _verdict(above, self._top):
            above = []  # a folder that was asked for by name is listed all the same
        self._in_force[self._top] = above + _patterns_in(self._top)

    def ignores(self, name: str) -> bool:
        """The name is relative to `top`. A folder's ends in a slash, and is asked about first."""
        whole = self._top + name
        folder = os.path.join(os.path.dirname(whole.rstrip("/")), "")
        in_force = self._in_force.get(folder, [])
        if _verdict(in_force, whole):
            return True
        if whole.endswith("/"):
            self._in_force[whole] = in_force + _patterns_in(whole)
        return False


def _patterns_in(folder: str) -> list[tuple[str, GitIgnoreSpec]]:
    files = (Path(folder, ".git/info/exclude"), Path(folder, ".gitignore"))
    lines = [line for file in files for line in _read_lines(file)[0]]
    return [(folder, patterns.compiled(lines))] if lines else []


def _verdict(in_force: list[tuple[str, GitIgnoreSpec]], whole: str) -> bool:
    for folder, spec in reversed(in_force):  # the nearest file that has a say decides
        ignored = spec.check_file(whole.removeprefix(folder)).include
        if ignored is not None:
            return ignored
    return False
