"""The loop: fit the context, call the model, run the tools."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import Literal

from turbodev.billing.billed import Answered, BilledProvider
from turbodev.context.clipping import Allowance
from turbodev.context.compactor import Compactor
from turbodev.context.conversation import Conversation
from turbodev.context.steps import STOPPED
from turbodev.errors import ContextOverflowError, CostLimitError, ProviderError, TurbodevError
from turbodev.events import (
    Activity,
    Frontend,
    Heard,
    Notice,
    Reasoning,
    Text,
    ToolFinished,
    ToolProgress,
    ToolStarted,
)
from turbodev.messages import Purpose, ToolCall
from turbodev.providers.stream import ReplyBuilder
from turbodev.store.entries import Assistant, Note, User
from turbodev.tools.base import Scope
from turbodev.tools.runner import Runner

_MOST_RECOVERIES = 4
_MOST_SUBAGENTS = 6


@dataclass(frozen=True)
class Prompt:
    text: str
    attachments: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "error", "cost_limit", "step_limit", "interrupted"]
    text: str = ""
    error: TurbodevError | None = None


class Agent:
    def __init__(
        self,
        context: Conversation,
        model: BilledProvider,
        runner: Runner,
        frontend: Frontend,
        purpose: Purpose = "chat",
    ) -> None:
        self.context, self.model, self.runner = context, model, runner
        self._emit, self._purpose = frontend.emit, purpose
        self.compactor = Compactor(context, model, frontend.emit)
        self.queued: list[Prompt] = []  # typed during the turn; they join it at the next step
        self.last_text = ""

    async def turn(
        self, prompt: Prompt | None, ready: Callable[[], Awaitable[None]] | None = None
    ) -> Outcome:
        """With no prompt, it takes up a turn that was stopped. Cancelling the task interrupts it.

        `ready` is awaited once the prompt is stored, so that no failure there can lose it.
        """
        self.last_text = ""
        self.compactor.begin_turn()
        try:
            try:
                last = self.context.view.steps[-1:]
                if prompt:
                    self._hear(prompt, "request")
                elif last and isinstance(last[0].entry, Assistant) and not last[0].calls:
                    self._hear(Prompt("Go on from where you were cut off."), "aside")
                if ready:
                    await ready()
                return await self._steps()
            finally:
                self.context.save()
        except TurbodevError as error:
            capped = isinstance(error, CostLimitError)
            return Outcome("cost_limit" if capped else "error", self.last_text, error)

    async def _steps(self) -> Outcome:
        most = self.context.settings.max_steps
        for step in range(most):
            while self.queued:
                self._hear(self.queued[0], "aside")
                self._emit(Heard(self.queued.pop(0).text))
            calls = await self._reply(first=step == 0)
            if calls:
                await self._run(calls)
            elif not self.queued:
                self.compactor.notice()
                return Outcome("ok", self.last_text)
        stopped = f"Stopped after {most} steps. Say so to go on, or raise --max-steps."
        return Outcome("step_limit", self.last_text, TurbodevError(stopped, "step_limit"))

    def _hear(self, prompt: Prompt, origin: Literal["request", "aside"]) -> None:
        if self.context.add_user(User(prompt.text, origin=origin), prompt.attachments):
            self._emit(Notice("That is more than fits at once, so its middle is set aside."))
        for note in prompt.notes:
            self.context.add_note(note)

    async def _reply(self, first: bool) -> tuple[ToolCall, ...]:
        """Gets the model's next reply and stores it."""
        for _ in range(2):  # an empty reply is usually a provider's slip
            asked_at, answered = await self._ask()
            reply = answered.reply
            if reply.calls or reply.text.strip() or reply.cut_off:
                break
        calls: tuple[ToolCall, ...] = ()
        if reply.calls or reply.text.strip():
            calls, self.last_text = self.context.add_reply(reply, asked_at), reply.text
        elif first and not answered.capped:
            why = "hit its length limit with no answer" if reply.cut_off else "sent an empty reply"
            advice = "Try again, with a lower --effort or another model."
            raise ProviderError(f"The model {why}. {advice}", "empty_reply")
        elif not answered.capped:
            self._emit(Notice("The model ended the turn without a word."))
        if answered.capped:
            raise answered.capped
        if reply.cut_off and not calls:
            self._emit(Notice("The reply was cut off at its length limit."))
        return calls

    async def _ask(self) -> tuple[float, Answered]:
        context, arriving = self.context, ReplyBuilder()

        def show(delta: Text | Reasoning) -> None:
            context.streaming = arriving.size
            self._emit(delta)

        def begin() -> ReplyBuilder:
            nonlocal arriving
            self._emit(Activity("Thinking"))
            context.streaming, arriving = 0, ReplyBuilder(show)
            return arriving

        for attempt in count(1):
            await self.compactor.fit()
            request, asked_at = context.request(self._purpose, wary=attempt > 1), context.now()
            try:
                try:
                    answered = await self.model.call(context.info, request, context.size(), begin)
                finally:
                    context.streaming = 0
                self.compactor.recovery.check_for_truncation(answered.reply.usage, attempt)
                return asked_at, answered
            except asyncio.CancelledError:
                if arriving.text.strip():  # the user has read it, so the model should know of it
                    self.last_text = arriving.text
                    context.add(Assistant(f"{arriving.text}\n{STOPPED}"))
                raise
            except ContextOverflowError as error:
                if attempt > _MOST_RECOVERIES:
                    raise
                self.compactor.recovery.overflowed(error, request, attempt)
            except ProviderError as error:
                if not self.compactor.recovery.adapt(error, request):
                    raise
        raise AssertionError

    async def _run(self, calls: Sequence[ToolCall]) -> None:
        """In order, but for subagents side by side. The view marks unanswered calls as such."""
        allowance, slots = self.context.allowance(len(calls)), asyncio.Semaphore(_MOST_SUBAGENTS)

        async def in_slot(call: ToolCall) -> None:
            async with slots:
                await self._run_one(call, allowance)

        for are_tasks, run in groupby(calls, lambda call: call.name == "task"):
            if not are_tasks:
                for call in run:
                    await self._run_one(call, allowance)
                continue
            try:
                async with asyncio.TaskGroup() as group:
                    for call in run:
                        group.create_task(in_slot(call))
            except* TurbodevError as errors:
                raise errors.exceptions[0] from None

    async def _run_one(self, call: ToolCall, allowance: Allowance) -> None:
        context = self.context
        self._emit(ToolStarted(call))
        room = min(allowance.next, context.most_for(call.name))
        scope = Scope(context.log, room * 2, lambda tail: self._emit(ToolProgress(call, tail)))
        output = await self.runner.run(call, context.prefix.tools, scope)
        result = context.add_result(call, output, allowance)
        for note in output.notes:
            context.add_note(note)
        self._emit(ToolFinished(call, result.text, result.outcome, result.failed, output.diff))
