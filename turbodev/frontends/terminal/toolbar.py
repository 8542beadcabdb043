"""The bottom toolbar, as a function of state."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path

from rich.cells import cell_len
from rich.text import Text

from turbodev import figures
from turbodev.context.report import Report
from turbodev.text import printable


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
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", "status"]
    try:
        done = subprocess.run(
            [*command, "--porcelain=v2", "--branch", "--untracked-files=no"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=3,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    rows, head = done.stdout.splitlines(), "# branch.head "
    name = next((row.removeprefix(head) for row in rows if row.startswith(head)), "")
    return name + "*" * any(not row.startswith("#") for row in rows)
