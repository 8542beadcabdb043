"""Commands about the model and what it costs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from turbodev import figures
from turbodev.billing.prices import rates
from turbodev.config import settings
from turbodev.errors import UsageError
from turbodev.events import Notice
from turbodev.frontends.terminal import tables
from turbodev.frontends.terminal.screen import filtered

if TYPE_CHECKING:
    from turbodev.frontends.terminal.repl import Repl

T = TypeVar("T")
LARGE_CONTEXT = 20_000  # tokens; from here on, a cold read is worth a warning


def checked(check: Callable[[object], T], argument: str, what: str) -> T:
    try:
        return check(argument)
    except ValueError as error:
        raise UsageError(f"{what} {error}") from None


def _caps(repl: Repl) -> list[str]:
    return [
        f"The {room.name} cap is {figures.money(room.cap)}, with {figures.money(room.spent)} spent."
        for room in repl.session.billed.caps.rooms()
    ]


async def cost(repl: Repl, argument: str) -> None:
    """What this turn and this session cost"""
    session = repl.session
    total = session.billed.spend()
    turn = figures.money(*session.turn_cost())
    repl.out.say(f"This turn: {turn} · this session: {figures.money(*session.cost())}", "bold")
    if total.calls:
        groups = session.billed.ledger.by("purpose", session=session.log.id)
        repl.out.print("note", tables.spend_table("purpose", groups, total, repl.screen.width))
        effect = "which saved" if total.saved >= 0 else "and writing to it has so far cost an extra"
        saved = f", {effect} {figures.money(abs(total.saved))}" * bool(total.saved)
        repl.out.say(f"The cache served {tables.hit_rate(total)} of the input{saved}.")
    for line in _caps(repl):
        repl.out.say(line)


async def budget(repl: Repl, argument: str) -> None:
    """Show or set the session's cost cap: /budget [dollars | off]"""
    if argument.lower() in ("off", "none"):
        repl.session.changed(session_cap=None)
    elif argument:
        repl.session.changed(session_cap=checked(settings.dollars, argument, "The cap"))
    repl.out.say("\n".join(_caps(repl)) or "There is no cap. /budget 5 sets one of five dollars.")


async def effort(repl: Repl, argument: str) -> None:
    """How much the model reasons: /effort [none | low | medium | high | default]"""
    if argument.lower() == "default":
        repl.session.changed(effort=None)
    elif argument:
        repl.session.changed(effort=checked(settings.effort, argument, "The effort"))
    repl.out.say(f"Reasoning effort: {repl.session.settings.effort or 'the default of the model'}.")


async def model(repl: Repl, argument: str) -> None:
    """Switch model: /model [name, or words to search for]"""
    session, name = repl.session, argument
    if not name or session.settings.provider == "openrouter":
        listed = await session.model.catalogue()
        listed.sort(key=lambda info: info.id != session.context.info.id)
        rows = [(info.id, tables.model_label(info, repl.screen.width)) for info in listed]
        if name not in dict(rows) and (rows := filtered(rows, name)):
            only = rows[0][0] if name and len(rows) == 1 else None
            name = only or await repl.screen.pick("Model, window, dollars per million", rows) or ""
    if not name:
        return
    info, used = await session.describe(name), session.context.report().used
    price = rates(info.pricing, used, session.settings.cache_ttl == "1h")
    if info.id != session.context.info.id and used >= LARGE_CONTEXT and not (price and price.free):
        cold = figures.money(price.of(price.likely(used, 0)) if price else None, True)
        repl.out.say(
            f"{info.id} has none of this cached: reading {figures.tokens(used)} costs {cold}."
        )
        if await repl.screen.choose("Switch?", {"y": "yes", "n": "no"}) != "y":
            return
    session.switch_model(info)
    window, paid_in, paid_out, _ = tables.model_cells(info)
    repl.out.say(
        f"Now using {info.id}: {window} window, {paid_in} in and {paid_out} out per million."
    )
    for notice in session.model_notices():
        repl.out.emit(Notice(notice))
