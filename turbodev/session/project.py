"""What the project and the user add to a session: modes, rules, skills, commands and servers."""

from __future__ import annotations

import os

from msgspec import Struct

from turbodev import paths
from turbodev.config.file import read_user_text
from turbodev.errors import UsageError
from turbodev.prompts import prompt
from turbodev.session.hooks import HookCard, cards
from turbodev.session.runtime import Runtime
from turbodev.text import rough_tokens, write_atomically
from turbodev.tools.files.patching import rewritten
from turbodev.workspace.commands import RESERVED_NAMES, full_names
from turbodev.workspace.file_index import FileIndex

# How long completion waits for the first list of files, with something else to offer and without.
_SHORT_WAIT_SECONDS = 0.3
_LONG_WAIT_SECONDS = 10


class SkillCard(Struct, frozen=True):
    """A skill as a list shows it."""

    name: str
    description: str
    tokens: int  # what loading it adds
    loaded: bool


class ServerCard(Struct, frozen=True):
    """An MCP server as a list shows it."""

    name: str
    state: str  # "starting", "ready", "failed" or "off"
    problem: str
    tools: int
    tokens: int  # what its tools take when they are offered directly
    offered_tokens: int | None  # what they take now; None while they are not offered directly


class Project:
    """Lists and changes what the project's and the user's files add. It is `Session.project`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._workspace = runtime, runtime.workspace
        self._files = FileIndex(self._workspace.ignores, self._workspace.cwd)

    def modes(self) -> dict[str, str]:
        """Names and descriptions."""
        return {name: mode.description for name, mode in self._workspace.modes.items()}

    def rule_files(self) -> list[str]:
        return [rule.name for rule in self._workspace.rules(self._runtime.conversation.mode.name)]

    def hooks(self) -> list[HookCard]:
        return cards(self._runtime)

    def commands(self) -> dict[str, str]:
        """Names and descriptions. `Session.run("/name ...")` runs one, as it does a skill."""
        return {name: command.description for name, command in self._workspace.commands.items()}

    def knows_command(self, name: str) -> bool:
        """By its whole name, or by its last part, as `seed` for `db:seed`."""
        return name in self._workspace.skills or bool(full_names(name, self._workspace.commands))

    def replaces_built_in(self, name: str) -> bool:
        return name not in RESERVED_NAMES and self.knows_command(name)

    def skills(self) -> list[SkillCard]:
        notes = self._runtime.conversation.view.notes
        return [
            SkillCard(name, skill.description, rough_tokens(skill.body), ("skill", name) in notes)
            for name, skill in self._workspace.skills.items()
        ]

    def servers(self) -> list[ServerCard]:
        self._runtime.take_in_servers()
        rows = self._runtime.conversation.gauge.rows()
        offered = {row.label: row.tokens for row in rows if row.category == "mcp_tools"}
        return [
            ServerCard(
                name, link.state, link.problem, len(link.tools), link.tokens, offered.get(name)
            )
            for name, link in self._runtime.services.hub.links.items()
        ]

    async def wait_for_servers(self) -> None:
        """For a few seconds at most, as the first request does."""
        await self._runtime.wait_for_servers()

    async def switch_server(self, name: str, on: bool) -> None:
        hub = self._runtime.services.hub
        if on:
            hub.start(name)
        else:
            await hub.stop(name)
        self._runtime.servers_were_switched()

    def memory(self) -> dict[str, str]:
        """The lasting notes, by the name of their file."""
        reader = self._workspace.reader
        return {
            paths.shown(path, reader.root): reader.text(path).strip()
            for path in reader.homes("memory.md")
            if path.is_file()
        }

    def remember(self, note: str, for_every_project: bool = False) -> None:
        users, projects = self._workspace.reader.homes("memory.md")
        path = users if for_every_project else projects
        if path == projects and not path.resolve().is_relative_to(self._workspace.root):
            raise UsageError(f"{paths.shown(path)} links outside the project, so it is left alone.")
        if path == projects and self._workspace.reader.is_foreign(path) and path.resolve() != path:
            raise UsageError(f"{paths.shown(path)} is a link in a project that is not trusted.")
        old = read_user_text(path).rstrip() if path.is_file() else ""
        content = f"{old}\n- {note}\n".lstrip()
        write_atomically(path, rewritten(path.read_bytes() if old else None, content))
        self.reread_rules()

    def reread_rules(self) -> None:
        self._runtime.reread_rules()

    def request_for_a_guide(self) -> str:
        """The message that has the model write an AGENTS.md."""
        if not any(tool.effect == "edit" for tool in self._runtime.conversation.toolset.own):
            raise UsageError(
                "/init has to write a file: it needs edit mode and a model with tools."
            )
        return prompt("init")

    def complete_path(self, typed: str, most: int) -> list[str]:
        """What is in the folder typed so far, then any file with that text in its path.

        In a large project it takes a moment, so call it in a thread.
        """
        start = typed.rpartition("/")[2]
        found = self._in_folder(typed.removesuffix(start), start, most)
        if start:
            seconds = _SHORT_WAIT_SECONDS if found else _LONG_WAIT_SECONDS
            found += self._files.matches(typed, most, seconds)
        return list(dict.fromkeys(found))[:most]

    def _in_folder(self, folder: str, start: str, most: int) -> list[str]:
        base, found = self._workspace.cwd / os.path.expanduser(folder), list[str]()
        try:
            for name in sorted(os.listdir(base)):
                hidden = name.startswith(".") and not start.startswith(".")
                fits = name.lower().startswith(start.lower()) and not hidden
                if fits and len(found) < most and not self._workspace.ignores.hides(base / name):
                    found.append(f"{folder}{name}/" if (base / name).is_dir() else folder + name)
        except (OSError, ValueError):
            return []
        return found
