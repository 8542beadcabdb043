"""Past exchanges, drawn as they were at the time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rich.console import RenderableType

from turbodev.events import Heard, ReplyFinished, ToolFinished
from turbodev.frontends.terminal import calls, drawing, markdown

if TYPE_CHECKING:
    from turbodev.api import PastEvent

_LONGEST_MESSAGE = 2000


def replay(events: Iterable[PastEvent], width: int) -> Iterator[RenderableType]:
    after_tool = False
    for event in events:
        is_tool = isinstance(event, ToolFinished)
        if not (after_tool and is_tool):
            yield ""
        yield _drawn(event, width)
        after_tool = is_tool


def _drawn(event: PastEvent, width: int) -> RenderableType:
    match event:
        case Heard(text):
            if len(text) >= _LONGEST_MESSAGE:
                text = text[:_LONGEST_MESSAGE] + "…"
            return drawing.said(text)
        case ReplyFinished(text):
            return markdown.whole(text)
        case ToolFinished():
            return calls.heading(event.call, event.outcome, event.failed, width)
        case _:
            return drawing.text(event.text, "cyan")
