"""The command that lists the hooks."""

from __future__ import annotations

from itertools import groupby

from turbodev.frontends.terminal.chat import Chat
from turbodev.text import spelled_out


async def hooks(chat: Chat, argument: str) -> None:
    """List the hooks: commands that run by themselves, such as after an edit"""
    cards = chat.session.project.hooks()
    if not cards:
        chat.out.say(
            "There are no hooks. They go in .turbodev/hooks.json, in Claude Code's format."
        )
    for event, of_event in groupby(cards, lambda card: card.event):
        chat.out.say(event, "bold")
        for card in of_event:
            when = f"{card.matcher}: " if card.matcher else ""
            chat.out.say(spelled_out(f"  {when}{card.command}"))
            if card.is_withheld:
                chat.out.say(f"    {card.source}, off until you run `turbodev trust`", "yellow")
            else:
                chat.out.say(f"    {card.source}", "dim")
