"""/drop, which takes a file or an output out of the window."""

from __future__ import annotations

from turbodev import figures
from turbodev.api import Saving
from turbodev.errors import UsageError
from turbodev.frontends.terminal.chat import Chat
from turbodev.frontends.terminal.source_report import title_of

_FIGURES_WIDTH = 30  # columns of a row that its title cannot use


async def drop(chat: Chat, argument: str) -> None:
    """Move a file or an output out of the window: /drop [NAME]"""
    window = chat.session.window
    if not (picked := await _pick(chat, window.droppable(), argument.strip().removeprefix("@"))):
        return
    before = window.report().percent
    saved = window.drop(picked.source)
    lines = [
        f"Set aside {title_of(saved.source, chat.screen.width - _FIGURES_WIDTH)}.",
        f"That frees {figures.tokens(saved.tokens)} tokens: "
        f"the window goes from {before}% to {window.report().percent}%.",
    ]
    if saved.per_request and saved.per_request >= figures.LEAST_SHOWN_MONEY:
        lines.append(f"Each later request costs at least {figures.money(saved.per_request)} less.")
    chat.out.say("\n".join([*lines, "The model can still get it back with recall."]))


async def _pick(chat: Chat, items: list[Saving], name: str) -> Saving | None:
    if not items:
        raise UsageError("The window holds no file or output that is worth setting aside.")
    if name:
        exact = [item for item in items if item.source.title == name]
        items = exact or [item for item in items if name.lower() in item.source.title.lower()]
        if not items:
            raise UsageError(f"Nothing in the window is called {name}. /drop lists what is there.")
        if len(items) == 1:
            return items[0]
    rows = [(str(place), _label(item, chat.screen.width)) for place, item in enumerate(items)]
    place = await chat.screen.pick(
        "Set which aside? Each row has its tokens and the saving per request.", rows
    )
    return None if place is None else items[int(place)]


def _label(item: Saving, width: int) -> str:
    title = title_of(item.source, width - _FIGURES_WIDTH)
    return f"{figures.tokens(item.tokens):>6} {figures.money(item.per_request):>8}  {title}"
