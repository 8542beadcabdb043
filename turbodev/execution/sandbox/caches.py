"""The cache that each project's sandbox keeps between sessions, and its end."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from turbodev import paths

_NAME_LENGTH = 16


def cache_of(root: Path) -> Path:
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:_NAME_LENGTH]
    return Path(os.path.realpath(paths.cache_dir())) / "sandbox" / name


def note_use(cache: Path) -> None:
    """A folder's time does not change when a program reads it, or writes further down."""
    with suppress(OSError):
        os.utime(cache)


def prune(before: float) -> None:
    """Removes the caches that no command has used since then."""
    for cache in (paths.cache_dir() / "sandbox").glob("[0-9a-f]" * _NAME_LENGTH):
        with suppress(OSError):
            if not cache.is_symlink() and cache.stat().st_mtime < before:
                _make_removable(cache)
                shutil.rmtree(cache)


def _make_removable(cache: Path) -> None:
    """Some tools, such as Go's, make their folders read-only. Links may lead anywhere."""
    cache.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(cache):
        for folder in (Path(parent, name) for name in names):
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
