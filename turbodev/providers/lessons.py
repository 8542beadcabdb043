"""What a refusal teaches about a server, so that any address works without settings."""

from __future__ import annotations

import re
from typing import Any

from turbodev.config.dialect import Dialect
from turbodev.errors import ProviderError

# The words of a refusal, and the change of dialect that avoids it.
_LESSONS: dict[str, dict[str, Any]] = {
    r"max_tokens.*\buse\W+max_completion_tokens": {"cap_field": "max_completion_tokens"},
    r"stream_options": {"asks_for_usage": False},
    r"\buser\b.*\b(after|follow\w*) .*\btool\b|must alternate": {
        "allows_user_after_tool": False,
        "joins_user_messages": True,
    },
    r"\b(call|tool_use)[_. ]id\b|\.id\b|\bids\b": {"call_ids": "nine_characters"},
    r"reasoning_content.*(passed back|missing)|missing.*reasoning_content": {
        "returns_reasoning": "always"
    },
    r"reasoning_content.*(unsupported|not (permitted|allowed|supported))": {
        "returns_reasoning": "never"
    },
    r"missing a .?thought_signature": {"call_signatures": "own_or_placeholder"},
    r"(corrupted|invalid) thought.signature": {"call_signatures": "placeholder"},
    r"cache_control|prompt_cache_breakpoint": {"cache_markers": False},
    r"eager_input_streaming": {"streams_arguments": False},
    r"adaptive.*not supported|input tag .adaptive": {"thinking": "enabled"},
    r"(does not support|expected) .?thinking|thinking\S* is not supported": {"thinking": "none"},
    r"reasoning[. ]summar": {"reasoning_summaries": False},
    r"(not|n't|found that) (support|accept)\w* (image|vision|multimodal)": {"most_images": 0},
    r"(image|vision|multimodal)[^.]*(not|only) (supported|enabled)": {"most_images": 0},
    r"not a (multimodal|vision)|unknown variant .image_url": {"most_images": 0},
}


def amendments(dialect: Dialect, error: ProviderError) -> list[Dialect]:
    """The dialects that might avoid this refusal, the likeliest first."""
    words = str(error)
    found = (change for pattern, change in _LESSONS.items() if re.search(pattern, words, re.I))
    return [dialect._replace(**change) for change in found]
