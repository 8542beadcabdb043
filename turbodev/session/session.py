"""A running session: the agent, all that it is wired to, and the switches that front ends use."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from turbodev.agent import Agent, Outcome, Prompt
from turbodev.billing.billed import BilledProvider
from turbodev.billing.caps import Caps
from turbodev.config.settings import Settings
from turbodev.context.conversation import Conversation
from turbodev.context.limits import resolve
from turbodev.context.prefix import PromptPrefix
from turbodev.context.recovery import chat_only_notice
from turbodev.errors import ToolError
from turbodev.events import Activity, Frontend, Notice
from turbodev.permissions.policy import Permissions
from turbodev.providers.base import ModelInfo, Provider
from turbodev.session import subagents
from turbodev.session.launch import SAVED, Launch, connect
from turbodev.store.ledger import Ledger
from turbodev.store.log import Log
from turbodev.tools import mcp_tools, reading, references
from turbodev.tools.base import Arguments, Output, Tool
from turbodev.tools.editing import Edit, Write
from turbodev.tools.mcp_hub import Hub
from turbodev.tools.recall import Recall
from turbodev.tools.runner import Runner
from turbodev.tools.search import Search
from turbodev.tools.shell import Shell
from turbodev.tools.skill import SkillTool
from turbodev.tools.task import Task
from turbodev.workspace.modes import BUILT_IN, Mode


class Session:
    def __init__(
        self,
        launch: Launch,
        frontend: Frontend,
        model: Provider,
        info: ModelInfo,
        clock: Callable[[], float],
    ) -> None:
        self.launch, self.frontend, self.model, self._clock = launch, frontend, model, clock
        self.workspace, self.db = launch.workspace, launch.log.db
        root, cwd = self.workspace.root, self.workspace.cwd
        self.mode = self.workspace.mode(launch.settings.mode)
        self.permissions = Permissions(launch.settings, self.db, root, cwd)
        self.shell = Shell(cwd, launch.settings.api_key)
        self.hub = Hub(self.workspace.servers, root, frontend.emit)
        self.hub.on_change = self._servers_changed
        self._tools_fixed = False
        self._begin(launch.log, launch.settings, info)

    def _begin(self, log: Log, settings: Settings, info: ModelInfo) -> None:
        self.log = log
        # The model to return to after a mode that names another.
        self._own_model = self.launch.own_model if info.id == self.mode.model else info.id
        self.turn_start = Ledger(self.db).last_row()  # the last row before the latest turn
        caps = Caps(Ledger(self.db), log.id, settings.session_cap, settings.daily_cap)
        self.billed = BilledProvider(self.model, log, caps, self.frontend.emit)
        self.context = Conversation(log, settings, info, self._equip, self._clock)
        runner = Runner(self.workspace, self.permissions, self.frontend, lambda: [self.mode])
        self.agent = Agent(self.context, self.billed, runner, self.frontend)
        # A limit or a cap is saved only when it was given; one from a file follows the file.
        given = (key for key in SAVED if self.launch.options.flags.get(key) is not None)
        self.remember(**{key: getattr(settings, key) for key in given})
        self.remember(provider=settings.provider, model=info.id, mode=self.mode.name)
        self.remember(effort=settings.effort)

    def remember(self, **values: Any) -> None:
        self.log.state |= {k: str(v) if isinstance(v, Decimal) else v for k, v in values.items()}

    @property
    def settings(self) -> Settings:
        return self.context.settings

    def equip(
        self, mode: Mode, window: int, has_tools: bool, subagent: bool = False
    ) -> PromptPrefix:
        workspace = self.workspace
        may_read = partial(self.permissions.may_read, modes=[self.mode, mode])
        custom = [name for name in workspace.modes if name not in (m.name for m in BUILT_IN)]
        tools: list[Tool] = [
            reading.Read(workspace),
            Search(workspace, may_read),
            Edit(workspace, self.log.record_change),
            Write(workspace, self.log.record_change),
            self.shell,
            Recall(),
            *([] if subagent else [Task(self._spawn, custom)]),
            *([SkillTool(workspace, may_read)] if workspace.skills else []),
        ]
        names = set(mode.tools) & set(self.mode.tools) if has_tools else set()
        mcp = mcp_tools.offer(self.hub, window) if "mcp" in names else mcp_tools.Offer()
        offered = [tool for tool in tools if tool.spec.name in names]
        return PromptPrefix(workspace, mode, window, offered, mcp, subagent)

    def _equip(self, window: int, has_tools: bool) -> PromptPrefix:
        return self.equip(self.mode, window, has_tools)

    async def _spawn(self, kind: str, prompt: str, progress: Callable[[str], None]) -> Output:
        mode = subagents.mode_for(kind, self.mode, self.workspace, self.settings)
        return await subagents.run(self.agent, mode, self.equip, prompt, progress)

    def _servers_changed(self) -> None:
        if not self._tools_fixed:  # after the first request, a change would break the cache
            self.context.refresh()

    def start_servers(self) -> None:
        for name in self.hub.links:
            if name not in self.log.state.get("mcp_off", ()):
                self.hub.start(name)
        if self.hub.links:
            self.context.refresh()

    async def settle_servers(self) -> None:
        if not self._tools_fixed and self.hub.in_state("starting"):
            self.frontend.emit(Activity("Waiting for MCP servers"))
            await self.hub.settle()
        self._tools_fixed = True

    async def switch_server(self, name: str, on: bool) -> None:
        if on:
            self.hub.start(name)
        else:
            await self.hub.stop(name)
        self._tools_fixed = False
        self.remember(mcp_off=[link.server.name for link in self.hub.in_state("off")])
        self.changed()

    def notices(self) -> list[str]:
        """What the user should know at the start."""
        found = [*self.launch.notices, *self.launch.problems]
        if withheld := self.launch.withheld:
            found.append(
                f"This project is not trusted, so these are ignored: {'; '.join(withheld)}. "
                "Run `turbodev trust` to use them."
            )
        return found + self.model_notices()

    def model_notices(self) -> list[str]:
        context, found = self.context, []
        if not context.has_tools:
            found.append(chat_only_notice(context))
        if context.window.guessed:
            found.append(
                f"The window of {context.info.id} is a guess. Set it with --context-limit, or as "
                f'`window` under [models."{context.info.id}"] in config.toml.'
            )
        if context.view.items and (report := context.report()).used >= report.trigger:
            how = "is compacted" if self.settings.auto_compact else "needs /compact"
            found.append(f"The conversation takes {report.fill}, so it {how} before it goes on.")
        return found

    def prompt(self, typed: str, text: str | None = None) -> Prompt:
        """With the files attached that `typed` refers to. `text` is sent in its place."""
        attachments, notes = [], []
        for reference in references.find(typed, self.workspace.cwd):
            try:
                if not reference.exists:
                    raise ToolError("there is no such file, so it stays text.")
                action = reading.Read(self.workspace).prepare(Arguments({"path": reference.path}))
                assert action.path
                if (verdict := self.permissions.judge(action, [self.mode])).answer == "deny":
                    raise ToolError(f"{verdict.reason}.")
                output = reading.read(self.workspace, action.path, reference.first, reference.limit)
            except (ToolError, OSError) as error:
                self.frontend.emit(Notice(f"@{reference.path} is not attached: {error}"))
                continue
            attachments.append(f"[Attached: {reference.path}]\n{output.text}")
            notes += self.workspace.nested_rules(action.path)
        return Prompt(typed if text is None else text, tuple(attachments), tuple(notes))

    async def turn(self, prompt: Prompt | None) -> Outcome:
        async def ready() -> None:
            known = self.context.info
            if known.guessed and self._tools_fixed:
                await self._look_again(known)
            await self.model.check(known.id)
            await self.settle_servers()

        if prompt:
            self.turn_start = self.billed.ledger.last_row()
            self.agent.runner.denied.clear()
        return await self.agent.turn(prompt, ready)

    async def _look_again(self, known: ModelInfo) -> None:
        """A server that was down at the start, or had not loaded the model, may tell more now."""
        info = await resolve(self.model, known.id, self.settings, self.db)
        if not info.guessed:
            self.context.info = replace(info, tools=info.tools and known.tools)
            self.context.refresh()

    def turn_cost(self) -> tuple[Decimal | None, bool]:
        spend = self.billed.spend(self.turn_start)
        return spend.cost, spend.estimated

    def cost(self) -> tuple[Decimal | None, bool]:
        """The session's total, and whether any of it is estimated."""
        spend = self.billed.spend()
        unknown = not spend.calls and self.context.rates() is None
        return None if unknown else spend.cost, spend.estimated

    def changed(self, **settings: Any) -> None:
        """Applies new settings or rules, and saves those that belong to the session."""
        self.context.settings = replace(self.settings, **settings)
        self.billed.caps.session = self.settings.session_cap
        self.remember(**{key: value for key, value in settings.items() if key in SAVED})
        self.context.refresh()
        self.context.save()

    async def describe(self, name: str) -> ModelInfo:
        info = await resolve(self.model, name, self.settings, self.db)
        await self.model.check(info.id)
        return info

    def switch_model(self, info: ModelInfo) -> None:
        self.context.info, self._own_model = info, info.id
        self.changed(model=info.id)

    async def switch_mode(self, name: str) -> None:
        mode = self.workspace.mode(name)
        if (wanted := mode.model or self._own_model) != self.context.info.id:
            self.context.info = await self.describe(wanted)
            self.frontend.emit(Notice(f"In {name} mode, the model is {self.context.info.id}."))
        self.mode = mode
        self.changed(mode=name, model=self.context.info.id)

    async def switch_log(self, log: Log, settings: Settings, info: ModelInfo) -> None:
        await self.billed.close()
        self.log.release()
        self.permissions.all_edits = False
        self.mode = self.workspace.mode(settings.mode)
        self.workspace.reread_rules()
        self._begin(log, settings, info)

    async def close(self) -> None:
        await asyncio.gather(self.shell.close(), self.hub.close(), self.billed.close())


@asynccontextmanager
async def open_session(
    launch: Launch, frontend: Frontend, clock: Callable[[], float] = time.time
) -> AsyncIterator[Session]:
    model, session = connect(launch.settings), None
    try:
        info = await resolve(model, launch.settings.model, launch.settings, launch.log.db)
        session = Session(launch, frontend, model, info, clock)
        session.start_servers()
        session.billed.correct_estimates()
        yield session
    finally:
        if session:
            await session.close()
            session.log.release()
        await model.close()
