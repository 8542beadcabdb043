"""Running commands: no input, no terminal, no provider keys, and an end for each."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from turbodev import figures, paths
from turbodev.config.choices import KEY_VARIABLES
from turbodev.errors import ToolError
from turbodev.text import MAX_TEXT_BYTES, count_of, without_escapes
from turbodev.tools.base import Action, Arguments, Output, Scope, spec
from turbodev.tools.kit import BuiltInTool

_DEFAULT_SECONDS = 120
_TAIL_BYTES = 64 * 1024
_GRACE_SECONDS = 0.3
_KEYS = {"TURBODEV_API_KEY", "ANTHROPIC_API_KEY", *KEY_VARIABLES.values()}


class _Capture:
    """The start of an output and its end, so that memory stays flat however long it runs."""

    def __init__(self) -> None:
        self._head, self._tail, self._size = bytearray(), b"", 0

    def add(self, piece: bytes) -> None:
        room = MAX_TEXT_BYTES - len(self._head)
        self._head += piece[:room]
        self._tail = (self._tail + piece[room:])[-_TAIL_BYTES:]
        self._size += len(piece)

    def recent(self) -> str:
        return (self._tail or self._head)[-2000:].decode(errors="replace")

    def text(self) -> str:
        if lost := self._size - len(self._head) - len(self._tail):
            self._head += f"\n[{figures.size(lost)} of output was not kept]\n".encode()
        self._head += self._tail
        return without_escapes(self._head.decode(errors="replace"))


def _signal(process: subprocess.Popen[bytes], number: int) -> bool:
    """Whether any process of its group was there to get it."""
    try:
        os.killpg(process.pid, number)
    except OSError:
        return False
    return True


async def _end(process: subprocess.Popen[bytes]) -> None:
    try:
        _signal(process, signal.SIGTERM)
        for _ in range(int(_GRACE_SECONDS * 100)):
            if process.poll() is not None and not _signal(process, 0):
                return
            await asyncio.sleep(0.01)
    finally:
        _signal(process, signal.SIGKILL)
        process.wait()


class Shell:
    """Runs the commands of a session, and ends those that are left when it closes."""

    def __init__(self, cwd: Path, key: str) -> None:
        self._cwd, self._key = cwd, key
        self._lingering: list[subprocess.Popen[bytes]] = []

    def _start(self, command: str, output: int | IO[bytes]) -> subprocess.Popen[bytes]:
        env = {
            name: value
            for name, value in os.environ.items()
            if name not in _KEYS and not (len(self._key) > 8 and self._key in value)
        }
        quiet = {"GIT_EDITOR": "false", "EDITOR": "false", "VISUAL": "false", "PAGER": "cat"}
        quiet |= {"GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "TERM": "dumb", "NO_COLOR": "1"}
        return subprocess.Popen(
            [shutil.which("bash") or "/bin/sh", "-c", command],
            cwd=self._cwd,
            env=env | quiet,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # its own process group, and no way to the terminal
        )

    def start_background(self, command: str) -> Output:
        log = paths.new_log(f"command-{os.urandom(4).hex()}")
        with log.open("wb") as file:
            self._lingering.append(process := self._start(command, file))
        return Output(f"Started with pid {process.pid}. Output goes to {log}", f"pid {process.pid}")

    async def run(self, command: str, timeout: float, progress: Callable[[str], None]) -> Output:
        process, capture = self._start(command, subprocess.PIPE), _Capture()
        assert process.stdout
        pipe, loop, closed = process.stdout.fileno(), asyncio.get_running_loop(), asyncio.Event()
        os.set_blocking(pipe, False)

        def take() -> bool:
            with suppress(BlockingIOError):
                if piece := os.read(pipe, 2**16):
                    capture.add(piece)
                    return True
                loop.remove_reader(pipe)
                closed.set()
            return False

        loop.add_reader(pipe, take)
        deadline, pause = loop.time() + timeout, 0.001
        try:
            # The shell's exit ends the call. A child that it leaves may hold the pipe for ever.
            while (code := process.poll()) is None and loop.time() < deadline:
                for other in self._lingering:
                    other.poll()  # or one that this command kills would stay, as a zombie
                if closed.is_set():
                    await asyncio.sleep(pause := min(0.1, pause * 2))
                else:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(closed.wait(), 0.1)
                    progress(capture.recent())
        finally:
            try:
                if process.returncode is None:
                    await _end(process)
                elif _signal(process, 0):
                    self._lingering.append(process)
                for _ in range(32):  # what the pipe can hold; a child may go on writing
                    if not take():
                        break
            finally:
                loop.remove_reader(pipe)
                process.stdout.close()
        text = capture.text().rstrip()
        if code == 0:
            lines = count_of(text.count("\n") + 1, "line") if text else "no output"
            return Output(text or "(no output)", lines)
        outcome = f"timed out after {timeout:g} s" if code is None else f"exit {code}"
        return Output(f"{text}\n[{outcome}]".lstrip("\n"), outcome, failed=True)

    async def close(self) -> None:
        # Once a group has emptied, its number can be given to a stranger. A live process of that
        # number, after ours was reaped, is such a one.
        def is_ours(process: subprocess.Popen[bytes]) -> bool:
            try:
                return process.returncode is None or not os.getpgid(process.pid)
            except ProcessLookupError:
                return True

        await asyncio.gather(*map(_end, filter(is_ours, self._lingering)))
        self._lingering.clear()


class Bash(BuiltInTool):
    spec = spec(
        "bash",
        "Run a command in the project folder, in a new shell with no input. Prefer read, search "
        "and edit for files. Long output is clipped, so filter it.",
        "command",
        command="string",
        timeout=f"integer: seconds, default {_DEFAULT_SECONDS}",
        background="boolean: for servers; returns a pid and a log file",
    )
    effect = "run"
    subject = ("command",)

    def prepare(self, args: Arguments) -> Action:
        command = args.text("command")
        if not command.strip() or "\0" in command:
            raise ToolError("`command` is empty or holds a NUL character.")
        timeout, background = args.number("timeout", 0) or _DEFAULT_SECONDS, args.flag("background")

        async def run(scope: Scope) -> Output:
            if background:
                return self.kit.shell.start_background(command)
            return await self.kit.shell.run(command, timeout, scope.progress)

        title = "Run in the background" if background else "Run"
        return Action("bash", command, run, None, title, lambda: command, "bash")
