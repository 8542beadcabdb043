"""A session's record of changed files: one line of JSON for each edit, command and undo."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import asdict

from turbodev.snapshots.versions import Change, Version, stretches


def _new_id() -> str:
    return os.urandom(6).hex()


class Record(Struct, frozen=True):
    """Changes that belong to one entry of the session's log.

    A "work" record belongs to the request that began its turn, and an "undo" record to the entry
    that took turns back. An "expired" record stands for the pruned records up to its entry.
    """

    kind: Literal["work", "undo", "expired"]
    seq: int
    changes: list[Change] = field(default_factory=list)
    uncovered: list[Path] = field(default_factory=list)
    # Earlier records that saw only a part of these changes. For the same path, this one counts.
    replaces: list[str] = field(default_factory=list)
    id: str = field(default_factory=_new_id)

    def encoded(self) -> bytes:
        changes = [(str(c.path), c.before, c.after, c.by_others) for c in self.changes]
        uncovered = [str(path) for path in self.uncovered]
        return json.dumps({**asdict(self), "changes": changes, "uncovered": uncovered}).encode()

    @classmethod
    def decode(cls, line: bytes) -> Record:
        data = json.loads(line)
        changes = [
            Change(Path(path), _version(before), _version(after), by_others)
            for path, before, after, by_others in data["changes"]
        ]
        uncovered = [Path(path) for path in data["uncovered"]]
        return cls(data["kind"], data["seq"], changes, uncovered, data["replaces"], data["id"])


def _version(pair: Any) -> Version | None:
    return Version(*pair) if pair else None


def append(file: Path, record: Record) -> None:
    file.parent.mkdir(exist_ok=True)
    with file.open("ab") as journal:
        # The line break comes first, to end a line that a killed process left unfinished.
        journal.write(b"\n" + record.encoded())


def read(file: Path) -> list[Record]:
    """Oldest first."""
    try:
        lines = file.read_bytes().splitlines()
    except FileNotFoundError:
        return []
    records = []
    for line in lines:
        try:
            records.append(Record.decode(line))
        except (ValueError, KeyError, TypeError):
            continue  # an unfinished line
    return records


def changes_in(records: Iterable[Record]) -> list[Change]:
    """The changes of the records in order, without those that a later record replaces."""
    records = list(records)
    replaced: dict[str, list[set[Path]]] = {}
    for record in records:
        paths = {change.path for change in record.changes}
        for id in record.replaces:
            replaced.setdefault(id, []).append(paths)
    return [
        change
        for record in records
        for change in record.changes
        if not any(change.path in paths for paths in replaced.get(record.id, ()))
    ]


def blobs_needed(records: Iterable[Record]) -> dict[str, str]:
    """Ids with file names. Turns are undone whole, so versions from within one are not needed."""
    turns: dict[tuple[str, int], list[Record]] = {}
    for record in records:
        turns.setdefault((record.kind, record.seq), []).append(record)
    return {
        version.blob: change.path.name
        for turn in turns.values()
        for own in stretches(changes_in(turn)).values()
        for change in own
        for version in (change.before, change.after)
        if version and version.blob
    }
