"""What the rest of turbodev needs from a provider and its models."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from turbodev.messages import Json, Request, Usage
from turbodev.providers.stream import ReplyBuilder

FREE: Json = {"prompt": "0", "completion": "0"}


@dataclass(frozen=True)
class ModelInfo:
    id: str
    window: int
    guessed: bool = False  # nothing told us the window
    max_output: int | None = None
    pricing: Json = field(default_factory=dict)  # dollars per token, as OpenRouter lists them
    tools: bool = True
    truncates: bool = False  # its server cuts a long prompt without a word


class Provider(Protocol):
    """One provider. It serves any of its models by name."""

    address: str

    async def describe(self, model: str) -> ModelInfo:
        """An empty name means the one that the provider has loaded."""

    async def catalogue(self) -> list[ModelInfo]: ...

    async def check(self, model: str) -> None:
        """Raises ProviderError when the provider is known not to have this model."""

    async def stream(self, model: ModelInfo, request: Request, reply: ReplyBuilder) -> None:
        """Feeds one reply to `reply`, which keeps what arrived if this raises."""

    async def final_usage(self, generation: str) -> Usage | None:
        """What a call that was cut short really cost, where the provider can tell."""

    async def close(self) -> None: ...
