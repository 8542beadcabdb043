"""The first run: from no settings to a model that answers. Enter alone always gets there."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from functools import partial

import click

from turbodev import paths
from turbodev.cli.download import ensure_downloaded, has_engine
from turbodev.cli.questions import choose, say
from turbodev.config import file, settings
from turbodev.config.choices import (
    DEFAULT_MODELS,
    KEY_VARIABLES,
    LOCAL_SERVERS,
    PROVIDERS,
)
from turbodev.config.settings import Settings
from turbodev.errors import ProviderError, TurbodevError, UsageError
from turbodev.providers.remote import RemoteProvider

__all__ = ["ensure_downloaded", "guide"]

_NEWER_LLAMACPP = "http://127.0.0.1:9931/v1"
_TITLES = {"ollama": "Ollama", "llamacpp": "llama.cpp", "lmstudio": "LM Studio", "vllm": "vLLM"}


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
        say(f"The key works. It is stored in {paths.shown(file.keys_file())}, for you alone.")
    file.save_provider(provider, base_url=url * (url != PROVIDERS[provider]))


def _use_server(provider: str, url: str, models: list[str]) -> None:
    if not models:
        raise UsageError(f"{url} has no model. Load one there first.")
    model = models[choose(models[:30])] if len(models) > 1 else models[0]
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
        ways = ready | (embedded | typed if has_engine() else typed | embedded)
        say("How should turbodev reach a model?")
        label = list(ways)[choose(list(ways))]
        try:
            ways[label]()
        except TurbodevError as error:
            say(f"{error}\n")
            ready.pop(label, None)  # so that Enter leads somewhere else next time
        else:
            return say(f"Saved to {paths.shown(file.user_file())}. `turbodev setup` changes it.\n")
