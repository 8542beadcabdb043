"""A session's past, and the other sessions of its project."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from turbodev.events import Heard, Notice, ReplyFinished, ToolFinished
from turbodev.messages import ToolCall
from turbodev.store import sessions
from turbodev.store.entries import Assistant, Clear, Compaction, Result, User
from turbodev.store.log import Log
from turbodev.store.sessions import Listing

# A Notice marks where the window was compacted or cleared.
PastEvent = Heard | ReplyFinished | ToolFinished | Notice

_RECENT_TURNS = 2
_RECENT_ENTRIES = 40


class History:
    """`Session.history`. It needs only a log, so it also serves a session that is not open."""

    def __init__(self, log: Log) -> None:
        self._log = log

    @property
    def title(self) -> str:
        return self._log.title

    def rename(self, title: str) -> None:
        self._log.rename(title)

    def events(self, since: int = 0) -> Iterator[PastEvent]:
        """What was said and done, oldest first. Turns that were taken back are left out."""
        calls: dict[str, ToolCall] = {}
        for entry in self._log.since(since):
            if isinstance(entry, User):
                yield Heard(entry.text)
            elif isinstance(entry, Assistant):
                calls = {call.id: call for call in entry.calls}
                if entry.text.strip():
                    yield ReplyFinished(entry.text)
            elif isinstance(entry, Result) and entry.call_id in calls:
                yield ToolFinished(calls[entry.call_id], entry.text, entry.outcome, entry.failed)
            elif isinstance(entry, Compaction | Clear):
                yield Notice("Cleared" if isinstance(entry, Clear) else "Compacted")

    def recent_events(self) -> Iterator[PastEvent]:
        """Enough to remind the user where a resumed session stands."""
        requests = (user.seq for user in self._log.of_kind(User) if user.origin == "request")
        first = min(islice(requests, _RECENT_TURNS), default=0)
        return self.events(max(first, self._log.next_seq - _RECENT_ENTRIES))

    def export(self, format: Literal["markdown", "json"]) -> str:
        """The whole session, with nothing clipped."""
        from turbodev.session import export

        return export.as_json(self._log) if format == "json" else export.as_markdown(self._log)

    def other_sessions(self, most: int) -> list[Listing]:
        """Of this project, newest first."""
        found = sessions.recent(self._log.db, self._log.project, most)
        return [listing for listing in found if listing.id != self._log.id]
