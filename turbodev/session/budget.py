"""What a session has cost, and its caps."""

from __future__ import annotations

from decimal import Decimal

from turbodev.billing.caps import Balance, CapName
from turbodev.billing.statement import Statement
from turbodev.config import checks
from turbodev.result import Cost
from turbodev.session.runtime import Runtime
from turbodev.store.charges import Charge
from turbodev.store.ledger import Spend


class Budget:
    """Reads the session's spend and changes its caps. It is `Session.budget`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._billed = runtime, runtime.billed

    def cost(self) -> Cost:
        return self._runtime.cost()

    def total(self) -> Spend:
        return self._billed.spend()

    def by_purpose(self) -> dict[str, Spend]:
        return self._billed.ledger.by("purpose", session=self._runtime.log.id)

    def by_source(self) -> list[Charge]:
        """The dearest first."""
        return Statement(self._billed.ledger, session=self._runtime.log.id).by_source()

    def balances(self) -> list[Balance]:
        """One for each cap that is set."""
        return self._billed.caps.balances()

    def set_cap(self, dollars: Decimal | str | None, name: CapName = "session") -> None:
        """None lifts it. The session's cap is saved with it; the day's holds until it closes."""
        cap = None if dollars is None else checks.checked(checks.dollars, dollars, "The cap")
        self._billed.caps.change(name, cap)
        if name == "session":
            state = self._runtime.log.state
            state.session_cap, state.cap_lifted = cap, cap is None
            self._runtime.conversation.save()

    def accept_unpriced(self) -> None:
        """Goes on with a model whose price is unknown, although a cap may then be passed."""
        self._billed.caps.accept_unpriced()
