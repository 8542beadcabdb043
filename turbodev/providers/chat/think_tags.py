"""Reasoning that a model writes at the start of its text, between tags such as <think>."""

from __future__ import annotations

from collections.abc import Iterator

from turbodev.events import ReasoningDelta, TextDelta

_CLOSING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}


class ThinkTags:
    """Splits streamed text into reasoning and answer. A tag later in the answer is just text."""

    def __init__(self) -> None:
        self._held = ""  # it may be the start of a tag
        self._closing_tag = ""  # set while inside the tags
        self._has_thought = False
        self._answering = False

    def feed(self, text: str) -> Iterator[TextDelta | ReasoningDelta]:
        self._held += text
        while self._held and not self._answering:
            if self._closing_tag:
                yield from self._read_reasoning()
                if self._closing_tag:
                    return
            elif not self._read_opening():
                return
        yield from self.flush()

    def flush(self) -> Iterator[TextDelta | ReasoningDelta]:
        held, self._held = self._held, ""
        if held:
            yield ReasoningDelta(held) if self._closing_tag else TextDelta(held)

    def _read_opening(self) -> bool:
        """Whether enough has come to tell a tag from the answer."""
        start = self._held.lstrip()
        if self._has_thought:
            self._held = start  # the blank lines after the closing tag
        for opening, closing in _CLOSING_TAGS.items():
            if start.startswith(opening):
                self._held, self._closing_tag = start.removeprefix(opening), closing
                return True
            if opening.startswith(start):
                return False
        self._answering = True
        return True

    def _read_reasoning(self) -> Iterator[ReasoningDelta]:
        thought, closed, self._held = self._held.partition(self._closing_tag)
        if closed:
            self._closing_tag, self._has_thought = "", True
        else:
            last_tag = thought.rfind(self._closing_tag[0])
            if last_tag >= 0 and self._closing_tag.startswith(thought[last_tag:]):
                thought, self._held = thought[:last_tag], thought[last_tag:]
        if thought:
            yield ReasoningDelta(thought)
