"""Past exchanges, drawn as they were at the time."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from rich.console import RenderableType

from turbodev.frontends.terminal import drawing, markdown
from turbodev.frontends.terminal.transcript import tool_line
from turbodev.messages import ToolCall
from turbodev.store.entries import Assistant, Clear, Compaction, Result, User
from turbodev.store.log import Log

_MOST_ENTRIES = 40


def last_exchanges(log: Log, turns: int = 2) -> int:
    """The entry at which they begin."""
    requests = list(islice((u for u in log.of_kind(User) if u.origin == "request"), turns))
    return max(requests[-1].seq if requests else 0, log.next_seq - _MOST_ENTRIES)


def replay(log: Log, since: int, width: int) -> Iterator[RenderableType]:
    calls: dict[str, ToolCall] = {}
    after_tool = False
    for entry in log.since(since):
        shown: RenderableType | None = None
        if isinstance(entry, User):
            shown = drawing.said(entry.text if len(entry.text) < 2000 else entry.text[:2000] + "…")
        elif isinstance(entry, Assistant):
            calls = {call.id: call for call in entry.calls}
            shown = markdown.whole(entry.text) if entry.text.strip() else None
        elif isinstance(entry, Result) and entry.call_id in calls:
            shown = tool_line(calls[entry.call_id], entry.outcome, entry.failed, width)
        elif isinstance(entry, Compaction | Clear):
            shown = drawing.text("Cleared" if isinstance(entry, Clear) else "Compacted", "cyan")
        if shown is not None:
            yield from [""] * (not (after_tool and isinstance(entry, Result)))
            yield shown
            after_tool = isinstance(entry, Result)
