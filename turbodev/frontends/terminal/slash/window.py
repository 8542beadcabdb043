"""Commands that show or change what is in the window."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbodev.errors import UsageError
from turbodev.frontends.terminal import context_report
from turbodev.store.entries import Clear, Note, User
from turbodev.text import one_line

if TYPE_CHECKING:
    from turbodev.frontends.terminal.repl import Repl


async def context(repl: Repl, argument: str) -> None:
    """What fills the window; /context all lists every item"""
    itemised = 10_000 if argument else 12
    repl.out.print("note", context_report.draw(repl.session.context, repl.screen.width, itemised))


async def compact(repl: Repl, argument: str) -> None:
    """Summarise the conversation now: /compact [what to focus on]"""
    await repl.session.settle_servers()
    await repl.session.agent.compactor.compact(argument)


async def uncompact(repl: Repl, argument: str) -> None:
    """Take the last compaction back"""
    if not repl.session.agent.compactor.uncompact():
        raise UsageError("There is no compaction to take back.")
    repl.session.context.save()
    report = repl.session.context.report()
    again = report.used >= report.trigger and repl.session.settings.auto_compact
    more = " That is past the compaction point: use /compact with a focus, or a larger model."
    repl.out.say(f"The conversation is back: {report.fill}.{more * again}")


async def pin(repl: Repl, argument: str) -> None:
    """Keep a note through every compaction; with none, your last message"""
    context = repl.session.context
    last = next((user.text for user in context.log.of_kind(User) if user.origin != "shell"), "")
    if not (text := argument or last):
        raise UsageError("There is no message to pin. Write a note: /pin never edit vendor/")
    if context.estimator.cautious(text) > context.report().room // 4:
        raise UsageError("That is too long to keep in every request. Pin a shorter note.")
    if text not in context.pins.values():
        context.add_note(Note("pin", str(1 + max(map(int, context.pins), default=0)), text))
    listed = (f"  {name}. {one_line(text, 100)}" for name, text in context.pins.items())
    repl.out.say("\n".join(["Pinned:", *listed]))


async def unpin(repl: Repl, argument: str) -> None:
    """Remove a pin"""
    if not (pins := repl.session.context.pins):
        raise UsageError("Nothing is pinned.")
    rows = [(name, f"{name}. {one_line(text, 150)}") for name, text in pins.items()]
    if name := argument if argument in pins else await repl.screen.pick("Unpin which?", rows):
        repl.session.context.add(Note("pin", name, ""))
        repl.out.say("Unpinned.")


async def clear(repl: Repl, argument: str) -> None:
    """Empty the context, and keep the session with its spend"""
    if repl.session.log.is_stored:
        repl.session.context.add(Clear())
    repl.session.workspace.reread_rules()
    repl.session.changed()
    repl.out.say("The context is cleared.")
