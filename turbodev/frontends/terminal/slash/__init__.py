"""Slash commands. Each is a function, whose docstring is its line in /help, listed in COMMANDS."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from turbodev.api import Session
from turbodev.errors import UsageError, suggest
from turbodev.frontends.terminal import drawing
from turbodev.frontends.terminal.chat import Chat
from turbodev.frontends.terminal.slash import (
    changes,
    drop,
    extensions,
    hooks,
    model,
    money,
    permissions,
    replies,
    sessions,
    steering,
    window,
)
from turbodev.frontends.terminal.slash.shipping import commit, pull_request, review
from turbodev.text import SLASH_COMMAND

_DESCRIPTION_WIDTH = 100
_TAKE_SEVERAL_LINES = ("pin", "compact", "queue")
_KEYS = {
    "@path": "Attach a file or a folder's listing; @path:10-40 attaches those lines",
    "!command": "Run a command and add its output to the conversation",
    "!!command": "Run a command that needs the terminal, such as an editor",
    "Shift-Enter": "Start a new line; so do Alt-Enter, Ctrl-J, and \\ before Enter",
    "Enter": "During a turn: give your message to the model at its next step",
    "Tab": "Complete. During a turn: queue your message for after the turn",
    "Shift-Tab": "Switch to the next mode",
    "Esc, Ctrl-C": "Stop the turn",
    "Ctrl-O": "Show all of the last output; press again for the one before",
    "Ctrl-R": "Search your earlier messages",
    "Ctrl-G": "Write the message in $EDITOR",
    "Ctrl-D": "Leave",
}


async def show_help(chat: Chat, argument: str) -> None:
    """Commands and keys"""
    table = drawing.table("", "")
    for name, about in described(chat.session, skills=False).items():
        table.add_row(drawing.text(f"/{name}", "cyan"), drawing.text(about))
    table.add_row()
    for keys, about in _KEYS.items():
        table.add_row(drawing.text(keys, "cyan"), about)
    chat.out.print("note", table)


COMMANDS: dict[str, Callable[[Chat, str], Awaitable[None]]] = {
    "help": show_help,
    "context": window.context,
    "cost": money.cost,
    "compact": window.compact,
    "uncompact": window.uncompact,
    "drop": drop.drop,
    "pin": window.pin,
    "unpin": window.unpin,
    "clear": window.clear,
    "new": sessions.new,
    "fork": sessions.fork,
    "sessions": sessions.switch,
    "rename": sessions.rename,
    "export": sessions.export,
    "copy": replies.copy,
    "output": replies.output,
    "model": model.model,
    "effort": model.effort,
    "mode": extensions.mode,
    "build": steering.build,
    "queue": steering.queue,
    "budget": money.budget,
    "skills": extensions.skills,
    "mcp": extensions.mcp,
    "hooks": hooks.hooks,
    "memory": extensions.memory,
    "init": extensions.init,
    "permissions": permissions.permissions,
    "diff": changes.diff,
    "undo": changes.undo,
    "redo": changes.redo,
    "rewind": changes.rewind,
    "review": review.review,
    "commit": commit.commit,
    "pr": pull_request.pull_request,
    "exit": sessions.leave,
}
_ALIASES = {"quit": "exit", "resume": "sessions"}


def _is_built_in(name: str, session: Session) -> bool:
    return name in COMMANDS and not session.project.replaces_built_in(name)


def described(session: Session, skills: bool = True) -> dict[str, str]:
    found = {name: command.__doc__ or "" for name, command in COMMANDS.items()}
    own = session.project.commands()
    if skills:
        own = {skill.name: skill.description for skill in session.project.skills()} | own
    for name, description in own.items():
        if not _is_built_in(name, session):
            found[name] = description[:_DESCRIPTION_WIDTH]
    return found


def parse(line: str, session: Session) -> tuple[str, str] | None:
    """The command's name and argument, or None if the line is not a command.

    A path such as /etc/hosts is not one, and nor is a pasted text that starts with /clear.
    """
    if not (found := SLASH_COMMAND.fullmatch(line)):
        return None
    name = _ALIASES.get(found[1].lower(), found[1].lower())
    takes_text = name in _TAKE_SEVERAL_LINES or (
        not _is_built_in(name, session) and session.project.knows_command(name)
    )
    if "\n" in line and not takes_text:
        return None
    return name, found[2] or ""


async def run(chat: Chat, name: str, argument: str) -> None:
    session = chat.session
    if _is_built_in(name, session):
        await COMMANDS[name](chat, argument)
    elif session.project.knows_command(name):  # the project's own, which the session expands
        await chat.turn(f"/{name} {argument}".strip())
    else:
        near = suggest(f"/{name}", (f"/{known}" for known in described(session)))
        raise UsageError(f"There is no command /{name}. /help lists them.{near}")
