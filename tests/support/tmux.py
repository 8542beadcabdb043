"""turbodev in tmux. Unlike the screen emulator, tmux rewraps its rows when the window narrows."""

import subprocess
import time

from tests.support.box import TURBODEV


class Tmux:
    def __init__(self, box, *arguments, columns=100, rows=24):
        self._box, self._socket = box, "tmux.socket"  # relative, since a socket's path is short
        size = ["-x", str(columns), "-y", str(rows)]
        self.run("new-session", "-d", *size, "-c", str(box.project), "env", TURBODEV, *arguments)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.run("kill-server")

    def run(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *arguments]
        where = {"cwd": self._box.home, "env": self._box.env}
        return subprocess.run(command, **where, check=True, capture_output=True, text=True).stdout

    @property
    def text(self):
        """The scrollback and the screen, as a selection copies them: wrapped rows are joined."""
        return self.run("capture-pane", "-p", "-J", "-S", "-").rstrip()

    def wait(self, wanted, seconds=30):
        deadline = time.monotonic() + seconds
        while wanted not in " ".join(self.text.split()):
            assert time.monotonic() < deadline, f"no {wanted!r} in:\n{self.text}"
            time.sleep(0.02)

    def resize(self, columns):
        self.run("resize-window", "-x", str(columns))
