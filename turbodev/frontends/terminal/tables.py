"""Spend, models and sessions, drawn."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from turbodev import figures, paths
from turbodev.frontends.terminal import drawing

if TYPE_CHECKING:  # the reports that draw these tables start quicker without the core
    from turbodev.api import Listing, ModelCard, Spend

MOST_TO_PICK_FROM = 500
WIDE = 72  # columns; a narrower table of costs leaves out its details
_BAR_CELLS, _NARROW_BAR_CELLS = 16, 6
_WIDEST_MODEL_NAME = 44
_MODEL_FIGURES_WIDTH = 36  # columns of a picker's row that the model's name cannot use


def cost_of(spend: Spend) -> str:
    """Such as `$0.12`, or `$0.12 + $?` where some calls have no known price."""
    if spend.unpriced and spend.known:
        return f"{figures.money(spend.known, spend.estimated)} + $?"
    return figures.money(spend.cost, spend.estimated)


def hit_rate(spend: Spend) -> str:
    return f"{figures.share(spend.usage.cached, spend.usage.input)}%"


def spend_table(
    heading: str, groups: Mapping[str, Spend], total: Spend, width: int
) -> RenderableType:
    is_wide = width >= WIDE
    token_headings = [">input", ">cached", ">output"] if is_wide else []
    table = drawing.table(heading, ">calls", *token_headings, ">cost", "=")
    longest_bar = _BAR_CELLS if is_wide else _NARROW_BAR_CELLS
    most = max((spend.known for spend in groups.values()), default=0)
    for name, spend in [*groups.items(), ("total", total)]:
        cells = round(longest_bar * spend.known / most) if most and spend is not total else 0
        table.add_row(
            drawing.text(name),
            f"{spend.calls:,}",
            *(_token_cells(spend) if is_wide else []),
            cost_of(spend),
            Text("█" * cells, "cyan"),
            style="bold" if spend is total else "",
        )
    return table


def _token_cells(spend: Spend) -> list[str]:
    return [figures.tokens(spend.usage.input), hit_rate(spend), figures.tokens(spend.usage.output)]


def model_cells(info: ModelCard) -> list[str]:
    window = figures.tokens(info.window)
    return [
        f"{window}?" if info.guessed else window,
        figures.per_million(info.input_price),
        figures.per_million(info.output_price),
        "yes" if info.tools else "no",
    ]


def model_table(models: Sequence[ModelCard]) -> RenderableType:
    table = drawing.table("model", ">window", ">$/M in", ">$/M out", "=tools")
    for info in models:
        table.add_row(drawing.text(info.id), *model_cells(info))
    return table


def model_label(info: ModelCard, width: int) -> str:
    window, paid_in, paid_out, _ = model_cells(info)
    name = info.id.ljust(min(_WIDEST_MODEL_NAME, width - _MODEL_FIGURES_WIDTH))
    return (
        f"{name} {window:>6} {paid_in:>7} in {paid_out:>7} out{'' if info.tools else ' no tools'}"
    )


def _facts(listing: Listing) -> list[str]:
    fill = f"{figures.share(listing.used, listing.window)}%"
    return [figures.age(time.time() - listing.updated), fill, cost_of(listing.spend)]


def session_rows(listings: Sequence[Listing], with_project: bool) -> list[tuple[str, str]]:
    """Each session's id and label, for a picker."""
    return [(one.id, _session_label(one, with_project)) for one in listings]


def _session_label(listing: Listing, with_project: bool) -> str:
    age, fill, cost = _facts(listing)
    project = f"{Path(listing.project).name}: " if with_project else ""
    return f"{age:>8} {fill:>4} {cost:>8}  {project}{listing.title}"


def session_table(listings: Sequence[Listing], with_project: bool) -> RenderableType:
    project_heading = ["project"] if with_project else []
    table = drawing.table("=id", ">age", ">fill", ">cost", *project_heading, "title")
    for listing in listings:
        title = drawing.text(listing.title)
        if listing.excerpt and listing.excerpt != listing.title:
            title.append_text(drawing.text(f"\n{listing.excerpt}", "dim"))
        project = [drawing.text(paths.shown(Path(listing.project)))] if with_project else []
        table.add_row(listing.id, *_facts(listing), *project, title)
    return table
