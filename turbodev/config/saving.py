"""Changing a setting in the user's config.toml, with the rest of it kept as written."""

from __future__ import annotations

import tomlkit

from turbodev.config.file import read_user_text, user_file
from turbodev.text import write_atomically


def save_provider(provider: str, model: str = "", base_url: str = "", api: str = "") -> None:
    """Sets where requests go. What is empty goes back to its default."""
    document = _read()
    chosen = {"provider": provider, "base_url": base_url, "api": api, "model": model}
    for key, value in chosen.items():
        if value:
            document[key] = value
        else:
            document.pop(key, None)
    _write(document)


def save_sandbox(enabled: bool) -> None:
    document = _read()
    table = document.get("sandbox")
    if isinstance(table, dict):
        table["enabled"] = enabled
    else:
        document.pop("sandbox", None)
        document["sandbox"] = {"enabled": enabled}
    _write(document)


def _read() -> tomlkit.TOMLDocument:
    path = user_file()
    return tomlkit.parse(read_user_text(path) if path.is_file() else "")


def _write(document: tomlkit.TOMLDocument) -> None:
    write_atomically(user_file(), tomlkit.dumps(document).encode())
