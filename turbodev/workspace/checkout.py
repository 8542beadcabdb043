"""Where a project's git data is, and which project a linked worktree belongs to."""

from __future__ import annotations

import os
from pathlib import Path

_MOST_BYTES = 4096


def _pointed_at(file: Path, prefix: str = "") -> Path | None:
    """Git keeps such a path in a file of one line, relative to that file's folder."""
    try:
        if not file.is_file():
            return None
        with file.open("rb") as opened:
            line = os.fsdecode(opened.readline(_MOST_BYTES)).rstrip("\r\n")
        return Path(os.path.realpath(file.parent / line.removeprefix(prefix)))
    except (OSError, ValueError):
        return None


def git_folder(root: Path) -> Path:
    """Usually `.git`, but that can be a link, or a file that names the folder."""
    return _pointed_at(root / ".git", "gitdir: ") or Path(os.path.realpath(root / ".git"))


def main_root(root: Path) -> Path:
    """The checkout that a worktree was added to. For any other project, its own root."""
    folder = git_folder(root)
    # Any folder can claim to be a worktree, so the repository must name it in return.
    if folder.parent.name != "worktrees" or _pointed_at(folder / "gitdir") != root / ".git":
        return root
    repository = folder.parent.parent
    if repository.is_relative_to(root):
        return root
    return repository.parent if repository.name == ".git" else repository
