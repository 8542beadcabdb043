"""The providers, as data. To add one, write its Profile and list it in PROFILES."""

from __future__ import annotations

from typing import NamedTuple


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
    output_field: str = "max_tokens"  # the request's field for the longest reply
    joins_user_messages: bool = True  # many open models' templates refuse two in a row
    router: bool = False  # it has OpenRouter's own fields, list of models and record of costs


PROFILES = {
    profile.name: profile
    for profile in (
        Profile(
            "openrouter",
            "OpenRouter",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_API_KEY",
            "~anthropic/claude-sonnet-latest",
            joins_user_messages=False,
            router=True,
        ),
        Profile(
            "openai",
            "OpenAI",
            "https://api.openai.com/v1",
            "OPENAI_API_KEY",
            "gpt-5",
            output_field="max_completion_tokens",
            joins_user_messages=False,
        ),
        Profile("ollama", "Ollama", "http://127.0.0.1:11434/v1", local=True),
        Profile("llamacpp", "llama.cpp", "http://127.0.0.1:8080/v1", local=True),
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
