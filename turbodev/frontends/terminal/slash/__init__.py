"""Slash commands. Each is a function whose docstring is its line in /help."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from turbodev.errors import UsageError, suggest
from turbodev.frontends.terminal import drawing
from turbodev.frontends.terminal.slash import changes, extensions, model, sessions, window
from turbodev.session.session import Session
from turbodev.tools.skill import note_for

if TYPE_CHECKING:
    from turbodev.frontends.terminal.repl import Repl

_KEYS = {
    "@path, @path:10-40": "Attach a file, some of its lines, or a folder's listing",
    "!command": "Run a command and add its output to the conversation",
    "Alt-Enter, Ctrl-J": "New line; so does \\ before Enter",
    "Esc, Ctrl-C": "Stop the turn",
    "Shift-Tab": "Next mode",
    "Ctrl-R, Ctrl-G": "Search the history; write in $EDITOR",
    "Ctrl-D": "Leave",
}


async def show_help(repl: Repl, argument: str) -> None:
    """Commands and keys"""
    table = drawing.table("", "")
    for name, about in described(repl.session, skills=False).items():
        table.add_row(drawing.text(f"/{name}", "cyan"), drawing.text(about))
    table.add_row()
    for keys, about in _KEYS.items():
        table.add_row(drawing.text(keys, "cyan"), about)
    repl.out.print("note", table)


async def leave(repl: Repl, argument: str) -> None:
    """Leave"""
    repl.leaving = True


COMMANDS: dict[str, Callable[[Repl, str], Awaitable[None]]] = {
    "help": show_help,
    "context": window.context,
    "cost": model.cost,
    "compact": window.compact,
    "uncompact": window.uncompact,
    "pin": window.pin,
    "unpin": window.unpin,
    "clear": window.clear,
    "new": sessions.new,
    "sessions": sessions.switch,
    "rename": sessions.rename,
    "export": sessions.export,
    "model": model.model,
    "effort": model.effort,
    "mode": extensions.mode,
    "budget": model.budget,
    "skills": extensions.skills,
    "mcp": extensions.mcp,
    "memory": extensions.memory,
    "init": extensions.init,
    "permissions": changes.permissions,
    "diff": changes.diff,
    "undo": changes.undo,
    "rewind": changes.rewind,
    "exit": leave,
}
_ALIASES = {"quit": "exit", "resume": "sessions"}


def described(session: Session, skills: bool = True) -> dict[str, str]:
    found = {name: command.__doc__ or "" for name, command in COMMANDS.items()}
    workspace = session.workspace
    for name, own in [*workspace.commands.items(), *(workspace.skills.items() if skills else ())]:
        found.setdefault(name, own.description[:100])
    return found


def parse(line: str, session: Session) -> tuple[str, str] | None:
    """A path such as /etc/hosts is no command, and nor is a pasted text that starts with /clear."""
    if not (found := re.fullmatch(r"/([\w-]+)(?:\s+(.*))?", line, re.S)):
        return None
    name = _ALIASES.get(found[1].lower(), found[1].lower())
    takes_text = name in ("pin", "compact") or (name not in COMMANDS and name in described(session))
    if "\n" in line and not takes_text:
        return None
    return name, found[2] or ""


async def run(repl: Repl, name: str, argument: str) -> None:
    session, workspace = repl.session, repl.session.workspace
    if name in COMMANDS:
        await COMMANDS[name](repl, argument)
    elif name in workspace.commands:
        # Only what the user typed can attach files; a cloned template cannot.
        await repl.turn(session.prompt(argument, workspace.commands[name].prompt(argument)))
    elif name in workspace.skills:
        prompt = session.prompt(argument, f"Use the skill {name}. {argument}".strip())
        note = note_for(workspace, workspace.skills[name])
        await repl.turn(replace(prompt, notes=(note, *prompt.notes)))
    else:
        near = suggest(f"/{name}", (f"/{known}" for known in described(session)))
        raise UsageError(f"There is no command /{name}. /help lists them.{near}")
