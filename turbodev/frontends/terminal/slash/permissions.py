"""The command about what may run unasked."""

from __future__ import annotations

from turbodev.errors import UsageError
from turbodev.frontends.terminal import drawing
from turbodev.frontends.terminal.chat import Chat


async def permissions(chat: Chat, argument: str) -> None:
    """The permission rules: /permissions [allow RULE | remove RULE]"""
    rules = chat.session.permissions
    verb, _, written = argument.partition(" ")
    if verb == "allow" and written:
        rules.allow(written)
    elif verb == "remove":
        if rule := written or await _pick_saved(chat):
            rules.remove(rule)
    elif argument:
        raise UsageError("Write /permissions allow RULE or /permissions remove RULE.")
    _show(chat)


async def _pick_saved(chat: Chat) -> str | None:
    rows = [(rule.text, rule.text) for rule in chat.session.permissions.listed() if rule.saved]
    if not rows:
        raise UsageError("Only saved rules can be removed here; others are in config.toml.")
    return await chat.screen.pick("Remove which rule?", rows)


def _show(chat: Chat) -> None:
    table = drawing.table("=", "", "")
    for rule in chat.session.permissions.listed():
        origin = drawing.text("saved" if rule.saved else "", "dim")
        table.add_row(rule.answer, drawing.text(rule.text), origin)
    if table.rows:
        chat.out.print("note", table)
    rest = "Reading the project needs no rule. Any other call without one asks first."
    if chat.session.status().yes:
        rest = "--yes approves every call that is not denied."
    chat.out.say(f"Deny beats ask beats allow. {rest}", "dim")
