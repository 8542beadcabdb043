"""What local servers say about a model: the window that is loaded, not the model's maximum."""

from __future__ import annotations

from dataclasses import replace
from typing import Any
from urllib.parse import quote

from turbodev.errors import ProviderError
from turbodev.messages import Json
from turbodev.providers.base import FREE, ModelInfo
from turbodev.providers.http import Http
from turbodev.providers.model_list import dig, positive

_SMALLEST_DEFAULT = 4096  # what Ollama and LM Studio load with, unless told otherwise
_LOAD_SECONDS = 300


async def inspect(provider: str, http: Http, listed: ModelInfo) -> ModelInfo:
    root = http.base_url.removesuffix("/v1")

    async def ask(path: str, send: Json | None = None, timeout: float = 10) -> Any:
        try:
            return await http.json(root + path, send, timeout)
        except ProviderError:
            return None  # an older server, or a model it lacks: the request will say which

    async def ollama_window() -> Any:
        names = (listed.id, f"{listed.id}:latest")
        running = dig(await ask("/api/ps"), "models") or []
        return next((dig(m, "context_length") for m in running if dig(m, "name") in names), None)

    info, window, tools = replace(listed, pricing=FREE), None, None
    if provider == "llamacpp":
        props = await ask(f"/props?model={quote(listed.id, safe='')}", timeout=_LOAD_SECONDS)
        window = dig(props, "default_generation_settings", "n_ctx")
        tools = dig(props, "chat_template_caps", "supports_tools")
    elif provider == "ollama":
        shown = await ask("/api/show", {"model": listed.id})
        if able := dig(shown, "capabilities"):
            tools = "tools" in able
        if dig(shown, "remote_host") or listed.id.endswith("cloud"):  # neither local nor free
            facts = (dig(shown, "model_info") or {}).items()
            window = next((n for key, n in facts if key.endswith(".context_length")), None)
            info = listed
        else:
            info = replace(info, truncates=True)
            if not (window := await ollama_window()):
                await ask("/api/generate", {"model": listed.id}, _LOAD_SECONDS)  # only loads it
                window = await ollama_window()
    elif provider == "lmstudio":
        for model in dig(await ask("/api/v1/models"), "models") or []:
            for loaded in dig(model, "loaded_instances") or []:
                if listed.id in (dig(loaded, "id"), dig(model, "key")):
                    window = dig(loaded, "config", "context_length")
    if loaded_size := positive(window):
        info = replace(info, window=loaded_size[0], guessed=False)
    elif info.guessed and provider in ("ollama", "lmstudio"):
        info = replace(info, window=_SMALLEST_DEFAULT)
    return replace(info, tools=False) if tools is False else info
