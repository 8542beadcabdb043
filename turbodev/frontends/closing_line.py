"""The line that ends a turn, in the REPL and after `ask`."""

from __future__ import annotations

from turbodev import figures
from turbodev.api import Report
from turbodev.result import Result


def closing_line(result: Result, report: Report) -> str:
    cost = figures.money(result.cost.turn, result.cost.turn_estimated)
    return f"{report.fill} ({report.breakdown}) · turn {cost}"
