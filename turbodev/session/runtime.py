"""The parts of one session, wired together. Session and its facets share it; front ends cannot."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from turbodev.billing.billed import BilledProvider
from turbodev.billing.caps import Caps
from turbodev.config.settings import Settings
from turbodev.context.conversation import Conversation, Prompt, Setup
from turbodev.context.limits import resolve
from turbodev.context.requester import Requester
from turbodev.events import Activity
from turbodev.hooks.dispatch import Dispatcher
from turbodev.hooks.hooks import Hooks
from turbodev.hooks.lifetime import EndReason, Lifetime
from turbodev.messages import Json
from turbodev.permissions.policy import Permissions
from turbodev.providers.base import ModelInfo, Provider
from turbodev.result import Cost
from turbodev.session import subagents
from turbodev.session.changes import Changes
from turbodev.session.housekeeping import prune_if_due
from turbodev.session.launch import Launch
from turbodev.session.services import Services
from turbodev.snapshots.tracker import Tracker
from turbodev.store.entries import RAN
from turbodev.store.ledger import Ledger
from turbodev.tools.base import Output
from turbodev.tools.runner import Runner
from turbodev.tools.toolbox import Toolbox
from turbodev.workspace.modes import Mode

if TYPE_CHECKING:
    from turbodev.session.output_schema import OutputSchema


def _output_schema(launch: Launch) -> OutputSchema | None:
    if (given := launch.options.get("output_schema")) is None:
        return None
    from turbodev.session.output_schema import OutputSchema  # jsonschema is slow to load

    return OutputSchema(given)


class Runtime:
    """Everything is wired here, once. Another session gets another Runtime."""

    def __init__(self, launch: Launch, services: Services, model: ModelInfo) -> None:
        self.launch, self.services = launch, services
        self.output_schema = _output_schema(launch)
        self.log, self.workspace, self.events = launch.log, launch.workspace, services.events
        settings, workspace, db = launch.settings, launch.workspace, launch.log.db
        mode = workspace.mode(settings.mode)
        for name in services.hub.links.keys() - set(self.log.state.mcp_off):
            services.hub.start(name)

        self.permissions = Permissions(settings, db, workspace, services.shell)
        shell, emit = services.shell, self.events.emit
        self.tracker = Tracker(
            self.log, workspace.root, workspace.cwd, emit, lambda: shell.has_jobs, self._is_scratch
        )
        dispatcher = Dispatcher(workspace, shell, settings.api_key, emit)
        self.hooks = Hooks(dispatcher, self.log, self.tracker, self._state_for_hooks, emit)
        self.lifetime = Lifetime(self.hooks, dispatcher, self.log, emit)
        self.runner = Runner(workspace, self.permissions, self.events, self.tracker, self.hooks)
        caps = Caps(Ledger(db), self.log.id, settings.session_cap, settings.daily_cap)
        self.billed = BilledProvider(services.providers.of(settings), self.log, caps, emit)
        self._toolbox = Toolbox(
            workspace,
            self.permissions,
            services.shell,
            services.hub,
            self._spawn,
            services.added_tools,
        )
        setup = Setup(settings, model, (mode,))
        self.conversation = Conversation(self.log, setup, self._toolbox, services.clock)
        self.changes = Changes(self.log, workspace.cwd, self.tracker, self.conversation.reload)

        self.turn_start = self.billed.ledger.last_row()  # the last row before the latest turn
        # The model to return to after a mode that names another.
        self.own_model = launch.own_model if model.id == mode.model else model.id
        self._offered_servers = services.hub.states
        self._tools_are_fixed = False
        self.log.state.instructions = workspace.instructions or None
        self.is_closed = False
        self.log.state.had_sandbox = settings.sandbox
        self._remember_given_limits()
        self._remember_setup()

    @property
    def provider(self) -> Provider:
        return self.services.providers.of(self.conversation.settings)

    def _is_scratch(self, path: Path) -> bool:
        sandbox = self.services.shell.sandbox
        return sandbox is not None and path.is_relative_to(sandbox.bounds.temp)

    def _remember_given_limits(self) -> None:
        """Saves the limits that options gave. One from a file is not saved, and follows it."""
        state, options, settings = self.log.state, self.launch.options, self.launch.settings
        if "context_limit" in options:
            state.limit = settings.limit
        if "max_cost" in options:
            state.session_cap, state.cap_lifted = settings.session_cap, False

    def _remember_setup(self) -> None:
        state, conversation = self.log.state, self.conversation
        if state.provider != (provider := conversation.settings.provider):
            state.provider_was_chosen = provider != self.launch.loaded.first.provider
            if state.sent:  # two providers of one model share neither a cache nor signatures
                state.sent = replace(state.sent, model="")
                conversation.reconfigure()
        state.provider, state.effort = provider, conversation.settings.effort
        state.model, state.mode = conversation.model.id, conversation.mode.name

    def _state_for_hooks(self) -> Json:
        """The fields that every hook's input holds, under Claude Code's names."""
        conversation, mode = self.conversation, "default"
        if conversation.mode.name == "plan":
            mode = "plan"
        elif conversation.settings.yes:
            mode = "bypassPermissions"
        elif self.permissions.all_edits or self.services.shell.sandbox:
            mode = "acceptEdits"
        cwd = str(self.workspace.cwd)
        return {"cwd": cwd, "permission_mode": mode, "model": conversation.model.id}

    def change(
        self,
        settings: Settings | None = None,
        model: ModelInfo | None = None,
        mode: Mode | None = None,
    ) -> None:
        """Applies what is given, and saves it with the session."""
        self.conversation.reconfigure(settings, model, mode)
        self.billed.move_to(self.provider)
        self._remember_setup()
        self.conversation.save()

    def add_users_command(self, command: str, output: str) -> None:
        """Tells the model of a command that the user ran, such as `!ls` or /commit."""
        self.conversation.add_prompt(Prompt(RAN + command, (output,)), "shell")
        self.conversation.save()

    def reread_rules(self) -> None:
        self.workspace.reread_rules()
        self.change()

    async def describe(self, name: str, settings: Settings | None = None) -> ModelInfo:
        """Raises ProviderError for a model that the provider is known not to have."""
        settings = settings or self.conversation.settings
        provider = self.services.providers.of(settings)
        model = await resolve(provider, name, settings, self.log.db)
        await provider.check(model.id)
        return model

    def new_requester(self) -> Requester:
        """For one turn, or one /compact."""
        return Requester(self.conversation, self.billed, self.events.emit, "chat", self.hooks)

    def cost(self) -> Cost:
        turn, total = self.billed.spend(self.turn_start), self.billed.spend()
        is_unknown = not total.calls and self.conversation.rates() is None
        return Cost(turn.cost, None if is_unknown else total.cost, total.estimated, turn.estimated)

    def take_in_servers(self) -> None:
        """Offers the tools of the MCP servers that have started.

        Once a request was sent, the tools stay as they are, since a change would break the cache.
        """
        states = self.services.hub.states
        if not self._tools_are_fixed and states != self._offered_servers:
            self._offered_servers = states
            self.conversation.reconfigure()

    def servers_were_switched(self) -> None:
        self._tools_are_fixed = False
        self.log.state.mcp_off = tuple(n for n, s in self.services.hub.states.items() if s == "off")
        self.take_in_servers()
        self.conversation.save()

    async def wait_for_servers(self) -> None:
        if not self._tools_are_fixed and self.services.hub.in_state("starting"):
            self.events.emit(Activity("Waiting for MCP servers"))
            await self.services.hub.settle()
        self.take_in_servers()
        self._tools_are_fixed = True

    async def get_ready(self) -> None:
        """Before a turn's first request."""
        known = self.conversation.model
        if known.guessed and self._tools_are_fixed:
            # A server that was down at the start, or had not loaded the model, may tell more now.
            model = await self.describe(known.id)
            if not model.guessed:
                self.conversation.reconfigure(
                    model=replace(model, tools=model.tools and known.tools)
                )
        await self.provider.check(known.id)
        await self.wait_for_servers()

    def as_parent(self) -> subagents.Parent:
        return subagents.Parent(self.conversation, self._toolbox, self.billed, self.runner)

    async def _spawn(self, kind: str, prompt: str, progress: Callable[[str], None]) -> Output:
        return await subagents.run(self.as_parent(), kind, prompt, progress)

    async def close(self, reason: EndReason = "other") -> None:
        self.is_closed = True
        await self.events.close()
        await self.billed.close()
        await self.lifetime.close(reason)
        self.log.release()
        prune_if_due(self.log.db.folder)
