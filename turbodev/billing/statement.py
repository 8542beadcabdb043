"""What was spent, as the rows of a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from turbodev.billing.attribution import in_proportion
from turbodev.billing.prices import rates
from turbodev.messages import Usage
from turbodev.providers.pricing import Pricing
from turbodev.sources import Source
from turbodev.store import charges
from turbodev.store.charges import Charge
from turbodev.store.ledger import Ledger, Spend, added

_STORED_DECIMALS = 12
_ROUNDING_ERROR = Decimal("1e-7")  # dollars; each charge is rounded when it is stored


class Statement(Struct, frozen=True, dict=True):
    """The calls of one session or of all, since a day or from the start."""

    ledger: Ledger
    since: str = ""
    session: str = ""
    pricing: Pricing | None = None  # another model's prices, in place of what was paid
    grouped_by: str = "purpose"  # one of `ledger.GROUPS`

    @cached_property
    def groups(self) -> dict[str, Spend]:
        """The spend of each group. Days come in order, and other groups dearest first."""
        if not self.pricing:
            return self._paid_groups
        calls = defaultdict[str, list[Spend]](list)
        for name, at, spend in self.ledger.calls(self.grouped_by, self.since, self.session):
            calls[name].append(_repriced(spend, self.pricing, spend.usage.input, at))
        groups = sorted((name, added(spends)) for name, spends in calls.items())
        if self.grouped_by != "day":
            groups.sort(key=lambda row: -row[1].known)
        return dict(groups)

    @cached_property
    def _paid_groups(self) -> dict[str, Spend]:
        return self.ledger.by(self.grouped_by, self.since, self.session)

    @property
    def total(self) -> Spend:
        return added(self.groups.values())

    @property
    def paid(self) -> Spend:
        """The total at the prices that were really paid, whatever `pricing` is."""
        return added(self._paid_groups.values())

    def by_source(self) -> list[Charge]:
        """What each source cost, the dearest first. The rows add up to the total."""
        rows = charges.by_source(self.ledger.db, self.since, self.session)
        if rest := _not_itemised(self.paid, added([row.spend for row in rows])):
            rows.append(Charge(Source("other"), rest))
        if self.pricing:
            rows = [replace(row, spend=_repriced(row.spend, self.pricing)) for row in rows]
        # The rows know nothing of estimates that were corrected later, or of the higher price of
        # a long prompt. So they are scaled to the true total.
        rows = _scaled(rows, self.total.known)
        return sorted(rows, key=lambda row: -row.spend.known)


def _repriced(
    spend: Spend, pricing: Pricing, prompt_tokens: int = 0, at: float | None = None
) -> Spend:
    price = rates(pricing, prompt_tokens, at=at)
    assert price, "a statement is given only prices that are known"
    usage = spend.usage
    cost = price.of(usage) if usage.input or usage.output else Decimal(0)  # a refusal is free
    return replace(spend, known=cost, unpriced=0, saved=price.saved(usage))


def _not_itemised(paid: Spend, itemised: Spend) -> Spend | None:
    """The spend that no source is known for, if there is any.

    It comes from deleted sessions, from version 0.1, and from calls whose process was killed.
    """
    usage = Usage(
        max(0, paid.usage.input - itemised.usage.input),
        max(0, paid.usage.cached - itemised.usage.cached),
        max(0, paid.usage.cache_write - itemised.usage.cache_write),
        max(0, paid.usage.output - itemised.usage.output),
    )
    cost = max(Decimal(0), paid.known - itemised.known)
    if cost < _ROUNDING_ERROR and not (usage.input or usage.output):
        return None
    unpriced = 0 if itemised.unpriced else paid.unpriced
    return Spend(0, usage, cost, unpriced, paid.estimated, Decimal(0))


def _scaled(rows: Sequence[Charge], total: Decimal) -> list[Charge]:
    costs = in_proportion(total, [row.spend.known for row in rows])
    return [
        replace(row, spend=replace(row.spend, known=round(cost, _STORED_DECIMALS)))
        for row, cost in zip(rows, costs, strict=True)
    ]
