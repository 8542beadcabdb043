"""Builds one reply from the events of a Messages stream."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct, field

from turbodev.errors import ProviderError
from turbodev.events import CallDelta, ReasoningDelta, TextDelta
from turbodev.messages import Block, Json, Reasoning, Reply, Text, Usage
from turbodev.providers.base import Counted, StreamEvent
from turbodev.providers.reader import (
    ReplyReader,
    arguments_text,
    broke_off,
    count,
    finished_call,
    storable,
    string,
)
from turbodev.text import one_line, printable, unicode

# The field that holds the next piece, in the deltas of each type of block.
_STREAMED_FIELD = {"text": "text", "thinking": "thinking", "tool_use": "partial_json"}
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_LONGEST_EXPLANATION = 400  # characters


class _Draft(Struct):
    """A block that is still arriving."""

    start: Json
    pieces: list[str] = field(default_factory=list)
    signature: str = ""

    def add(self, delta: Json) -> Iterator[StreamEvent]:
        kind = self.start["type"]
        self.signature += string(delta.get("signature"))
        if kind in _STREAMED_FIELD and (piece := string(delta.get(_STREAMED_FIELD[kind]))):
            self.pieces.append(piece)
            if kind == "tool_use":
                yield CallDelta(unicode(string(self.start["name"])), unicode(piece))
            elif kind == "text":
                yield TextDelta(unicode(piece))
            else:
                yield ReasoningDelta(unicode(piece))

    def finished(self, cut_off: bool) -> Block | None:
        """None for a block that has no place in a later request."""
        kind, text = self.start["type"], unicode("".join(self.pieces))
        if kind == "tool_use":
            arguments = text or arguments_text(self.start.get("input"))
            id, name = string(self.start.get("id")), string(self.start["name"])
            return finished_call(id, name, arguments, cut_off)
        if kind == "thinking":
            block = {"type": kind, "thinking": text, "signature": unicode(self.signature)}
            return Reasoning(text, block, "messages")
        if kind == "redacted_thinking":
            return Reasoning("", storable(self.start), "messages")
        return Text(text) if text else None


class MessagesReader(ReplyReader):
    """Reads a stream of events, or a whole message as one event."""

    def __init__(self, max_output: int, key: str = "") -> None:
        super().__init__(max_output, key)
        self._drafts: dict[int, _Draft] = {}
        self._counts: Json = {}
        self._stop_reason = ""
        self._stop_details: Json = {}

    def _read(self, event: Json) -> Iterator[StreamEvent]:
        kind = event.get("type")
        if kind == "error" or event.get("error"):
            raise self.failure(event)
        if kind == "message_start":
            yield from self._count(event["message"].get("usage"))
        elif kind == "content_block_start":
            yield from self._start(event["index"], event["content_block"])
        elif kind == "content_block_delta":
            yield from self._drafts[event["index"]].add(event["delta"])
        elif kind == "message_delta":
            yield from self._stop(event["delta"], event.get("usage"))
        elif kind == "message":
            for index, block in enumerate(event["content"]):
                yield from self._start(index, block)
            yield from self._stop(event, event.get("usage"))
        self.done = self.done or kind in ("message_stop", "message")

    def _start(self, index: int, block: Json) -> Iterator[StreamEvent]:
        self._drafts[index] = _Draft(block)
        return self._drafts[index].add(block)

    def _stop(self, fields: Json, counts: Json | None) -> Iterator[StreamEvent]:
        self._stop_reason = string(fields.get("stop_reason")) or self._stop_reason
        self._stop_details = fields.get("stop_details") or {}
        return self._count(counts)

    def _count(self, counts: Json | None) -> Iterator[StreamEvent]:
        """Later counts replace earlier ones, and those that are not sent again still hold."""
        self._counts |= {name: n for name, n in (counts or {}).items() if n}
        cached = count(self._counts.get("cache_read_input_tokens"))
        written = count(self._counts.get("cache_creation_input_tokens"))
        if prompt := count(self._counts.get("input_tokens")) + cached + written:
            output = count((counts or {}).get("output_tokens", self._counts.get("output_tokens")))
            thinking = self._counts.get("output_tokens_details", {}).get("thinking_tokens")
            self.usage = Usage(prompt, cached, written, output, count(thinking))
            yield Counted(self.usage)

    def _reply(self) -> Reply:
        if not (self._stop_reason or self.done):
            raise broke_off()
        if self._stop_reason == "refusal":
            why = printable(string(self._stop_details.get("explanation")))
            why = one_line(why, _LONGEST_EXPLANATION).rstrip(".") or "it gave no reason"
            raise ProviderError(
                f"The model refused the request: {why}. Reword it, or try another model."
            )
        cut_off = self._stop_reason in _CUT_OFF
        blocks = (draft.finished(cut_off) for draft in self._drafts.values())
        return Reply(tuple(filter(None, blocks)), cut_off, self.usage)
