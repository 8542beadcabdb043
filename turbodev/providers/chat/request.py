"""The body of a chat-completions request, in each provider's dialect."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from turbodev.config.profiles import Profile
from turbodev.messages import Json, Message, ToolResult, compact_json
from turbodev.providers.base import Request

_MOST_MARKERS = 4
_encoded: WeakKeyDictionary[Message, bytes] = WeakKeyDictionary()


def as_json(message: Message, model: str) -> Json:
    own = message.model == model  # a signature is only valid for the model that made it
    data: Json = {"role": message.role, "content": message.text}
    if message.calls:
        data["tool_calls"] = [
            {"id": call.id, "type": "function"}
            | {"function": {"name": call.name, "arguments": call.arguments}}
            | (call.passback if own else {})
            for call in message.calls
        ]
    for block in message.blocks:
        if isinstance(block, ToolResult):
            data["tool_call_id"] = block.call_id
    if own:
        for reasoning in message.reasoning:
            data |= reasoning.passback
    return data


def alternating(messages: Iterable[Message]) -> list[Message]:
    """Joins neighbouring user messages: many open models' templates refuse two in a row."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == message.role == "user":
            joined[-1] = Message.of("user", f"{joined[-1].text}\n\n{message.text}")
        else:
            joined.append(message)
    return joined


def _encode(message: Message, model: str, marker: Json | None) -> bytes:
    """Encoded once, since a long history is sent again at every step."""
    reusable = not marker and message.model in ("", model)
    if reusable and message in _encoded:
        return _encoded[message]
    data = as_json(message, model)
    if marker:
        data["content"] = [{"type": "text", "text": message.text, "cache_control": marker}]
    encoded = compact_json(data).encode(errors="replace")
    if reusable:
        _encoded[message] = encoded
    return encoded


def _markers(request: Request, fields: Json) -> dict[int, Json]:
    """Which messages carry a cache marker. Other vendors cache unasked, or charge for markers."""
    model = request.model
    vendor = model.id.lstrip("~").partition("/")[0]
    if vendor != "anthropic" and not (vendor == "qwen" and "input_cache_write" in model.pricing):
        return {}
    marker = {"type": "ephemeral"}
    places = sorted(set(request.keep_cached))[-_MOST_MARKERS:]
    if vendor == "anthropic":
        marker |= {"ttl": "1h"} if request.long_cache else {}
        if places and places[-1] == len(request.messages) - 1:
            fields["cache_control"] = marker  # follows the end, and leaves the messages as they are
            places.pop()
    return {place: marker for place in places if request.messages[place].text.strip()}


def body(profile: Profile, request: Request) -> bytes:
    model = request.model
    fields: Json = {"model": model.id, "stream": True, profile.output_field: request.max_output}
    messages, markers = list(request.messages), {}
    if profile.router:
        fields["session_id"] = request.session
        # Left on, it cuts the middle out of the prompt on small windows.
        fields["plugins"] = [{"id": "context-compression", "enabled": False}]
        if request.effort:
            fields["reasoning"] = {"effort": request.effort}
        markers = _markers(request, fields)
    else:
        fields["stream_options"] = {"include_usage": True}
        if request.effort:
            fields["reasoning_effort"] = request.effort
    if profile.joins_user_messages:
        messages = alternating(messages)
    parts = [compact_json(fields)[:-1].encode(errors="replace")]
    if request.tools:
        definitions = ",".join(tool.definition for tool in request.tools)
        parts.append(f',"tools":[{definitions}]'.encode(errors="replace"))
    encoded = (_encode(m, model.id, markers.get(place)) for place, m in enumerate(messages))
    return b"".join([*parts, b',"messages":[', b",".join(encoded), b"]}"])
