"""How full a session's window was at each request, and what freed space in between."""

from __future__ import annotations

from bisect import bisect_left
from decimal import Decimal
from typing import Literal

from msgspec import Struct, field

from turbodev.messages import Json
from turbodev.result import json_dollars
from turbodev.store.ledger import Ledger
from turbodev.store.log import Log

Reduction = Literal["fold", "compaction", "drop", "clear"]


class Point(Struct, frozen=True):
    """One request of the session itself. Those for summaries and of subagents are left out."""

    at: float
    tokens: int
    cached: int
    cost: Decimal | None
    after: list[Reduction] = field(default_factory=list)  # what came just before it


class Timeline(Struct, frozen=True):
    """A session's requests, oldest first."""

    session: str
    window: int
    points: list[Point]
    since_last: list[Reduction]  # what no request has followed yet

    def count(self, reduction: Reduction) -> int:
        earlier = sum(point.after.count(reduction) for point in self.points)
        return earlier + self.since_last.count(reduction)

    def as_json(self) -> Json:
        requests = [
            {
                "at": point.at,
                "tokens": point.tokens,
                "cached": point.cached,
                "cost": json_dollars(point.cost),
                "after": point.after,
            }
            for point in self.points
        ]
        return {
            "session": self.session,
            "window": self.window,
            "requests": requests,
            "folds": self.count("fold"),
            "compactions": self.count("compaction"),
        }


def timeline_of(log: Log) -> Timeline:
    points = [
        Point(at, spend.usage.input, spend.usage.cached, spend.cost)
        for purpose, at, spend in Ledger(log.db).calls("purpose", session=log.id)
        if purpose == "chat" and spend.usage.input
    ]
    since_last: list[Reduction] = []
    folded_upto = 0
    for kind, at, upto in log.db.rows(
        "SELECT kind, at, json_extract(data, '$.upto') FROM entries WHERE session = ? "
        "AND kind IN ('fold', 'compaction', 'drop', 'clear') ORDER BY seq",
        log.id,
    ):
        if kind == "fold":
            if upto in (0, folded_upto):
                continue  # it only brought the kept files up to date
            folded_upto = upto
        place = bisect_left(points, at, key=lambda point: point.at)
        (points[place].after if place < len(points) else since_last).append(kind)
    return Timeline(log.id, log.state.fill[1], points, since_last)
