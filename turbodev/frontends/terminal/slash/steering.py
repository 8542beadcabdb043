"""Commands about what the agent does next."""

from __future__ import annotations

from turbodev.errors import UsageError
from turbodev.frontends import commands
from turbodev.frontends.terminal.chat import Chat


async def build(chat: Chat, argument: str) -> None:
    """Approve the plan and build it: /build [fresh]"""
    is_fresh = commands.wants_fresh_window(argument)
    building = await chat.session.build_plan(fresh=is_fresh)
    where = ", in a fresh window" if is_fresh else ""
    chat.out.say(f"Building the plan in {chat.session.status().mode} mode{where}.", "dim")
    await chat.follow_turn(building)


async def queue(chat: Chat, argument: str) -> None:
    """Send a message once the running turn has ended: /queue MESSAGE"""
    if not argument:
        raise UsageError("Write the message too, as in: /queue now update the docs")
    await chat.turn(argument)
