"""Commands about what the agent has changed."""

from __future__ import annotations

from turbodev.api import PastTurn
from turbodev.frontends.terminal import code, drawing
from turbodev.frontends.terminal.chat import Chat
from turbodev.text import one_line

_NOT_COVERED = "Changes made by commands are not covered."


async def diff(chat: Chat, argument: str) -> None:
    """What this session changed in files"""
    files = chat.session.changes.files()
    for file in files:
        chat.out.say(
            f"{file.name} (also changed by others)" if file.by_others else file.name, "bold"
        )
        chat.out.print("note", drawing.indented(code.diff(file.diff)))
    chat.out.say(_NOT_COVERED if files else f"No file is changed. {_NOT_COVERED}", "dim")


async def undo(chat: Chat, argument: str) -> None:
    """Take back the last turn: its edits and its conversation"""
    await _take_back(chat, chat.session.changes.turns()[0])


async def rewind(chat: Chat, argument: str) -> None:
    """Go back to before an earlier turn"""
    turns = {str(turn.id): turn for turn in chat.session.changes.turns()}
    rows = [(id, one_line(turn.request, 150)) for id, turn in turns.items()]
    if id := await chat.screen.pick("Go back to before which message?", rows):
        await _take_back(chat, turns[id])


async def _take_back(chat: Chat, turn: PastTurn) -> None:
    choices = {
        "y": "restore it, losing those changes",
        "k": "keep it as it is",
        "n": "take nothing back",
    }
    keep = []
    for file in chat.session.changes.files(turn):
        if file.by_others:
            question = f"{file.name} has other changes besides the agent's edits."
            key = await chat.screen.choose(question, choices)
            if key == "n":
                chat.out.say("Nothing was taken back.")
                return
            if key == "k":
                keep.append(file.name)
    done = chat.session.changes.take_back(turn, keep)
    if done.undid_clear:
        chat.out.say("The /clear since then is taken back too.", "yellow")
    chat.out.say(f"Went back to before: {one_line(turn.request, 60)}")
    for verb, names in (("Restored", done.restored), ("Kept", done.kept)):
        if names:
            chat.out.say(f"{verb} {', '.join(names)}")
    chat.out.say(f"{_NOT_COVERED} The spend stays.", "yellow" if done.ran_commands else "dim")
