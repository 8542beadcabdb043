"""Whether a call runs, asks or is refused. Deny beats ask beats allow."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from turbodev import paths
from turbodev.config.settings import Settings
from turbodev.permissions import commands
from turbodev.store.database import Database
from turbodev.tools.base import Action
from turbodev.workspace.modes import Mode
from turbodev.workspace.secrets import is_secret

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_SECRET, _OUTSIDE = "it may hold secrets", "it is outside the project"
_FREE = ("read", "recall", "task", "skill", "mcp_search")
# "Always" covers any arguments for these, and the exact command for all others.
_ROUTINE = re.compile(
    r"(pytest|ls|wc|mypy|tsc|ruff check|python3? -m (pytest|unittest)|git (status|show|diff|log)"
    r"|(npm|pnpm|yarn|bun) test|(cargo|go) (test|build|check|vet|clippy))(?= |$)"
)


@dataclass(frozen=True)
class Verdict:
    answer: Literal["allow", "ask", "deny"]
    reason: str = ""
    rules: tuple[str, ...] = ()  # would make it allowed from now on


def _patterns(rules: Iterable[str], kind: str) -> dict[str, str]:
    """The rules for one kind of call, each with its pattern; empty for a rule without one."""
    return {r: r[len(kind) + 1 : -1] for r in rules if r == kind or r.startswith(f"{kind}(")}


def _text_matches(pattern: str, text: str) -> bool:
    """`*` is any text, and a closing ` *` also fits none. Linear, unlike a regular expression."""
    if pattern.endswith(" *") and _text_matches(pattern[:-2], text):
        return True
    first, *rest = (part.replace("\\*", "*") for part in re.split(r"(?<!\\)\*", pattern))
    if not rest:
        return text == first
    at = len(first)
    for part in rest[:-1]:
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part)
    return text.startswith(first) and text[at:].endswith(rest[-1])


@cache
def _glob(pattern: str) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines([pattern])
    except ValueError:
        return GitIgnoreSpec.from_lines([])


def _spells_out(pattern: str, path: Path, base: Path) -> bool:
    """Only a pattern that starts at a real place can reach out of the project."""
    if not re.match(r"~|/[^*]|\.\./", pattern):
        return False
    whole = os.path.normpath(base / os.path.expanduser(pattern))
    return _glob(whole).match_file(f"{path}{'/' * path.is_dir()}")


def _covers(pattern: str, path: Path, base: Path) -> bool:
    name = f"{path.relative_to(base) if base in path.parents else path.name}{'/' * path.is_dir()}"
    near = not pattern or _glob(re.sub(r"^\./", "/", pattern)).match_file(name)
    return near or _spells_out(pattern, path, base)


class Permissions:
    def __init__(self, settings: Settings, db: Database, root: Path, cwd: Path) -> None:
        self._settings, self._db, self._root, self._cwd = settings, db, root, cwd
        self.saved: list[str] = db.fact(f"always {root}") or []
        self.all_edits = False
        self._own_folders = [Path(os.path.realpath(f)) for f in (paths.config_dir(), db.folder)]
        self._logs = Path(os.path.realpath(paths.log_dir()))

    def save(self, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        stored = [*(self._db.fact(f"always {self._root}") or []), *add]
        self.saved = [rule for rule in dict.fromkeys(stored) if rule not in remove]
        self._db.set_fact(f"always {self._root}", self.saved)

    def rules(self, modes: Iterable[Mode]) -> dict[str, list[str]]:
        sources: list[Settings | Mode] = [self._settings, *modes]
        listed = {
            name: [rule for source in sources for rule in getattr(source, name)]
            for name in ("deny", "ask", "allow")
        }
        listed["allow"] += self.saved + ["edit"] * self.all_edits
        return listed

    def may_read(self, path: Path, modes: Iterable[Mode]) -> bool:
        """For the files that a search comes across, where there is no asking."""
        rules = self.rules(modes)
        return not (is_secret(path) or self._against(rules["deny"] + rules["ask"], "read", [path]))

    def judge(self, action: Action, modes: list[Mode]) -> Verdict:
        rules = self.rules(modes)
        if rule := self._forbidding(rules["deny"], action):
            return Verdict("deny", f"the rule {rule} forbids it")
        if self._settings.yes:
            return Verdict("allow")
        if rule := self._forbidding(rules["ask"], action):
            asker = next((f"{m.name} mode" for m in modes if rule in m.ask), f"the rule {rule}")
            return Verdict("ask", f"{asker} always asks")
        if action.path:
            return self._judge_path(action.kind, self._names(action.target), rules["allow"])
        if action.kind == "bash":
            return self._judge_command(action.target, rules)
        if action.kind in _FREE or self._forbidding(rules["allow"], action):
            return Verdict("allow")
        return Verdict("ask", rules=(f"{action.kind}({action.target})",))

    def _forbidding(self, rules: list[str], action: Action) -> str | None:
        """The first rule that touches any part of an action."""
        if action.path:
            # An edit's error quotes the file, so what may not be read may not be edited.
            names = self._names(action.target)
            return self._against(rules, action.kind, names) or self._against(rules, "read", names)
        patterns, texts = _patterns(rules, action.kind), [action.target]
        if action.kind == "mcp":
            texts.append(action.target.partition("/")[0])
        elif action.kind == "bash" and rules and "bash" not in patterns:
            line = commands.parse(action.target)
            texts += commands.spellings(action.target, line)
            for kind, targets in (("edit", line.writes), ("read", line.reads)):
                for target in targets:
                    if rule := self._against(rules, kind, self._names(target)):
                        return rule
        for rule, pattern in patterns.items():
            if not pattern or any(_text_matches(pattern, text) for text in texts):
                return rule
        return None

    def _names(self, written: str) -> list[Path]:
        """Where a path leads, and how it was written: a link called .env is a secret too."""
        named = self._cwd / os.path.expanduser(written)
        return [Path(os.path.realpath(named)), Path(os.path.normpath(named))]

    def _against(self, rules: list[str], kind: str, names: list[Path]) -> str | None:
        """For rules that forbid. They also hold as read from the working folder."""
        places, bases = set(names), {self._root, self._cwd}  # each pair is usually one path
        for rule, pattern in _patterns(rules, kind).items():
            if any(_covers(pattern, place, base) for place in places for base in bases):
                return rule
        return None

    def _guard(self, kind: str, path: Path) -> str:
        """Why a path asks even when its kind of call is allowed."""
        if kind == "edit":
            parts = path.relative_to(self._root).parts if self._root in path.parents else path.parts
            names = {part.lower() for part in parts}
            if ".git" in names:
                return "it belongs to git"
            own = any(path.is_relative_to(folder) for folder in self._own_folders)
            if own or names & {".turbodev", ".mcp.json", ".turbodevignore"}:
                return "it is one of turbodev's own settings"
        elif path.is_relative_to(self._logs):
            return ""
        return "" if path.is_relative_to(self._root) else _OUTSIDE

    def _judge_path(self, kind: str, names: list[Path], allow: list[str]) -> Verdict:
        path, patterns = names[0], _patterns(allow, kind).values()
        name = f"./{path.relative_to(self._root)}" if self._root in path.parents else str(path)
        exact = "{}({})".format(kind, re.sub(r"([*?\[\\])", r"\\\1", name))
        guard = _SECRET if any(map(is_secret, names)) else self._guard(kind, path)
        if guard == _OUTSIDE:
            reaches = any(_spells_out(pattern, path, self._root) for pattern in patterns)
            return Verdict("allow") if reaches else Verdict("ask", guard, (exact,))
        if guard:
            named = kind == "read" and {exact, exact.replace("(./", "(")}.intersection(allow)
            return Verdict("allow") if named else Verdict("ask", guard, (exact,) * (kind == "read"))
        if kind == "read" or any(_covers(pattern, path, self._root) for pattern in patterns):
            return Verdict("allow")
        return Verdict("ask", rules=(exact,))

    def _judge_command(self, command: str, rules: dict[str, list[str]]) -> Verdict:
        allowed = _patterns(rules["allow"], "bash").values()
        everything = "" in allowed or "*" in allowed
        line = commands.parse(command)
        if not line.understood or not (line.commands or line.writes):
            # With nothing forbidden, there is nothing that the line could be hiding.
            if everything and not _patterns(rules["deny"] + rules["ask"], "bash"):
                return Verdict("allow")
            return Verdict("ask", "no rule can vouch for this syntax" if allowed else "")
        if everything:
            return Verdict("allow")
        if line.writes:
            return Verdict("ask", f"it writes to {line.writes[0]}")
        for target in line.reads:
            free = self._judge_path("read", self._names(target), []).answer == "allow"
            if not (free and re.fullmatch(r"[\w./ -]+", target)):
                return Verdict("ask", f"it reads {target}")
        needed = []
        for words in line.commands:
            text, bare = " ".join(words), [commands.unquoted(word) for word in words]
            texts = [text] if any(" " in word for word in bare) else [text, " ".join(bare)]
            if not any(_text_matches(pattern, t) for pattern in allowed for t in texts):
                routine = _ROUTINE.match(text)
                needed.append(f"{routine[0]} *" if routine else text.replace("*", "\\*"))
        if needed:
            return Verdict("ask", rules=tuple(f"bash({text})" for text in dict.fromkeys(needed)))
        return Verdict("allow")
