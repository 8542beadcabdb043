"""Gets the embedded model onto the disk, asking before a download that the user did not name."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from turbodev import figures
from turbodev.cli.questions import choose, say
from turbodev.errors import ProviderError, UsageError
from turbodev.providers.embedded import download, machine, weights
from turbodev.providers.embedded.download import Download
from turbodev.providers.embedded.weights import SMALL_MODEL

if TYPE_CHECKING:
    from turbodev.config.settings import Settings


_SMALL_LABEL = "about 700 MB; it calls tools, but is small and weak"
_KEPT_LABEL = "already downloaded; small and weak"
# Earlier releases offered this one in the default's place, and scripts may rely on its being used.
_CHAT_ONLY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def ensure_downloaded(chosen: Settings, named: bool) -> str:
    """The name of the embedded model to use, which is now on the disk.

    `named` says that the user chose this model. Otherwise it is the default, which is large: the
    user is asked first, and is offered a small model beside it.
    """
    machine.require_engine()
    name = chosen.model
    if not named and not weights.find(name):
        name = _ask_which(name) if sys.stdin.isatty() else _without_asking(name)
    if not weights.find(name):
        _fetch(download.plan(name))
    return name


def say_what_loads(name: str) -> None:
    path = weights.find(name)
    copy = weights.gguf_copy(path) if path else None
    if copy and not copy.exists():
        say(f"Loading {name}, after converting it to GGUF this once…")
    else:
        say(f"Loading {name}…")


def _without_asking(default: str) -> str:
    for name in (SMALL_MODEL, _CHAT_ONLY_MODEL):
        if weights.find(name):
            return name
    try:
        planned = _plan_default(default)
    except ProviderError as error:
        say(error)
        raise UsageError(f"For a first try, pass --model {SMALL_MODEL} ({_SMALL_LABEL}).") from None
    if planned.missing_bytes:
        size = figures.size(planned.missing_bytes)
        raise UsageError(f"{default} is a download of {size}. Pass --model {default} to accept it.")
    return default


def _ask_which(default: str) -> str:
    try:
        planned = _plan_default(default)
        if planned.missing_bytes:
            small_label = _KEPT_LABEL if weights.find(SMALL_MODEL) else _SMALL_LABEL
            offers = [
                f"{default} ({figures.size(planned.missing_bytes)}; the better model)",
                f"{SMALL_MODEL} ({small_label})",
            ]
            say("Which model should be downloaded?")
            if choose(offers) != 0:
                return SMALL_MODEL
        _fetch(planned)
    except ProviderError as error:
        say(error)
        if weights.find(SMALL_MODEL):
            say(f"Using {SMALL_MODEL}, which is small and weak, instead.")
        else:
            question = f"Download {SMALL_MODEL} ({_SMALL_LABEL}) instead?"
            click.confirm(question, default=True, abort=True, err=True)
        return SMALL_MODEL
    return default


def _plan_default(name: str) -> Download:
    """Raises ProviderError if this machine cannot get the model, or could never run it."""
    planned = download.plan(name)
    download.check_disk(planned)
    memory = machine.total_memory_bytes()
    if planned.missing_bytes and planned.memory_bytes > memory:
        raise ProviderError(
            f"{name} needs about {figures.size(planned.memory_bytes)} of memory, and this machine "
            f"has {figures.size(memory)}.",
            "download",
        )
    return planned


def _fetch(planned: Download) -> None:
    if not planned.missing_bytes:  # another program has put it in the hub's cache
        download.fetch(planned, lambda count: None)
        return
    download.check_disk(planned)
    free = machine.free_memory_bytes()
    if planned.memory_bytes > free:
        say(
            f"{planned.name} needs about {figures.size(planned.memory_bytes)} of memory, and "
            f"{figures.size(free)} is free. Without a GPU that holds it, it may be very slow or "
            "fail to load. Ctrl-C stops the download."
        )
    size = figures.size(planned.size)
    if planned.missing_bytes < planned.size:
        size = f"the last {figures.size(planned.missing_bytes)} of {size}"
    say(f"Downloading {planned.name} ({size})")
    _fetch_with_a_bar(planned)


def _fetch_with_a_bar(planned: Download) -> None:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task("", total=planned.size, completed=planned.size - planned.missing_bytes)
        download.fetch(planned, lambda count: bar.advance(task, count))
        bar.update(task, completed=planned.size)
