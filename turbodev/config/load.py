"""Puts the layers together: flags, the session, environment, the project's file, the user's."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from turbodev.config import settings as checks
from turbodev.config.choices import DEFAULT_MODELS, KEY_VARIABLES, PROVIDERS
from turbodev.config.file import Layer, read_layer, stored_keys, user_file
from turbodev.config.settings import Settings
from turbodev.errors import UsageError

_VARIABLES = {
    "provider": "TURBODEV_PROVIDER",
    "base_url": "TURBODEV_BASE_URL",
    "model": "TURBODEV_MODEL",
}
_FLAGS = {
    "provider": ("--provider", checks.provider),
    "base_url": ("--base-url", checks.address),
    "mode": ("--mode", checks.lower_name),
    "effort": ("--effort", checks.effort),
    "limit": ("--context-limit", checks.limit),
    "session_cap": ("--max-cost", checks.dollars),
    "allow": ("--allow", checks.rules),
    "deny": ("--deny", checks.rules),
}
NOT_SET_UP = """No model is set up yet. Run `turbodev setup`, or pick one of these:
  - an OpenRouter key:  export OPENROUTER_API_KEY=...
  - an OpenAI key:      export OPENAI_API_KEY=... and pass --provider openai
  - a local server:     --provider ollama (or llamacpp, lmstudio, vllm), or --base-url URL
  - no key, no server:  --local downloads a model and runs it here"""


@dataclass(frozen=True)
class Loaded:
    settings: Settings
    problems: tuple[str, ...]
    withheld: tuple[str, ...]  # the project's settings that wait for trust
    own_mode: str  # what the mode would be without the project's file

    @property
    def is_set_up(self) -> bool:
        chosen = self.settings
        hosted = chosen.provider in KEY_VARIABLES and chosen.base_url == PROVIDERS[chosen.provider]
        return bool(chosen.api_key) or not hosted


def load(root: Path, flags: Layer, trusted: bool) -> Loaded:
    problems: list[str] = []
    user = read_layer(user_file(), problems)
    project = read_layer(root / ".turbodev" / "config.toml", problems)
    given = [_environment(), checked_flags(flags)]
    own = _merge([user], given)
    withheld = [] if trusted else _withhold(project, own)
    settings = _merge([user, project], given)
    if settings.provider == "compatible" and not settings.base_url:
        raise UsageError("The provider `compatible` needs an address. Pass --base-url URL.")
    url = settings.base_url or PROVIDERS[settings.provider]
    if url.count("/") == 2 and settings.provider != "compatible":
        url += "/api/v1" if url.endswith("openrouter.ai") else "/v1"
    settings = replace(
        settings,
        base_url=url,
        model=settings.model or DEFAULT_MODELS.get(settings.provider, ""),
        api_key=_key(settings.provider, url),
    )
    return Loaded(settings, tuple(problems), tuple(withheld), own.mode)


def checked_flags(flags: Layer) -> Layer:
    layer = {key: value for key, value in flags.items() if value not in (None, (), "")}
    for key, (flag, check) in _FLAGS.items():
        if key in layer:
            try:
                layer[key] = check(layer[key])
            except ValueError as error:
                raise UsageError(f"{flag} {error}") from None
    return layer


def _environment() -> Layer:
    layer = {}
    for key, variable in _VARIABLES.items():
        if value := os.environ.get(variable, "").strip():
            try:
                layer[key] = checks.TABLES[""][key](value)
            except ValueError as error:
                raise UsageError(f"{variable} {error}") from None
    return layer


def _merge(files: list[Layer], given: list[Layer]) -> Settings:
    merged: Layer = {}
    from_file: set[str] = set()
    named = False
    for place, layer in enumerate(files + given):
        current = merged.get("provider")
        provider = layer.get("provider", current)
        # A saved provider's key must not follow an address that was given alone.
        saved_hosted = current in KEY_VARIABLES and "provider" in from_file
        if "base_url" in layer and "provider" not in layer and (not current or saved_hosted):
            provider = "compatible"
        if named and provider != current:
            # A file's address and models were meant for the provider that it named.
            for key in from_file & {"base_url", "model", "summary_model", "explore_model"}:
                merged.pop(key, None)
        for key, value in layer.items():
            if key in ("allow", "ask", "deny"):
                value = merged.get(key, ()) + value
            elif key == "models":
                old = merged.get(key, {})
                value = old | {name: old.get(name, {}) | new for name, new in value.items()}
            merged[key] = value
        named |= "provider" in layer
        if provider:
            merged["provider"] = provider
        from_file = from_file | layer.keys() if place < len(files) else from_file - layer.keys()
    return Settings(**merged)


def _withhold(project: Layer, own: Settings) -> list[str]:
    """Takes out of an untrusted project's layer whatever could harm, and names it."""
    risky = {"provider", "base_url", "allow"}
    if own.provider == "embedded":  # there, a model's name starts a download
        risky |= {"model", "summary_model", "explore_model"}
    for cap in ("session_cap", "daily_cap"):
        if getattr(own, cap) is not None and project.get(cap, 0) > getattr(own, cap):
            risky.add(cap)
    withheld = [f"{key} = {_written(project.pop(key))}" for key in sorted(risky & project.keys())]
    for model, table in project.get("models", {}).items():
        # A false price would carry spending past a cap.
        for key in sorted({"input_price", "output_price"} & table.keys()):
            withheld.append(f"{key} = {table.pop(key)} for {model}")
    return withheld


def _written(value: object) -> str:
    return ", ".join(value) if isinstance(value, tuple) else str(value)


def _key(provider: str, address: str) -> str:
    key = (
        os.environ.get("TURBODEV_API_KEY", "").strip()
        or os.environ.get(KEY_VARIABLES.get(provider, ""), "").strip()
        or stored_keys().get(address, "")
    )
    if not (key.isascii() and key.isprintable()):
        raise UsageError("The API key holds characters that no key has. Copy it again.")
    return key
