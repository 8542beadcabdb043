"""Printing above a running prompt_toolkit application. All use of its internals is here.

The stock way, patch_stdout, erases the application, prints and redraws in separate writes, so the
toolbar is often missing from the screen. Here the three go out in one flush.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from prompt_toolkit.application import Application, get_app
from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.utils import explode_text_fragments
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

# xterm's modifyOtherKeys, at the level that changes only keys with no code of their own.
_TELL_SHIFT_ENTER_APART, _USUAL_KEYS = "\x1b[>4;1m", "\x1b[>4m"


class TerminalOutput(Vt100_Output):
    """Standard output, for an application that `Inline` prints above."""

    in_frame = False  # a frame is sent whole, so that no resize finds the cursor in mid-frame

    @classmethod
    def open(cls) -> Vt100_Output:
        output = cls.from_pty(sys.stdout, os.environ.get("TERM"), ColorDepth.from_env())
        output.enable_cpr = False
        return output

    def flush(self) -> None:
        if not self.in_frame:
            super().flush()

    def erase_down(self) -> None:
        """Erases in two steps, since tmux copies the screen to its history if one erases it all."""
        self.write_raw("\x1b[K\x1b[C\x1b[J\x1b[D")

    def enable_bracketed_paste(self) -> None:
        """It is called whenever the application takes the terminal, also after an editor."""
        super().enable_bracketed_paste()
        self.write_raw(_TELL_SHIFT_ENTER_APART)

    def disable_bracketed_paste(self) -> None:
        super().disable_bracketed_paste()
        self.write_raw(_USUAL_KEYS)


class Inline:
    """Prints rows above the application, together with its next frame.

    While `parked()` is true, the real cursor is hidden and kept on the application's first row.
    """

    def __init__(self, app: Application[None], parked: Callable[[], bool]) -> None:
        assert isinstance(app.output, TerminalOutput)
        self._app, self._output, self._parked = app, app.output, parked
        self._waiting: list[str] = []
        app.before_render += self._begin_frame
        app.after_render += self._end_frame
        app.renderer.cpr_support = type(app.renderer.cpr_support).NOT_SUPPORTED

    def print(self, rows: list[str]) -> None:
        self._waiting += rows
        if self._app.is_running:
            self._app.invalidate()
        else:
            self.flush()

    def flush(self) -> None:
        self._write_waiting()
        self._output.in_frame = False
        self._output.flush()

    def _to_top(self) -> None:
        renderer = self._app.renderer
        self._output.cursor_up(renderer._cursor_pos.y)
        self._output.write_raw("\r")
        renderer._cursor_pos = Point(0, 0)

    def _write_waiting(self) -> None:
        if not self._waiting:
            return
        self._to_top()
        self._output.reset_attributes()
        self._output.erase_down()
        self._output.write_raw("".join(f"{row}\r\n" for row in self._waiting))
        self._app.renderer._last_screen = self._app.renderer._last_style = None
        self._waiting = []

    def _begin_frame(self, app: Application[None]) -> None:
        self._output.in_frame = True
        self._write_waiting()

    def _end_frame(self, app: Application[None]) -> None:
        # A resize rewraps the rows above the cursor, and nobody can tell into how many. With the
        # cursor parked on the first row, erasing downwards leaves no copy of them behind.
        if app.is_running and not app.is_done and self._parked():
            self._output.hide_cursor()
            self._to_top()
        self._output.in_frame = False
        self._output.flush()


def is_lent() -> bool:
    """Whether the running application has given the terminal to another program."""
    return get_app()._running_in_terminal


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
