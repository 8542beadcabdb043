"""The folder that holds one project's snapshots, shared by all of its sessions."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from turbodev.errors import StoreError, TurbodevError
from turbodev.snapshots import journal, restore
from turbodev.snapshots.journal import Record
from turbodev.snapshots.listing import Listing
from turbodev.snapshots.objects import Objects, id_of
from turbodev.snapshots.versions import Change, version_at
from turbodev.text import write_atomically

_RESTORING = "restoring"


def _short_name(path: str | Path) -> str:
    return id_of(os.fsencode(path))[:16]


class Vault:
    """One project's folder of snapshots. Its methods are called inside `locked`.

    git/                the contents of files
    listings/ROOT       the newest listing of each working tree
    sessions/ID         each session's journal
    running/ID.SEQ      the listing from before a command that has not ended

    The steps of an undo that has not ended are in ../restoring/ID.VAULT. That folder serves all
    projects, so that start-up can tell with one look that there is none.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.objects = Objects(folder / "git")

    @classmethod
    def of(cls, data_folder: Path, project: str) -> Vault:
        return cls(data_folder / "snapshots" / _short_name(project))

    @classmethod
    def all(cls, data_folder: Path) -> list[Vault]:
        return [
            cls(folder) for folder in data_folder.glob("snapshots/*") if folder.name != _RESTORING
        ]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Waits for other processes and threads. The system frees the lock however we end."""
        while True:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            handle = os.open(self.folder, os.O_RDONLY)
            try:
                fcntl.flock(handle, fcntl.LOCK_EX)
                # The holder for whom we waited may have removed the folder.
                if self.folder.exists() and os.path.samestat(os.fstat(handle), self.folder.stat()):
                    self.objects.create()
                    yield
                    return
            finally:
                os.close(handle)

    def journal_of(self, session: str) -> Path:
        return self.folder / "sessions" / session

    def listing_of(self, root: Path) -> Path:
        return self.folder / "listings" / _short_name(root)

    def files(self, pattern: str) -> list[Path]:
        """Such as "sessions/*", without the drafts that a killed process left."""
        return [path for path in self.folder.glob(pattern) if not path.name.startswith(".")]

    def restore(self, session: str, seq: int, steps: Sequence[Change]) -> None:
        """Takes all steps or none. `seq` is the entry of the log that will announce them.

        Until `settle` is told that the entry was written, the steps count as unfinished.
        """
        for step in steps:
            # This also stores what is about to be overwritten, for a redo or a way back.
            if version_at(step.path, self.objects.put) != step.before:
                raise StoreError(f"{step.path} changed just now. Try again.")
        intent = Record("undo", seq, restore.with_read_only_folders(list(steps)))
        file = self.folder.parent / _RESTORING / f"{session}.{self.folder.name}"
        write_atomically(file, intent.encoded())
        restore.write({step.path: step.after for step in intent.changes}, self.objects)
        journal.append(self.journal_of(session), intent)

    def unfinished(self) -> list[Path]:
        return list(self.folder.parent.glob(f"{_RESTORING}/*.{self.folder.name}"))

    def settle(self, is_logged: Callable[[str, int], bool]) -> bool:
        """Ends each unfinished undo: one that its session's log lacks is rolled back.

        Returns whether one was.
        """
        rolled_back = False
        for file in self.unfinished():
            for intent in journal.read(file):
                if not is_logged(file.stem, intent.seq):
                    self._roll_back(intent.changes)
                    rolled_back = True
            file.unlink()
        return rolled_back

    def _roll_back(self, steps: Sequence[Change]) -> None:
        for folder in {step.path.parent for step in steps}:
            restore.remove_draft(folder)
        back = []
        for step in steps:
            now = version_at(step.path, id_of)
            # A step passes through no other states, so any other is someone's later work.
            if now is None or now == step.after or now.is_folder:
                back.append(Change(step.path, now, step.before))
        try:
            possible = restore.with_read_only_folders(restore.plan(back).steps)
            restore.write({step.path: step.after for step in possible}, self.objects)
        except (OSError, TurbodevError) as error:
            raise StoreError(
                f"An undo was cut short, and the files could not be put back ({error}). Mend "
                "that and start turbodev again here: it will finish putting them back."
            ) from error

    def pack_if_worth_it(self) -> None:
        """This one takes the lock itself."""
        with self.locked():
            if self.objects.is_worth_packing():
                self.pack()

    def pack(self) -> None:
        """Stores versions as differences, and removes the contents that nothing refers to."""
        needed: dict[str, str] = {}
        for file in (*self.files("listings/*"), *self.files("running/*")):
            if listing := Listing.load(file):
                needed |= listing.blobs()
        for file in (*self.files("sessions/*"), *self.unfinished()):
            needed |= journal.blobs_needed(journal.read(file))
        if needed or self.files("sessions/*") or self.files("running/*"):
            self.objects.keep_only(needed)
        else:
            shutil.rmtree(self.folder)

    def forget(self, session: str) -> None:
        """Removes every copy that only this session needed."""
        # The listings go too, since they may be all that still refers to what the session wrote.
        for pattern in (f"sessions/{session}", f"running/{session}.*", "listings/*"):
            for file in self.files(pattern):
                file.unlink()
        self.pack()

    def expire(self, before: float) -> None:
        """Gives up the copies of sessions, and the listings, last used before that time."""

        def old(pattern: str) -> list[Path]:
            return [file for file in self.files(pattern) if file.stat().st_mtime < before]

        expired = False
        for file in (*old("listings/*"), *old("running/*")):
            file.unlink()
            expired = True
        for file in old("sessions/*"):
            records = journal.read(file)
            if any(record.kind != "expired" for record in records):
                last = max(record.seq for record in records)
                write_atomically(file, Record("expired", last).encoded())
                expired = True
        if expired:
            self.pack()
