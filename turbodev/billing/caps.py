"""The session's cap and the day's, and how much room they leave."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal

from turbodev.errors import CostLimitError
from turbodev.figures import money
from turbodev.store.ledger import Ledger, today

_WARN_AT = Decimal("0.8")


@dataclass(frozen=True)
class Room:
    name: str
    cap: Decimal
    spent: Decimal
    unsure: Decimal  # the most that estimated calls may have cost beyond their estimates
    running: Decimal  # the most that calls under way can still add

    @property
    def left(self) -> Decimal:
        return self.cap - self.spent - self.unsure - self.running

    def reached(self, detail: str) -> CostLimitError:
        how = "--max-cost or /budget" if self.name == "session" else "daily_cap in config.toml"
        spent = f"{money(self.spent)} spent"
        if self.unsure:
            spent += f" and {money(self.unsure)} held for calls whose cost was not reported"
        return CostLimitError(
            f"Stopped at the {self.name} cap of {money(self.cap)}, with {spent}: "
            f"{detail}. The work so far is saved. Raise the cap with {how} to go on.",
            self.name,
        )


class Caps:
    def __init__(
        self, ledger: Ledger, id: str, session: Decimal | None, daily: Decimal | None
    ) -> None:
        self._ledger, self._id = ledger, id
        self.session, self.daily = session, daily
        self.unpriced_accepted = False  # the user chose to go on although no cap can hold
        self._warned: set[tuple[str, Decimal]] = set()

    def rooms(self) -> list[Room]:
        caps = (
            ("session", self.session, "session", self._id),
            ("daily", self.daily, "day", today()),
        )
        return [
            Room(name, cap, *self._ledger.committed(column, value))
            for name, cap, column, value in caps
            if cap is not None
        ]

    def warnings(self) -> list[str]:
        """Each cap warns once."""
        near = [
            room
            for room in self.rooms()
            if room.spent >= room.cap * _WARN_AT > 0 and (room.name, room.cap) not in self._warned
        ]
        self._warned |= {(room.name, room.cap) for room in near}
        return [
            f"Past 80% of the {room.name} cap: {money(room.spent)} of {money(room.cap)}."
            for room in near
        ]
