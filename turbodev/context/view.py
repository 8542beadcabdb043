"""The view of a log: the messages that a request holds. The same log always gives the same view."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from turbodev.context.steps import Step
from turbodev.context.tokens import Shape, shape_of, total
from turbodev.images import tokens_of
from turbodev.messages import Image, Message, Text, ToolResult
from turbodev.store.entries import Assistant, Clear, Compaction, Entry, Fold, Note, Result, User
from turbodev.text import one_line

KEPT_FILES = "files kept in view"
_NOTE_HEADS = {
    "pin": "[Pinned by the user; it holds for the whole session]",
    "skill": "[Instructions of the skill {name}]",
    "rule": "[Rules from {name}, for the files in that folder]",
}
_FIRST_FOLD = "[Folded steps: a record of your earlier tool calls. recall id=N gives back #N.]"
_LATER_FOLD = "[Folded steps]"


@dataclass(frozen=True)
class Item:
    message: Message
    step: int
    born: int  # the entry that brought this text into the view
    label: str
    shape: Shape
    category: str = "messages"


def _item(message: Message, step: int, born: int, label: str, category: str = "messages") -> Item:
    calls = (f"{call.name} {call.arguments}" for call in message.calls)
    thoughts = (block.text for block in message.reasoning if block.text)
    text = "\n".join([message.text, *calls, *thoughts])
    return Item(message, step, born, label, shape_of(text, 1 + len(message.calls)), category)


def _said(text: str, step: int, born: int, label: str, category: str = "messages") -> Item:
    return _item(Message.of("user", text), step, born, label, category)


def _with_images(item: Item, images: tuple[Image, ...]) -> Item:
    return replace(item, shape=item.shape._replace(hidden=sum(map(tokens_of, images))))


def _user_item(user: User, step: int, born: int, label: str) -> Item:
    message = Message("user", (Text(user.content), *user.images))
    return _with_images(_item(message, step, born, label), user.images)


def _note_item(note: Note, step: int) -> Item:
    head = _NOTE_HEADS[note.kind].format(name=note.name)
    label = {"pin": f"pin {note.name}", "skill": f"{note.name} (loaded)"}.get(note.kind, note.name)
    category = "skills" if note.kind == "skill" else "rules"
    return _said(f"{head}\n{note.text}", step, step, label, category)


def checkpoint_items(checkpoint: Compaction, notes: Iterable[Note]) -> list[Item]:
    """The current request comes after the record, so that it is the last instruction."""
    born = checkpoint.seq
    items = [_said(checkpoint.record, 0, born, "summary of earlier work")]
    items += [_note_item(note, 0) for note in notes]
    items += [_user_item(user, 0, born, "your request") for user in checkpoint.current]
    return items + [_said(text, 0, born, "newest step") for text in [checkpoint.latest] if text]


class View:
    def __init__(self, entries: Iterable[Entry], native_tools: bool = True) -> None:
        self._native = native_tools
        self.checkpoint: Compaction | None = None
        self.steps: list[Step] = []
        self.folds: list[Fold] = []
        self.notes: dict[tuple[str, str], Note] = {}
        self.changed_at = 0  # the last entry that did more than add to the end
        self.restored_at = 0  # the last that brought back text which had gone
        self.items: list[Item] = []
        self.shape = Shape()
        self.settled_end = 0  # no fold changes the items before this place
        self.record_end = 0  # and only a deep one those before this
        for entry in entries:
            self._take(entry)
        self._rebuild()

    def add(self, entry: Entry) -> None:
        step = self._take(entry)
        if step is None:
            return self._rebuild()
        start = bisect_right(self.items, step.seq - 1, self.record_end, key=lambda item: item.step)
        kept = {item.born: item for item in self.items[start:]}
        new = [item for later in self.steps_after(step.seq - 1) for item in self._live(later, kept)]
        old = total(item.shape for item in self.items[start:])
        self.shape = total([self.shape.minus(old), *(item.shape for item in new)])
        self.items[start:] = new
        return None

    def steps_after(self, seq: int) -> list[Step]:
        return self.steps[bisect_right(self.steps, seq, key=lambda step: step.seq) :]

    @property
    def unfolded(self) -> list[Step]:
        return self.steps_after(self.folds[-1].upto if self.folds else 0)

    @property
    def last_reply(self) -> Step | None:
        return next((s for s in reversed(self.steps) if isinstance(s.entry, Assistant)), None)

    def _take(self, entry: Entry) -> Step | None:
        """The step that the entry added or extended; None if it changed more than that."""
        if isinstance(entry, Result):
            if (step := self.last_reply) and any(c.id == entry.call_id for c in step.calls):
                step.results[entry.call_id] = entry
            return step
        replaces = (
            self.notes.pop((entry.kind, entry.name), None) if isinstance(entry, Note) else None
        )
        if isinstance(entry, Note) and entry.text:
            self.notes[entry.kind, entry.name] = entry
        if isinstance(entry, User | Assistant | Note):
            self.steps.append(Step(entry))
            if not replaces:
                return self.steps[-1]
        elif isinstance(entry, Fold):
            self.folds.append(entry)
        elif isinstance(entry, Compaction):
            self.checkpoint, self.folds = entry, []
            self.steps = self.steps_after(entry.keep_from - 1)
            kept = [note for note in self.notes.values() if note.seq >= entry.keep_from]
            self.notes = {(note.kind, note.name): note for note in (*entry.notes, *kept)}
        elif isinstance(entry, Clear):
            self.checkpoint, self.steps, self.folds, self.notes = None, [], [], {}
        else:
            self.restored_at = entry.seq
        self.changed_at = entry.seq
        return None

    def _holds(self, note: Note) -> bool:
        return self.notes.get((note.kind, note.name)) == note

    def _rebuild(self) -> None:
        items: list[Item] = []
        if self.checkpoint:
            items = checkpoint_items(self.checkpoint, filter(self._holds, self.checkpoint.notes))
        self.settled_end = len(items)
        last_deep = max((place for place, fold in enumerate(self.folds) if fold.deep), default=0)
        start, head = 0, _FIRST_FOLD
        for place, fold in enumerate(self.folds):
            end = bisect_right(self.steps, fold.upto, key=lambda step: step.seq)
            for has_calls, run in groupby(self.steps[start:end], lambda step: bool(step.calls)):
                if has_calls:
                    steps = list(run)
                    text, head = "\n".join([head, *map(Step.folded, steps)]), _LATER_FOLD
                    items.append(_said(text, steps[-1].seq, fold.seq, "folded steps"))
                else:
                    items += [item for step in run for item in self._live(step, {})]
            start = end
            if place <= last_deep:
                self.settled_end = len(items)
            if place >= last_deep and fold.files:
                items.append(_said(fold.files, fold.upto, fold.seq, KEPT_FILES))
        self.record_end = len(items)
        self.items = items + [item for step in self.steps[start:] for item in self._live(step, {})]
        self.shape = total(item.shape for item in self.items)

    def _live(self, step: Step, kept: dict[int, Item]) -> Iterator[Item]:
        """`kept` has the items that were made before, so that none is measured twice."""
        entry, seq = step.entry, step.seq
        if isinstance(entry, Note):
            yield from [_note_item(entry, seq)] * self._holds(entry)
        elif isinstance(entry, User):
            yield _user_item(entry, seq, seq, f"you: {one_line(entry.content, 50)}")
        elif entry.calls and not self._native:
            yield _said(step.transcript(lambda text, id: text), seq, seq, "tool steps")
        elif entry.calls or entry.text.strip():
            message = Message("assistant", entry.blocks, entry.model)
            about = entry.calls[0].name + " call" if entry.calls else one_line(entry.text, 50)
            item = _item(message, seq, seq, f"reply: {about}")
            yield replace(item, shape=item.shape._replace(hidden=entry.hidden))
            for call, result in step.answered():
                if result.seq != seq and result.seq in kept:
                    yield kept[result.seq]
                    continue
                text = Text(result.text if result.text.strip() else "(blank)")
                content: tuple[Text | Image, ...] = (text, *result.images)
                answer = Message("tool", (ToolResult(call.id, content, result.failed),))
                item = _item(answer, seq, result.seq, f"{call.name} {one_line(call.subject, 50)}")
                yield _with_images(item, result.images)
