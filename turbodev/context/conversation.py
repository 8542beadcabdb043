"""One conversation's window: its log, the view of it, and how full that is."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from turbodev.billing.billed import PromptSize
from turbodev.billing.prices import Rates, rates
from turbodev.config.settings import Settings
from turbodev.context.clipping import Allowance, clip
from turbodev.context.prefix import PromptPrefix
from turbodev.context.report import CATEGORIES, Report, Row
from turbodev.context.tokens import Anchor, Shape, TokenEstimator, total
from turbodev.context.view import Item, View, thoughts
from turbodev.context.window import SMALLEST_FOR_TOOLS, window_for
from turbodev.messages import Purpose, Reply, Request, ToolCall
from turbodev.providers.base import ModelInfo
from turbodev.providers.stream import new_call_id
from turbodev.store.entries import Assistant, Entry, Note, Result, Revert, User
from turbodev.store.log import Log
from turbodev.tools.base import Output

E = TypeVar("E", bound=Entry)
Equip = Callable[[int, bool], PromptPrefix]  # from the window's size, and whether tools can be used


class Conversation:
    def __init__(
        self,
        log: Log,
        settings: Settings,
        info: ModelInfo,
        equip: Equip,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.log, self.settings, self.info = log, settings, info
        self._equip, self._clock = equip, clock
        self.estimator = TokenEstimator(log.state.get("meter"))
        self.streaming = 0  # bytes of the reply that is arriving
        self._report: Report | None = None
        self._native: bool | None = None
        self.refresh()

    def refresh(self) -> None:
        """After a change of model, window, mode, rules or servers."""
        self.window = window_for(self.info, self.settings)
        self.has_tools = self.info.tools and self.window.size >= SMALLEST_FOR_TOOLS
        self.prefix = self._equip(self.window.size, self.has_tools)
        if self._native != self.has_tools:
            self._native, self.view = self.has_tools, View(self.log.current(), self.has_tools)
        self._report = None

    # Reading

    @property
    def shape(self) -> Shape:
        return total([self.prefix.shape, self.view.shape])

    def report(self) -> Report:
        if not self._report:
            reading = self.estimator.read(
                self.shape, self.info.id, self.view.changed_at, self._unsent
            )
            counts = Counter[str]()
            for row in self._fixed_rows():
                counts[row.category] += row.tokens
            fixed = counts.total()
            used = reading.tokens if self.view.items else fixed
            # The provider's count wins, and messages are never counted as less than nothing.
            room = used - min(self.estimator.count(self.view.shape), used // 20)
            scale = min(1, room / max(1, fixed))
            categories = {name: int(counts[name] * scale) for name in CATEGORIES}
            categories["messages"] = used - sum(categories.values())
            self._report = Report(self.window, categories, reading.margin)
        if not self.streaming:
            return self._report
        arrived = {"messages": self._report.categories["messages"] + self.streaming // 4}
        return replace(self._report, categories=self._report.categories | arrived)

    def _fixed_rows(self) -> list[Row]:
        notes = [i for i in self.view.items if i.category != "messages"] if self.view.notes else []
        counts = Counter[tuple[str, str]]()
        for place, part in enumerate(self.prefix.parts):
            template = self.estimator.count(Shape(messages=1, requests=1)) if place == 0 else 0
            counts[part.category, part.label] += self.estimator.count(part.shape) + template
        for item in notes:
            counts[item.category, item.label] += self.estimator.count(item.shape)
        return [Row(category, label, tokens) for (category, label), tokens in counts.items()]

    def rows(self) -> list[Row]:
        """Every file, tool, skill, server and message, largest first."""
        messages = (item for item in self.view.items if item.category == "messages")
        rows = [
            Row(item.category, item.label, self.estimator.count(item.shape)) for item in messages
        ]
        return sorted(self._fixed_rows() + rows, key=lambda row: -row.tokens)

    def tokens(self, items: Sequence[Item]) -> int:
        return self.estimator.count(total(item.shape for item in items))

    def rates(self) -> Rates | None:
        return rates(self.info.pricing, self.report().used, self.settings.cache_ttl == "1h")

    @property
    def sent_upto(self) -> int:
        """The last entry that the previous request held."""
        return int(self.log.state.get("sent", {}).get("seq", 0))

    def _same_prefix(self) -> bool:
        sent = self.log.state.get("sent", {})
        return (sent.get("model"), sent.get("standing")) == (self.info.id, self.prefix.checksum)

    @property
    def extends_last_request(self) -> bool:
        return self._same_prefix() and self.view.changed_at <= self.sent_upto

    def is_warm(self) -> bool:
        """Whether the provider's cache should still hold the previous request."""
        if not self._same_prefix():
            return False
        return bool(self._clock() - self.log.state["sent"]["at"] < self.settings.cache_seconds)

    def _unsent(self) -> Shape:
        counted = self.estimator.anchor.seq if self.estimator.anchor else 0
        return total(item.shape for item in self.view.items if item.born > counted)

    def size(self) -> PromptSize:
        used, anchor, most = self.report().used, self.estimator.anchor, self.shape.most_tokens
        if anchor and anchor.model == self.info.id and self.view.restored_at <= anchor.seq:
            standing = 0 if self._same_prefix() else self.prefix.shape.most_tokens
            most = min(most, anchor.tokens + self._unsent().most_tokens + standing)
        unchanged = self.is_warm() and self.extends_last_request
        return PromptSize(
            used, max(most, used), self.log.state["sent"]["tokens"] if unchanged else 0
        )

    def request(self, purpose: Purpose, upto: int | None = None, wary: bool = False) -> Request:
        """`upto` is a number of items, for a request that holds only the first of them.

        `wary` is for the request after a refusal, when the count is known to be off.
        """
        items = self.view.items[:upto]
        # The system prompt is message 0, so a count of items is also the last one's place.
        places = [0, self.view.settled_end, self.view.record_end, len(items)]
        last = self.view.last_reply
        if last and len(last.calls) > 8:
            # The cache is only searched 20 blocks back from a marker, and this step is longer.
            places.append(sum(item.step < last.seq for item in items))
        free = max(self.report().free // (2 if wary else 1), self.window.least_output)
        return Request(
            (self.prefix.system, *(item.message for item in items)),
            self.prefix.specs,
            min(self.window.max_output, free),
            purpose,
            self.log.id,
            self.settings.effort,
            tuple(place for place in places if place <= len(items)),
            self.settings.cache_ttl == "1h",
        )

    # Writing

    def add(self, entry: E, whole: str | None = None) -> E:
        stored = self.log.append(entry, whole)
        if isinstance(stored, Revert):
            self.view = View(self.log.current(), self.has_tools)
        else:
            self.view.add(stored)
        self._report = None
        return stored

    def save(self) -> None:
        """Stores the fill, which lists of sessions show without opening them."""
        self.log.state["fill"] = (self.report().used, self.window.size)
        if self.log.is_stored:
            self.log.save_state()

    def observe(self, tokens: int) -> None:
        """The provider has counted the view as it is now."""
        self.estimator.observe(Anchor(tokens, self.shape, self.log.next_seq - 1, self.info.id))
        self.log.state["meter"] = self.estimator.saved()
        self._report = None

    def add_reply(self, reply: Reply, asked_at: float) -> tuple[ToolCall, ...]:
        usage = reply.usage if reply.usage and reply.usage.input else None
        if usage:
            self.observe(usage.input)
        self.log.state["sent"] = {
            "seq": self.log.next_seq - 1,
            "at": asked_at,
            "tokens": self.report().used,
            "model": self.info.id,
            "standing": self.prefix.checksum,
        }
        # Some servers number their calls from 0 in every reply, and others refuse a repeated id.
        seen = {item.message.call_id for item in self.view.items} if reply.calls else set()
        calls = []
        for call in reply.calls:
            calls.append(replace(call, id=new_call_id()) if call.id in seen else call)
            seen.add(call.id)
        reasoned = usage.reasoning if usage and reply.passback else 0
        hidden = max(0, reasoned - sum(map(len, thoughts(reply.passback))) // 3)
        entry = Assistant(reply.text, tuple(calls), reply.passback, self.info.id, hidden)
        return self.add(entry).calls

    def now(self) -> float:
        return self._clock()

    def add_note(self, note: Note) -> None:
        """Once: a skill that is loaded again, or a rule that is met again, adds nothing."""
        if (note.kind, note.name) not in self.view.notes:
            text = clip(
                note.text, self.report().room // 2, self.estimator.cautious, self.log.next_seq
            )
            self.add(replace(note, text=text), note.text if text != note.text else None)

    @property
    def pins(self) -> dict[str, str]:
        return {note.name: note.text for note in self.view.notes.values() if note.kind == "pin"}

    def set_pins(self, pins: dict[str, str]) -> None:
        old = self.pins
        for name in old | pins:
            if old.get(name) != pins.get(name):
                self.add(Note("pin", name, pins.get(name, "")))

    def allowance(self, texts: int) -> Allowance:
        return Allowance(
            self.report().room * (65 if texts == 1 else 50) // 100, texts, self.estimator.cautious
        )

    def most_for(self, tool: str) -> int:
        """The cap on one result. A file is usually wanted whole; other output seldom is."""
        size = self.window.size
        return (
            size // 4 if tool in ("read", "recall", "task") else min(size // 5, 4000 + size // 20)
        )

    def add_result(self, call: ToolCall, output: Output, allowance: Allowance) -> Result:
        most = self.most_for(call.name)
        if output.file and len(output.text) // 4 <= self.window.size // 7:
            most = self.window.size  # a file of that length arrives whole, however dense it looks
        text = allowance.take(output.text, most, self.log.next_seq)
        whole = text is output.text
        result = Result(
            call.id, text, output.outcome, output.failed, output.file, output.complete and whole
        )
        return self.add(result, None if whole else output.text)

    def add_user(self, user: User, attachments: Sequence[str] = ()) -> bool:
        """Whether any of it was clipped."""
        seq, allowance = self.log.next_seq, self.allowance(len(attachments))
        parts = [user.text] * bool(user.text)
        text = clip(user.text, self.report().room * 4 // 5, self.estimator.cautious, seq)
        attached = []
        for attachment in attachments:
            base = sum(len(part) + 2 for part in parts)
            most = self.most_for("bash" if user.origin == "shell" else "read")
            attached.append(allowance.take(attachment, most, seq, base))
            parts.append(attachment)
        entry = replace(user, text=text, attached="\n\n".join(attached))
        whole = "\n\n".join(parts)
        last = self.view.steps[-1].entry if self.view.steps else None
        clipped = entry.content != whole
        # A prompt that is sent again after a failure is already there.
        if clipped or last != replace(entry, seq=seq - 1) or user.origin != "request":
            self.add(entry, whole if clipped else None)
        return clipped
