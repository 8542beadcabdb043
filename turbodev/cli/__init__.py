"""The command line. Heavy imports happen inside a command, so that --help and Tab stay quick."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress

import click

from turbodev import __version__
from turbodev.cli import agent, mcp, reports, sessions, setup
from turbodev.cli.completion import print_completions
from turbodev.cli.options import DefaultGroup, example
from turbodev.errors import TurbodevError


@click.group(
    "turbodev",
    cls=DefaultGroup,
    default="chat",
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=example(
        "turbodev", 'turbodev ask "why does test_login fail?"', "turbodev resume --last"
    ),
)
@click.version_option(__version__, prog_name="turbodev")
def main() -> None:
    """A coding agent that shows what fills its context window and what it costs."""


for _command in (
    *(agent.chat, agent.resume, agent.ask, reports.context, reports.cost, reports.models),
    *(sessions.sessions, mcp.mcp, setup.setup, setup.doctor, setup.trust),
):
    main.add_command(_command)


def run() -> None:
    if sys.argv[1:2] == ["--complete"]:
        return print_completions(main, " ".join(sys.argv[2:]))
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        code = main.main(prog_name="turbodev", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except click.Abort:
        code = 130
    except (TurbodevError, OSError) as error:
        from turbodev.text import printable

        click.echo(f"Error: {printable(str(error))}", err=True)
        code = error.exit_code if isinstance(error, TurbodevError) else 1
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()  # spares the exit a collection of everything
    sys.exit(code or 0)
