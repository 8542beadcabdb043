"""Builds one reply from chat-completion chunks, whatever a server's quirks."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from turbodev.errors import ProviderError
from turbodev.events import CallDelta, ReasoningDelta, TextDelta
from turbodev.messages import (
    Block,
    Json,
    Reasoning,
    Reply,
    Text,
    ToolCall,
    Usage,
    compact_json,
    new_call_id,
    readable_thoughts,
)
from turbodev.providers.base import Counted, StreamEvent
from turbodev.providers.failures import failure
from turbodev.providers.sse import DONE, garbled
from turbodev.text import unicode

MAX_REPLY_BYTES = 16 * 1024 * 1024
_JOINED = {"reasoning.text": "text", "reasoning.summary": "summary"}
CUT_OFF = "The reply hit its length limit inside this call. Send less at once."


@dataclass
class _Draft:
    index: object
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    passback: Json = field(default_factory=dict)


def _string(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError


def _count(value: Any) -> int:
    return min(max(0, int(value or 0)), 10**9)


def charge(cost: object, upstream: object, own_key: object) -> Decimal | None:
    """With the user's own key, `cost` is only OpenRouter's fee. Otherwise it is everything."""
    if cost is None or (own_key and upstream is None):
        return None
    total = Decimal(str(cost)) + (Decimal(str(upstream)) if own_key else 0)
    return total if 0 <= total < 10**5 else None


def read_usage(usage: Json) -> Usage:
    prompt, output = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
    details = usage.get("prompt_tokens_details") or {}
    reasoning = _count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
    if usage.get("total_tokens") == prompt + output + reasoning:
        output += reasoning  # this provider counts reasoning beside the completion, not in it
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
    return Usage(
        input=prompt,
        cached=_count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")),
        cache_write=_count(details.get("cache_write_tokens")),
        output=output,
        reasoning=reasoning,
        cost=charge(usage.get("cost"), upstream, usage.get("is_byok")),
    )


class ReplyBuilder:
    """Takes a stream's chunks one by one, and gives the reply at the end."""

    def __init__(self) -> None:
        self._news: list[StreamEvent] = []
        self.generation: str | None = None
        self.usage: Usage | None = None
        self.size = 0  # bytes that the model has produced
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._plain_reasoning = False
        self._details: list[Json] = []
        self._calls: list[_Draft] = []
        self._finish = ""
        self._done = False

    @property
    def text(self) -> str:
        return unicode("".join(self._text))

    @property
    def done(self) -> bool:
        return self._done

    def add(self, chunk: Any) -> list[StreamEvent]:
        """What the chunk brought."""
        self._news = []
        if chunk is DONE:
            self._done = True
            return []
        try:
            self._add(chunk)
        except (TypeError, ValueError, AttributeError, KeyError, ArithmeticError):
            raise garbled("a reply in a shape that turbodev does not know") from None
        if self.size > MAX_REPLY_BYTES:
            raise ProviderError("The reply passed 16 MB and was stopped. Try another model.")
        return self._news

    def _add(self, chunk: Json) -> None:
        self.generation = self.generation or unicode(str(chunk.get("id") or "")) or None
        if usage := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
            found = read_usage(usage)
            if found.input or found.cost:  # some servers send zeros for "not counted"
                self.usage = found
                self._news.append(Counted(found))
        elif (timings := chunk.get("timings")) and not self.usage:
            cached = _count(timings.get("cache_n"))
            prompt = cached + _count(timings.get("prompt_n"))
            self.usage = Usage(prompt, cached, output=_count(timings.get("predicted_n")))
            self._news.append(Counted(self.usage))
        choice = (chunk.get("choices") or [{}])[0]
        if chunk.get("error") or choice.get("error") or choice.get("finish_reason") == "error":
            error = failure(200, choice if choice.get("error") else chunk)
            error.refused = True
            raise error
        self._finish = _string(choice.get("finish_reason")) or self._finish
        delta = choice.get("delta") or choice.get("message") or {}
        self._plain_reasoning |= bool(delta.get("reasoning_content"))
        self._think(delta.get("reasoning") or delta.get("reasoning_content"))
        content = delta.get("content") or delta.get("refusal")
        for part in content if isinstance(content, list) else [{"text": content}]:
            for thought in part.get("thinking") or []:
                self._think(thought.get("text"))
            if text := _string(part.get("text")):
                self._text.append(text)
                self.size += len(text.encode(errors="replace"))
                self._news.append(TextDelta(unicode(text)))
        for detail in delta.get("reasoning_details") or []:
            self._add_detail(detail)
        for call in delta.get("tool_calls") or []:
            self._add_call(call)

    def _think(self, value: object) -> None:
        if text := _string(value):
            self._reasoning.append(text)
            self.size += len(text.encode(errors="replace"))
            self._news.append(ReasoningDelta(unicode(text)))

    def _add_detail(self, detail: Json) -> None:
        last = self._details[-1] if self._details else {}
        key = _JOINED.get(detail.get("type", ""))
        same = all(last.get(name) == detail.get(name, last.get(name)) for name in ("type", "index"))
        if key and same and not last.get("signature"):
            joined = _string(last.get(key)) + _string(detail.get(key))
            last |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            self._details.append(dict(detail))

    def _add_call(self, delta: Json) -> None:
        index, id = delta.get("index"), _string(delta.get("id"))
        function = delta.get("function") or {}
        name = _string(function.get("name"))
        draft = next((d for d in reversed(self._calls) if index in (None, d.index)), None)
        if draft is None or (id and draft.id and id != draft.id and (name or index is None)):
            self._calls.append(draft := _Draft(index))
        draft.id, draft.name = draft.id or id, draft.name or name
        arguments = function.get("arguments")
        piece = compact_json(arguments) if isinstance(arguments, dict) else _string(arguments)
        draft.arguments.append(piece)
        self.size += len(piece.encode(errors="replace")) + 1
        self._news.append(CallDelta(unicode(draft.name), unicode(piece)))
        if delta.get("extra_content"):
            draft.passback["extra_content"] = delta["extra_content"]

    def finish(self) -> Reply:
        cut_off = self._finish == "length"
        calls = tuple(_finished(draft, cut_off) for draft in self._calls)
        whole_calls = calls and not any(call.flaw for call in calls)
        whole_calls = whole_calls and any(self._calls[-1].arguments)
        if not (self._finish or self._done or self.usage or whole_calls):
            raise ProviderError(
                "The reply broke off before its end. Try again.", "network", retry=True
            )
        if self._finish == "content_filter":
            raise ProviderError("The provider's content filter stopped the reply. Reword it.")
        reasoning = unicode("".join(self._reasoning))
        passback: Json = {}
        if self._details:
            passback["reasoning_details"] = self._details
        elif self._plain_reasoning and calls:
            passback["reasoning_content"] = reasoning
        blocks: list[Block] = []
        if passback:
            blocks.append(Reasoning(readable_thoughts(passback), passback))
        if self.text:
            blocks.append(Text(self.text))
        return Reply((*blocks, *calls), cut_off, self.usage)


def _finished(draft: _Draft, cut_off: bool) -> ToolCall:
    arguments, flaw = "".join(draft.arguments).strip() or "{}", CUT_OFF if cut_off else ""
    try:
        parsed = json.loads(arguments)
        if not isinstance(parsed, dict):
            raise ValueError("it is not an object")
        plain = json.dumps(parsed, ensure_ascii=False, allow_nan=False)
        if (valid := unicode(plain)) != plain:
            arguments = valid
    except (ValueError, RecursionError) as error:
        arguments = "{}"
        flaw = flaw or f"The arguments were not valid JSON ({error}). Send the call again."
    name = unicode(draft.name) or "unnamed"
    return ToolCall(unicode(draft.id) or new_call_id(), name, arguments, flaw, draft.passback)
