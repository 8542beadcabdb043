"""Counting tokens without a tokenizer.

The provider's last report is the anchor. What was added since is estimated from its shape (how
many words, digits, marks and so on), with a weight for each that a Kalman filter fits to the
reports. So Chinese, tables of numbers and prose each get their own rate, for any tokenizer.
"""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import mul, sub
from typing import NamedTuple

from turbodev.messages import Json

Matrix = list[list[float]]


class Shape(NamedTuple):
    plain: int = 0  # ASCII bytes
    wide: int = 0  # all other bytes
    letters: int = 0
    capitals: int = 0
    words: int = 0
    digits: int = 0
    marks: int = 0
    mark_runs: int = 0
    lines: int = 0
    messages: int = 0
    requests: int = 0  # a chat template adds text of its own, once
    hidden: int = 0  # tokens of encrypted reasoning

    @property
    def size(self) -> int:
        return self.plain + self.wide

    @property
    def most_tokens(self) -> int:
        """With any tokenizer: one a byte, and what a chat template adds, chiefly for tools."""
        return self.size + self.hidden + 12 * self.messages + 600 * self.requests

    def minus(self, other: Shape) -> Shape:
        return Shape(*map(sub, self, other))


def total(shapes: Iterable[Shape]) -> Shape:
    return Shape(*map(sum, zip(*shapes, strict=True)))


def _table(*classes: tuple[str, bytes], other: bytes = b" ") -> bytes:
    return b"".join(
        next((code for members, code in classes if chr(byte) in members), other)
        for byte in range(256)
    )


_LETTERS = _table((string.ascii_letters, b"x"))
_MARKS = _table((string.punctuation, b"x"))
_WIDE = bytes(range(128, 256))


def shape_of(text: str, messages: int = 0) -> Shape:
    data = text.encode(errors="replace")
    letters, marks = b" " + data.translate(_LETTERS), b" " + data.translate(_MARKS)

    def count(members: bytes) -> int:
        return len(data) - len(data.translate(None, members))

    wide = count(_WIDE)
    return Shape(
        len(data) - wide,
        wide,
        letters.count(b"x"),
        count(string.ascii_uppercase.encode()),
        letters.count(b" x"),
        count(string.digits.encode()),
        marks.count(b"x"),
        marks.count(b" x"),
        data.count(b"\n"),
        messages,
    )


# Tokens for each feature, rounded from a fit of a byte-pair tokenizer to English, Python and C.
_PRIOR = (0.0, 0.4, 0.08, 0.17, 0.65, 0.75, 0.12, 1.15, 0.55, 4.5, 0.0, 1.0)
_SPREAD = (0.015, 0.15, 0.02, 0.08, 0.08, 0.3, 0.08, 0.2, 0.3, 2.0, 200.0, 0.5)
# Tokenizers also differ in all weights at once: in scale, and in how far only length matters.
_BY_LENGTH = (0.27, 0.4, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 4.5, 0.0, 1.0)
_TOGETHER = (
    [0.15 * weight for weight in _PRIOR],
    [0.3 * (flat - weight) for flat, weight in zip(_BY_LENGTH, _PRIOR, strict=True)],
)
_UNSURE = [
    [
        sum(way[i] * way[j] for way in _TOGETHER) + (spread**2 if i == j else 0)
        for j in range(len(_PRIOR))
    ]
    for i, spread in enumerate(_SPREAD)
]
_DRIFT = 0.01  # of that uncertainty returns at each report, since the kind of text changes


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return float(sum(map(mul, left, right)))


def _fitted(
    weights: list[float], unsure: Matrix, shape: Sequence[float], tokens: int, noise: float
) -> tuple[list[float], Matrix]:
    """The Kalman update, on hearing that `shape` came to `tokens`."""
    leverage = [_dot(row, shape) for row in unsure]
    variance = _dot(leverage, shape) + noise
    step = (tokens - _dot(weights, shape)) / variance
    return [w + k * step for w, k in zip(weights, leverage, strict=True)], [
        [value - leverage[i] * leverage[j] / variance for j, value in enumerate(row)]
        for i, row in enumerate(unsure)
    ]


