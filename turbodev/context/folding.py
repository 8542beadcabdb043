"""When to fold old tool steps, and what stays. It is rent or buy: see docs/cost.md.

A stale token costs a cache read on every request: the rent. A fold costs one rewrite of all that
follows it: the price. Folding once the rent paid has reached the price is never far from the best
that could be done with knowledge of the future. Sizes are in bytes, since only ratios matter.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from turbodev.billing.prices import Rates
from turbodev.context import working_set
from turbodev.context.steps import Step
from turbodev.context.view import KEPT_FILES, View
from turbodev.store.entries import Assistant, Fold

SHORT_SESSION = 24  # requests; up to here nothing is folded
_KEPT_STEPS = (4, 8)  # so many of the newest tool steps stay whole: more while they are small
_KEPT_BYTES = 24_000
_LEAST_BYTES = 8000  # a smaller gain is not worth a line on the screen
_LEAST_SHARE = 10  # nor is less than a tenth of the messages
_LEAST_PATIENCE = 12  # requests
_CHANGED_PATIENCE = 4  # a file that was changed is far more likely to be needed again
_FILES_SHARE = 6  # kept files take at most a sixth of the window
_FILES_BYTES = 80_000  # more would cost as much to carry as folding saves


def plan(view: View, rates: Rates | None, window: int, warm: bool, sent: int) -> Fold | None:
    """`sent` is the last entry that is cached; what follows must be written in any case."""
    if not rates or not rates.cache_read:
        return None  # there is no money to save, or no telling
    live = view.unfolded
    if not view.folds and _requests(live) <= SHORT_SESSION:
        return None
    sizes, cached = Counter[int](), 0
    for item in view.items[view.record_end :]:
        sizes[item.step] += item.shape.size
        cached += item.shape.size * (item.born <= sent)
    if not (old := _without_the_newest([step for step in live if step.calls], sizes)):
        return None
    stale = sum(sizes[step.seq] for step in old)
    least = max(_LEAST_BYTES, view.shape.size // _LEAST_SHARE)
    # A rewrite costs as much as this many reads.
    price = float(rates.fresh / rates.cache_read - 1) if warm else 0.0
    age = _mean_age(live, old, sizes)
    if stale < least or stale * age < (cached - stale) * price:
        return None  # it would not pay even if every byte of those steps went

    chooser = _Chooser(view, float(rates.fresh / rates.cache_read), window)
    files = chooser.files(old)
    freed = stale - _size(files) - sum(_size(step.folded()) for step in old)
    blocks = [item for item in view.items[: view.record_end] if item.label == KEPT_FILES]
    if freed >= least and freed * age >= (cached - freed) * price:
        shallow = Fold(old[-1].seq, files, deep=not view.folds)
    elif warm or not blocks:
        return None
    else:
        shallow = None
    if not blocks:
        return shallow

    # The cache breaks anyway, so this is the cheap moment to tidy the files of earlier folds.
    merged = chooser.files([step for step in view.steps if step.seq <= old[-1].seq])
    gain = sum(block.shape.size for block in blocks) + _size(files) - _size(merged)
    rewrite = sum(item.shape.size for item in view.items[view.settled_end : view.record_end]) - gain
    since = next(fold.seq for fold in reversed(view.folds) if fold.deep)
    rent = gain * _requests(view.steps_after(since)) / 2  # it went stale bit by bit
    if gain > 0 and rent >= rewrite * price and (shallow or freed + gain >= least):
        return Fold(old[-1].seq, merged, deep=True)
    return shallow


def _without_the_newest(steps: list[Step], sizes: Counter[int]) -> list[Step]:
    least, most = _KEPT_STEPS
    totals = accumulate(sizes[step.seq] for step in reversed(steps[-most:]))
    return steps[: -max(least, sum(total <= _KEPT_BYTES for total in totals))]


def _size(text: str) -> int:
    return len(text.encode())


def _requests(steps: Sequence[Step]) -> int:
    return sum(isinstance(step.entry, Assistant) for step in steps)


def _mean_age(live: list[Step], old: list[Step], sizes: Counter[int]) -> float:
    """For how many requests the average byte of the old steps could have been folded."""
    age, weighted = 0, 0
    for step in reversed(live):
        if step.seq <= old[-1].seq:
            weighted += sizes[step.seq] * age * bool(step.calls)
            age += isinstance(step.entry, Assistant)
    return weighted / max(1, sum(sizes[step.seq] for step in old))


class _Chooser:
    """Rent or buy again: a file stays until it has cost as much as reading it anew would."""

    def __init__(self, view: View, write_in_reads: float, window: int) -> None:
        self._uses = working_set.uses(view.steps)
        self._context, self._write = view.shape.size, write_in_reads
        self._room = min(window * 4 // _FILES_SHARE, _FILES_BYTES)

    def files(self, steps: Sequence[Step]) -> str:
        seen, room = working_set.passages(steps), self._room
        kept: dict[str, list[str]] = {}
        for name, use in self._uses.items():
            if size := sum(map(_size, seen.get(name, ()))):
                # Reading it anew takes one more request, and writes the file to the cache.
                patience = max(_LEAST_PATIENCE, self._write + self._context / size)
                patience *= _CHANGED_PATIENCE if use.changed else 1
                in_hand = not kept and use.idle <= _LEAST_PATIENCE  # it stays, however large
                if in_hand or (use.idle <= patience and size <= room):
                    kept[name], room = seen[name], room - size
        return working_set.render(dict(reversed(kept.items())))
