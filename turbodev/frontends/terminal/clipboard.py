"""Putting text on the clipboard of the machine at which the user sits."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress

import pyperclip

_TMUX_SECONDS = 3


def copy(text: str) -> bool:
    """Whether a clipboard is known to have it now. It blocks, so call it in a thread."""
    if os.environ.get("TMUX"):  # which by default ignores a program's request to copy
        with suppress(OSError, subprocess.SubprocessError):
            command = ["tmux", "load-buffer", "-w", "-"]
            subprocess.run(command, input=text.encode(), capture_output=True, timeout=_TMUX_SECONDS)
    if os.environ.get("SSH_CONNECTION"):
        return False
    try:
        pyperclip.copy(text)
    except (pyperclip.PyperclipException, OSError):
        return False
    return True
