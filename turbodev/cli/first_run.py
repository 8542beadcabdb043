"""The first run: from no settings to a model that answers. Enter alone always gets there."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import click

from turbodev import figures, paths
from turbodev.config import file, settings
from turbodev.config.choices import (
    DEFAULT_MODELS,
    KEY_VARIABLES,
    LOCAL_SERVERS,
    PROVIDERS,
    QUICK_MODEL,
)
from turbodev.config.settings import Settings
from turbodev.errors import ProviderError, TurbodevError, UsageError
from turbodev.providers import download
from turbodev.providers.remote import RemoteProvider
from turbodev.text import printable

_NEWER_LLAMACPP = "http://127.0.0.1:9931/v1"
_TITLES = {"ollama": "Ollama", "llamacpp": "llama.cpp", "lmstudio": "LM Studio", "vllm": "vLLM"}


def _say(message: object) -> None:
    click.echo(printable(str(message)), err=True)


def _choose(options: list[str]) -> int:
    for number, option in enumerate(options, 1):
        _say(f"  {number}. {option}")
    return (
        int(click.prompt("Choose", default=1, type=click.IntRange(1, len(options)), err=True)) - 1
    )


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
        if not asking or _choose([f"{name}: {size}, can use tools", quick]) == 0:
            _say(f"Downloading {name} ({size})")
            download.fetch(name, planned)
            return name
    except ProviderError as error:
        if named:
            raise
        _say(error)
        offer = f"{QUICK_MODEL} (about 270 MB, chat only)"
        if not asking:
            raise UsageError(f"For a quick try, pass --model {offer}.") from None
        if not download.weights(QUICK_MODEL):
            click.confirm(f"Download {offer} instead?", default=True, abort=True, err=True)
    return ensure_downloaded(replace(chosen, model=QUICK_MODEL), named=True)


async def _models_at(provider: str, url: str, key: str = "") -> list[str]:
    model = RemoteProvider(Settings(provider=provider, base_url=url, api_key=key))
    try:
        async with asyncio.timeout(10):
            await model.check_key()
            return [info.id for info in await model.catalogue() if "embed" not in info.id]
    except TimeoutError:
        raise ProviderError(f"{url} did not answer. Check the network.") from None
    finally:
        await model.close()


async def _running_servers(current: Settings) -> list[tuple[str, str, list[str]]]:
    async def look(provider: str, url: str) -> tuple[str, str, list[str]]:
        try:
            return provider, url, await asyncio.wait_for(_models_at(provider, url), 1)
        except (TurbodevError, TimeoutError):
            return provider, url, []

    places = [*((name, PROVIDERS[name]) for name in LOCAL_SERVERS), ("llamacpp", _NEWER_LLAMACPP)]
    if current.base_url != PROVIDERS[current.provider]:  # a given address is the only one to try
        places = [(current.provider, current.base_url)] * (current.provider in LOCAL_SERVERS)
    return [found for found in await asyncio.gather(*(look(*p) for p in places)) if found[2]]


def _use_key(provider: str, url: str, key: str = "") -> None:
    """Without `key`, the user pastes one, and that is stored."""
    pasted = (
        ""
        if key
        else click.prompt(
            "Key (it will not show)", "", hide_input=True, show_default=False, err=True
        ).strip()
    )
    if not (key or pasted) or not (key or pasted).isascii():
        raise UsageError("That is no key. OpenRouter's are at https://openrouter.ai/keys.")
    asyncio.run(_models_at(provider, url, key or pasted))
    if pasted:
        file.save_key(url, pasted)
        _say(f"The key works. It is stored in {paths.shown(file.keys_file())}, for you alone.")
    file.save_provider(provider, base_url=url * (url != PROVIDERS[provider]))


def _use_server(provider: str, url: str, models: list[str]) -> None:
    if not models:
        raise UsageError(f"{url} has no model. Load one there first.")
    model = models[_choose(models[:30])] if len(models) > 1 else models[0]
    file.save_provider(provider, model, url * (url != PROVIDERS[provider]))


def _use_address() -> None:
    try:
        url = settings.address(
            click.prompt("Its address, with /v1", "", show_default=False, err=True)
        )
    except ValueError as error:
        raise UsageError(f"That {error}") from None
    _use_server("compatible", url, asyncio.run(_models_at("compatible", url)))


def _use_embedded() -> None:
    model = ensure_downloaded(Settings(model=DEFAULT_MODELS["embedded"]), named=False)
    file.save_provider("embedded", model)


def guide(current: Settings) -> None:
    def address(provider: str) -> str:
        return current.base_url if current.provider == provider else PROVIDERS[provider]

    ready: dict[str, Callable[[], None]] = {}
    for provider, variable in KEY_VARIABLES.items():
        if key := os.environ.get(variable, "").strip():
            ready[f"Use the key in {variable}"] = partial(
                _use_key, provider, address(provider), key
            )
    for provider, url, models in asyncio.run(_running_servers(current)):
        label = f"Use {_TITLES[provider]}, which is running at {url}"
        ready[label] = partial(_use_server, provider, url, models)
    embedded = {"Download a model and run it here (no key, no cost)": _use_embedded}
    typed: dict[str, Callable[[], None]] = {
        "Paste an OpenRouter key": partial(_use_key, "openrouter", address("openrouter")),
        "Use another OpenAI-compatible server": _use_address,
    }
    while True:
        ways = ready | (embedded | typed if download.has_engine() else typed | embedded)
        _say("How should turbodev reach a model?")
        label = list(ways)[_choose(list(ways))]
        try:
            ways[label]()
        except TurbodevError as error:
            _say(f"{error}\n")
            ready.pop(label, None)  # so that Enter leads somewhere else next time
        else:
            return _say(f"Saved to {paths.shown(file.user_file())}. `turbodev setup` changes it.\n")
