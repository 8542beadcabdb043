"""Rules of subfolders stay in view once they are met, but only up to a share of the window."""

from __future__ import annotations

import os

from turbodev.context.tokens import TokenEstimator
from turbodev.context.view import View
from turbodev.store.entries import Note

_MOST_PERCENT = 20  # of the window
_PERCENT_AFTERWARDS = 10  # each withdrawal breaks the cache, so it makes way for several rules


def rules_to_withdraw(view: View, window: int, estimator: TokenEstimator) -> list[Note]:
    """Those of the folders that were used longest ago. Using a folder brings its rules back."""
    rules = [note for note in view.notes.values() if note.kind == "rule"]
    if not rules:
        return []
    sizes = {
        item.source.name: estimator.count(item.shape)
        for item in view.items
        if item.source.kind == "rule"
    }
    tokens = sum(sizes.values())
    if tokens <= window * _MOST_PERCENT // 100:
        return []

    last_use = {rule.name: _last_use(view, rule) for rule in rules}
    rules.sort(key=lambda rule: (last_use[rule.name], rule.seq))
    newest_step = view.last_reply.seq if view.last_reply else 0
    withdrawn = []
    for rule in rules[:-1]:
        # The rules for the step in hand go only if they alone take too much.
        percent = _MOST_PERCENT if last_use[rule.name] >= newest_step else _PERCENT_AFTERWARDS
        if tokens <= window * percent // 100:
            break
        withdrawn.append(rule)
        tokens -= sizes[rule.name]
    return withdrawn


def _last_use(view: View, rule: Note) -> int:
    folder = os.path.join(os.path.dirname(rule.name), "")
    for step in reversed(view.steps_after(rule.seq)):
        if any(result.file.startswith(folder) for result in step.results.values()):
            return step.seq
    return rule.seq
