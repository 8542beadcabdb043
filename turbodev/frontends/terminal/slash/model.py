"""Commands about the model."""

from __future__ import annotations

from turbodev import figures
from turbodev.frontends.terminal import tables
from turbodev.frontends.terminal.banner import LARGE_CONTEXT
from turbodev.frontends.terminal.chat import Chat
from turbodev.frontends.terminal.screen import filtered


async def effort(chat: Chat, argument: str) -> None:
    """How much the model reasons: /effort [none | low | medium | high | default]"""
    if argument:
        chat.session.models.set_effort(None if argument.lower() == "default" else argument)
    chat.out.say(f"Reasoning effort: {chat.session.status().effort or 'the default of the model'}.")


async def model(chat: Chat, argument: str) -> None:
    """Switch model: /model [name, or words to search for]"""
    name = await _chosen(chat, argument)
    if not name or not await _accepts_the_cost(chat, name):
        return
    await chat.session.set_model(name)
    card = chat.session.models.current()
    window, paid_in, paid_out, _ = tables.model_cells(card)
    chat.out.say(
        f"Now using {card.id}: {window} window, {paid_in} in and {paid_out} out per million."
    )


async def _chosen(chat: Chat, typed: str) -> str | None:
    models = chat.session.models
    if typed and not models.list_is_complete():
        return typed
    current = models.current().id
    listed = sorted(await models.listed(), key=lambda card: card.id != current)
    rows = [(card.id, tables.model_label(card, chat.screen.width)) for card in listed]
    matching = filtered(rows, typed)
    if typed in dict(rows) or not matching:
        return typed
    if typed and len(matching) == 1:
        return matching[0][0]
    return await chat.screen.pick("Model, window, dollars per million", matching)


async def _accepts_the_cost(chat: Chat, name: str) -> bool:
    used = chat.session.window.report().used
    if used < LARGE_CONTEXT:
        return True
    cost = await chat.session.models.cost_of_switching(name)
    if cost == 0:
        return True
    reading = f"reading {figures.tokens(used)} costs {figures.money(cost, True)}"
    chat.out.say(f"{name} has none of this cached: {reading}.")
    return await chat.screen.choose("Switch?", {"y": "yes", "n": "no"}) == "y"
