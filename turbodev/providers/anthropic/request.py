"""The body of a Messages request."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from turbodev.messages import Block, Image, Json, Message, Reasoning, Text, ToolCall, ToolSpec
from turbodev.providers.base import Request
from turbodev.providers.writer import (
    MOST_CACHE_MARKERS,
    RequestWriter,
    base64_of,
    is_blank,
    nearest_effort,
    with_list,
    without_trailing_reasoning,
)

_EFFORTS = ("low", "medium", "high", "xhigh", "max")
# For older models, which take a number of tokens to think in, and no effort.
_BUDGETS = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_000,
    "xhigh": 24_000,
    "max": 32_000,
}
_THINKING_SHARE = 0.8  # of the reply's cap; the rest is for the answer


class MessagesWriter(RequestWriter):
    """Writes `POST /messages`."""

    api = "messages"

    def body(self, request: Request) -> bytes:
        messages = self.history.of(request)
        markers = _markers(request) if self.dialect.cache_markers else {}
        fields: Json = {"model": request.model.id, "stream": True, "max_tokens": request.max_output}
        fields |= self._thinking(request)
        if request.tools:
            fields["tools"] = [self._tool(tool) for tool in request.tools]
        if system := self.as_json(messages[0], markers.get(0)):
            fields["system"] = system
        return with_list(fields, "messages", self._turns(messages, markers))

    def _turns(self, messages: list[Message], markers: dict[int, Json]) -> Iterator[bytes]:
        """All that stands between two replies is one message of the user's, results first."""

        def role_at(place: int) -> str:
            return "assistant" if messages[place].role == "assistant" else "user"

        for role, places in groupby(range(1, len(messages)), role_at):
            blocks = [self.encode(messages[place], markers.get(place)) for place in places]
            if any(blocks):
                yield with_list({"role": role}, "content", blocks)

    def as_json(self, message: Message, marker: Json | None = None) -> list[Json]:
        kept = without_trailing_reasoning(message.blocks)
        # Blank text is refused, but the blocks around signed thinking must stay as they were.
        has_thinking = any(isinstance(block, Reasoning) for block in kept)
        blocks = [_block(block) for block in kept if has_thinking or not is_blank(block)]
        if marker and blocks:
            blocks[-1]["cache_control"] = marker
        return blocks

    def _tool(self, tool: ToolSpec) -> Json:
        schema = tool.parameters | {"type": "object"}
        data: Json = {"name": tool.name, "description": tool.description, "input_schema": schema}
        if self.dialect.streams_arguments:
            data["eager_input_streaming"] = True  # or a long file would come all at once, late
        return data

    def _thinking(self, request: Request) -> Json:
        model, effort = request.model, request.effort
        kind = model.thinking if self.dialect.thinking == "as_listed" else self.dialect.thinking
        if kind not in ("adaptive", "enabled", "none"):  # unknown: a refusal will tell
            kind = "adaptive" if effort else "none"
        fields: Json = {}
        if effort and (model.efforts or kind == "adaptive"):
            fields["output_config"] = {"effort": nearest_effort(effort, model.efforts or _EFFORTS)}
        if effort == "none":
            return fields  # the newest models always think, and refuse to have it disabled
        if kind == "adaptive":
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        elif kind == "enabled" and effort:
            fields |= _budgeted_thinking(effort, request.max_output)
        return fields


def _budgeted_thinking(effort: str, max_output: int) -> Json:
    """Another budget empties the cache, so it follows the reply's cap only in large steps."""
    most = min(_BUDGETS[effort], max_output * _THINKING_SHARE)
    budget = max((budget for budget in _BUDGETS.values() if budget <= most), default=0)
    return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget else {}


def _block(block: Block) -> Json:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    if isinstance(block, Image):
        source = {"type": "base64", "media_type": block.media_type, "data": base64_of(block)}
        return {"type": "image", "source": source}
    if isinstance(block, Reasoning):
        return block.passback
    if isinstance(block, ToolCall):
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.args}
    content = [_block(part) for part in block.content if not is_blank(part)]
    result: Json = {"type": "tool_result", "tool_use_id": block.call_id, "content": content}
    if block.failed:
        result["is_error"] = True
    return result


def _markers(request: Request) -> dict[int, Json]:
    """The cache marker of each place that has one."""
    marker = {"type": "ephemeral", "ttl": "1h"} if request.long_cache else {"type": "ephemeral"}
    places = set(request.keep_cached)
    replies = [place for place, m in enumerate(request.messages) if m.role == "assistant"]
    if places and replies and len(places) < MOST_CACHE_MARKERS and replies[-1] < max(places):
        # The end of the last request, since the cache is only searched 20 blocks behind a marker.
        places.add(replies[-1] - 1)
    return dict.fromkeys(sorted(places)[-MOST_CACHE_MARKERS:], marker)
