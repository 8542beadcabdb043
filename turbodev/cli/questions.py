"""Plain questions on standard error, for set-up before any session has begun."""

from __future__ import annotations

import click

from turbodev.text import printable


def say(message: object) -> None:
    click.echo(printable(str(message)), err=True)


def choose(options: list[str]) -> int:
    """The index of the option that the user picks. Enter picks the first."""
    for number, option in enumerate(options, 1):
        say(f"  {number}. {option}")
    picked: int = click.prompt("Choose", default=1, type=click.IntRange(1, len(options)), err=True)
    return picked - 1
