"""Commands about what the session costs."""

from __future__ import annotations

from turbodev import figures
from turbodev.api import Spend
from turbodev.frontends import commands
from turbodev.frontends.terminal import source_report, tables
from turbodev.frontends.terminal.chat import Chat


async def cost(chat: Chat, argument: str) -> None:
    """Show what this turn and this session cost"""
    budget = chat.session.budget
    cost, total = budget.cost(), budget.total()
    turn = figures.money(cost.turn, cost.turn_estimated)
    whole = figures.money(cost.session, cost.estimated)
    chat.out.say(f"This turn: {turn} · this session: {whole}", "bold")
    if total.calls:
        table = tables.spend_table("purpose", budget.by_purpose(), total, chat.screen.width)
        chat.out.print("note", table)
        chat.out.say(_about_the_cache(total))
    if total.known:
        chat.out.print("note", source_report.dearest(budget.by_source(), total, chat.screen.width))
        every = f"turbodev cost --session {chat.session.id} --by source"
        chat.out.say(f"To list them all: {every}", "dim")
    for line in commands.caps(chat.session):
        chat.out.say(line)


def _about_the_cache(total: Spend) -> str:
    served, amount = f"The cache served {tables.hit_rate(total)} of the input", abs(total.saved)
    if total.saved > 0:
        return f"{served}, which saved {figures.money(amount)}."
    if total.saved < 0:
        return f"{served}, and writing to it has so far cost an extra {figures.money(amount)}."
    return f"{served}."


async def budget(chat: Chat, argument: str) -> None:
    """Show or set the session's cost cap: /budget [DOLLARS | off]"""
    chat.out.say("\n".join(commands.budget(chat.session, argument)))
