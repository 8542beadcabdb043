"""Permission rules that were written for another agent."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct, field

from turbodev.workspace.documents import Reader


class ImportedRules(Struct):
    """Other agents' permission rules, translated into turbodev's spelling."""

    deny: list[str] = field(default_factory=list)
    ask: list[str] = field(default_factory=list)
    allow: list[str] = field(default_factory=list)

    def take(self, found: ImportedRules, reader: Reader, path: Path, folder: Path) -> None:
        """Adds the rules of one file, which belongs to `folder`.

        Rules that forbid always apply. A project's rules that allow need the user's trust, and
        that trust covers only the files at the project's root.
        """
        self.deny += found.deny
        self.ask += found.ask
        allow = list(dict.fromkeys(found.allow))
        if allow and folder != reader.root and not reader.is_users_own(path):
            reader.note_unused("allow rules below the project's root", path)
        elif allow and reader.is_foreign(path):
            reader.withheld.append(f"allow = {', '.join(allow)} in {reader.shown(path)}")
        else:
            self.allow += allow
