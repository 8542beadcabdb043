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
    numbers = [str(number) for number in range(1, len(options) + 1)]
    while (typed := click.prompt("Choose", "1", err=True).strip().rstrip(".")) not in numbers:
        say(f"Type a number from 1 to {len(options)}.")
    return numbers.index(typed)
