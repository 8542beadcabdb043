"""Rows and tables that fit a narrow terminal without splitting a word."""

from __future__ import annotations

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.measure import Measurement
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

_GAP = 2  # between the columns of a table


def shortened(text: Text, width: int) -> Text:
    """Ends with an ellipsis if it is too wide: after a whole word, if one fits."""
    if text.cell_len <= width:
        return text
    short = text.copy()
    short.truncate(max(1, width), overflow="crop")
    space = short.plain.rfind(" ")
    short.right_crop(len(short) - space if space > 0 else 1)
    return short + "…"


class OneRow(Text):
    """Text that is shortened, not wrapped."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:  # type: ignore[override]
        yield shortened(Text(self.plain, self.style, spans=self.spans), options.max_width)


class FittedTable(Table):
    """Where its longest words do not fit side by side, it is drawn as a list of its rows.

    It expects two spaces between columns, and none at its edges.
    """

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        needs = [self._needs(column, console, options) for column in self.columns]
        widths = [need.minimum for need in needs]
        spare = options.max_width - sum(widths) - _GAP * (len(widths) - 1)
        if spare < 0 and len(widths) > 1:
            yield from self._as_list()
            return
        for _ in range(spare):
            cramped = [at for at, need in enumerate(needs) if widths[at] < need.maximum]
            if cramped:
                widths[min(cramped, key=widths.__getitem__)] += 1
        for column, width in zip(self.columns, widths, strict=True):
            column.width = width
        yield from super().__rich_console__(console, options)

    def _needs(self, column: Column, console: Console, options: ConsoleOptions) -> Measurement:
        """The width of its longest word, and of its longest cell."""
        cells = [column.header, *column.cells] if self.show_header else [*column.cells]
        sizes = [Measurement.get(console, options, cell) for cell in cells]
        most = max((size.maximum for size in sizes), default=0)
        least = most if column.no_wrap else max((size.minimum for size in sizes), default=0)
        return Measurement(least, most)

    def _as_list(self) -> RenderResult:
        """Each row's first cell, and under it the others with their headings."""
        first, *others = self.columns
        for cells in zip(first.cells, *(column.cells for column in others), strict=True):
            yield cells[0]
            for column, cell in zip(others, cells[1:], strict=True):
                if str(cell):
                    yield Padding(_labelled(column, cell), (0, 0, 0, _GAP), expand=False)


def _labelled(column: Column, cell: RenderableType) -> RenderableType:
    if str(column.header) and isinstance(cell, str | Text):
        return Text.assemble((f"{column.header}: ", "dim"), cell, overflow="fold")
    return cell
