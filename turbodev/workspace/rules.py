"""The instructions that stand in every request."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from turbodev import paths
from turbodev.workspace.documents import Reader, entries, named


@dataclass(frozen=True)
class Rule:
    name: str
    text: str


def _guide(folder: Path) -> Path | None:
    names = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
    return next(filter(None, (named(folder, name) for name in names)), None)


def _down(top: Path, bottom: Path) -> list[Path]:
    return [folder for folder in reversed((bottom, *bottom.parents)) if folder.is_relative_to(top)]


def _read(reader: Reader, files: list[Path | None]) -> list[Rule]:
    unique = {path.resolve(): path for path in files if path and path.is_file()}
    rules = (Rule(paths.shown(p, reader.root), reader.text(p).strip()) for p in unique.values())
    return [rule for rule in rules if rule.text]


def standing(reader: Reader, cwd: Path, mode: str) -> list[Rule]:
    """From the most general to the most particular, since a later one wins."""
    files = [_guide(folder) for folder in (paths.config_dir(), *_down(reader.root, cwd))]
    for name in ("rules", f"rules-{mode}"):
        by_name = {
            str(path.relative_to(folder)).lower(): path
            for folder in reader.homes(name)
            for entry in entries(folder)
            for path in (entry, *entries(entry))  # and one level of subfolders
            if path.suffix.lower() in (".md", ".mdc", ".markdown", ".txt", "")
        }
        files += by_name.values()
    return _read(reader, [*files, *reader.homes("memory.md")])


def nested(reader: Reader, cwd: Path, touched: Path) -> list[Rule]:
    """The guides above a file that are not among the standing rules."""
    folders = _down(reader.root, touched if touched.is_dir() else touched.parent)
    return _read(reader, [_guide(f) for f in folders if not cwd.is_relative_to(f)])
