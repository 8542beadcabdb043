"""Makes every request fit: fold, then summarise, then drop."""

from __future__ import annotations

from turbodev import figures
from turbodev.billing.billed import BilledProvider
from turbodev.context import checkpoint, folding
from turbodev.context.checkpoint import Cut
from turbodev.context.conversation import Conversation
from turbodev.context.limits import resolve
from turbodev.context.recovery import Recovery
from turbodev.context.summary import NoSummary, Summariser
from turbodev.errors import WindowError
from turbodev.events import Activity, Compacted, Emit, Folded, Notice
from turbodev.store.entries import Compaction, Fold, Revert

_TAIL_PERCENT = 15
_TAIL_PERCENT_WITHOUT_SUMMARY = 35
_MOST_FAILED_SUMMARIES = 2  # in a row; after that, a turn pays for no more of them
_MOST_REPEATS = 2


class Compactor:
    """Serves one turn, or one /compact."""

    def __init__(
        self, context: Conversation, billed: BilledProvider, recovery: Recovery, emit: Emit
    ) -> None:
        self._context, self._billed, self._recovery, self._emit = context, billed, recovery, emit
        self._noticed = context.report().used >= context.window.notice_at
        self.compactions = self._failed_summaries = self._repeats = 0
        self._done: set[object] = set()
        self._counted_upto = self._context.log.next_seq - 1

    async def fit(self) -> None:
        """Before every request."""
        context, forced = self._context, self._recovery.take_order_to_reduce()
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
        largest = (
            f"{row.label} {figures.tokens(row.tokens)}" for row in self._context.gauge.rows()[:3]
        )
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
        elif context.report().free < context.window.least_output or context.model.truncates:
            self._commit(cut, None, self._billed.ledger.last_row())  # only clipping can help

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
        cut, report = checkpoint.cut_everything(self._context), self._context.report()
        if checkpoint.has_history(self._context, cut):
            await self._compact(cut, focus, may_drop=report.used >= report.trigger)
        else:
            self._emit(Notice("There is nothing new to compact."))

    async def _compact(self, cut: Cut, focus: str, may_drop: bool) -> None:
        context, first_row, summary = self._context, self._billed.ledger.last_row(), None
        if self._failed_summaries < _MOST_FAILED_SUMMARIES:
            self._emit(Activity("Compacting"))
            info = context.model
            if name := context.settings.summary_model:
                info = await resolve(self._billed.provider, name, context.settings, context.log.db)
            try:
                summariser = Summariser(
                    context, self._billed, info, focus, self._recovery.learn_limit, self._emit
                )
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
        cost = self._billed.spend(first_row, "summary").cost
        after = context.report().used
        self._emit(Compacted("summary" if summary else "drop", before.used, after, cost))
        self._noticed = after >= context.window.notice_at
        return True


def uncompact(context: Conversation) -> bool:
    """Takes the last compaction back, with the folds made since. The steps since then stay."""
    if not (last := context.view.checkpoint):
        return False
    undone: list[Compaction | Fold] = [last, *context.view.folds]
    context.add(Revert(tuple((entry.seq, entry.seq) for entry in undone)))
    return True
