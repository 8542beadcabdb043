"""Which files the tools do not see, and which ones hold secrets."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING

from turbodev import paths

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_SECRET_NAMES = (
    ".env", ".env.*", "*.env", ".envrc", "*.pem", "*.key", "*.p12", "*.pfx", "*.keystore",
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".netrc", ".npmrc", ".pypirc", ".pgpass",
    ".git-credentials", "credentials", "credentials.json", "secrets.json", "secrets.toml",
    "secrets.yml", "secrets.yaml", "*.tfstate",
)  # fmt: skip
_SECRET_FOLDERS = {".ssh", ".aws", ".gnupg", ".kube"}
_TEMPLATES = (".example", ".sample", ".template", ".dist")


def is_secret(path: Path) -> bool:
    name = path.name.lower()
    if _SECRET_FOLDERS.intersection(path.parts) or path == paths.config_dir() / "keys.json":
        return True
    return not name.endswith(_TEMPLATES) and any(fnmatch(name, n) for n in _SECRET_NAMES)


def _spec(*files: Path) -> GitIgnoreSpec | None:
    lines: list[str] = []
    for file in files:
        with suppress(OSError):
            if file.is_file():
                lines += file.read_text("utf-8-sig", "replace").split("\n")
    if not lines:
        return None
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            return GitIgnoreSpec.from_lines([line]) is not None
        except ValueError:
            return False  # git skips such a line too

    return GitIgnoreSpec.from_lines(filter(is_valid, lines))


class Ignores:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._own = _spec(paths.config_dir() / ".turbodevignore", root / ".turbodevignore")

    def hides(self, path: Path) -> bool:
        """By .turbodevignore."""
        if not self._own or path == self.root:
            return False
        name = str(path.relative_to(self.root)) if path.is_relative_to(self.root) else path.name
        return self._own.match_file(name + "/" * path.is_dir())

    def walk(self, top: Path) -> Iterator[Path]:
        """Files below a folder in a stable order, without those that git or turbodev ignores."""
        above = [f for f in reversed(top.parents) if f.is_relative_to(self.root)]
        specs = [(folder, spec) for folder in above if (spec := self._git_spec(folder))]
        # A folder that was asked for by name is searched even if git ignores it.
        return self._walk(top, [] if _git_ignores(specs, top, True) else specs)

    def _git_spec(self, folder: Path) -> GitIgnoreSpec | None:
        return _spec(folder / ".git/info/exclude", folder / ".gitignore")

    def _walk(self, folder: Path, specs: list[tuple[Path, GitIgnoreSpec]]) -> Iterator[Path]:
        try:
            found = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            return
        if own := self._git_spec(folder):
            specs = [*specs, (folder, own)]
        for entry in found:
            path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or self.hides(path) or _git_ignores(specs, path, is_folder):
                continue
            if is_folder:
                yield from self._walk(path, specs)
            elif entry.is_file(follow_symlinks=False):  # a link could lead out of the project
                yield path


def _git_ignores(specs: list[tuple[Path, GitIgnoreSpec]], path: Path, is_folder: bool) -> bool:
    for folder, spec in reversed(specs):  # the nearest file that has a say decides
        name = str(path)[len(str(folder)) :].lstrip("/") + "/" * is_folder
        if (verdict := spec.check_file(name).include) is not None:
            return verdict
    return False
