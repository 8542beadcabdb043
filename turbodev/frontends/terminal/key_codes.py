"""The longer codes with which terminals tell Shift-Enter from Enter, and the like."""

from __future__ import annotations

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.keys import Keys

_SHIFT, _ALT, _CTRL = 1, 2, 4
_TAB, _ENTER, _ESCAPE, _BACKSPACE = 9, 13, 27, 127
# The table can name only special keys. This one, which no keyboard has, is bound to a space.
SHIFT_SPACE = Keys.ControlF24


def register() -> None:
    """prompt_toolkit would type the end of a code that it does not know, such as `[13;2u`."""
    for code in (_TAB, _ENTER, _ESCAPE, *range(ord(" "), _BACKSPACE + 1)):
        ANSI_SEQUENCES[f"\x1b[{code}u"] = _meaning(code, 0)
        for held in range(_SHIFT + _ALT + _CTRL + 1):
            ANSI_SEQUENCES[f"\x1b[{code};{held + 1}u"] = _meaning(code, held)  # CSI-u
            ANSI_SEQUENCES[f"\x1b[27;{held + 1};{code}~"] = _meaning(code, held)  # xterm


def _meaning(code: int, held: int) -> Keys | tuple[Keys, ...]:
    if code == _ENTER:
        return Keys.ControlJ if held else Keys.Enter
    if code == _TAB:
        return Keys.BackTab if held & _SHIFT else Keys.Tab
    if code == _ESCAPE:
        return Keys.Escape
    if code == _BACKSPACE:
        return (Keys.Escape, Keys.Backspace) if held & (_ALT | _CTRL) else Keys.Backspace
    if held & _CTRL and chr(code).isalpha():
        return Keys(f"c-{chr(code).lower()}")
    if code == ord(" ") and held == _SHIFT:
        return SHIFT_SPACE
    return Keys.Ignore
