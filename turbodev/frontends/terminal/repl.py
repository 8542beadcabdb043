"""The REPL: reads a message or a command, runs it as one task, and shows how things stand."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from rich.console import RenderableType

from turbodev import figures
from turbodev.crashes import as_error
from turbodev.errors import ProviderError, TurbodevError, UsageError
from turbodev.frontends.terminal import drawing, slash
from turbodev.frontends.terminal.chat import Chat
from turbodev.frontends.terminal.completion import suggestions
from turbodev.frontends.terminal.screen import Hooks
from turbodev.frontends.terminal.toolbar import git_branch, toolbar
from turbodev.text import one_line

_COMMAND_OUTPUT_ROWS = 200
_COMMAND_OUTPUT_CHARACTERS = 100_000
_STATUS_SECONDS = 0.25  # the toolbar is drawn far more often than the cost changes
_QUEUED_ROWS = 3
_REPORTS = ("context", "cost", "help")  # these show at once, even during a turn


def _is_shell(line: str) -> bool:
    return line.startswith("!") and "\n" not in line


class Repl:
    """Handles one line at a time. `hooks` is what the screen needs from it."""

    def __init__(self, chat: Chat) -> None:
        self._chat, self._screen, self._out = chat, chat.screen, chat.out
        self._task: asyncio.Task[None] | None = None
        self._held: list[str] = []  # commands that were typed during a turn, for after it
        self._stopped = False  # by the user, since the present line was read
        self._chores: set[asyncio.Task[None]] = set()
        self._branch = ""
        self._status, self._status_at = chat.session.status(), 0.0
        self.hooks = Hooks(
            toolbar=self._toolbar,
            live=self._live,
            is_busy=lambda: self._task is not None,
            cancel=self._stop,
            next_mode=self._next_mode,
            take=self._take,
            suggest=lambda typed: suggestions(chat.session, typed),
        )

    async def run(self, first: str = "") -> None:
        line: str | None = first
        self._chore(self._show_notices)
        try:
            while line is not None:
                if line:
                    self._out.user(line)
                    await self._perform(self._handle(line))
                self._out.gap()
                self._chore(self._read_branch)
                if self._chat.leaving:
                    return
                line = self._held.pop(0) if self._held else await self._screen.read()
        finally:
            running = {*self._chores, *filter(None, [self._task])}
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _perform(self, work: Coroutine[Any, Any, None]) -> None:
        """As a task of its own, so that Esc cancels it and nothing else."""
        self._out.begin()
        self._stopped = False
        self._task = task = asyncio.create_task(work)
        await asyncio.wait([task])
        self._task, self._status_at = None, 0.0
        self._out.end()
        if task.cancelled():
            self._out.say("Interrupted.", "yellow")
        elif error := task.exception():  # not even a bug in one command may end the session
            self._out.say(str(as_error(error)), "red")
        for notice in self._chat.session.take_notices():
            self._out.emit(notice)
        unsent = self._chat.session.withdraw_unheard()
        if self._stopped:
            unsent, self._held = unsent + self._held, []
        if unsent:
            self._screen.give_back("\n".join(unsent))

    def _stop(self) -> None:
        """A turn is asked to end, so that its result is still shown. Other work is cancelled."""
        self._stopped = True
        if self._task and not (self._chat.in_turn and self._chat.session.cancel()):
            self._task.cancel()

    def _chore(self, work: Callable[[], Awaitable[None]]) -> None:
        """Runs beside whatever else is going on."""

        async def reported() -> None:
            try:
                await work()
            except Exception as error:
                self._out.say(str(as_error(error)), "red")
            self._status_at = 0.0
            self._screen.refresh()

        task = asyncio.create_task(reported())
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)

    async def _show_notices(self) -> None:
        while True:
            self._out.emit(await self._chat.session.next_notice())

    async def _read_branch(self) -> None:
        self._branch = await asyncio.to_thread(git_branch, self._status.folder)

    async def _handle(self, line: str) -> None:
        if command := slash.parse(line, self._chat.session):
            await slash.run(self._chat, *command)
        elif _is_shell(line):
            await self._run_command(line[1:].strip())
        else:
            await self._chat.turn(line)

    def _take(self, line: str) -> bool:
        """During a turn, a message joins it and a report shows at once. Other commands wait."""
        if not self._chat.in_turn:
            return False
        command = slash.parse(line, self._chat.session)
        if not command and not _is_shell(line):
            self._chat.session.steer(line)
        elif command and command[0] in _REPORTS and not command[1]:
            self._chore(lambda: slash.run(self._chat, *command))
        else:
            self._held.append(line)
        return True

    def _next_mode(self) -> None:
        session = self._chat.session

        async def switch() -> None:
            names = list(session.project.modes())
            place = names.index(session.status().mode)
            for name in names[place + 1 :] + names[:place]:
                try:
                    await session.set_mode(name)
                except ProviderError as error:
                    self._out.say(f"Skipped {name} mode. {error}", "red")
                else:
                    return

        if not self._task:  # in mid-turn it would change the tools under the model
            self._chore(switch)

    async def _run_command(self, command: str) -> None:
        if not command:
            raise UsageError("Write the command after the mark: !git status")
        output = await self._chat.session.run_command(command, self._out.follow(command))
        self._out.end()
        rows = output[-_COMMAND_OUTPUT_CHARACTERS:].split("\n")
        if len(rows) > _COMMAND_OUTPUT_ROWS:
            rows = ["…", *rows[-_COMMAND_OUTPUT_ROWS:]]
        self._out.say("\n".join(rows))

    def _toolbar(self, width: int) -> RenderableType:
        session = self._chat.session
        if time.monotonic() - self._status_at > _STATUS_SECONDS:
            with suppress(TurbodevError):  # a store that fails is reported by the turn
                self._status, self._status_at = session.status(), time.monotonic()
        status = self._status
        labels = (status.mode, status.model.rpartition("/")[2], self._branch)
        cost = figures.money(status.cost.session, status.cost.estimated)
        return toolbar(labels, session.window.report(), cost, width)

    def _live(self, width: int) -> list[str]:
        rows = self._out.live(width)
        for line in [*self._chat.session.unheard(), *self._held][-_QUEUED_ROWS:]:
            rows += drawing.lines(drawing.cut(f"queued: {one_line(line, width)}", "dim"), width)
        return rows
