"""Writes down what a session's edits and commands change."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from turbodev.snapshots import journal
from turbodev.snapshots.journal import Record
from turbodev.snapshots.listing import Listing, compare
from turbodev.snapshots.scan import ScanError, scan_after, scan_before
from turbodev.snapshots.vault import Vault
from turbodev.snapshots.versions import UNKNOWN, Change, version_at
from turbodev.text import write_atomically

HEARTBEAT_SECONDS = 0.2
_HEARTBEAT_MARGIN = 0.1


class _Watch(Struct):
    """The time between the snapshot before a command and the one after it."""

    seq: int
    before: Listing
    marker: Path
    edits: list[str] = field(default_factory=list)  # the ids of records made meanwhile


class Recorder:
    """One session's side of a vault. The methods block, and each takes the vault's lock.

    An edit names its path, so only that path is copied, wherever it is. A command may change
    anything, so the project is scanned before and after it.
    """

    def __init__(self, vault: Vault, session: str, root: Path) -> None:
        self._vault, self._session, self._root = vault, session, root
        self._journal = vault.journal_of(session)
        self._watch: _Watch | None = None
        self._listing = Listing(root)
        self._listing_stamp: tuple[int, int] | None = None

    def begin_edit(self, seq: int, path: Path) -> Record:
        """Copies a file before it is written, so that a crash in the edit loses no undo."""
        missing_folders = [folder for folder in path.parents if not os.path.lexists(folder)]
        with self._vault.locked():
            changes = [
                Change(each, before, UNKNOWN)
                for each in (*missing_folders, path)
                if (before := version_at(each, self._vault.objects.put)) != UNKNOWN
            ]
            return self._add_edit(Record("work", seq, changes))

    def end_edit(self, begun: Record) -> None:
        with self._vault.locked():
            changes = [
                replace(change, after=version_at(change.path, self._vault.objects.put))
                for change in begun.changes
            ]
            self._add_edit(Record("work", begun.seq, changes, replaces=[begun.id]))

    def _add_edit(self, record: Record) -> Record:
        journal.append(self._journal, record)
        if self._watch:
            self._watch.edits.append(record.id)
        return record

    @property
    def is_watching(self) -> bool:
        return self._watch is not None

    def begin_command(self, seq: int, stop: threading.Event | None = None) -> None:
        if Path.home().resolve().is_relative_to(self._root):
            raise ScanError("your whole home folder is in this project. Start in a folder below it")
        with self._vault.locked():
            before = self._saved(scan_before(self._last_listing(), self._vault.objects, stop))
            marker = self._vault.folder / "running" / f"{self._session}.{seq}"
            for file in (marker, self._journal):
                file.parent.mkdir(exist_ok=True)
            marker.unlink(missing_ok=True)
            marker.hardlink_to(self._vault.listing_of(self._root))
            self._journal.touch()
            self._watch = _Watch(seq, before, marker)

    def heartbeat(self) -> None:
        """Notes that the command is still running. Call it every HEARTBEAT_SECONDS."""
        with suppress(OSError):
            os.utime(self._journal)

    def end_command(self) -> None:
        with self._vault.locked():
            watch, self._watch = self._watch, None
            if watch is None:
                return
            try:
                after = self._saved(scan_after(watch.before, self._vault.objects))
                found = compare(watch.before, after)
                if found.changes or found.uncovered:
                    record = Record("work", watch.seq, found.changes, found.uncovered, watch.edits)
                    journal.append(self._journal, record)
            finally:
                watch.marker.unlink(missing_ok=True)

    def note_unwatched(self, seq: int) -> None:
        """Records that a command ran with no snapshot, so that an undo can say so."""
        with self._vault.locked():
            journal.append(self._journal, Record("work", seq, uncovered=[self._root]))

    def recover(self) -> None:
        """Records the changes of a command during which turbodev was killed.

        What changed after the last heartbeat may be the user's work, and is marked so.
        """
        for marker in self._vault.files(f"running/{self._session}.*"):
            with self._vault.locked():
                try:
                    if before := Listing.load(marker):
                        self._record_since(before, int(marker.suffix[1:]))
                finally:
                    marker.unlink(missing_ok=True)

    def _record_since(self, before: Listing, seq: int) -> None:
        died = self._journal.stat().st_mtime + HEARTBEAT_SECONDS + _HEARTBEAT_MARGIN
        found = compare(before, scan_after(before, self._vault.objects))
        changes = [replace(c, by_others=_last_changed(c.path) > died) for c in found.changes]
        journal.append(self._journal, Record("work", seq, changes, found.uncovered))

    def _last_listing(self) -> Listing:
        """Another session may have replaced or removed the listing, and the copies with it."""
        file = self._vault.listing_of(self._root)
        if _stamp_of(file) != self._listing_stamp:
            self._listing = Listing.load(file) or Listing(self._root)
            self._listing_stamp = _stamp_of(file)
        return self._listing

    def _saved(self, listing: Listing) -> Listing:
        file = self._vault.listing_of(self._root)
        if listing != self._listing or _stamp_of(file) != self._listing_stamp:
            write_atomically(file, listing.encoded())
            self._listing, self._listing_stamp = listing, _stamp_of(file)
        return listing


def _stamp_of(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns


def _last_changed(path: Path) -> float:
    """For something that was removed, the time at which its folder last changed."""
    candidates: Sequence[Path] = (path, *path.parents)
    return next(each for each in candidates if os.path.lexists(each)).lstat().st_ctime
