"""Which files are likely to hold secrets."""

from __future__ import annotations

import os
from pathlib import Path

from turbodev import paths

_NAMES = {
    ".envrc", ".git-credentials", ".netrc", ".npmrc", ".pgpass", ".pypirc", ".credentials.json",
    "credentials", "credentials.json", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa",
    "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml",
}  # fmt: skip
_ENDINGS = (".env", ".key", ".keystore", ".p12", ".pem", ".pfx", ".tfstate")
_TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist")
_FOLDERS = {".ssh", ".aws", ".gnupg", ".kube"}


def is_secret(path: Path | str) -> bool:
    """By its absolute name alone: the file is not opened, and need not exist."""
    parts = str(path).split("/")
    name = parts[-1].lower()
    if not _FOLDERS.isdisjoint(parts):
        return True
    if name == "keys.json":
        return os.path.realpath(path) == os.path.realpath(paths.config_dir() / name)
    if name.endswith(_TEMPLATE_ENDINGS):
        return False
    return name in _NAMES or name.endswith(_ENDINGS) or name.startswith(".env.")
