"""Commands about what the model and its tools have put out."""

from __future__ import annotations

import asyncio

from turbodev.errors import UsageError
from turbodev.frontends.terminal import markdown, outputs
from turbodev.frontends.terminal.chat import Chat
from turbodev.text import count_of, one_line, printable

_TITLE_WIDTH = 150


async def copy(chat: Chat, argument: str) -> None:
    """Copy the last reply, or a code block of it: /copy [code | NUMBER]"""
    from turbodev.frontends.terminal import clipboard

    reply = printable(chat.session.history.last_reply()).strip()
    if not reply:
        raise UsageError("There is no reply to copy yet.")
    what, text = _code_block(reply, argument.lower()) if argument else ("the reply", reply)
    lines = count_of(text.count("\n") + 1, "line")
    if await asyncio.to_thread(clipboard.copy, text):
        chat.out.say(f"Copied {what}, {lines}.")
    elif chat.screen.ask_to_copy(text):
        chat.out.say(f"Copied {what}, {lines}, if your terminal lets programs do that (OSC 52).")
    else:
        raise UsageError("There is no clipboard here. /export saves the session to a file.")


def _code_block(reply: str, wanted: str) -> tuple[str, str]:
    """Its name and its text."""
    blocks = markdown.code_blocks(reply)
    if not blocks:
        raise UsageError("The last reply has no code block. /copy alone copies all of it.")
    numbered = {str(number): block for number, block in enumerate(blocks, 1)}
    number = str(len(blocks)) if wanted in ("code", "block") else wanted
    if number not in numbered:
        has = count_of(len(blocks), "code block")
        raise UsageError(f"The last reply has {has}. Write /copy 1, or /copy code for the last.")
    return f"code block {number} of {len(blocks)}", numbered[number]


async def output(chat: Chat, argument: str) -> None:
    """Pick an earlier output, report or summary, and show all of it"""
    found = {str(past.id): past for past in chat.session.history.outputs()}
    if not found:
        raise UsageError("There is no output to show yet.")
    rows = [(id, one_line(past.title, _TITLE_WIDTH)) for id, past in found.items()]
    if id := await chat.screen.pick("Show which output?", rows):
        outputs.show(chat, found[id])
