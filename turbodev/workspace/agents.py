"""Subagents that are described in Claude Code's agent files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from turbodev.workspace.documents import Reader, claude_home, folders_down
from turbodev.workspace.front_matter import Document
from turbodev.workspace.modes import Mode, tools_of
from turbodev.workspace.skills import slug

_BUILT_IN = ("explore", "general")
_USED_FIELDS = {"name", "description", "tools", "disallowedtools", "model", "color"}


def load(reader: Reader, cwd: Path, known_tools: Sequence[str]) -> dict[str, Mode]:
    """An agent file allows nothing and starts nothing, so it needs no trust."""
    folders = folders_down(reader.root, cwd)
    agents: dict[str, Mode] = {}
    own_names = set()
    for home in dict.fromkeys([claude_home() / "agents", *(f / ".claude/agents" for f in folders)]):
        for document in reader.documents(home):
            name = slug(document.text("name") or document.path.stem)
            if not document.text("description"):
                reader.note_unused("an agent file without `description:`", document.path)
            elif name in _BUILT_IN:
                reader.note_unused(f"an agent called {name}, like the built-in one", document.path)
            elif name in own_names and reader.is_foreign(document.path):
                reader.withheld.append(f"its own version of the agent {name}")
            else:
                agents[name] = _agent(reader, name, document, known_tools)
                if reader.is_users_own(document.path):
                    own_names.add(name)
    return dict(sorted(agents.items()))


def _agent(reader: Reader, name: str, document: Document, known_tools: Sequence[str]) -> Mode:
    tools = tools_of(reader, document, known_tools)
    agent = Mode(name, document.text("description"), document.body, tools=tools)
    unused = document.fields.keys() - _USED_FIELDS
    if document.text("permissionmode") == "plan":
        agent = replace(agent, effects=("read", "run"), ask=("mcp",), other_commands="ask")
        unused.remove("permissionmode")
    if document.text("model") not in ("", "inherit"):
        # Names such as `sonnet` mean nothing to most providers.
        reader.note_unused("`model` in an agent (the session's model is used)", document.path)
    for key in sorted(unused):
        reader.note_unused(f"`{key}` in an agent", document.path)
    return agent
