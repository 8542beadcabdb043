"""Markdown files that people write, with or without front matter."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from turbodev import paths
from turbodev.config.file import line_of, read_user_text
from turbodev.errors import UsageError
from turbodev.messages import Json

MAX_DOCUMENT_BYTES = 2 * 1024 * 1024
# A field with its indented further lines.
_SENTENCE = re.compile(
    r"^(description|argument.hint|when.to.use|compatibility|license|allowed.tools)"
    r":[^\S\n]*(.*(?:\n+[ \t]+\S.*)*)",
    re.M | re.I,
)


@dataclass(frozen=True)
class Document:
    path: Path
    fields: Json
    body: str
    source: str

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return " ".join(value.split()) if isinstance(value, str) else ""

    def where(self, key: str = "") -> str:
        source = self.source.lower().replace("-", "_")
        return f"{paths.shown(self.path)}:{line_of(source, key) if key else 1}"


def _quoted(field: re.Match[str]) -> str:
    """People write these as plain sentences, in which YAML would trip over : # [ and quotes."""
    value = field[2].strip()
    if re.fullmatch(r"""[|>][+-]?(\s*\n.*)?|"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|""", value, re.S):
        return field[0]
    return "{}: '{}'".format(field[1], field[2].replace("'", "''"))


def parse(path: Path, source: str) -> Document:
    opening = re.match(r"\s*---[ \t]*\n", source)
    if not opening:
        return Document(path, {}, source.strip(), source)
    closing = re.compile(r"^---[ \t]*$", re.M).search(source, opening.end())
    first_line = opening[0].count("\n")
    if not closing:
        raise UsageError(f"{paths.shown(path)}:{first_line}: this --- has no closing --- line.")
    import yaml

    head = source[opening.end() : closing.start()]
    head = _SENTENCE.sub(_quoted, head)
    try:
        fields = yaml.load(head, yaml.BaseLoader) or {}  # every value stays text
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        line = first_line + 1 + (mark.line if mark else 0)
        cause = getattr(error, "problem", None) or "not valid YAML"
        raise UsageError(f"{paths.shown(path)}:{line}: broken front matter ({cause}).") from None
    if not isinstance(fields, dict):
        raise UsageError(f"{paths.shown(path)}:{first_line + 1}: expected `name: value` lines.")
    fields = {key.lower().replace("-", "_"): value for key, value in fields.items()}
    return Document(path, fields, source[closing.end() :].strip(), source)


def entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return []


def named(folder: Path, name: str) -> Path | None:
    """A file by name in any letter case, the exact spelling first."""
    if (folder / name).is_file():
        return folder / name
    return next(
        (p for p in entries(folder) if p.name.lower() == name.lower() and p.is_file()), None
    )


@dataclass
class Reader:
    """Reads a workspace's files. One that is broken is noted in `problems` and left out."""

    root: Path
    trusted: bool
    problems: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)  # what waits for the user's trust

    def homes(self, name: str) -> tuple[Path, Path]:
        """The user's twin of a file or folder, then the project's, which wins."""
        return paths.config_dir() / name, self.root / ".turbodev" / name

    def is_foreign(self, path: Path) -> bool:
        """Whether it came with a project that is not trusted."""
        own = path.is_relative_to(paths.config_dir()) or self.root == Path.home()
        return not self.trusted and not own and path.is_relative_to(self.root)

    def text(self, path: Path) -> str:
        try:
            if self.is_foreign(path) and not path.resolve().is_relative_to(self.root):
                self.withheld.append(f"{paths.shown(path, self.root)} links outside the project")
                return ""
            if path.stat().st_size > MAX_DOCUMENT_BYTES:
                raise UsageError(f"{paths.shown(path)} is larger than 2 MB. Shorten it.")
            return read_user_text(path)
        except UsageError as error:
            self.problems.append(f"{error} It is left out.")
            return ""

    def document(self, path: Path) -> Document | None:
        try:
            return parse(path, source) if (source := self.text(path)).strip() else None
        except UsageError as error:
            self.problems.append(f"{error} It is left out.")
            return None

    def documents(self, folder: Path) -> Iterator[Document]:
        for path in entries(folder):
            if path.suffix.lower() == ".md" and path.is_file() and (found := self.document(path)):
                yield found
