"""Commands that show or change what is in the window."""

from __future__ import annotations

from turbodev.errors import UsageError
from turbodev.frontends import commands
from turbodev.frontends.terminal import context_report, timeline_chart
from turbodev.frontends.terminal.chat import Chat

_PIN_WIDTH = 100


async def context(chat: Chat, argument: str) -> None:
    """Show what fills the context window: /context [all | timeline]"""
    if argument.lower().lstrip("-") == "timeline":
        chat.out.print(
            "note", timeline_chart.draw(chat.session.window.timeline(), chat.screen.width)
        )
        return
    details = chat.session.window.details()
    chat.out.print(
        "note", context_report.draw(details, chat.screen.width, everything=bool(argument))
    )


async def compact(chat: Chat, argument: str) -> None:
    """Summarise the conversation now: /compact [FOCUS]"""
    await chat.show(chat.session.window.compact(argument))


async def uncompact(chat: Chat, argument: str) -> None:
    """Take the last compaction back"""
    chat.session.window.uncompact()
    details = chat.session.window.details()
    message = f"The conversation is back: {details.report.fill}."
    if details.report.used >= details.report.trigger and details.auto_compact:
        message += (
            " It is so full that the next request will compact it again. To avoid that, pick a "
            "/model with a larger window."
        )
    chat.out.say(message)


async def pin(chat: Chat, argument: str) -> None:
    """Keep a note, or your last message, through every compaction: /pin [NOTE]"""
    chat.session.window.pin(argument)
    labels = commands.pin_labels(chat.session, _PIN_WIDTH)
    chat.out.say("\n  ".join(["Pinned:", *labels.values()]))


async def unpin(chat: Chat, argument: str) -> None:
    """Remove a pin"""
    if not (labels := commands.pin_labels(chat.session, _PIN_WIDTH)):
        raise UsageError("Nothing is pinned.")
    rows = list(labels.items())
    number = argument if argument in labels else await chat.screen.pick("Unpin which?", rows)
    if number:
        chat.session.window.unpin(number)
        chat.out.say("Unpinned.")


async def clear(chat: Chat, argument: str) -> None:
    """Empty the window, and stay in this session"""
    chat.session.window.clear()
    chat.out.say("The context is cleared.")
