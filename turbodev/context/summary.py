"""Asking a model for the summary of a conversation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from turbodev.billing.billed import BilledProvider
from turbodev.context.checkpoint import Cut, current_request
from turbodev.context.clipping import clip
from turbodev.context.conversation import Conversation
from turbodev.context.steps import Step
from turbodev.context.tokens import shape_of
from turbodev.context.window import window_for
from turbodev.errors import ContextOverflowError, ProviderError
from turbodev.events import Emit
from turbodev.messages import Message
from turbodev.prompts import prompt
from turbodev.providers.base import ModelInfo, PromptSize, Request
from turbodev.providers.retry import with_retries
from turbodev.store.entries import Assistant

_MOST_TOKENS = 4000
_MOST_PIECES = 8
_ATTEMPTS = 2  # dropping steps is better than a long wait
_ROLE = "You summarise conversations between a user and a coding agent, who is called You in them."
_AGAIN = "\n\nYour last attempt could not be used: {why}. Reply with a much shorter summary alone."
# Dropping history would not get a request past these.
_FATAL = ("auth", "credit", "unreachable")


class NoSummary(Exception):
    """Its message says why."""


class Summariser:
    """Makes one summary, with one retry in all."""

    def __init__(
        self,
        context: Conversation,
        model: BilledProvider,
        info: ModelInfo,
        focus: str,
        learn: Callable[[ContextOverflowError], object],
        emit: Emit,
    ) -> None:
        self._emit = emit
        self._context, self._model, self._info, self._learn = context, model, info, learn
        self._focus = f"\n\nThe user asks for special care with: {focus}" if focus else ""
        self._again = ""
        self._replaced = 0  # tokens that the summary must undercut
        self._count = context.estimator.cautious

    @property
    def _target(self) -> int:
        report = self._context.report()
        size = window_for(self._info, self._context.settings).size
        return max(100, min(_MOST_TOKENS, size // 12, report.room // 5))

    @property
    def _instruction(self) -> str:
        words = self._target * 6 // 100 * 10
        return prompt("summary").format(words=words) + self._focus + self._again

    async def summarise(self, cut: Cut) -> str:
        context = self._context
        tail = [i for i in context.view.items if i.step >= cut.keep_from]
        self._replaced = context.report().categories["messages"] - context.tokens(tail)
        while self._info.id == context.model.id and (asked := self._from_cache(cut)):
            try:
                if summary := await self._ask(asked):
                    return summary
            except ContextOverflowError as error:
                self._overflowed(error)
                break
        return await self._in_pieces(cut)

    def _overflowed(self, error: ContextOverflowError) -> None:
        self._refuse("its request did not fit")
        if self._info.id == self._context.model.id:
            self._learn(error)
            self._info = self._context.model
        else:
            self._info = replace(self._info, window=error.limit or self._info.window // 2)

    def _from_cache(self, cut: Cut) -> Request | None:
        """The live prefix with the instruction after it, so that the provider has it cached."""
        context, items = self._context, self._context.view.items
        report, size = context.report(), context.size()
        sent = sum(item.step <= context.sent_upto for item in items)
        going = {step.seq for step in cut.oversized}
        needed = sum(item.step < cut.keep_from and item.step not in going for item in items)
        instruction = self._count(self._instruction) + 8
        for upto in (max(sent, needed), needed):
            left_out = context.tokens(items[upto:])
            tokens = report.used - left_out + instruction
            # The margin is mostly for the unsent items, and less of it is needed without them.
            margin = max(report.margin - left_out // 4, tokens // 100)
            margin = report.margin if context.view.changed_at > context.sent_upto else margin
            free = context.window.size - tokens - margin - 16
            if upto and free >= self._target * 3 // 4:
                request = context.request("summary", upto)
                cached = min(upto, sent) or upto
                at_most = size.at_most + len(self._instruction.encode()) + 16
                return replace(
                    request,
                    size=PromptSize(tokens, at_most, size.cached),
                    messages=(*request.messages, Message.of("user", self._instruction)),
                    max_output=min(free, context.window.max_output),
                    keep_cached=(*(p for p in request.keep_cached if p < cached), cached),
                )
        return None

    async def _in_pieces(self, cut: Cut) -> str:
        context = self._context
        old = context.view.checkpoint
        summary, done = old.summary if old else "", 0
        folded = context.view.folds[-1].upto if context.view.folds else 0
        steps = [s for s in context.view.steps if s.seq < cut.keep_from and s not in cut.oversized]
        if old and old.latest:
            steps.insert(0, Step(Assistant.of(old.latest)))
        asked = "\n\n".join(user.text for user in current_request(context))
        while True:
            window = window_for(self._info, context.settings)
            summary = clip(summary, window.size // 5, self._count, 0)
            task = f"The user's latest request:\n{clip(asked, window.size // 8, self._count, 0)}"
            frame = self._count(_ROLE + task + summary + self._instruction) + 40
            room = max(100, window.size * 65 // 100 - frame - self._target)

            def fit(text: str, id: int, most: int = room // 4) -> str:
                return clip(text, most, self._count, id)

            texts = [
                fit(s.folded() if s.calls and s.seq <= folded else s.transcript(fit), 0, room)
                for s in steps[done:]
            ]
            sizes = [self._count(text) + 1 for text in texts]
            while len(sizes) > 1 and sum(sizes) > room * _MOST_PIECES:  # the oldest goes first
                done, texts, sizes = done + 1, texts[1:], sizes[1:]
            taken = 1
            while taken < len(sizes) and sum(sizes[: taken + 1]) <= room:
                taken += 1
            if any(asked in text for text in texts[:taken]):
                task = ""  # it is among these steps, and need not be said twice
            earlier = summary and f"Earlier summary:\n{summary}"
            text = "\n\n".join(filter(None, [task, earlier, *texts[:taken], self._instruction]))
            tokens = self._count(_ROLE + text) + 16
            request = Request(
                self._info,
                (Message.of("system", _ROLE), Message.of("user", text)),
                (),
                PromptSize(tokens, len((_ROLE + text).encode()) + 100),
                max(16, min(window.max_output, window.size - tokens * 13 // 10, 4 * self._target)),
                "summary",
                context.log.id,
            )
            try:
                if made := await self._ask(request):
                    summary, done = made, done + taken
                    if done >= len(steps):
                        return summary
            except ContextOverflowError as error:
                self._overflowed(error)

    async def _ask(self, request: Request) -> str:
        """The summary, or nothing if it is to be asked for again."""
        try:
            reply = await with_retries(
                lambda: self._model.reply_to(request), self._emit, most_attempts=_ATTEMPTS
            )
        except ProviderError as error:
            if isinstance(error, ContextOverflowError) or error.kind in _FATAL:
                raise
            raise NoSummary(error.cause) from None
        text = reply.text.rpartition("</think>")[2].strip()
        tokens = self._context.estimator.count(shape_of(text))
        for faulty, why in (
            (reply.calls, "it was a tool call"),
            (reply.cut_off, "it was cut off"),
            (not text, "it was empty"),
            (tokens >= self._replaced, "it was longer than what it would replace"),
            (tokens > max(self._target, self._context.report().room * 2 // 5), "it was too long"),
        ):
            if faulty:
                self._refuse(why)
                return ""
        return text

    def _refuse(self, why: str) -> None:
        if self._again:
            raise NoSummary(why)
        self._again = _AGAIN.format(why=why)
