"""Skills, whose bodies load on demand, and custom slash commands."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from turbodev.errors import suggest
from turbodev.text import one_line
from turbodev.workspace.documents import Reader, entries, named

_SHARED_FOLDERS = (".claude/skills", ".agents/skills")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path


@dataclass(frozen=True)
class Command:
    name: str
    description: str
    template: str

    def prompt(self, arguments: str) -> str:
        if "$ARGUMENTS" in self.template:
            return self.template.replace("$ARGUMENTS", arguments)
        return f"{self.template}\n\n{arguments}".strip()


def _slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name.lower())[:64]


def load_skills(reader: Reader) -> dict[str, Skill]:
    user, project = reader.homes("skills")
    homes = [*(Path.home() / name for name in _SHARED_FOLDERS), user]
    homes += [*(reader.root / name for name in _SHARED_FOLDERS), project]
    skills = {}
    for folder in (folder for home in dict.fromkeys(homes) for folder in entries(home)):
        if not ((path := named(folder, "SKILL.md")) and (document := reader.document(path))):
            continue
        if not (description := document.text("description")):
            typo = next((key for key in document.fields if suggest(key, ["description"])), "")
            reader.problems.append(
                f"{document.where(typo)}: a skill needs `description:` in its front matter"
                f"{f', not `{typo}:`' if typo else ''}. It is left out."
            )
            continue
        name = _slug(document.text("name") or folder.name)
        if name != _slug(folder.name):
            reader.problems.append(
                f"{document.where('name')}: the skill {name} is in a folder of another name."
            )
        skills[name] = Skill(name, description[:1024], document.body, folder)
    return dict(sorted(skills.items()))


def listing(skills: dict[str, Skill], room: int) -> dict[str, str]:
    """A line for each skill, in `room` bytes: descriptions shrink first, then names drop out."""
    for width in (1024, 300, 120, 60, 0):
        lines = {
            name: f"- {name}: {one_line(skill.description, width)}\n" if width else f"- {name}\n"
            for name, skill in skills.items()
        }
        if sum(len(line.encode()) for line in lines.values()) <= room:
            return lines
    return {name: line for name, line in lines.items() if (room := room - len(line.encode())) >= 0}


def load_commands(reader: Reader) -> dict[str, Command]:
    return {
        (name := _slug(found.path.stem)): Command(
            name, found.text("description") or one_line(found.body, 60), found.body
        )
        for folder in reader.homes("commands")
        for found in reader.documents(folder)
    }
