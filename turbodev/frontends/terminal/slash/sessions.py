"""Commands about whole sessions, and the banner that opens one."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from rich.text import Text

from turbodev import __version__, figures, paths
from turbodev.context.limits import resolve
from turbodev.errors import UsageError
from turbodev.events import Notice
from turbodev.frontends.terminal import drawing, history, tables
from turbodev.frontends.terminal import export as formats
from turbodev.frontends.terminal.context_report import next_input_cost
from turbodev.frontends.terminal.slash.model import LARGE_CONTEXT
from turbodev.session.launch import SAVED, prepare
from turbodev.store import sessions
from turbodev.store.log import Log
from turbodev.text import count_of, write_atomically

if TYPE_CHECKING:
    from turbodev.frontends.terminal.repl import Repl


def greet(repl: Repl) -> None:
    session, out, context = repl.session, repl.out, repl.session.context
    workspace = session.workspace
    where = drawing.text(f" · {context.info.id} · {paths.shown(workspace.cwd)}")
    rules = [rule.name for rule in workspace.rules(session.mode.name)]
    loaded = [f"Rules: {', '.join(rules)}" if rules else "No rules (/init writes an AGENTS.md)"]
    for found, noun in ((workspace.skills, "skill"), (workspace.servers, "MCP server")):
        loaded += [count_of(len(found), noun)] * bool(found)
    out.print("banner", Text.assemble((f"turbodev {__version__}", "bold"), where))
    out.print("banner", drawing.text(" · ".join([*loaded, "/help for commands"]), "dim"))
    notices = session.notices()
    if session.log.is_stored:
        start = history.last_exchanges(session.log)
        out.print("banner", *history.replay(session.log, start, repl.screen.width))
        used, cold = context.report().used, next_input_cost(context)
        if used >= LARGE_CONTEXT and not context.is_warm() and cold != 0:
            notices.append(
                f"The cache has gone cold: the next request reads {figures.tokens(used)} again, "
                f"for {figures.money(cold, True)}. For a new topic, /new is cheaper."
            )
    for notice in notices:
        out.emit(Notice(notice))


async def new(repl: Repl, argument: str) -> None:
    """Start another session"""
    session, old = repl.session, repl.session.log
    log = Log(session.db, old.project)
    log.state = {key: value for key, value in old.state.items() if key in (*SAVED, "mcp_off")}
    await session.switch_log(log, session.settings, session.context.info)
    back = f" /sessions {old.id} goes back." * old.is_stored
    repl.out.say(f"This is a new session.{back}")


async def switch(repl: Repl, argument: str) -> None:
    """Switch to another session of this project"""
    session = repl.session
    rows = [
        r for r in tables.session_rows(session.db, session.log.project) if r[0] != session.log.id
    ]
    if not argument and not rows:
        raise UsageError("This project has no other session.")
    if not (id := argument or await repl.screen.pick("Switch to which session?", rows)):
        return
    log = sessions.find(session.db, id)
    if log.id == session.log.id:
        raise UsageError("That is this session.")
    if log.project != session.log.project:
        raise UsageError(f"That is a session of {log.project}. Use `turbodev resume {log.id}`.")
    log.own()
    try:
        options = session.launch.options  # its flags were meant for the session that they opened
        flags = {key: value for key, value in options.flags.items() if key not in SAVED}
        launch = prepare(replace(options, flags=flags), session.db, log)
        info = await resolve(session.model, launch.settings.model, launch.settings, session.db)
    except BaseException:
        log.release()
        raise
    session.launch = launch
    await session.switch_log(log, launch.settings, info)
    greet(repl)


async def rename(repl: Repl, argument: str) -> None:
    """Give the session a title: /rename TITLE"""
    if not argument:
        raise UsageError("Give the title: /rename Fix the parser")
    repl.session.log.rename(argument)
    repl.out.say(f"The session is now called {repl.session.log.title}.")


async def export(repl: Repl, argument: str) -> None:
    """Save the session as Markdown or JSON: /export [file.md | file.json]"""
    log, cwd = repl.session.log, repl.session.workspace.cwd
    if not log.is_stored:
        raise UsageError("There is nothing to export yet.")
    path = cwd / os.path.expanduser(argument or f"turbodev-{log.id}.md")
    name, choices = paths.shown(path, cwd), {"y": "yes", "n": "no"}
    if path.exists() and await repl.screen.choose(f"Overwrite {name}?", choices) != "y":
        return
    write = formats.as_json if path.suffix.lower() == ".json" else formats.as_markdown
    write_atomically(path, write(log).encode())
    repl.out.say(f"Saved to {name}.")
