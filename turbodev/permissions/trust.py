"""Whether the user has vouched for the files that let a project act on their machine."""

from __future__ import annotations

from pathlib import Path

from turbodev.store.database import Database
from turbodev.workspace.documents import entries


def _fingerprint(root: Path) -> str:
    import hashlib

    digest = hashlib.sha256()
    own = root / ".turbodev"
    for path in (root / ".mcp.json", own / "config.toml", *entries(own / "modes")):
        try:
            if path.is_file():
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
                digest.update(ascii((path.name, content)).encode())
        except OSError:
            continue  # what cannot be read is not loaded either
    return digest.hexdigest()


def is_trusted(db: Database, root: Path) -> bool:
    saved = db.fact(f"trust {root}")
    return bool(saved) and saved == _fingerprint(root)


def set_trusted(db: Database, root: Path, trusted: bool) -> None:
    db.set_fact(f"trust {root}", _fingerprint(root) if trusted else None)
