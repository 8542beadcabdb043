"""chat, resume and ask."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from turbodev.cli.completion import complete_session
from turbodev.cli.options import agent_options, example, format_option, options_from
from turbodev.errors import TurbodevError, UsageError

if TYPE_CHECKING:
    from turbodev.session.launch import Launch


def _with_a_model(launch: Launch, may_guide: bool) -> Launch:
    """Sees to it that there is a provider to talk to and, for the embedded one, its weights."""
    from dataclasses import replace

    from turbodev.config.choices import DEFAULT_MODELS
    from turbodev.config.load import NOT_SET_UP
    from turbodev.session.launch import prepare

    options = launch.options
    if not launch.loaded.is_set_up and may_guide and sys.stdin.isatty():
        from turbodev.cli.first_run import guide

        guide(launch.settings)
        launch = prepare(options, launch.log.db, launch.log)
    if not launch.loaded.is_set_up:
        raise UsageError(NOT_SET_UP, "not_set_up")
    if (settings := launch.settings).provider == "embedded":
        from turbodev.cli.first_run import ensure_downloaded

        named = settings.model != DEFAULT_MODELS["embedded"] or bool(options.flags["model"])
        options = replace(
            options, flags=options.flags | {"model": ensure_downloaded(settings, named)}
        )
        click.echo(f"Loading {options.flags['model']}…", err=True)
        launch = prepare(options, launch.log.db, launch.log)
    return launch


def _open_repl(launch: Launch, first: str = "") -> None:
    from turbodev.frontends.terminal import start

    start.chat(_with_a_model(start.ask_for_trust(launch), True), first)


@click.command(
    epilog=example(
        "turbodev chat", 'turbodev chat --mode plan --max-cost 2 "plan a cache for @api.py"'
    )
)
@click.argument("prompt", nargs=-1)
@agent_options
def chat(prompt: tuple[str, ...], **flags: Any) -> None:
    """Start a session in the REPL."""
    from turbodev.session.launch import prepare
    from turbodev.store.database import Database

    _open_repl(prepare(options_from(flags), Database()), " ".join(prompt).strip())


@click.command(epilog=example("turbodev resume", "turbodev resume k3f9 --max-cost 5"))
@click.argument("id", required=False, shell_complete=complete_session)
@click.option("--last", is_flag=True, help="Take the newest, with no picker.")
@click.option("--all", "everywhere", is_flag=True, help="Offer the sessions of every project.")
@agent_options
def resume(id: str | None, last: bool, everywhere: bool, **flags: Any) -> None:
    """Reopen a session, by the start of its id or from a picker."""
    from turbodev.frontends.terminal import start
    from turbodev.session.launch import prepare
    from turbodev.store import sessions
    from turbodev.store.database import Database

    options, db = options_from(flags), Database()
    if id is None:
        project = None if everywhere else str(options.root())
        id = sessions.newest(db, project)
        if not last and not sys.stdin.isatty():
            raise UsageError("The picker needs a terminal. Give the session's id, or --last.")
        if not last and not (id := start.pick_session(db, project)):
            return
    log = sessions.find(db, id)
    log.own()
    _open_repl(prepare(options, db, log))


def _piped_input() -> str:
    import select

    from turbodev.text import MAX_TEXT_BYTES, MAX_TEXT_LABEL

    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], 1)[0]:
        click.echo("Waiting for piped input. Pass --no-stdin to go on without it.", err=True)
    os.set_blocking(0, True)
    data = sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise UsageError(
            f"The piped input is over the limit of {MAX_TEXT_LABEL}. Filter it, or save it to a "
            "file that the model can search."
        )
    if b"\0" in data[:8192]:
        raise UsageError("The piped input is binary or UTF-16. Pipe UTF-8 text.")
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return text if text.strip() else ""


class _Ask(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A script that asked for JSON gets it for a wrong flag too."""
        words = " ".join(args).replace("--format=", "--format ").lower()
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            for format in ("json", "stream-json"):
                if f"--format {format}" in words:
                    from turbodev.frontends.headless import Headless

                    ctx.exit(Headless(format).fail(UsageError(error.format_message())))
            raise


@click.command(
    cls=_Ask,
    epilog=example(
        'git diff | turbodev ask "review this"',
        "turbodev ask --allow edit --allow 'bash(pytest *)' \"fix the tests\"",
        'turbodev ask --continue --format json "what did you change?"',
    ),
)
@click.argument("prompt", nargs=-1)
@click.option(
    "-c", "--continue", "extend", is_flag=True, help="Extend this project's newest session."
)
@click.option(
    "--session", metavar="ID", shell_complete=complete_session, help="Extend this session."
)
@click.option("--no-stdin", is_flag=True, help="Ignore piped input.")
@format_option("text", "json", "stream-json")
@agent_options
def ask(
    prompt: tuple[str, ...],
    extend: bool,
    session: str | None,
    no_stdin: bool,
    format: str,
    **flags: Any,
) -> int:
    """Run one turn, for scripts. Piped input is added to PROMPT.

    Exit status: 0 done; 1 failure; 2 usage or settings; 3 stopped by a cost cap or the step
    limit; 130 interrupted.
    """
    import asyncio

    from turbodev.agent import Outcome
    from turbodev.frontends import headless
    from turbodev.session.launch import prepare
    from turbodev.store import sessions
    from turbodev.store.database import Database

    frontend = headless.Headless(format)
    try:
        if extend and session is not None:
            raise UsageError("Pass --continue or --session, not both.")
        options, db, log = options_from(flags), Database(), None
        if (id := sessions.newest(db, str(options.root())) if extend else session) is not None:
            log = sessions.find(db, id)
            log.own()
        launch = _with_a_model(prepare(options, db, log), may_guide=False)
        typed, piped = " ".join(prompt).strip(), "" if no_stdin else _piped_input()
        if not typed and not piped:
            raise UsageError(
                'There is nothing to ask. Give a prompt: turbodev ask "explain @main.py"'
            )
        return asyncio.run(headless.ask(launch, frontend, typed, piped))
    except TurbodevError as error:
        return frontend.fail(error)
    except (KeyboardInterrupt, click.Abort):
        return frontend.finish(Outcome("interrupted"))
