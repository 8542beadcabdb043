"""Plain questions on standard error, for set-up before any session has begun."""

from __future__ import annotations

import shutil
import sys
import textwrap

import click

from turbodev.text import printable


def say(message: object) -> None:
    """In a terminal, long lines are broken between words. Paths and addresses stay whole."""
    lines = printable(str(message)).split("\n")
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns
        wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
        lines = [wrapper.fill(line) for line in lines]
    click.echo("\n".join(lines), err=True)


def choose(options: list[str]) -> int:
    """The index of the option that the user picks. Enter picks the first."""
    for number, option in enumerate(options, 1):
        say(f"  {number}. {option}")
    numbers = [str(number) for number in range(1, len(options) + 1)]
    while (typed := click.prompt("Choose", "1", err=True).strip().rstrip(".")) not in numbers:
        say(f"Type a number from 1 to {len(options)}.")
    return numbers.index(typed)
