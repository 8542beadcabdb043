"""The body of a Responses request."""

from __future__ import annotations

from collections.abc import Iterable

from turbodev.messages import Block, Image, Json, Message, Reasoning, Text, ToolCall, ToolResult
from turbodev.providers.base import Request
from turbodev.providers.writer import (
    MOST_CACHE_MARKERS,
    RequestWriter,
    data_url,
    effort_for,
    is_blank,
    with_list,
    without_trailing_reasoning,
)

_LEAST_OUTPUT = 16  # tokens; the API refuses a lower cap
_BREAKPOINT = {"mode": "explicit"}


class ResponsesWriter(RequestWriter):
    """Writes `POST /responses`. Items go without their ids, since nothing is stored under them."""

    api = "responses"

    def body(self, request: Request) -> bytes:
        system, *messages = self.history.of(request)
        fields: Json = {
            "model": request.model.id,
            "stream": True,
            "store": False,
            "max_output_tokens": max(request.max_output, _LEAST_OUTPUT),
            "prompt_cache_key": request.session,
            "instructions": system.text,
        }
        fields |= self._reasoning(request)
        if request.tools:
            # Unless it is told not to, the server makes every optional argument a required one.
            fields["tools"] = [
                {"type": "function", "name": tool.name, "description": tool.description}
                | {"parameters": tool.parameters, "strict": False}
                for tool in request.tools
            ]
        marked = _breakpoints(request) if self.dialect.cache_markers else set()
        items = (
            self.encode(message, _BREAKPOINT if place in marked else None)
            for place, message in enumerate(messages, 1)
        )
        return with_list(fields, "input", items)

    def as_json(self, message: Message, marker: Json | None = None) -> list[Json]:
        if message.role == "assistant":
            blocks = without_trailing_reasoning(message.blocks)
            return [_output_item(block) for block in blocks if not is_blank(block)]
        if isinstance(result := message.blocks[0], ToolResult):
            output = _parts(result.content) if message.images else message.text
            return [{"type": "function_call_output", "call_id": result.call_id, "output": output}]
        parts = _parts(message.blocks)
        if marker and parts:
            parts[-1]["prompt_cache_breakpoint"] = marker
        return [{"type": "message", "role": "user", "content": parts}] if parts else []

    def _reasoning(self, request: Request) -> Json:
        effort = effort_for(request)
        if not effort and request.model.thinking in ("", "none"):
            return {}
        reasoning = {"effort": effort} if effort else {}
        if self.dialect.reasoning_summaries and effort != "none":
            reasoning["summary"] = "auto"
        return {"reasoning": reasoning, "include": ["reasoning.encrypted_content"]}


def _output_item(block: Block) -> Json:
    if isinstance(block, Reasoning):
        return block.passback
    if isinstance(block, ToolCall):
        call = {"call_id": block.id, "name": block.name, "arguments": block.arguments}
        return {"type": "function_call"} | call
    assert isinstance(block, Text)  # a reply holds nothing else
    content = [{"type": "output_text", "text": block.text}]
    item: Json = {"type": "message", "role": "assistant", "content": content}
    if block.phase:
        item["phase"] = block.phase
    return item


def _parts(blocks: Iterable[Block]) -> list[Json]:
    parts: list[Json] = []
    for block in blocks:
        if isinstance(block, Image):
            parts.append({"type": "input_image", "image_url": data_url(block), "detail": "auto"})
        elif isinstance(block, Text) and not is_blank(block):
            parts.append({"type": "input_text", "text": block.text})
    return parts


def _breakpoints(request: Request) -> set[int]:
    """The places of the user's messages that get a cache breakpoint.

    The models that charge for writing the cache read it only at breakpoints, and older ones refuse
    them. The server sets one at the end by itself. Instructions and replies cannot carry one, so
    the nearest of the user's messages stands in.
    """
    if not request.model.pricing.has_cache_write_price:
        return set()
    messages = request.messages
    users = [place for place, message in enumerate(messages) if message.role == "user"]
    ends = sorted({end for end in request.keep_cached if end < len(messages) - 1})
    return {
        max((place for place in users if place <= end), default=1)
        for end in ends[-(MOST_CACHE_MARKERS - 1) :]
    }
