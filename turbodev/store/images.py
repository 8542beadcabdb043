"""Pictures in the store. Each is kept once, however many entries and sessions show it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from turbodev.messages import Image
from turbodev.store.database import Database


def digest_of(image: Image) -> str:
    return hashlib.sha256(image.data).hexdigest()


def keep(db: Database, session: str, images: Iterable[Image]) -> None:
    """Call it in the transaction that stores the entry which names them."""
    for image in images:
        digest = digest_of(image)
        db.run("INSERT OR IGNORE INTO images VALUES (?, ?)", digest, image.data)
        db.run("INSERT OR IGNORE INTO image_uses VALUES (?, ?)", session, digest)


def load(db: Database, digest: str) -> bytes:
    """Raises LookupError for a picture that the store has lost."""
    data: bytes = db.rows("SELECT data FROM images WHERE digest = ?", digest)[0][0]
    return data


def delete_unused(db: Database) -> None:
    """After sessions were deleted."""
    db.run("DELETE FROM image_uses WHERE session NOT IN (SELECT id FROM sessions)")
    db.run("DELETE FROM images WHERE digest NOT IN (SELECT digest FROM image_uses)")
