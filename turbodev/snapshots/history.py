"""A session's recorded changes, read back for a diff, an undo or a redo."""

from __future__ import annotations

import stat
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct

from turbodev.errors import StoreError, TurbodevError
from turbodev.snapshots import journal
from turbodev.snapshots.ignored import CACHES
from turbodev.snapshots.objects import id_of
from turbodev.snapshots.vault import Vault
from turbodev.snapshots.versions import Change, Version, version_at
from turbodev.store.log import Log, has_revert

_USUAL_FILE_MODE = stat.S_IFREG | 0o644


class Work(Struct, frozen=True):
    """What the turns from some point on did to files."""

    changes: list[Change]  # oldest first
    uncovered: list[Path]  # changed too, with no copy to go back to
    is_expired: bool  # the records of some of these turns have been pruned


def work_since(log: Log, vault: Vault, seq: int) -> Work:
    """Turns that were taken back do not count."""
    records = [record for record in journal.read(vault.journal_of(log.id)) if record.seq >= seq]
    standing = [record for record in records if record.kind == "work" and log.stands(record.seq)]
    changes = [*_stored_by_format_1(log, vault, seq), *journal.changes_in(standing)]
    uncovered = {path for record in standing for path in record.uncovered}
    uncovered = {path for path in uncovered if path.name not in CACHES}  # nobody misses those
    return Work(
        changes,
        sorted(uncovered - {change.path for change in changes}),
        is_expired=any(record.kind == "expired" for record in records),
    )


def steps_of_undo(log: Log, vault: Vault, seq: int) -> list[Change] | None:
    """What the undo at that entry of the log did to files. None if that has been pruned."""
    records = reversed(journal.read(vault.journal_of(log.id)))
    return next((r.changes for r in records if r.kind == "undo" and r.seq == seq), None)


def _stored_by_format_1(log: Log, vault: Vault, seq: int) -> list[Change]:
    """Earlier versions kept whole files in the database, and no modes. Those stay as they are."""
    changes = []
    for edit in log.format_1_edits(seq):
        now = version_at(edit.path, id_of)
        mode = now.mode if now and stat.S_ISREG(now.mode) else _USUAL_FILE_MODE
        with vault.locked():
            before = None if edit.before is None else Version(mode, vault.objects.put(edit.before))
            changes.append(Change(edit.path, before, Version(mode, vault.objects.put(edit.after))))
    return changes


def restore_and_log(
    log: Log, vault: Vault, steps: Sequence[Change], write_entry: Callable[[], None]
) -> None:
    """Changes the files and the log together, or neither, even if the process is killed.

    `write_entry` adds the entry that announces the steps. Without it, they are rolled back.
    """
    is_logged = partial(has_revert, log.db)
    with vault.locked():
        vault.settle(is_logged)
        try:
            try:
                vault.restore(log.id, log.next_seq, steps)
            except (OSError, TurbodevError) as error:
                raise StoreError(f"{_cause(error)} Every file was left as it was.") from error
            write_entry()
        finally:
            vault.settle(is_logged)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"Could not write {error.filename2 or error.filename or 'a file'}: {error.strerror}."
    return str(error)
