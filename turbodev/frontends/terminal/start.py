"""Opening the REPL: the picker, the question of trust, the banner."""

from __future__ import annotations

import asyncio
import sys
from dataclasses import replace

from turbodev import paths
from turbodev.frontends.signals import ENDING, until_signal
from turbodev.frontends.terminal import drawing, tables
from turbodev.frontends.terminal.repl import Repl
from turbodev.frontends.terminal.screen import Screen
from turbodev.frontends.terminal.slash.sessions import greet
from turbodev.frontends.terminal.transcript import Transcript
from turbodev.permissions import trust
from turbodev.session.launch import Launch, prepare
from turbodev.session.session import open_session
from turbodev.store.database import Database
from turbodev.text import spelled_out


def new_screen() -> Screen:
    if drawing.is_dumb() or not (sys.stdin.isatty() and sys.stdout.isatty()):
        from turbodev.frontends.terminal.dumb import DumbScreen

        return DumbScreen()
    from turbodev.frontends.terminal.live import LiveScreen

    return LiveScreen()


def pick_session(db: Database, project: str | None) -> str | None:
    async def pick() -> str | None:
        screen, rows = new_screen(), tables.session_rows(db, project)
        screen.print("")  # tmux keeps a ghost of a frame that is drawn on the first row
        async with screen.running():
            return await screen.pick("Resume which session?", rows)

    return asyncio.run(pick())


def ask_for_trust(launch: Launch) -> Launch:
    if not (launch.withheld and sys.stdin.isatty()):
        return launch
    import termios

    import click

    click.echo(f"{spelled_out(paths.shown(launch.workspace.root))} asks for:")
    for item in launch.withheld:
        click.echo(f"  - {spelled_out(item)}")
    termios.tcflush(0, termios.TCIFLUSH)
    if not click.confirm("These can run programs or change what is allowed. Trust this project?"):
        return launch
    trust.set_trusted(launch.log.db, launch.workspace.root, True)
    return prepare(replace(launch.options, trust=True), launch.log.db, launch.log)


def chat(launch: Launch, first: str) -> None:
    async def run() -> None:
        screen = new_screen()
        out = Transcript(screen)
        async with open_session(launch, out) as session:
            repl = Repl(session, screen, out)
            greet(repl)
            async with screen.running():
                await repl.run(first)
            if session.log.is_stored:
                screen.print(drawing.text(f"Resume with: turbodev resume {session.log.id}", "dim"))

    asyncio.run(until_signal(run(), ENDING))
