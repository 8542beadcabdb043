"""The providers, as data. To add one, write its Profile and list it in PROFILES."""

from __future__ import annotations

from typing import NamedTuple

from turbodev.config.dialect import Dialect


class Profile(NamedTuple):
    """Where a provider is, and how it differs from plain chat completions.

    This is a NamedTuple since `--help` loads it, and must be quick.
    """

    name: str  # for --provider: lower-case letters and digits
    title: str  # for people
    address: str = ""  # the default one
    key_variable: str = ""
    default_model: str = ""
    local: bool = False  # a server on the user's machine: free, and what it serves can change
    dialect: Dialect = Dialect()
    router: bool = False  # it has OpenRouter's list of models and record of costs


PROFILES = {
    profile.name: profile
    for profile in (
        Profile(
            "openrouter",
            "OpenRouter",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_API_KEY",
            "~anthropic/claude-sonnet-latest",
            dialect=Dialect(joins_user_messages=False, openrouter_fields=True),
            router=True,
        ),
        Profile(
            "openai",
            "OpenAI",
            "https://api.openai.com/v1",
            "OPENAI_API_KEY",
            "gpt-5",
            dialect=Dialect(cap_field="max_completion_tokens", joins_user_messages=False),
        ),
        Profile(
            "ollama",
            "Ollama",
            "http://127.0.0.1:11434/v1",
            local=True,
            dialect=Dialect(silent_while_calling=True),
        ),
        Profile(
            "llamacpp",
            "llama.cpp",
            "http://127.0.0.1:8080/v1",
            local=True,
            dialect=Dialect(asks_for_progress=True),
        ),
        Profile("lmstudio", "LM Studio", "http://127.0.0.1:1234/v1", local=True),
        Profile("vllm", "vLLM", "http://127.0.0.1:8000/v1", local=True),
        Profile("compatible", "An OpenAI-compatible server"),
        Profile(
            "embedded",
            "The embedded engine",
            default_model="unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M",
        ),
    )
}
