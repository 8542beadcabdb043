"""Gets the embedded model onto the disk, asking before a download that the user did not name."""

from __future__ import annotations

import sys
from dataclasses import replace

import click

from turbodev import figures
from turbodev.cli.questions import choose, say
from turbodev.config.choices import QUICK_MODEL
from turbodev.config.settings import Settings
from turbodev.errors import ProviderError, UsageError
from turbodev.providers import download


def ensure_downloaded(chosen: Settings, named: bool) -> str:
    """The embedded model to use, on disk. One that the user did not name is asked about first."""
    download.require_engine()
    name, asking = chosen.model, sys.stdin.isatty() and not named
    if download.weights(name):
        return name
    if not named and not asking and download.weights(QUICK_MODEL):
        return QUICK_MODEL
    try:
        planned = download.plan(name)
        if not planned.size:  # another program has put it in the hub's cache
            download.fetch(name, planned)
            return name
        size = figures.size(planned.size)
        if not named and not asking:
            raise UsageError(f"{name} is a download of {size}. Pass --model {name} to accept it.")
        quick = f"{QUICK_MODEL}, for a quick try: about 270 MB, chat only"
        if not asking or choose([f"{name}: {size}, can use tools", quick]) == 0:
            say(f"Downloading {name} ({size})")
            download.fetch(name, planned)
            return name
    except ProviderError as error:
        if named:
            raise
        say(error)
        offer = f"{QUICK_MODEL} (about 270 MB, chat only)"
        if not asking:
            raise UsageError(f"For a quick try, pass --model {offer}.") from None
        if not download.weights(QUICK_MODEL):
            click.confirm(f"Download {offer} instead?", default=True, abort=True, err=True)
    return ensure_downloaded(replace(chosen, model=QUICK_MODEL), named=True)


def has_engine() -> bool:
    """Whether the `local` extra is installed."""
    return download.has_engine()
