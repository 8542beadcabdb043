"""Copying a session, so that the two can go on in different ways."""

from __future__ import annotations

import time

from turbodev.store.log import Log, new_id
from turbodev.store.titles import FORK_MARK


def fork(log: Log) -> Log:
    """The ledger is not copied: what was spent so far stays on the first session's bill alone."""
    db, id, now = log.db, new_id(), time.time()
    title = log.title.removesuffix(FORK_MARK) + FORK_MARK
    with db.transaction():
        db.run(
            "INSERT INTO sessions VALUES (?, NULL, ?, ?, ?, ?, ?)",
            *(id, log.project, title, now, now, log.state.encode()),
        )
        for query in (
            "INSERT INTO entries SELECT NULL, ?, seq, kind, at, data, whole FROM entries "
            "WHERE session = ? ORDER BY seq",
            "INSERT INTO prose (rowid, text) SELECT copy.id, prose.text FROM entries copy "
            "JOIN entries first USING (seq) JOIN prose ON prose.rowid = first.id "
            "WHERE copy.session = ? AND first.session = ?",
            "INSERT INTO changes SELECT NULL, ?, seq, path, before, after FROM changes "
            "WHERE session = ? ORDER BY id",
            "INSERT INTO image_uses SELECT ?, digest FROM image_uses WHERE session = ?",
        ):
            db.run(query, id, log.id)
    return Log(db, log.project, id)
