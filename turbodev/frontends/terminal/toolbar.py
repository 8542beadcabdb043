"""The bottom toolbar, as a function of state."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rich.cells import cell_len
from rich.text import Text

from turbodev import figures, git
from turbodev.api import Report
from turbodev.text import printable

_GIT_SECONDS = 3


def toolbar(labels: Sequence[str], report: Report, cost: str, width: int) -> Text:
    """`labels` go from the left as the terminal narrows; the gauge and the cost stay."""
    gauge = f"{figures.bar(report.used, report.window.size)} {report.fill}"
    if cell_len(f"{gauge} · {cost}") >= width:
        gauge = report.fill
    left = [f"{printable(label)} · " for label in labels if label]
    while left and cell_len("".join(left) + f"{gauge} · {cost}") >= width:
        left.pop(0)
    parts = (("".join(left), "dim"), (gauge, report.colour), (" · ", "dim"), cost)
    return Text.assemble(*parts, no_wrap=True, overflow="crop")


def git_branch(folder: Path) -> str:
    """With a star when tracked files have changed. Empty outside a repository."""
    options = ("--porcelain=v2", "--branch", "--untracked-files=no")
    rows = (git.text(folder, "status", *options, timeout=_GIT_SECONDS) or "").splitlines()
    head = "# branch.head "
    name = next((row.removeprefix(head) for row in rows if row.startswith(head)), "")
    has_changes = any(not row.startswith("#") for row in rows)
    return f"{name}*" if has_changes else name
