"""The names of a project's files, for finding one by a part of its path."""

from __future__ import annotations

import heapq
import os
import threading
import time
from pathlib import Path

from turbodev.workspace.ignore import Ignores
from turbodev.workspace.listing import list_files

_FRESH_SECONDS = 10.0
_LISTING_SECONDS = 20.0
# How long completion waits for the first list of files, with something else to offer and without.
_SHORT_WAIT_SECONDS = 0.3
_LONG_WAIT_SECONDS = 10


class FileIndex:
    """Lists the files in a thread of its own, and again once that list has grown old."""

    def __init__(self, ignores: Ignores, folder: Path) -> None:
        self._ignores, self._folder = ignores, folder
        self._names: list[tuple[str, str]] = []  # each in lower case, and as it is
        self._ready = threading.Event()
        self._stale_at = 0.0

    def complete(self, typed: str, most: int) -> list[str]:
        """What is in the folder typed so far, then any file with that text in its path."""
        start = typed.rpartition("/")[2]
        found = self._in_folder(typed.removesuffix(start), start, most)
        if start:
            seconds = _SHORT_WAIT_SECONDS if found else _LONG_WAIT_SECONDS
            found += self.matches(typed, most, seconds)
        return list(dict.fromkeys(found))[:most]

    def _in_folder(self, folder: str, start: str, most: int) -> list[str]:
        base = self._folder / os.path.expanduser(folder)
        found: list[str] = []
        try:
            for name in sorted(os.listdir(base)):
                is_hidden = name.startswith(".") and not start.startswith(".")
                fits = name.lower().startswith(start.lower()) and not is_hidden
                if fits and len(found) < most and not self._ignores.hides(base / name):
                    found.append(f"{folder}{name}/" if (base / name).is_dir() else folder + name)
        except (OSError, ValueError):
            return []
        return found

    def matches(self, word: str, most: int, wait_seconds: float = _LISTING_SECONDS) -> list[str]:
        """Files with the word in their path, the likeliest first. It waits for the first list."""
        if time.monotonic() >= self._stale_at:
            self._stale_at = float("inf")
            threading.Thread(target=self._list, daemon=True).start()
        self._ready.wait(wait_seconds)
        word = word.lower()

        def rank(names: tuple[str, str]) -> tuple[bool, bool, int]:
            lower, _ = names
            base = lower.rpartition("/")[2]
            return not base.startswith(word), word not in base, len(lower)

        found = (names for names in self._names if word in names[0])
        return [name for _, name in heapq.nsmallest(most, found, key=rank)]

    def _list(self) -> None:
        try:
            files = list_files(self._ignores, self._folder, _LISTING_SECONDS).files
            self._names = [(name.lower(), name) for name in files]
        finally:
            self._stale_at = time.monotonic() + _FRESH_SECONDS
            self._ready.set()
