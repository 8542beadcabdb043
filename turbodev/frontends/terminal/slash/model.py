"""Commands about the model."""

from __future__ import annotations

from turbodev import figures
from turbodev.frontends.terminal import tables
from turbodev.frontends.terminal.banner import LARGE_CONTEXT
from turbodev.frontends.terminal.chat import Chat
from turbodev.frontends.terminal.screen import filtered

_PICKER_TITLE = "Model, window, dollars per million"


async def effort(chat: Chat, argument: str) -> None:
    """Set how much the model reasons: /effort [none | low | medium | high | default]"""
    if argument:
        chat.session.models.set_effort(None if argument.lower() == "default" else argument)
    chat.out.say(f"Reasoning effort: {chat.session.status().effort or 'the default of the model'}.")


async def model(chat: Chat, argument: str) -> None:
    """Switch model: /model [NAME | PROVIDER:NAME | words to search for]"""
    name = await _chosen(chat, argument)
    if not name or not await _accepts_the_cost(chat, name):
        return
    await chat.session.set_model(name)
    card, provider = chat.session.models.current(), chat.session.models.provider
    window, paid_in, paid_out, _ = tables.model_cells(card)
    chat.out.say(
        f"Now using {card.id} through {provider}: {window} window, "
        f"{paid_in} in and {paid_out} out per million tokens."
    )


async def _chosen(chat: Chat, typed: str) -> str | None:
    models = chat.session.models
    provider, words = models.choice_in(typed)
    if typed and not (words and models.list_is_complete(provider)):
        return typed
    rows = await _rows(chat, provider)
    if not typed:  # straight after the present model, where a long list does not hide them
        rows[1:1] = [(f"{name}:", f"{name}: another provider") for name in models.other_providers()]
    matching = filtered(rows, words)
    if not matching or words in dict(rows) or f"{provider}:{words}" in dict(rows):
        return typed
    if typed and len(matching) == 1:
        return matching[0][0]
    picked = await chat.screen.pick(_PICKER_TITLE, matching)
    if picked and not (choice := models.choice_in(picked)).model:
        return await chat.screen.pick(_PICKER_TITLE, await _rows(chat, choice.provider))
    return picked


async def _rows(chat: Chat, provider: str) -> list[tuple[str, str]]:
    """For the picker: each model's name as /model takes it, and its label."""
    models = chat.session.models
    prefix = "" if provider == models.provider else f"{provider}:"
    current = models.current().id
    listed = sorted(await models.listed(provider), key=lambda card: card.id != current)
    return [(prefix + card.id, tables.model_label(card, chat.screen.width)) for card in listed]


async def _accepts_the_cost(chat: Chat, name: str) -> bool:
    used = chat.session.window.report().used
    if used < LARGE_CONTEXT:
        return True
    cost = await chat.session.models.cost_of_switching(name)
    if cost == 0:
        return True
    reading = f"reading {figures.tokens(used)} costs {figures.money(cost, estimated=True)}"
    chat.out.say(f"{name} has none of this cached: {reading}.")
    return await chat.screen.choose("Switch?", {"y": "yes", "n": "no"}) == "y"
