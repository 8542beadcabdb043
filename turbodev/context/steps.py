"""A step is what is kept or set aside as a whole: a message, or a reply with its results."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from turbodev.messages import ToolCall
from turbodev.store.entries import Assistant, Note, Result, User
from turbodev.text import one_line

INTERRUPTED = "Interrupted before it finished. It may have had part of its effect."
STOPPED = "[interrupted by the user]"


@dataclass
class Step:
    entry: User | Assistant | Note
    results: dict[str, Result] = field(default_factory=dict)

    @property
    def seq(self) -> int:
        return self.entry.seq

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return self.entry.calls if isinstance(self.entry, Assistant) else ()

    @property
    def is_answer(self) -> bool:
        """Whether the model ended a turn with it."""
        final = isinstance(self.entry, Assistant) and not self.calls
        return final and not self.entry.text.endswith(STOPPED)

    def answered(self) -> Iterator[tuple[ToolCall, Result]]:
        """Every call with a result, also one that a crash left without."""
        for call in self.calls:
            lost = Result(call.id, INTERRUPTED, "interrupted", failed=True, seq=self.seq)
            yield call, self.results.get(call.id, lost)

    def folded(self) -> str:
        """Its prose, and one line for each call."""
        lines = [f"You: {self.entry.text.strip()}"] * bool(self.entry.text.strip())
        for call, result in self.answered():
            outcome = f" ({one_line(result.outcome, 60)})" if result.failed else ""
            # Of a path, the end says the most.
            subject = "/".join(result.file.split("/")[-2:]) or one_line(call.subject, 48)
            lines.append(f"#{result.seq} {call.name} {subject}{outcome}")
        return "\n".join(lines)

    def transcript(self, fit: Callable[[str, int], str]) -> str:
        """All of it as plain text. `fit` is given each text with its id, to shorten it."""
        if isinstance(self.entry, Note):
            return ""
        if isinstance(self.entry, User):
            return f"User: {fit(self.entry.content, self.seq)}"
        lines = [f"You: {fit(self.entry.text, self.seq)}"] * bool(self.entry.text.strip())
        for call, result in self.answered():
            lines.append(f"#{result.seq} You called {call.name} {fit(call.arguments, result.seq)}")
            lines.append(f"Result:\n{fit(result.text, result.seq)}")
        return "\n".join(lines)
