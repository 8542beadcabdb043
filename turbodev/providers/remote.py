"""A provider that is reached over HTTP."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from urllib.parse import quote

from turbodev.config.profiles import PROFILES
from turbodev.config.settings import Settings
from turbodev.errors import ProviderError, UsageError, suggest
from turbodev.messages import Usage
from turbodev.providers.base import ModelInfo, Request, StreamEvent
from turbodev.providers.chat.reply import charge
from turbodev.providers.endpoint import Endpoint
from turbodev.providers.model_list import GUESSED_WINDOW, ModelList, dig, positive, read_models

_OPENAI_WINDOW = 128_000  # its list gives none; this is the least among its current models
_OPENAI_OUTPUT = 16_384


class RemoteProvider:
    """A provider that is reached over HTTP, with its list of models."""

    def __init__(self, settings: Settings) -> None:
        self._profile, self.address = PROFILES[settings.provider], settings.base_url
        self._configured = settings.models
        self._endpoint = Endpoint(
            self.address, settings.api_key, "chat", self._profile.dialect, settings.timeout
        )
        self._http = self._endpoint.http
        self._list = ModelList(self.address)
        self._fetched = False
        self._refresh: asyncio.Task[None] | None = None

    async def _fetch(self) -> None:
        self._list.update(read_models(await self._http.json(self._http.url("/models"))))
        self._fetched = True

    async def _try_fetch(self) -> None:
        with suppress(ProviderError):  # the first request reports what is wrong
            await self._fetch()

    async def describe(self, model: str) -> ModelInfo:
        local = self._profile.local  # what it has loaded can change at any time
        if not model:
            if local or not self._list.models:
                await self._fetch()
            model = self._only_choice()
        elif local or not self._list.models:
            await self._try_fetch()
        elif not self._fetched and not self._list.find(model) and model not in self._configured:
            await self._try_fetch()  # it may be newer than the copy
        if self._list.stale and self._list.models and not self._refresh:
            self._refresh = asyncio.create_task(self._try_fetch())
        info = self._info(model)
        if local:
            from turbodev.providers.servers import inspect

            return await inspect(self._profile.name, self._http, info)
        return info

    def _info(self, model: str) -> ModelInfo:
        info = self._list.find(model) or ModelInfo(model, GUESSED_WINDOW, guessed=True)
        if info.guessed and self._profile.name == "openai":
            return replace(info, window=_OPENAI_WINDOW, max_output=_OPENAI_OUTPUT)
        return info

    def _only_choice(self) -> str:
        names = [name for name in self._list.models if "embed" not in name]
        if len(names) == 1 or (names and self._profile.local):
            return names[0]
        shown = [*names[:8], "…"] if len(names) > 8 else names
        raise UsageError(
            f"Name a model with --model. {self.address} has "
            f"{', '.join(shown) or 'none: load or pull one first'}."
        )

    async def catalogue(self) -> list[ModelInfo]:
        if self._profile.local or not self._list.models:
            await self._fetch()
        elif self._list.stale:
            await self._try_fetch()
        return [self._info(name) for name in self._list.models]

    async def check(self, model: str) -> None:
        # Only OpenRouter's list is known to be complete, and presets are not on it.
        exempt = not self._profile.router or "@" in model or model in self._configured
        if not exempt and self._fetched and self._list.models and not self._list.find(model):
            raise ProviderError(
                f"OpenRouter has no model {model}. `turbodev models` lists the names."
                + suggest(model, self._list.models),
                "unknown_model",
            )

    async def check_key(self) -> None:
        path = "key" if self._profile.router else "models"
        await self._http.json(self._http.url(f"/{path}"))

    async def stream(self, request: Request) -> AsyncGenerator[StreamEvent, None]:
        try:
            async with aclosing(self._endpoint.stream(request)) as events:
                async for event in events:
                    yield event
        except ProviderError as error:
            if error.kind == "unknown_model":
                others = (name for name in self._list.models if name != request.model.id)
                error.args = (f"{error}{suggest(request.model.id, others)}",)
            raise

    async def connect(self) -> None:
        if not self._profile.local:
            await self._http.connect()

    async def final_usage(self, generation: str) -> Usage | None:
        if not self._profile.router:
            return None
        try:
            url = self._http.url(f"/generation?id={quote(generation, safe='')}")
            data = dig(await self._http.json(url), "data")
            names = ("total_cost", "upstream_inference_cost", "is_byok")
            cost = charge(*(dig(data, name) for name in names))
        except (ProviderError, ArithmeticError):
            return None  # it answers 404 until the generation is settled
        prompt, cached, output = (
            sum(positive(dig(data, f"native_tokens_{name}")))
            for name in ("prompt", "cached", "completion")
        )
        return None if cost is None else Usage(prompt, cached, output=output, cost=cost)

    async def close(self) -> None:
        if self._refresh:
            self._refresh.cancel()
            await asyncio.wait([self._refresh])
        await self._http.close()
