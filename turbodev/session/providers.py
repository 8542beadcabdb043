"""The providers that a run uses, and the names by which a user moves from one to another."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from turbodev.config import checks
from turbodev.config.profiles import PROFILES
from turbodev.config.settings import Settings
from turbodev.providers.base import Provider
from turbodev.regexes import lazy_regex

_PREFIXED_NAME = lazy_regex(r"(?P<provider>[^:/\s]+)(?P<mark>\s*:|/|\s|$)\s*(?P<model>.*)")


def connect(settings: Settings) -> Provider:
    if settings.provider == "embedded":
        from turbodev.providers.embedded import EmbeddedProvider

        return EmbeddedProvider(settings)
    from turbodev.providers.remote import RemoteProvider

    return RemoteProvider(settings)


class Providers:
    """Each is opened when it is first needed, with its own address and key, and then kept."""

    def __init__(self) -> None:
        self._opened: dict[tuple[str, ...], Provider] = {}

    def of(self, settings: Settings) -> Provider:
        identity = (settings.provider, settings.base_url, settings.api, settings.api_key)
        if identity not in self._opened:
            self._opened[identity] = connect(settings)
        return self._opened[identity]

    async def close(self) -> None:
        for provider in self._opened.values():
            await provider.close()


class Choice(NamedTuple):
    """A provider and one of its models. An empty model stands for the provider's default."""

    provider: str
    model: str


def choice_in(typed: str, present: str, listed: Container[str]) -> Choice:
    """Reads a model's name, which may begin with a provider's, as `anthropic:claude-opus-5` does.

    A name that the present provider lists is always its own, such as `mistral:7b` on Ollama.
    """
    typed = typed.strip()
    own, found = Choice(present, typed), _PREFIXED_NAME.fullmatch(typed)
    if not found or typed in listed:
        return own
    # Routers, gateways and local servers have models such as `openai/gpt-oss` and `mistral`. There,
    # a slip in such a name must not send the conversation to another company.
    if ":" not in found["mark"] and not PROFILES[present].has_only_own_models:
        return own
    try:
        return Choice(checks.provider(found["provider"]), found["model"])
    except ValueError:
        return own
