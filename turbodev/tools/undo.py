"""What the edit tools changed, and taking it back."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from turbodev.store.log import Change
from turbodev.text import write_atomically


@dataclass(frozen=True)
class Changed:
    path: Path
    original: bytes | None
    now: bytes | None
    by_others: bool  # someone else has changed it too since `original`

    def restore(self) -> None:
        if self.original is None:
            self.path.unlink(missing_ok=True)
        else:
            write_atomically(self.path, self.original)


def changed_files(changes: Iterable[Change]) -> list[Changed]:
    originals: dict[Path, bytes | None] = {}
    latest: dict[Path, bytes] = {}
    by_others = set()
    for change in changes:
        originals.setdefault(change.path, change.before)
        if latest.get(change.path, change.before) != change.before:
            by_others.add(change.path)
        latest[change.path] = change.after
    found = []
    for path, original in originals.items():
        now = path.read_bytes() if path.is_file() else None
        if now != original:
            found.append(Changed(path, original, now, path in by_others or now != latest[path]))
    return found
