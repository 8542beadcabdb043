"""Reading and writing one config.toml, and the stored keys."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from turbodev import paths
from turbodev.config.settings import (
    MODEL_TABLE,
    PROVIDER_TABLE,
    TABLES,
    Checks,
)
from turbodev.config.settings import provider as provider_name
from turbodev.errors import UsageError, suggest
from turbodev.text import write_atomically

Layer = dict[str, Any]

# Going on without one of these would send code elsewhere, spend more or allow more than was meant.
_GUARDS = {"provider", "base_url", "mode", "session_cap", "daily_cap", "ask", "deny", "enabled"}


def user_file() -> Path:
    return paths.config_dir() / "config.toml"


def read_user_text(path: Path) -> str:
    """A file that a person wrote, without its BOM and with plain line ends."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{paths.shown(path)}:{line}: not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"{paths.shown(path)} cannot be read: {error.strerror}.") from None


def line_of(text: str, word: str) -> int:
    """The line on which a key is written."""
    found = re.search(rf"""^[^#\n]*?(?<![\w-]){re.escape(word)}["']?\s*[=:\].]""", text, re.M)
    return text.count("\n", 0, found.start()) + 1 if found else 1


def read_layer(path: Path, problems: list[str]) -> Layer:
    if not path.is_file():
        return {}
    import tomllib

    text = read_user_text(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{paths.shown(path)} is not valid TOML: {error}. Mend that line."
        ) from None
    except RecursionError:
        raise UsageError(f"{paths.shown(path)} has brackets nested too deeply. Mend it.") from None
    except ValueError:
        raise UsageError(f"{paths.shown(path)} holds a number that is too long. Mend it.") from None

    def where(key: str) -> str:
        return f"{paths.shown(path)}:{line_of(text, key)}"

    def checked(table: Layer, checks: Checks) -> Layer:
        values = {}
        for written, value in table.items():
            key = written.lower().replace("-", "_")
            if key not in checks:
                problems.append(f"{where(written)}: {written} is ignored.{_advice(key, checks)}")
                continue
            try:
                values[key] = checks[key](value)
            except ValueError as error:
                message = f"{where(written)}: {written} {error}"
                if key in _GUARDS:
                    raise UsageError(message) from None
                problems.append(f"{message.rstrip('.')}. It is ignored.")
        return values

    layer: Layer = {}
    for key, value in document.items():
        if key.lower() == "sandbox":
            table = value if isinstance(value, dict) else {"enabled": value}
            for name, setting in checked(table, TABLES["sandbox"]).items():
                layer["sandbox" if name == "enabled" else f"sandbox_{name}"] = setting
        elif isinstance(value, dict) and key and key.lower() in TABLES:
            layer |= checked(value, TABLES[key.lower()])
        elif isinstance(value, dict) and key.lower() == "models":
            layer["models"] = {}
            for model, table in value.items():
                if isinstance(table, dict) and not any(isinstance(v, dict) for v in table.values()):
                    layer["models"][model] = checked(table, MODEL_TABLE)
                else:
                    problems.append(f'{where(model)}: write [models."ID"], with the id in quotes.')
        elif isinstance(value, dict) and key.lower() == "providers":
            layer["providers"] = {}
            for written, table in value.items():
                try:
                    name = provider_name(written)
                except ValueError as error:
                    raise UsageError(f"{where(written)}: {written} {error}") from None
                if not isinstance(table, dict):
                    raise UsageError(f"{where(written)}: write a table, [providers.{name}].")
                layer["providers"][name] = checked(table, PROVIDER_TABLE)
        else:
            layer |= checked({key: value}, TABLES[""])
    return layer


def _advice(key: str, checks: Checks) -> str:
    for table, known in TABLES.items():
        if key in known:
            return f" It belongs {f'under [{table}]' if table else 'above the first [table]'}."
    if key == "api_key":
        return " Use `turbodev setup` or TURBODEV_API_KEY."
    return (
        suggest(key, [*checks, *filter(None, TABLES), "models", "providers"])
        or " It is not a setting."
    )


def save_provider(provider: str, model: str = "", base_url: str = "", api: str = "") -> None:
    """Sets where requests go in the user's file, and keeps the rest of it as written."""
    import tomlkit

    path = user_file()
    document = tomlkit.parse(read_user_text(path) if path.is_file() else "")
    chosen = {"provider": provider, "base_url": base_url, "api": api, "model": model}
    for key, value in chosen.items():
        if value:
            document[key] = value
        else:
            document.pop(key, None)
    write_atomically(path, tomlkit.dumps(document).encode())


def save_sandbox(enabled: bool) -> None:
    """Keeps the rest of the user's file as written."""
    import tomlkit

    path = user_file()
    document = tomlkit.parse(read_user_text(path) if path.is_file() else "")
    table = document.get("sandbox")
    if isinstance(table, dict):
        table["enabled"] = enabled
    else:
        document.pop("sandbox", None)
        document["sandbox"] = {"enabled": enabled}
    write_atomically(path, tomlkit.dumps(document).encode())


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
    """By address, so that no other server is ever sent it."""
    write_atomically(keys_file(), json.dumps(stored_keys() | {address: key}).encode(), 0o600)