def _not_below_zero(weights: list[float], unsure: Matrix) -> list[float]:
    """Raising one weight alone would inflate every estimate, so the others give way to it."""
    for _ in weights:
        lowest = min(weights)
        if lowest > -1e-6:
            break
        place = weights.index(lowest)
        only = [float(i == place) for i in range(len(weights))]
        weights, unsure = _fitted(weights, unsure, only, 0, 1e-12)
    return [max(0.0, weight) for weight in weights]


@dataclass(frozen=True)
class Anchor:
    tokens: int
    shape: Shape
    seq: int  # the last entry that it covers
    model: str


@dataclass(frozen=True)
class Reading:
    tokens: int
    margin: int  # how much more it may well be


class TokenEstimator:
    def __init__(self, saved: Json | None = None) -> None:
        self.anchor: Anchor | None = None
        self._weights, self._unsure = list(_PRIOR), _UNSURE
        if saved:
            tokens, shape, seq, model = saved["anchor"]
            self.anchor = Anchor(tokens, Shape(*shape), seq, model)
            self._weights, self._unsure = saved["weights"], saved["unsure"]

    def saved(self) -> Json | None:
        anchor = self.anchor and list(vars(self.anchor).values())
        return (
            {"anchor": anchor, "weights": self._weights, "unsure": self._unsure} if anchor else None
        )

    def count(self, shape: Shape) -> int:
        return math.ceil(_dot(self._weights, shape) if self.anchor else shape.size / 4)

    def cautious(self, text: str) -> int:
        """For deciding what fits, where too low a count is the costly mistake."""
        shape = shape_of(text)
        return math.ceil(max(_dot(self._weights, shape), shape.size / 4))

    def read(
        self, shape: Shape, model: str, changed_at: int, unsent: Callable[[], Shape]
    ) -> Reading:
        """`changed_at` is the last entry that did more to the view than add to its end."""
        anchor = self.anchor
        if not anchor:
            return Reading(self.count(shape), self.doubt(shape))
        if changed_at > anchor.seq:
            scale = anchor.tokens / max(1, self.count(anchor.shape))
            tokens = round(self.count(shape) * min(1.25, max(0.8, scale)))
            return Reading(tokens, tokens // 8 + self.doubt(unsent()))
        added = shape.minus(anchor.shape)
        tokens = max(anchor.tokens + self.count(added), min(anchor.tokens, self.count(shape)) // 2)
        margin = self.doubt(added)
        return Reading(tokens, margin + (tokens // 5 if model != anchor.model else 0))

    def doubt(self, shape: Shape) -> int:
        """How much more than its estimate a text that was never counted may be."""
        return max(0, self._most(shape) - self.count(shape))

    def _most(self, shape: Shape) -> int:
        return math.ceil(
            max(1.25 * _dot(self._weights, shape), shape.plain / 3 + shape.wide / 2 + shape.hidden)
        )

    def observe(self, report: Anchor) -> None:
        last, self.anchor = self.anchor, report
        if last and last.model == report.model:
            self._learn(report.shape.minus(last.shape), report.tokens - last.tokens)
        else:
            self._weights, self._unsure = list(_PRIOR), _UNSURE
            self._learn(report.shape, report.tokens)

    def _learn(self, shape: Shape, tokens: int) -> None:
        amount = Shape(*map(abs, shape))
        expected, scale = _dot(self._weights, shape), _dot(self._weights, amount)
        # A figure that no tokenizer could give, as when a server drops old reasoning, still
        # anchors the gauge but teaches nothing.
        too_many = abs(tokens) > amount.most_tokens + 50
        if too_many or (expected > 50 and tokens < 0.25 * expected):
            return
        noise = (0.04 * scale) ** 2 + 16
        weights, unsure = _fitted(self._weights, self._unsure, shape, tokens, noise)
        self._weights = _not_below_zero(weights, unsure)
        self._unsure = [
            [value + _DRIFT * at_first for value, at_first in zip(row, first, strict=True)]
            for row, first in zip(unsure, _UNSURE, strict=True)
        ]
