"""Getting a model's summary of a conversation, and refusing one that is of no use."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from turbodev.billing.billed import BilledProvider
from turbodev.context import summary_requests
from turbodev.context.conversation import Conversation
from turbodev.context.cut import Cut
from turbodev.context.steps import Step
from turbodev.context.summary_requests import Instruction
from turbodev.context.tokens import shape_of
from turbodev.context.window import window_for
from turbodev.errors import ContextOverflowError, ProviderError
from turbodev.events import Emit
from turbodev.messages import Reply
from turbodev.prompts import prompt
from turbodev.providers.base import ModelInfo, Request
from turbodev.providers.retry import with_retries
from turbodev.store.entries import Assistant

# The length to ask for.
_LEAST_TOKENS, _MOST_TOKENS = 100, 4000
_PERCENT_OF_WINDOW = 8  # of the model that writes it
_PERCENT_OF_BUDGET = 20
_WORDS_PER_TOKEN = 0.6
_WORDS_ROUNDED_TO = 10
_TOO_LONG_PERCENT_OF_BUDGET = 40

_ATTEMPTS = 2  # dropping steps is better than a long wait
_AGAIN = "\n\nYour last attempt could not be used: {why}. Reply with a much shorter summary alone."
# Dropping history would not get a request past these.
_FATAL = ("auth", "credit", "unreachable")


class NoSummary(Exception):
    """Its message says why."""


class Summariser:
    """Makes one summary. The model gets one second chance in all."""

    def __init__(
        self,
        conversation: Conversation,
        billed: BilledProvider,
        model: ModelInfo,
        focus: str,
        learn_limit: Callable[[ContextOverflowError], object],
        emit: Emit,
    ) -> None:
        self._conversation, self._billed, self._model = conversation, billed, model
        self._learn_limit, self._emit = learn_limit, emit
        self._focus = f"\n\nThe user asks for special care with: {focus}" if focus else ""
        self._complaint = ""  # about the first attempt
        self._replaced_tokens = 0

    async def summarise(self, cut: Cut) -> str:
        conversation = self._conversation
        messages = conversation.report().categories["messages"]
        self._replaced_tokens = messages - conversation.tokens(cut.tail(conversation.view))
        return await self._from_the_cache(cut) or await self._in_pieces(cut)

    @property
    def _is_own_model(self) -> bool:
        return self._model.id == self._conversation.model.id

    def _instruction(self) -> Instruction:
        window = window_for(self._model, self._conversation.settings)
        budget = self._conversation.report().share_of_budget(_PERCENT_OF_BUDGET)
        target = max(_LEAST_TOKENS, min(_MOST_TOKENS, window.share(_PERCENT_OF_WINDOW), budget))
        words = int(target * _WORDS_PER_TOKEN) // _WORDS_ROUNDED_TO * _WORDS_ROUNDED_TO
        text = prompt("summary").format(words=words) + self._focus + self._complaint
        return Instruction(text, target)

    async def _from_the_cache(self, cut: Cut) -> str:
        """Empty if this way is closed."""
        while self._is_own_model:
            instruction = self._instruction()
            request = summary_requests.after_the_conversation(self._conversation, cut, instruction)
            if not request:
                break
            try:
                if summary := await self._ask(request):
                    return summary
            except ContextOverflowError as error:
                self._overflowed(error)
                break
        return ""

    async def _in_pieces(self, cut: Cut) -> str:
        old = self._conversation.view.checkpoint
        summary = old.summary if old else ""
        steps = cut.past_steps(self._conversation.view)
        if old and old.latest:
            steps.insert(0, Step(Assistant.of(old.latest)))
        while True:
            request, settled = summary_requests.next_piece(
                self._conversation, self._model, steps, summary, self._instruction()
            )
            try:
                if longer := await self._ask(request):
                    summary, steps = longer, steps[settled:]
                    if not steps:
                        return summary
            except ContextOverflowError as error:
                self._overflowed(error)

    def _overflowed(self, error: ContextOverflowError) -> None:
        self._complain("its request did not fit")
        if self._is_own_model:
            self._learn_limit(error)
            self._model = self._conversation.model
        else:
            self._model = replace(self._model, window=error.limit or self._model.window // 2)

    async def _ask(self, request: Request) -> str:
        """The summary, or nothing if it is to be asked for again."""
        try:
            reply = await with_retries(
                lambda: self._billed.reply_to(request), self._emit, most_attempts=_ATTEMPTS
            )
        except ProviderError as error:
            if isinstance(error, ContextOverflowError) or error.kind in _FATAL:
                raise
            if error.kind == "stale_reasoning" and self._conversation.leave_out_signed():
                return ""
            raise NoSummary(error.cause) from None
        text = reply.text.rpartition("</think>")[2].strip()
        if fault := self._fault_in(reply, text):
            self._complain(fault)
            return ""
        return text

    def _fault_in(self, reply: Reply, text: str) -> str:
        tokens = self._conversation.estimator.count(shape_of(text))
        too_long = self._conversation.report().share_of_budget(_TOO_LONG_PERCENT_OF_BUDGET)
        if reply.calls:
            return "it was a tool call"
        if reply.cut_off:
            return "it was cut off"
        if not text:
            return "it was empty"
        if tokens >= self._replaced_tokens:
            return "it was longer than what it would replace"
        if tokens > max(self._instruction().target, too_long):
            return "it was too long"
        return ""

    def _complain(self, why: str) -> None:
        if self._complaint:
            raise NoSummary(why)
        self._complaint = _AGAIN.format(why=why)
