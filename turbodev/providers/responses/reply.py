"""Builds one reply from the events of a Responses stream."""

from __future__ import annotations

from collections.abc import Iterator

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
from turbodev.text import unicode

_TEXT_DELTAS = ("output_text.delta", "refusal.delta")
_REASONING_DELTAS = ("reasoning_summary_text.delta", "reasoning_text.delta")
_ENDINGS = ("completed", "incomplete", "failed")
_PHASES = ("commentary", "final_answer")
_PARAGRAPH_BREAK = "\n\n"


class ResponsesReader(ReplyReader):
    """Reads a stream of events, or a whole response as one event.

    Deltas are only shown. The reply is made of the items as they are when done, since encrypted
    reasoning is partial before that, and differs again in the last event.
    """

    def __init__(self, max_output: int, key: str = "") -> None:
        super().__init__(max_output, key)
        self._items: list[Json] = []
        self._response: Json | None = None  # from the last event
        self._tool = ""  # the name in the call that is arriving
        self._shown_text: list[str] = []
        self._has_shown_reasoning = False

    def _read(self, event: Json) -> Iterator[StreamEvent]:
        kind = string(event.get("type")).removeprefix("response.")
        if kind in _TEXT_DELTAS:
            yield self._show(string(event["delta"]))
        elif kind in _REASONING_DELTAS:
            self._has_shown_reasoning = True
            yield ReasoningDelta(unicode(string(event["delta"])))
        elif kind == "reasoning_summary_part.added" and self._has_shown_reasoning:
            yield ReasoningDelta(_PARAGRAPH_BREAK)
        elif kind == "function_call_arguments.delta":
            yield CallDelta(self._tool, unicode(string(event["delta"])))
        elif kind == "output_item.added":
            self._tool = unicode(string(event["item"].get("name")))
            if event["item"]["type"] == "message" and self._shown_text:
                yield self._show(_PARAGRAPH_BREAK)
        elif kind == "output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDINGS or event.get("object") == "response":
            yield from self._end(event.get("response", event), failed=kind == "failed")
        elif kind == "error" or event.get("error"):
            raise self.failure(event)

    def _show(self, text: str) -> TextDelta:
        self._shown_text.append(text)
        return TextDelta(unicode(text))

    def _end(self, response: Json, failed: bool) -> Iterator[StreamEvent]:
        self._response, self.done = response, True
        counts = response.get("usage") or {}
        if prompt := count(counts.get("input_tokens")):
            cache = counts.get("input_tokens_details") or {}
            output_details = counts.get("output_tokens_details") or {}
            self.usage = Usage(
                input=prompt,
                cached=count(cache.get("cached_tokens")),
                cache_write=count(cache.get("cache_write_tokens")),
                output=count(counts.get("output_tokens")),
                reasoning=count(output_details.get("reasoning_tokens")),
            )
            yield Counted(self.usage)
        if failed or response.get("error"):
            raise self.failure({"error": response.get("error") or "it gave no reason"})
        # The last event also lists the items that never came whole, such as a call that was cut.
        self._items += (response.get("output") or [])[len(self._items) :]

    def _held_back(self) -> Iterator[StreamEvent]:
        if not self._shown_text:
            for block in self._blocks(cut_off=False):
                if isinstance(block, Text):
                    yield self._show(block.text)

    def _reply(self) -> Reply:
        if self._response is None:
            raise broke_off()
        reason = (self._response.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter":
            raise ProviderError("The provider's content filter stopped the reply. Reword it.")
        # llama.cpp and Ollama call a reply completed even when it stopped at the cap.
        at_cap = self.usage is not None and self.usage.output >= self.max_output
        cut_off = bool(reason) or self._response.get("status") == "incomplete" or at_cap
        blocks = list(self._blocks(cut_off))
        if self._shown_text and not any(isinstance(block, Text) for block in blocks):
            blocks.append(Text(unicode("".join(self._shown_text))))
        return Reply(tuple(blocks), cut_off, self.usage)

    def _blocks(self, cut_off: bool) -> Iterator[Block]:
        """Items of the provider's own tools, such as its web search, are left out."""
        for item in self._items:
            kind, id = item["type"], string(item.get("call_id"))
            if kind == "message" and (text := _joined(item.get("content"), "")):
                yield Text(text, item["phase"] if item.get("phase") in _PHASES else "")
            elif kind == "function_call":
                arguments = arguments_text(item.get("arguments"))
                yield finished_call(id, string(item.get("name")), arguments, cut_off)
            elif kind == "apply_patch_call":
                yield finished_call(id, "apply_patch", arguments_text(item["operation"]), cut_off)
            elif kind == "reasoning" and (item.get("encrypted_content") or item.get("content")):
                yield _reasoning(item)


def _reasoning(item: Json) -> Reasoning:
    passback = {"type": "reasoning", "summary": item.get("summary") or []}
    passback |= {name: item[name] for name in ("content", "encrypted_content") if item.get(name)}
    text = _joined(item.get("content") or item.get("summary"), _PARAGRAPH_BREAK)
    return Reasoning(text, storable(passback), "responses")


def _joined(parts: list[Json] | None, separator: str) -> str:
    texts = (string(part.get("text") or part.get("refusal")) for part in parts or [])
    return unicode(separator.join(texts))
