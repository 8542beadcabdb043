"""Keeping commands from the files in a project that make other programs run things.

What exists is made read-only. Bubblewrap cannot do that for a name that does not exist, so the
likeliest folders get an empty placeholder, and whatever else appears is taken out again.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_FOLDERS = (".turbodev", ".claude", ".codex", ".cursor", ".gemini", ".vscode", ".idea", ".zed")
_OTHERS = (
    ".agents", ".aider.conf.yml", ".devcontainer", ".dir-locals.el", ".envrc", ".exrc", ".husky",
    ".mcp.json", ".nvim.lua", ".opencode", ".pi", ".turbodevignore", ".windsurf", "opencode.json",
)  # fmt: skip
NAMES = frozenset({*_FOLDERS, *_OTHERS})

# A placeholder is known by its date, so that one left by a killed session is cleared by the next.
_PLACEHOLDER_TIME = 0

# What a path is: None if missing, the target of a link, or numbers that change if it is replaced.
State = None | str | tuple[int, int]


def state_of(path: Path) -> State:
    try:
        found = path.lstat()
        if stat.S_ISLNK(found.st_mode):
            return os.readlink(path)
    except OSError:
        return None
    if stat.S_ISDIR(found.st_mode):
        return found.st_ino, found.st_mtime_ns == _PLACEHOLDER_TIME
    return found.st_ino, found.st_ctime_ns


def is_placeholder(path: Path) -> bool:
    with suppress(OSError):
        return path.lstat().st_mtime_ns == _PLACEHOLDER_TIME and not any(path.iterdir())
    return False


class Placeholders:
    """Empty folders in a project. The last sandbox to leave the project removes them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock: int | None = None  # shared by all the sandboxes in the project

    def make(self) -> None:
        if self._lock is None:
            self._lock = os.open(self._folder, os.O_RDONLY)
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(self._lock, fcntl.LOCK_SH)
        for name in _FOLDERS:
            with suppress(OSError):  # it exists, or no command could make it either
                (self._folder / name).mkdir()
                os.utime(self._folder / name, ns=(_PLACEHOLDER_TIME, _PLACEHOLDER_TIME))

    def remove(self) -> None:
        lock, self._lock = self._lock, None
        if lock is None:
            return
        if _is_last_holder(lock):
            for folder in filter(is_placeholder, (self._folder / name for name in _FOLDERS)):
                with suppress(OSError):
                    folder.rmdir()
        os.close(lock)


def _is_last_holder(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


class Watch:
    """The state of the protected paths at the time when a sandbox started."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._states = {path: state_of(path) for path in paths}
        # While a folder is open, a new one cannot get its inode number and pass for it.
        self._open_folders = []
        for path in self._states:
            with suppress(OSError):
                self._open_folders.append(os.open(path, os.O_RDONLY | os.O_DIRECTORY))

    def changed(self) -> list[Path]:
        return [path for path, state in self._states.items() if state_of(path) != state]

    def planted(self) -> list[Path]:
        """The changes that a command could have made.

        Only a path that was missing or a link counts, since all others are read-only.
        """
        return [path for path in self.changed() if not isinstance(self._states[path], tuple)]

    def take_out(self, path: Path, to: Path) -> bool:
        """Puts a path back as it was, and moves what is there to `to`. False if nothing was."""
        # If a folder on the way has become a link, that link goes, and never what it leads to.
        path = next((folder for folder in reversed(path.parents) if folder.is_symlink()), path)
        was_there = os.path.lexists(path)
        if was_there:
            to.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A command may have made the folder read-only, which would keep the file in it.
            path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
            # Renamed first: that disarms it even if it cannot be copied to another disk.
            shutil.move(path.rename(path.with_name(to.name)), to)
        if isinstance(target := self._states.get(path), str):
            path.symlink_to(target)
        return was_there

    def close(self) -> None:
        while self._open_folders:
            os.close(self._open_folders.pop())
