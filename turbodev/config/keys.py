"""The API keys that `turbodev setup` has stored."""

from __future__ import annotations

import json
from pathlib import Path

from turbodev import paths
from turbodev.config.file import read_user_text
from turbodev.errors import UsageError
from turbodev.text import write_atomically


def keys_file() -> Path:
    return paths.config_dir() / "keys.json"


def stored_keys() -> dict[str, str]:
    if not keys_file().is_file():
        return {}
    try:
        return {name: str(key) for name, key in json.loads(read_user_text(keys_file())).items()}
    except (ValueError, AttributeError):
        raise UsageError(
            f"{paths.shown(keys_file())} is damaged. Delete it and run `turbodev setup`."
        ) from None


def save_key(address: str, key: str) -> None:
    """Stores a key under its server's address, so that it is never sent to another server."""
    write_atomically(keys_file(), json.dumps(stored_keys() | {address: key}).encode(), 0o600)
