"""A provider's model list, and its copy on disk."""

from __future__ import annotations

import json
import time
import zlib
from contextlib import suppress
from typing import Any

from turbodev import paths
from turbodev.messages import Json
from turbodev.providers.base import ModelInfo
from turbodev.providers.names import read_copy
from turbodev.text import printable, write_atomically

GUESSED_WINDOW = 32_768
_FRESH_SECONDS = 6 * 3600


def dig(data: Any, *path: str | int) -> Any:
    """The value at a path in a server's answer, or None."""
    try:
        for key in path:
            data = data[key]
    except (LookupError, TypeError):
        return None
    return data


def positive(*values: object) -> list[int]:
    return [value for value in values if type(value) is int and value > 0]


def read_models(body: Any) -> dict[str, Json]:
    """The fields of ModelInfo by model id, from the answer to GET /models."""
    listed = dig(body, "data") or body
    return {
        printable(model["id"]): _fields(model)
        for model in (listed if isinstance(listed, list) else [])
        if isinstance(dig(model, "id"), str)
    }


def _fields(model: Json) -> Json:
    # The provider that serves a model may allow less than the model itself.
    windows = positive(
        dig(model, "top_provider", "context_length"),
        dig(model, "meta", "n_ctx"),
        *(model.get(key) for key in ("context_length", "max_model_len", "context_window")),
    )
    caps = positive(dig(model, "top_provider", "max_completion_tokens"))
    parameters, pricing = model.get("supported_parameters"), model.get("pricing")
    return {
        "window": min(windows, default=GUESSED_WINDOW),
        "guessed": not windows,
        "max_output": min(caps + windows) if caps else None,
        "pricing": pricing if isinstance(pricing, dict) else {},
        "tools": "tools" in parameters if isinstance(parameters, list) else True,
    }


class ModelList:
    def __init__(self, address: str) -> None:
        self.path = paths.cache_dir() / f"models-{zlib.crc32(address.encode()):08x}.json"
        self.models = read_copy(self.path)
        self.stale = not self.models or time.time() - self.path.stat().st_mtime > _FRESH_SECONDS

    def update(self, models: dict[str, Json]) -> None:
        self.models, self.stale = models, False
        with suppress(OSError):  # without a copy, the next start is merely slower
            write_atomically(self.path, json.dumps(models).encode())

    def find(self, model: str) -> ModelInfo | None:
        """Also finds the model behind a routing suffix such as `:nitro`."""
        for name in (model, model.rpartition(":")[0], f"{model}:latest"):
            if name in self.models:
                return ModelInfo(model, **self.models[name])
        return None
