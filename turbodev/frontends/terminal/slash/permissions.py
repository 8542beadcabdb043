"""The command about what may run unasked."""

from __future__ import annotations

from turbodev.errors import UsageError
from turbodev.frontends.terminal import drawing
from turbodev.frontends.terminal.chat import Chat


async def permissions(chat: Chat, argument: str) -> None:
    """Show or change what runs without asking: /permissions [allow RULE | remove RULE]"""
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
        raise UsageError("Only saved rules can be removed here; the others are in settings files.")
    return await chat.screen.pick("Remove which rule?", rows)


def _show(chat: Chat) -> None:
    table = drawing.table("=", "", "")
    for rule in chat.session.permissions.listed():
        origin = drawing.text("saved" if rule.saved else "", "dim")
        table.add_row(rule.answer, drawing.text(rule.text), origin)
    if table.rows:
        chat.out.print("note", table)
    rest = "With no rule, the agent may read the project, and asks before anything else."
    if chat.session.status().sandbox:
        rest = "With no rule, commands and edits run in the sandbox without asking."
    elif chat.session.status().yes:
        rest = "With --yes, nothing asks, and only deny rules hold."
    chat.out.say(f"When rules disagree, deny wins, and then ask. {rest}", "dim")
