"""Having the model write a text, and the user revise it, for /commit and /pr."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import click

from turbodev.errors import CostLimitError, ProviderError
from turbodev.events import Activity
from turbodev.frontends.terminal.chat import Chat

Draft = Callable[[str], Awaitable[str]]  # from the user's wish to a text


async def drafted(chat: Chat, draft: Draft, wish: str) -> str:
    """Empty if the model gives none. The user can then write the text."""
    chat.out.begin()
    chat.out.emit(Activity("Drafting"))
    try:
        return await draft(wish)
    except (ProviderError, CostLimitError) as error:
        chat.out.say(f"{error} You can write the text yourself.", "yellow")
        return ""
    finally:
        chat.out.end()


async def revised(chat: Chat, key: str, text: str, draft: Draft) -> str:
    if key == "r":
        wish = await chat.screen.ask("What should be different? (Enter to skip)")
        return await drafted(chat, draft, f"{wish}\n\nThe last draft was:\n{text}") or text
    try:
        edited = await chat.screen.lend(lambda: click.edit(f"{text}\n", extension=".md"))
    except click.ClickException as error:
        chat.out.say(f"{error.message}. Set EDITOR to your editor.", "red")
        return text
    return text if edited is None else edited.strip()
