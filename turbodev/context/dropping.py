"""What /drop does to the steps in view: text from one source gives way to a pointer."""

from __future__ import annotations

from msgspec.structs import replace

from turbodev.context import attachments
from turbodev.context.items import source_of_result
from turbodev.context.steps import Step
from turbodev.sources import Source, SourceKind
from turbodev.store.entries import Result, User

DROPPABLE: tuple[SourceKind, ...] = ("file", "command", "tool", "input")


def _pointer(what: str, seq: int) -> str:
    return f"[The user set {what} aside. recall id={seq} gives it back.]"


def without(step: Step, source: Source) -> Step:
    if isinstance(step.entry, User):
        return Step(user_without(step.entry, source))
    results = dict(step.results)
    for call in step.calls:
        result = results.get(call.id)
        # An edit's result is short, and is the record that the file was changed.
        if result and not result.changed and source_of_result(call, result) == source:
            pointer = _pointer("this result", result.seq)
            results[call.id] = Result(
                call.id,
                pointer,
                result.outcome,
                result.failed,
                changed_on_disk=result.changed_on_disk,
                seq=result.seq,
            )
    return Step(step.entry, results)


def user_without(user: User, source: Source) -> User:
    """The user's own words stay."""
    pointer = _pointer("an attachment", user.seq)
    if source == attachments.PICTURES and user.images:
        return replace(user, images=(), attached=f"{user.attached}\n{pointer}")
    sections = attachments.sections(user)
    texts = (f"{pointer}\n" if origin == source else text for origin, text in sections)
    shown = tuple(file for file in user.shown if Source("file", file.name) != source)
    return replace(user, attached="".join(texts), shown=shown)
