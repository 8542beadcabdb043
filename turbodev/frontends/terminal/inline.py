"""Printing above a running prompt_toolkit application. All use of its internals is here.

The stock way, patch_stdout, erases the application, prints and redraws in separate writes, so the
toolbar is often missing from the screen. Here the three go out in one flush.
"""

from __future__ import annotations

from collections.abc import Callable

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.utils import explode_text_fragments


class Inline:
    def __init__(self, app: Application[None], parked: Callable[[], bool]) -> None:
        self._app, self._parked = app, parked
        self._waiting: list[str] = []
        app.before_render += self._write
        app.after_render += self._park
        app.output.enable_cpr = False  # type: ignore[attr-defined]
        app.renderer.cpr_support = type(app.renderer.cpr_support).NOT_SUPPORTED

    def print(self, rows: list[str]) -> None:
        self._waiting += rows
        if self._app.is_running:
            self._app.invalidate()
        else:
            self.flush()

    def flush(self) -> None:
        self._write(self._app)
        self._app.output.flush()

    def bell(self) -> None:
        self._app.output.bell()

    def _to_top(self) -> None:
        renderer, output = self._app.renderer, self._app.output
        output.cursor_up(renderer._cursor_pos.y)
        output.write_raw("\r")
        renderer._cursor_pos = Point(0, 0)

    def _write(self, app: Application[None]) -> None:
        if not self._waiting:
            return
        self._to_top()
        app.output.reset_attributes()
        # Row by row first: tmux saves the screen to its history when all is erased from the top.
        app.output.write_raw("".join(f"\x1b[K{row}\r\n" for row in self._waiting))
        app.output.erase_down()
        app.renderer._last_screen = app.renderer._last_style = None
        self._waiting = []

    def _park(self, app: Application[None]) -> None:
        """A resize rewraps the rows above the cursor, and nobody can tell into how many. With the
        cursor kept on the first row, erasing downwards leaves no copy of them behind."""
        if app.is_running and not app.is_done and self._parked():
            app.output.hide_cursor()
            self._to_top()
            app.output.flush()


class DrawnCursor(Processor):
    """Stands in for the real cursor while that is parked."""

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        given = transformation_input
        if given.lineno != given.document.cursor_position_row:
            return Transformation(given.fragments)
        cells = explode_text_fragments([*given.fragments, ("", " ")])
        at = min(given.source_to_display(given.document.cursor_position_col), len(cells) - 1)
        cells[at] = (f"{cells[at][0]} reverse", cells[at][1])
        return Transformation(cells)
