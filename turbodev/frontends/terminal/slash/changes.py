"""Commands about what the agent may change, and has changed."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from turbodev.config import settings
from turbodev.errors import UsageError
from turbodev.frontends.terminal import code, drawing
from turbodev.frontends.terminal.slash.model import checked
from turbodev.store.entries import Assistant, Clear, Revert, User
from turbodev.text import one_line
from turbodev.tools import patching
from turbodev.tools.reading import name_of
from turbodev.tools.undo import Changed, changed_files

if TYPE_CHECKING:
    from turbodev.frontends.terminal.repl import Repl

_NOT_COVERED = "Changes made by commands are not covered."


async def permissions(repl: Repl, argument: str) -> None:
    """The permission rules: /permissions [allow RULE | remove RULE]"""
    own = repl.session.permissions
    verb, _, written = argument.partition(" ")
    if written and verb in ("allow", "remove") and written not in own.saved:
        written = checked(settings.rule, written, "That")
    if verb == "allow" and written:
        own.save(add=[written])
    elif verb == "remove" and written == "edit" and own.all_edits:
        own.all_edits = False
    elif verb == "remove":
        rows = [(rule, rule) for rule in own.saved]
        if not rows or (written and written not in own.saved):
            raise UsageError("Only saved rules can be removed here; others are in config.toml.")
        own.save(remove=[written or await repl.screen.pick("Remove which rule?", rows) or ""])
    elif argument:
        raise UsageError("Write /permissions allow RULE or /permissions remove RULE.")
    table = drawing.table("=", "", "")
    for answer, rules in own.rules([repl.session.mode]).items():
        for rule in rules:
            table.add_row(
                answer, drawing.text(rule), drawing.text("saved" * (rule in own.saved), "dim")
            )
    repl.out.print("note", *[table] * bool(table.rows))
    rest = (
        "is approved by --yes" if repl.session.settings.yes else "asks, but for reading the project"
    )
    repl.out.say(f"Deny beats ask beats allow. Anything else {rest}.", "dim")


async def diff(repl: Repl, argument: str) -> None:
    """What this session changed in files"""
    files = changed_files(repl.session.log.changes())
    for file in files:
        name = name_of(repl.session.workspace, file.path)
        repl.out.say(name + " (also changed by others)" * file.by_others, "bold")
        repl.out.print(
            "note", drawing.indented(code.diff(patching.diff(name, file.original, file.now)))
        )
    repl.out.say(f"{'' if files else 'No file is changed. '}{_NOT_COVERED}", "dim")


def _requests(repl: Repl) -> list[User]:
    users = repl.session.log.of_kind(User)
    if found := list(islice((user for user in users if user.origin == "request"), 200)):
        return found
    raise UsageError("There is no turn to take back.")


async def undo(repl: Repl, argument: str) -> None:
    """Take back the last turn: its edits and its conversation"""
    await _take_back(repl, _requests(repl)[0])


async def rewind(repl: Repl, argument: str) -> None:
    """Go back to before an earlier turn"""
    requests = {str(user.seq): user for user in _requests(repl)}
    rows = [(seq, one_line(user.content, 150)) for seq, user in requests.items()]
    if seq := await repl.screen.pick("Go back to before which message?", rows):
        await _take_back(repl, requests[seq])


async def _take_back(repl: Repl, request: User) -> None:
    session = repl.session
    restore: list[tuple[str, Changed]] = []
    kept: list[tuple[str, Changed]] = []
    for file in changed_files(session.log.changes(request.seq)):
        name, key = name_of(session.workspace, file.path), "y"
        if file.by_others:
            choices = {"y": "restore it, losing those changes", "k": "keep it as it is"}
            question = f"{name} has other changes besides the agent's edits."
            key = await repl.screen.choose(question, choices | {"n": "take nothing back"})
        if key == "n":
            return repl.out.say("Nothing was taken back.")
        (restore if key == "y" else kept).append((name, file))
    for _, file in restore:
        file.restore()
    undone, pins = list(session.log.since(request.seq)), session.context.pins
    replies = (entry for entry in undone if isinstance(entry, Assistant))
    ran = any(call.name in ("bash", "task") for reply in replies for call in reply.calls)
    session.context.add(Revert(((request.seq, session.log.next_seq - 1),)))
    session.context.set_pins(pins)  # they are the user's own, and no part of a turn
    session.context.save()
    if any(isinstance(entry, Clear) for entry in undone):
        repl.out.say("The /clear since then is taken back too.", "yellow")
    repl.out.say(f"Went back to before: {one_line(request.content, 60)}")
    for verb, files in (("Restored", restore), ("Kept", kept)):
        if files:
            repl.out.say(f"{verb} {', '.join(name for name, _ in files)}")
    return repl.out.say(f"{_NOT_COVERED} The spend stays.", "yellow" if ran else "dim")
