"""Measuring a prefix and a view: how many tokens they take, and what takes them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from turbodev.context.prefix import PromptPrefix
from turbodev.context.report import CATEGORIES, Report, Row
from turbodev.context.tokens import Shape, TokenEstimator, total
from turbodev.context.view import View
from turbodev.context.window import Window

_LEAST_MESSAGE_SHARE = 20  # when the provider's count is low, messages keep a twentieth of it


@dataclass(frozen=True)
class Gauge:
    """The next request to one model, as the estimator sees it."""

    prefix: PromptPrefix
    view: View
    estimator: TokenEstimator
    model: str

    @property
    def shape(self) -> Shape:
        return total([self.prefix.shape, self.view.shape])

    def uncounted(self) -> Shape:
        """What came into the view after the provider's last count."""
        counted = self.estimator.anchor.seq if self.estimator.anchor else 0
        return total(item.shape for item in self.view.items if item.born > counted)

    def report(self, window: Window) -> Report:
        reading = self.estimator.read(self.shape, self.model, self.view.changed_at, self.uncounted)
        counts = Counter[str]()
        for row in self._fixed_rows():
            counts[row.category] += row.tokens
        fixed = counts.total()
        used = reading.tokens if self.view.items else fixed
        # The total comes from the provider. Where our estimates of the fixed parts add up to more,
        # they are scaled down, so that the messages never count as less than nothing.
        least_for_messages = min(
            self.estimator.count(self.view.shape), used // _LEAST_MESSAGE_SHARE
        )
        scale = min(1, (used - least_for_messages) / max(1, fixed))
        categories = {name: int(counts[name] * scale) for name in CATEGORIES}
        categories["messages"] = used - sum(categories.values())
        return Report(window, categories, reading.margin)

    def rows(self) -> list[Row]:
        """Every file, tool, skill, server and message, largest first."""
        messages = [
            Row(item.category, item.label, self.estimator.count(item.shape))
            for item in self.view.items
            if item.category == "messages"
        ]
        return sorted(self._fixed_rows() + messages, key=lambda row: -row.tokens)

    def most_tokens(self, same_prefix: bool) -> int:
        """What the request cannot exceed, with any tokenizer. Caps rely on it."""
        anchor, most = self.estimator.anchor, self.shape.most_tokens
        if anchor and anchor.model == self.model and self.view.restored_at <= anchor.seq:
            new_prefix = 0 if same_prefix else self.prefix.shape.most_tokens
            most = min(most, anchor.tokens + self.uncounted().most_tokens + new_prefix)
        return most

    def _fixed_rows(self) -> list[Row]:
        counts, first = Counter[tuple[str, str]](), self.prefix.parts[0]
        # The text that a chat template adds goes with the system prompt.
        counts[first.category, first.label] = self.estimator.count(Shape(messages=1, requests=1))
        for part in self.prefix.parts:
            counts[part.category, part.label] += self.estimator.count(part.shape)
        if self.view.notes:
            for item in self.view.items:
                if item.category != "messages":
                    counts[item.category, item.label] += self.estimator.count(item.shape)
        return [Row(category, label, tokens) for (category, label), tokens in counts.items()]
