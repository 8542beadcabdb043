"""Learning from a provider that refuses a request, or cuts it without a word."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace

from turbodev import figures
from turbodev.billing.billed import USEFUL_REPLY
from turbodev.config.settings import SMALLEST_WINDOW
from turbodev.context.conversation import Conversation
from turbodev.context.limits import remember_limit
from turbodev.errors import ContextOverflowError, ProviderError
from turbodev.events import Event, Notice
from turbodev.messages import Request, Usage
from turbodev.providers.base import Provider


class Recovery:
    def __init__(
        self, context: Conversation, model: Provider, emit: Callable[[Event], None]
    ) -> None:
        self._context, self._model, self._emit = context, model, emit
        self.must_reduce = False  # whatever the gauge says

    def learn(self, error: ContextOverflowError) -> bool:
        """Whether the error named a limit that we did not know."""
        context, limit = self._context, error.limit or 0
        news = limit >= SMALLEST_WINDOW and (limit < context.window.size or context.info.guessed)
        if news:
            remember_limit(context.log.db, self._model, context.info.id, limit)
            context.info = replace(context.info, window=limit, guessed=False)
            context.refresh()
            self._emit(Notice(f"The model's real window is {figures.tokens(limit)} tokens."))
        return news

    def overflowed(self, error: ContextOverflowError, request: Request, attempt: int) -> None:
        """Takes in a refusal, so that the next `fit` does better."""
        context, used = self._context, self._context.report().used
        most, explained = context.size().at_most, self.learn(error)
        if error.tokens and error.tokens <= most:
            context.observe(error.tokens)
            explained |= error.tokens + request.max_output > (error.limit or sys.maxsize)
        elif error.limit and used < error.limit - request.max_output < most:
            # The text is denser than we thought. We only know the least that it can be.
            context.observe(min(most, (error.limit - request.max_output) * 11 // 10))
        self.must_reduce = not explained or attempt > 1
        how = "Making room."
        if not context.info.truncates and (not error.limit or attempt > 1):
            # All we know is that prompt and reply together were too much.
            guess = max(used * 9 // 10, (used + request.max_output) * 6 // 10)
            guess = min(context.window.size, max(guess, context.report().fixed * 2))
            context.info = replace(context.info, window=guess, guessed=False)
            context.refresh()
            how = f"Going on with a window of {figures.tokens(guess)}; /model NAME resets that."
        if not explained or attempt > 1:
            self._emit(Notice(f"The provider found the request too long. {how}"))

    def check_for_truncation(self, usage: Usage | None, attempt: int) -> None:
        """For a server that cuts a long prompt and answers as if nothing had happened."""
        context, anchor = self._context, self._context.estimator.anchor
        if not (context.info.truncates and usage and usage.input):
            return
        used, size = context.report().used, context.info.window
        exact = anchor and context.extends_last_request and anchor.tokens <= used
        expected = (anchor.tokens + used) // 2 * 9 // 10 if anchor and exact else used // 2
        if usage.input < size * 92 // 100 and usage.input >= expected:
            return
        self._emit(
            Notice(
                f"The server cut the prompt to fit its window of {figures.tokens(size)}, so that "
                "reply is set aside. For more room, start Ollama with "
                "OLLAMA_CONTEXT_LENGTH=32768, or set num_ctx in a Modelfile."
            )
        )
        # A low count that is no news to the gauge means that the window is smaller than we think.
        smaller = usage.input < expected and used < size * 6 // 10
        if smaller:
            context.info = replace(context.info, window=max(usage.input, SMALLEST_WINDOW))
            context.refresh()
        raise ContextOverflowError(
            "The server keeps cutting the prompt. Raise its window, or use /clear.",
            None if smaller else size,
            None if smaller else min(context.size().at_most, max(used, size * (4 + attempt) // 5)),
        )

    def adapt(self, error: ProviderError, request: Request) -> bool:
        """Whether the error refused something that requests can do without from now on."""
        context = self._context
        if error.kind == "no_tools" and context.has_tools:
            context.info = replace(context.info, tools=False)
            notice = chat_only_notice(context)
        elif USEFUL_REPLY <= (most := error.max_output or 0) < request.max_output:
            context.info = replace(context.info, max_output=most)
            cause = str(error).partition(". ")[0]
            notice = f"{cause}. Going on with replies of up to {figures.tokens(most)} tokens."
        else:
            return False
        context.refresh()
        self._emit(Notice(notice))
        return True


def chat_only_notice(context: Conversation) -> str:
    why = (
        f"Tools need a window of 4K, and this one is {figures.tokens(context.window.size)}"
        if context.info.tools
        else f"{context.info.id} cannot call tools"
    )
    return f"{why}, so turbodev only chats. Attach files with @path."
