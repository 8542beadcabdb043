"""How servers that share a wire format differ."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Dialect(NamedTuple):
    """A provider's quirks. The defaults suit a server of which nothing is known.

    providers/lessons.py amends a dialect when a refusal shows it to be wrong. This is a
    NamedTuple since `--help` loads it, and must be quick.
    """

    # Every format
    key_header: str = ""  # the header that takes the key, where that is not `Authorization`
    # Usually a model gets its own ids back as they were, since some read them, and others' ids
    # are made plain. Nine letters or digits is Mistral's rule, and satisfies every other.
    call_ids: Literal["usual", "nine_characters"] = "usual"
    most_images: int = 100  # in one request
    cache_markers: bool = True  # for the models that need them
    silent_while_calling: bool = False  # nothing is streamed until a tool call is complete

    # Chat completions
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    asks_for_usage: bool = True  # with `stream_options`
    asks_for_progress: bool = False  # with llama.cpp's `return_progress`
    joins_user_messages: bool = True  # many open models' templates refuse two in a row
    allows_user_after_tool: bool = True
    returns_reasoning: Literal["with_calls", "always", "never"] = "with_calls"
    # Gemini wants a signature on each step's first call, and takes a placeholder for one.
    call_signatures: Literal["own", "own_or_placeholder", "placeholder"] = "own"
    openrouter_fields: bool = False  # its session, plugins, reasoning and cache markers

    # Messages
    streams_arguments: bool = True  # with `eager_input_streaming`
    thinking: Literal["as_listed", "enabled", "none"] = "as_listed"

    # Responses
    reasoning_summaries: bool = True
