"""The one line of JSON that turbodev sends to an engine's process, and the one that comes back."""

from __future__ import annotations

from msgspec import Struct

TEMPERATURE = 0.3  # low, for exact tool calls, but not zero, at which small models loop
NO_TOOLS_IN_TEMPLATE = "its chat template has no place for tools"


class Tuning(Struct, frozen=True):
    """How the user wants a model run. None leaves the choice to the engine."""

    threads: int | None = None
    gpu_layers: int | None = None
    temperature: float | None = None
    seed: int | None = None


class Order(Struct, frozen=True):
    """What to serve. It goes through a pipe, since other users can read a command line."""

    weights: str
    key: str
    window: int
    tuning: Tuning


class Ready(Struct, frozen=True):
    """The model is loaded, and a server like llama.cpp's listens at `address`."""

    address: str
    window: int
    why_no_tools: str  # empty if the model can call tools


class LoadError(Exception):
    """The model cannot be run. The message says why, and what to do."""
