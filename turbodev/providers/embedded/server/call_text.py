"""Tool calls as a model writes them, for an engine that passes on only text."""

from __future__ import annotations

import json
import re
from enum import Enum, auto

from turbodev.messages import Json

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')


class CallForm(Enum):
    """How a chat template asks the model to write a call."""

    NONE = auto()  # it has no tools
    TAGGED = auto()  # <tool_call>{"name": ..., "arguments": ...}</tool_call>, as in Qwen
    BARE = auto()  # {"name": ..., "parameters": ...}, as in Llama 3
    OTHER = auto()


def call_form(template: str) -> CallForm:
    if "tools" not in template:
        return CallForm.NONE
    if _OPEN in template:
        has_xml_arguments = "<function=" in template or "<arg_key>" in template
        return CallForm.OTHER if has_xml_arguments else CallForm.TAGGED
    return CallForm.BARE if '"parameters": ' in template else CallForm.OTHER


def with_calls_as_text(message: Json, form: CallForm) -> Json:
    """mistral.rs drops `tool_calls` from history, so they go back as the model wrote them."""
    parts = [message["content"]] if message.get("content") else []
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        if form is CallForm.BARE:
            parts.append(json.dumps({"name": name, "parameters": arguments}, ensure_ascii=False))
        else:
            text = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
            parts.append(f"{_OPEN}\n{text}\n{_CLOSE}")
    return {"role": message["role"], "content": "\n".join(parts)}


class TaggedCallReader:
    """Splits a streamed reply into its prose, which passes at once, and the calls that end it."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        """The text that is now known to be prose."""
        text = self._held + piece
        start = text.find(_OPEN)
        if start < 0:
            start = text.rfind("<")
            if start < 0 or not _OPEN.startswith(text[start:]):
                start = len(text)
        self._held = text[start:]
        return text[:start]

    def finish(self) -> tuple[str, list[Json]]:
        """The rest of the prose, and each call as the `function` of a chat completion."""
        rest, prose, calls = self._held, "", []
        while _OPEN in rest:
            before, _, rest = rest.partition(_OPEN)
            call, rest = _read_call(rest.lstrip())
            prose += before.strip()
            calls.append(call)
        return prose + (rest.strip() if calls else rest), calls


def _read_call(text: str) -> tuple[Json, str]:
    """The call at the start of the text, and what follows it."""
    try:
        call, end = json.JSONDecoder(strict=False).raw_decode(text)
        function = {"name": str(call["name"]), "arguments": call.get("arguments", {})}
    except (ValueError, LookupError, TypeError):
        # Passed on as it is, so that the model is told that its JSON was not valid.
        written, _, rest = text.partition(_CLOSE)
        name = _NAME.search(written)
        return {"name": name[1] if name else "", "arguments": written}, rest
    if not isinstance(function["arguments"], str):
        function["arguments"] = json.dumps(function["arguments"])
    return function, text[end:].lstrip().removeprefix(_CLOSE)
