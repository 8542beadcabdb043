"""Commands about whole sessions."""

from __future__ import annotations

import os

from turbodev import paths
from turbodev.errors import UsageError
from turbodev.frontends.terminal import tables
from turbodev.frontends.terminal.banner import greet
from turbodev.frontends.terminal.chat import Chat
from turbodev.text import write_atomically


async def new(chat: Chat, argument: str) -> None:
    """Start a new session"""
    old = chat.session.status()
    await chat.switch_session()
    chat.session.take_notices()  # drops them: the user saw the same ones at the start
    way_back = f" /sessions {old.id} goes back." if old.stored else ""
    chat.out.say(f"This is a new session.{way_back}")


async def fork(chat: Chat, argument: str) -> None:
    """Go on in a copy of this session, and keep this one as it is: /fork [TITLE]"""
    old = chat.session.id
    chat.session = await chat.session.fork()
    chat.session.take_notices()  # drops them: the user saw the same ones at the start
    if argument:
        chat.session.history.rename(argument)
    chat.out.say(f"You are now in a fork, {chat.session.id}. /sessions {old} goes back.")
    chat.out.say(f"What was spent so far stays with {old}. Both work on the same files.", "dim")


async def switch(chat: Chat, argument: str) -> None:
    """Switch to another session of this project"""
    others = chat.session.history.other_sessions(tables.MOST_TO_PICK_FROM)
    if not argument and not others:
        raise UsageError("This project has no other session.")
    rows = tables.session_rows(others, with_project=False)
    if id := argument or await chat.screen.pick("Switch to which session?", rows):
        await chat.switch_session(id)
        greet(chat)


async def rename(chat: Chat, argument: str) -> None:
    """Give the session a title: /rename TITLE"""
    if not argument:
        raise UsageError("Give the title: /rename Fix the parser")
    chat.session.history.rename(argument)
    chat.out.say(f"The session is now called {chat.session.history.title}.")


async def export(chat: Chat, argument: str) -> None:
    """Save the session as Markdown or JSON: /export [FILE.md | FILE.json]"""
    status = chat.session.status()
    if not status.stored:
        raise UsageError("There is nothing to export yet.")
    path = status.folder / os.path.expanduser(argument or f"turbodev-{status.id}.md")
    name, choices = paths.shown(path, status.folder), {"y": "yes", "n": "no"}
    if path.exists() and await chat.screen.choose(f"Overwrite {name}?", choices) != "y":
        return
    text = chat.session.history.export("json" if path.suffix.lower() == ".json" else "markdown")
    write_atomically(path, text.encode())
    chat.out.say(f"Saved to {name}.")


async def leave(chat: Chat, argument: str) -> None:
    """Leave turbodev"""
    chat.leave()
