"""Makes every request fit: fold, summarise, drop, and recover when the provider disagrees."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace

from turbodev import figures
from turbodev.billing.metered import USEFUL_REPLY, MeteredModel
from turbodev.config.settings import SMALLEST_WINDOW
from turbodev.context import checkpoint, folding
from turbodev.context.checkpoint import Cut
from turbodev.context.context import Context
from turbodev.context.limits import remember_limit, resolve
from turbodev.context.summary import NoSummary, Summariser
from turbodev.errors import ContextOverflowError, ProviderError, WindowError
from turbodev.events import Activity, Compacted, Event, Folded, Notice
from turbodev.messages import Request, Usage
from turbodev.store.entries import Compaction, Fold, Revert

_TAIL_PERCENT = 15
_TAIL_PERCENT_WITHOUT_SUMMARY = 35
_MOST_FAILED_SUMMARIES = 2  # in a row; after that, a turn pays for no more of them
_MOST_REPEATS = 2


class Fitter:
    def __init__(
        self, context: Context, model: MeteredModel, emit: Callable[[Event], None]
    ) -> None:
        self._context, self._model, self._emit = context, model, emit
        self._noticed = context.report().used >= context.window.notice_at
        self._must_reduce = False
        self.begin_turn()

    def begin_turn(self) -> None:
        self.compactions = self._failed_summaries = self._repeats = 0
        self._done: set[object] = set()
        self._counted_upto = self._context.log.next_seq - 1

    async def fit(self) -> None:
        """Before every request."""
        context, forced, self._must_reduce = self._context, self._must_reduce, False
        report = context.report()
        window = report.window
        if report.fixed + window.size // 25 > window.size - window.reserved:
            raise self._full("There is no room for messages")
        self._fold()
        report = context.report()
        if forced or report.used >= report.trigger or report.free < window.least_output:
            if context.settings.auto_compact:
                await self._compact_by_itself()
            elif forced or report.used + window.least_output > window.size:
                raise WindowError(
                    f"The context is full ({report.fill}) and automatic compaction is off. "
                    "Use /compact or /clear, or set auto_compact = true."
                )
        if context.report().used + window.least_output > window.size:
            raise self._full("The request does not fit even after compaction")
        self.notice()

    def notice(self) -> None:
        report = self._context.report()
        near = report.used >= report.window.notice_at
        if near and not self._noticed:
            point = figures.share(report.trigger, report.window.size)
            automatic = f"It compacts by itself at {point}%; /compact does it now."
            advice = automatic if self._context.settings.auto_compact else "Use /compact soon."
            self._emit(Notice(f"The context is {report.percent}% full. {advice}"))
        self._noticed = near

    def _full(self, what: str) -> WindowError:
        report = self._context.report()
        largest = (f"{row.label} {figures.tokens(row.tokens)}" for row in self._context.rows()[:3])
        return WindowError(
            f"{what}: the window holds {report.fill} ({report.breakdown}). The largest parts are "
            f"{', '.join(largest)}. Shorten those, or use a model with a larger window."
        )

    def _fold(self) -> None:
        context = self._context
        if not context.settings.fold:
            return
        view, size, before = context.view, context.window.size, context.report().used
        if fold := folding.plan(view, context.rates(), size, context.is_warm(), context.sent_upto):
            steps = sum(bool(step.calls) for step in view.unfolded if step.seq <= fold.upto)
            context.add(fold)
            self._emit(Folded(steps, before, context.report().used))

    async def _compact_by_itself(self) -> None:
        context = self._context
        cut = checkpoint.cut_before_tail(context, _TAIL_PERCENT)
        if checkpoint.has_history(context, cut):
            self._watch_for_a_loop()
            await self._compact(cut, "", may_drop=True)
        elif context.report().free < context.window.least_output or context.info.truncates:
            self._commit(cut, None, self._model.ledger.last_row())  # only clipping can help

    def _watch_for_a_loop(self) -> None:
        steps = self._context.view.steps_after(self._counted_upto)
        work = {(c.name, c.arguments, r.text[:200]) for step in steps for c, r in step.answered()}
        self._repeats = self._repeats + 1 if work and work <= self._done else 0
        self._done |= work
        self._counted_upto = self._context.log.next_seq - 1
        if self._repeats >= _MOST_REPEATS:
            raise WindowError(
                "Stopped a compaction loop: after each compaction the model repeats the same "
                "calls, so what it wants in view is more than the window holds. Ask for a smaller "
                "piece of the task, or use a model with a larger window.",
                "compaction_loop",
            )

    async def compact(self, focus: str = "") -> None:
        """On demand: everything is replaced, and nothing is dropped unless the window is full."""
        self.begin_turn()
        cut, report = checkpoint.cut_everything(self._context), self._context.report()
        if checkpoint.has_history(self._context, cut):
            await self._compact(cut, focus, may_drop=report.used >= report.trigger)
        else:
            self._emit(Notice("There is nothing new to compact."))

    async def _compact(self, cut: Cut, focus: str, may_drop: bool) -> None:
        context, first_row, summary = self._context, self._model.ledger.last_row(), None
        if self._failed_summaries < _MOST_FAILED_SUMMARIES:
            self._emit(Activity("Compacting"))
            info = context.info
            if name := context.settings.summary_model:
                info = await resolve(self._model.model, name, context.settings, context.log.db)
            try:
                summariser = Summariser(context, self._model, info, focus, self._learn)
                summary, self._failed_summaries = await summariser.summarise(cut), 0
            except NoSummary as why:
                self._failed_summaries += 1
                kept = "" if may_drop else " The conversation is unchanged."
                self._emit(Notice(f"No usable summary ({why}).{kept}"))
        if not cut.idle:  # the window may have shrunk meanwhile, and a drop keeps more
            percent = _TAIL_PERCENT if summary else _TAIL_PERCENT_WITHOUT_SUMMARY
            cut = checkpoint.cut_before_tail(context, percent)
        if (summary or may_drop) and not self._commit(cut, summary, first_row):
            self._emit(Notice("Compacting would free no room, so the conversation is unchanged."))

    def _commit(self, cut: Cut, summary: str | None, first_row: int) -> bool:
        context, before = self._context, self._context.report()
        entry = checkpoint.build(context, cut, summary or checkpoint.dropped(context, cut))
        if checkpoint.message_tokens_after(context, entry) >= before.categories["messages"]:
            return False
        context.add(entry)
        context.save()
        self.compactions += 1
        cost = self._model.spend(first_row, "summary").cost
        after = context.report().used
        self._emit(Compacted("summary" if summary else "drop", before.used, after, cost))
        self._noticed = after >= context.window.notice_at
        return True

    def uncompact(self) -> bool:
        """Takes the last compaction back, with the folds made since. The steps since then stay."""
        context = self._context
        if not (last := context.view.checkpoint):
            return False
        undone: list[Compaction | Fold] = [last, *context.view.folds]
        context.add(Revert(tuple((entry.seq, entry.seq) for entry in undone)))
        return True

    def _learn(self, error: ContextOverflowError) -> bool:
        """Whether the error named a limit that we did not know."""
        context, limit = self._context, error.limit or 0
        news = limit >= SMALLEST_WINDOW and (limit < context.window.size or context.info.guessed)
        if news:
            remember_limit(context.log.db, self._model.model, context.info.id, limit)
            context.info = replace(context.info, window=limit, guessed=False)
            context.refresh()
            self._emit(Notice(f"The model's real window is {figures.tokens(limit)} tokens."))
        return news

    def recover(self, error: ContextOverflowError, request: Request, attempt: int) -> None:
        """Takes in a refusal, so that the next `fit` does better."""
        context, used = self._context, self._context.report().used
        most, explained = context.size().at_most, self._learn(error)
        if error.tokens and error.tokens <= most:
            context.observe(error.tokens)
            explained |= error.tokens + request.max_output > (error.limit or sys.maxsize)
        elif error.limit and used < error.limit - request.max_output < most:
            # The text is denser than we thought. We only know the least that it can be.
            context.observe(min(most, (error.limit - request.max_output) * 11 // 10))
        self._must_reduce = not explained or attempt > 1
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
        context, anchor = self._context, self._context.meter.anchor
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


def chat_only_notice(context: Context) -> str:
    why = (
        f"Tools need a window of 4K, and this one is {figures.tokens(context.window.size)}"
        if context.info.tools
        else f"{context.info.id} cannot call tools"
    )
    return f"{why}, so turbodev only chats. Attach files with @path."
