"""What the slash commands of the terminal and of an editor have in common."""

from __future__ import annotations

from turbodev.api import Session
from turbodev.errors import UsageError
from turbodev.text import one_line


def caps(session: Session) -> list[str]:
    """A sentence for each cap that is set."""
    return [str(balance) for balance in session.budget.balances()]


def budget(session: Session, argument: str) -> list[str]:
    """Carries out /budget, and gives the sentences to show."""
    if argument:
        session.budget.set_cap(None if argument.lower() in ("off", "none") else argument)
    return caps(session) or ["There is no cap. /budget 5 sets one of five dollars."]


def wants_fresh_window(argument: str) -> bool:
    """Reads the argument of /build."""
    if argument.lower() not in ("", "fresh"):
        raise UsageError("Write /build, or /build fresh for a window that holds only the plan.")
    return bool(argument)


def pin_labels(session: Session, width: int) -> dict[str, str]:
    """A line for each pin, by the number that /unpin takes."""
    pins = session.window.pins().items()
    return {number: f"{number}. {one_line(text, width)}" for number, text in pins}
