"""The window over a session, as a chart that needs no colour."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from turbodev import figures
from turbodev.frontends.terminal import drawing
from turbodev.text import count_of

if TYPE_CHECKING:  # `turbodev context --timeline` starts quicker without the core
    from turbodev.api import Point, Reduction, Timeline

_ROWS = 8
_BLOCKS = " ▁▂▃▄▅▆▇█"
_EIGHTHS = len(_BLOCKS) - 1
_LABEL_WIDTH = 6
_MARGIN = _LABEL_WIDTH + 2  # with the axis
_WIDEST_CHART = 110
_WIDEST_BAR = 4
_NEAR_THE_WINDOW = 0.5  # from this share on, the chart's top is the window and not the peak
# Where several fall into one column, the first here is shown.
_MARKS: dict[Reduction, str] = {"compaction": "C", "clear": "X", "drop": "D", "fold": "f"}


def draw(timeline: Timeline, width: int) -> RenderableType:
    points = timeline.points
    if not points:
        return drawing.text("This session has made no request yet.")
    columns = _columns(points, min(width, _WIDEST_CHART) - _MARGIN - 1)
    peak = max(point.tokens for point in points)
    top = max(peak, timeline.window) if peak >= timeline.window * _NEAR_THE_WINDOW else peak
    heights = [max(point.tokens for point in column) for column in columns]
    return Group(
        drawing.text(_heading(timeline, peak), "bold"),
        *(_row(heights, top, row) for row in reversed(range(_ROWS))),
        Text(f"{0:>{_LABEL_WIDTH}} └{'─' * len(columns)}", "dim"),
        *_marks(columns, timeline.since_last),
        _numbers(len(points), len(columns)),
        drawing.text(_legend(timeline), "dim"),
    )


def _columns(points: Sequence[Point], most: int) -> list[Sequence[Point]]:
    """The requests of each column. Where there are few, each takes several columns."""
    count = len(points)
    if count <= most:
        bar = min(_WIDEST_BAR, most // count)
        return [[point] for point in points for _ in range(bar)]
    return [points[n * count // most : (n + 1) * count // most] for n in range(most)]


def _heading(timeline: Timeline, peak: int) -> str:
    points = timeline.points
    mean = sum(point.tokens for point in points) // len(points)
    return (
        f"{count_of(len(points), 'request')} · mean {figures.tokens(mean)} · "
        f"peak {figures.tokens(peak)} of {figures.tokens(timeline.window)}"
    )


def _row(heights: Sequence[int], top: int, row: int) -> Text:
    """`row` counts from the bottom."""
    eighths = (math.ceil(height / top * _ROWS * _EIGHTHS) - row * _EIGHTHS for height in heights)
    blocks = "".join(_BLOCKS[max(0, min(_EIGHTHS, filled))] for filled in eighths)
    axis = f"{'':>{_LABEL_WIDTH}} │"
    if row + 1 in (_ROWS, _ROWS // 2):
        axis = f"{figures.tokens(top * (row + 1) // _ROWS):>{_LABEL_WIDTH}} ┤"
    return Text.assemble((axis, "dim"), (blocks, "cyan"))


def _marks(columns: Sequence[Sequence[Point]], since_last: Sequence[Reduction]) -> list[Text]:
    marks = ""
    for before, column in zip([(), *columns], columns, strict=False):
        repeats = bool(before) and before[0] is column[0]
        marks += " " if repeats else _mark([kind for point in column for kind in point.after])
    marks += _mark(since_last)
    return [Text(" " * _MARGIN + marks, "bold yellow")] if marks.strip() else []


def _mark(reductions: Sequence[Reduction]) -> str:
    return next((mark for kind, mark in _MARKS.items() if kind in reductions), " ")


def _numbers(requests: int, columns: int) -> Text:
    first, last = "request 1", f"{requests:,}"
    if columns <= len(first) + len(last):
        return Text("")
    return Text(" " * _MARGIN + first + last.rjust(columns - len(first)), "dim")


def _legend(timeline: Timeline) -> str:
    counts = {kind: timeline.count(kind) for kind in reversed(_MARKS)}
    parts = [f"{_MARKS[kind]}: {count_of(n, kind)}" for kind, n in counts.items() if n]
    return " · ".join(parts) or "Nothing was folded or compacted."
