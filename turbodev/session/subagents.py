"""A subagent: a window and a log of its own, under the session's permissions, caps and bill."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from turbodev.agent import Agent, Prompt
from turbodev.config.settings import Settings
from turbodev.context.conversation import Conversation
from turbodev.context.limits import resolve
from turbodev.context.prefix import PromptPrefix
from turbodev.errors import CostLimitError, ProviderError, StoreError, ToolError, UsageError
from turbodev.events import Answer, Approval, Event, Frontend, ToolStarted
from turbodev.store.log import Log
from turbodev.text import count_of, one_line
from turbodev.tools.base import Output
from turbodev.workspace.modes import Mode
from turbodev.workspace.project import Workspace


class _Quiet:
    """A subagent's steps show as one changing line, and its questions go to the user."""

    def __init__(self, frontend: Frontend, progress: Callable[[str], None]) -> None:
        self._frontend, self._progress, self.calls = frontend, progress, 0

    def emit(self, event: Event) -> None:
        if isinstance(event, ToolStarted):
            self.calls += 1
            self._progress(f"{self.calls}. {event.call.name} {one_line(event.call.subject, 80)}")

    async def approve(self, approval: Approval) -> Answer | None:
        return await self._frontend.approve(replace(approval, title=f"{approval.title} (subagent)"))


def mode_for(kind: str, current: Mode, workspace: Workspace, settings: Settings) -> Mode:
    if kind == "explore":
        reading = ("read", "search", "recall", "skill")
        return replace(current, tools=reading, model=settings.explore_model)
    return replace(current, model="") if kind == "general" else workspace.mode(kind)


async def run(
    parent: Agent,
    mode: Mode,
    equip: Callable[[Mode, int, bool, bool], PromptPrefix],
    prompt: str,
    progress: Callable[[str], None],
) -> Output:
    above, info = parent.context, parent.context.info
    if mode.model:
        try:
            info = await resolve(parent.model.model, mode.model, above.settings, above.log.db)
        except (ProviderError, UsageError) as error:
            raise ToolError(str(error)) from None
    log = Log(above.log.db, above.log.project, parent=above.log.id)
    context = Conversation(
        log, above.settings, info, lambda size, tools: equip(mode, size, tools, True), above.now
    )
    quiet = _Quiet(parent.runner.frontend, progress)
    runner = replace(parent.runner, frontend=quiet, modes=lambda: [*parent.runner.modes(), mode])
    pins = tuple(note for note in above.view.notes.values() if note.kind == "pin")
    outcome = await Agent(context, parent.model, runner, quiet, "subagent").turn(
        Prompt(prompt, notes=pins)
    )
    if isinstance(outcome.error, CostLimitError | StoreError):
        raise outcome.error
    if outcome.error:
        text = f"The subagent did not finish. {outcome.error}\n{outcome.text}"
        return Output(text.strip(), str(outcome.error), failed=True)
    return Output(outcome.text or "(no report)", count_of(quiet.calls, "tool call"))
