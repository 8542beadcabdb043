"""Everything that a project and its user have put in files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from turbodev import paths
from turbodev.errors import UsageError, suggest
from turbodev.store.entries import Note
from turbodev.workspace import modes, rules, servers, skills
from turbodev.workspace.documents import Reader
from turbodev.workspace.ignore import Ignores
from turbodev.workspace.rules import Rule


class Workspace:
    def __init__(self, cwd: Path, trusted: bool, known_tools: Sequence[str]) -> None:
        self.cwd, self.root = cwd, paths.project_root(cwd)
        self.reader = Reader(self.root, trusted)
        self.modes = modes.load(self.reader, known_tools)
        self.skills = skills.load_skills(self.reader)
        self.commands = skills.load_commands(self.reader)
        self.servers = servers.load(self.reader)
        self.ignores = Ignores(self.root)
        self._rules: dict[str, list[Rule]] = {}

    def mode(self, name: str) -> modes.Mode:
        if name not in self.modes:
            known = f"The modes are {', '.join(self.modes)}.{suggest(name, self.modes)}"
            raise UsageError(" ".join([f"There is no mode {name}. {known}", *self.reader.problems]))
        return self.modes[name]

    def rules(self, mode: str) -> list[Rule]:
        """Read once, so that an edit to one of them does not break the cache in mid-turn."""
        if mode not in self._rules:
            self._rules[mode] = rules.standing(self.reader, self.cwd, mode)
        return self._rules[mode]

    def reread_rules(self) -> None:
        self._rules.clear()

    def nested_rules(self, touched: Path) -> list[Note]:
        return [Note("rule", r.name, r.text) for r in rules.nested(self.reader, self.cwd, touched)]
