"""The REPL: reads a message or a command, runs it as one task, and shows how things stand."""

from __future__ import annotations

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from decimal import Decimal
from typing import Any

from rich.console import RenderableType

from turbodev import figures, paths
from turbodev.agent import Outcome, Prompt
from turbodev.config.settings import dollars
from turbodev.errors import CostLimitError, ProviderError, TurbodevError, UsageError
from turbodev.frontends.headless import closing_line
from turbodev.frontends.terminal import drawing, slash
from turbodev.frontends.terminal.completion import Suggester
from turbodev.frontends.terminal.screen import Hooks, Screen
from turbodev.frontends.terminal.toolbar import git_branch, toolbar
from turbodev.frontends.terminal.transcript import Transcript
from turbodev.session.session import Session
from turbodev.store.entries import User
from turbodev.text import one_line

_SHELL_SECONDS = 600
_SHELL_ROWS = 200


def _is_shell(line: str) -> bool:
    return line.startswith("!") and "\n" not in line


class Repl:
    def __init__(self, session: Session, screen: Screen, out: Transcript) -> None:
        self.session, self.screen, self.out = session, screen, out
        self.leaving = False
        self._task: asyncio.Task[None] | None = None
        self._in_turn = False
        self._held: list[str] = []  # commands that were typed during a turn, for after it
        self._chores: set[asyncio.Task[None]] = set()
        self._branch, self._cost, self._cost_at = "", "", 0.0
        screen.hooks = Hooks(
            self._toolbar,
            self._live,
            lambda: self._task is not None,
            lambda: self._task and self._task.cancel(),
            self._next_mode,
            self._take,
            Suggester(session).suggest,
        )

    async def run(self, first: str = "") -> None:
        line: str | None = first
        try:
            while line is not None:
                if line:
                    self.out.user(line)
                    await self._perform(self._handle(line))
                self.out.gap()
                self._chore(self._read_branch)
                if self.leaving:
                    return
                line = self._held.pop(0) if self._held else await self.screen.read()
        finally:
            for task in (running := {*self._chores, *filter(None, [self._task])}):
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _perform(self, work: Coroutine[Any, Any, None]) -> None:
        """As a task of its own, so that Esc cancels it and nothing else."""
        self.out.begin()
        self._task = task = asyncio.create_task(work)
        await asyncio.wait([task])
        self._task, self._cost_at = None, 0.0
        self.out.end()
        try:
            task.result()
        except asyncio.CancelledError:
            self.out.say("Interrupted.", "yellow")
        except TurbodevError as error:
            self.out.say(str(error), "red")
        except OSError as error:
            self.out.say(f"{error.filename or 'That failed'}: {error.strerror}.", "red")
        except Exception as error:  # a bug in one command must not end the session
            log = paths.new_log("bug")
            log.write_text("".join(traceback.format_exception(error)), errors="replace")
            self.out.say(f"That hit a bug in turbodev: {error!r}. See {paths.shown(log)}.", "red")
        if self._in_turn:
            self._in_turn = False
            with suppress(TurbodevError):  # a store that fails has been reported just now
                self.out.say(closing_line(self.session), "dim")
            unsent = [prompt.text for prompt in self.session.agent.queued]
            self.session.agent.queued.clear()
            if task.cancelled():
                unsent, self._held = unsent + self._held, []
            if unsent:
                self.screen.give_back("\n".join(unsent))

    def _chore(self, work: Callable[[], Awaitable[None]]) -> None:
        async def reported() -> None:
            try:
                await work()
            except TurbodevError as error:
                self.out.say(str(error), "red")
            self.screen.refresh()

        self._chores.add(task := asyncio.create_task(reported()))
        task.add_done_callback(self._chores.discard)

    async def _read_branch(self) -> None:
        self._branch = await asyncio.to_thread(git_branch, self.session.workspace.cwd)

    async def _handle(self, line: str) -> None:
        if command := slash.parse(line, self.session):
            await slash.run(self, *command)
        elif _is_shell(line):
            await self._shell(line[1:].strip())
        else:
            await self.turn(self.session.prompt(line))

    def _take(self, line: str) -> bool:
        """During a turn, a message joins it and a report shows at once. The rest wait."""
        if not self._in_turn:
            return False
        command = slash.parse(line, self.session)
        if not command and not _is_shell(line):
            self.session.agent.queued.append(self.session.prompt(line))
        elif command and command in (("context", ""), ("cost", ""), ("help", "")):
            self._chore(lambda: slash.run(self, *command))
        else:
            self._held.append(line)
        return True

    def _next_mode(self) -> None:
        async def switch() -> None:
            names = list(self.session.workspace.modes)
            place = names.index(self.session.mode.name)
            for name in names[place + 1 :] + names[:place]:
                try:
                    return await self.session.switch_mode(name)
                except ProviderError as error:
                    self.out.say(f"Skipped {name} mode. {error}", "red")
            return None

        if not self._task:  # in mid-turn it would change the tools under the model
            self._chore(switch)

    async def turn(self, prompt: Prompt) -> None:
        self._in_turn = True
        outcome = await self.session.turn(prompt)
        while await self._may_go_on(outcome):
            self.out.begin()
            outcome = await self.session.turn(None)

    async def _may_go_on(self, outcome: Outcome) -> bool:
        self.out.end()
        if not (error := outcome.error):
            return False
        self.out.say(str(error), "red" if outcome.status == "error" else "yellow")
        caps = self.session.billed.caps
        if not isinstance(error, CostLimitError):
            if outcome.status == "error" and error.kind != "store":
                self.out.say("Your message is kept: ↑ and Enter send it again.", "dim")
            return False
        if error.cap == "unpriced":
            choices = {"y": "go on, although the cap may be passed", "n": "stop"}
            caps.unpriced_accepted = await self.screen.choose("Go on?", choices) == "y"
            return caps.unpriced_accepted
        old = (caps.session if error.cap == "session" else caps.daily) or Decimal(0)
        new: Decimal | None = max(old * 2, old + Decimal("0.5"))
        choices = {"y": f"raise it to {figures.money(new)} and go on", "o": "another amount"}
        key = await self.screen.choose(f"Raise the {error.cap} cap?", choices | {"n": "stop here"})
        if key == "o":
            new = None
            with suppress(ValueError):
                new = dollars(await self.screen.ask("The new cap, in dollars:"))
        if key == "n" or new is None:
            return False
        if error.cap == "session":
            self.session.changed(session_cap=new)
        else:
            caps.daily = new
        return True

    async def _shell(self, command: str) -> None:
        if not command:
            raise UsageError("Write the command after the mark: !git status")
        output = await self.session.shell.run(command, _SHELL_SECONDS, self.out.follow(command))
        self.out.end()
        rows = output.text[-100_000:].split("\n")
        self.out.say("\n".join(["…"] * (len(rows) > _SHELL_ROWS) + rows[-_SHELL_ROWS:]))
        self.session.context.add_user(User(f"I ran: {command}", origin="shell"), [output.text])
        self.session.context.save()

    def _toolbar(self, width: int) -> RenderableType:
        session = self.session
        if time.monotonic() - self._cost_at > 0.25:  # it is drawn far more often than it changes
            with suppress(TurbodevError):
                self._cost, self._cost_at = figures.money(*session.cost()), time.monotonic()
        labels = (session.mode.name, session.context.info.id.rpartition("/")[2], self._branch)
        return toolbar(labels, session.context.report(), self._cost, width)

    def _live(self, width: int) -> list[str]:
        lines = [*(prompt.text for prompt in self.session.agent.queued), *self._held]
        waiting = [drawing.cut(f"queued: {one_line(line, 200)}", "dim") for line in lines[-3:]]
        return self.out.live(width) + [row for t in waiting for row in drawing.lines(t, width)]
