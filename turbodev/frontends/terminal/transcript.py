"""The REPL's front end: the agent's events as scrollback and a live area, and its questions."""

from __future__ import annotations

import time
from collections.abc import Callable

from rich.console import RenderableType
from rich.text import Text

from turbodev import events
from turbodev.frontends.terminal import code, drawing
from turbodev.frontends.terminal.markdown import MarkdownStream
from turbodev.frontends.terminal.screen import Screen
from turbodev.messages import ToolCall
from turbodev.text import one_line, printable, spelled_out

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LIVE_ROWS = 6
_TAIL_ROWS = 4
_DIFF_ROWS = 30


def tool_line(call: ToolCall, outcome: str, failed: bool, width: int) -> RenderableType:
    line = Text.assemble(
        ("✗ ", "red") if failed else ("✓ ", "green"), (printable(call.name), "bold")
    )
    subject = drawing.text(" " + one_line(call.subject, 200) if call.subject else "")
    after = drawing.text(f" · {one_line(outcome, 120)}", "red" if failed else "dim")
    # The subject gives way first, but keeps at least half of the row.
    room = max(width - 1 - line.cell_len - after.cell_len, (width - line.cell_len) // 2)
    subject.truncate(max(2, room), overflow="ellipsis")
    return Text.assemble(line, subject, after, no_wrap=True, overflow="ellipsis")


class Transcript:
    """Prints what is finished, and keeps what is under way for the live area."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._reply: MarkdownStream | None = None
        self._thought = ""
        self._running: dict[str, tuple[ToolCall, str]] = {}
        self._activity, self._since = "", 0.0
        self._last = ""  # the kind of thing that was printed last

    def print(self, kind: str, *renderables: RenderableType) -> None:
        """With a blank line wherever the kind of output changes."""
        if renderables:
            self._screen.print(*[""] * (self._last not in ("", kind)), *renderables)
            self._last = kind

    def say(self, message: str, style: str = "") -> None:
        self.print("note", drawing.text(message, style))

    def user(self, line: str) -> None:
        self._flush()
        self._screen.echo(line)
        self._last = "user"

    def begin(self) -> None:
        self._activity, self._since = "Working", time.monotonic()

    def follow(self, command: str) -> Callable[[str], None]:
        """Shows the tail of a command that the user runs, until `end`."""
        call = ToolCall("", "bash", "{}", subject=command)
        return lambda tail: self.emit(events.ToolProgress(call, tail))

    def end(self) -> None:
        self._flush()
        for call, _ in filter(lambda running: running[0].id, self._running.values()):
            self.print("tool", tool_line(call, "interrupted", True, self._screen.width))
        self._running, self._activity = {}, ""

    def gap(self) -> None:
        self._screen.print(*[""] * bool(self._last))
        self._last = ""

    def _flush(self) -> None:
        self._think("\n" * bool(self._thought))
        if self._reply:
            self.print("reply", *self._reply.finish())
            self._reply = None

    def _think(self, text: str) -> None:
        *ended, self._thought = (self._thought + text).split("\n")
        self.print("thought", *(drawing.text(row, "dim italic") for row in ended if row.strip()))

    def emit(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text):
                self._think("\n" * bool(self._thought))
                self._reply, self._activity = self._reply or MarkdownStream(), "Writing"
                self.print("reply", *self._reply.feed(text, self._screen.width - 1))
            case events.ReasoningDelta(text):
                self._think(text)
            case events.ReplyStarted():
                self._flush()
                self._activity = "Thinking"
            case events.ReplyFinished() | events.ReplyDiscarded():
                self._flush()
            case events.Activity(label):
                self._flush()
                self._activity = label
            case events.ToolStarted(call):
                self._flush()
                self._running[call.id], self._activity = (call, ""), "Working"
            case events.ToolProgress(call, tail):
                self._running[call.id] = (call, tail)
            case events.ToolFinished():
                self._finished(event)
            case events.Notice(text):
                self._flush()
                self.print("note", drawing.marked(Text("!", "bold yellow"), drawing.text(text)))
            case events.Heard(text):
                self._flush()
                self.gap()
                self.user(text)
            case events.Folded():
                self.print("tool", drawing.text(str(event), "dim"))
            case events.Compacted():
                self.say(str(event), "cyan")
        self._screen.refresh()

    def _finished(self, event: events.ToolFinished) -> None:
        self._running.pop(event.call.id, None)
        self.print("tool", tool_line(event.call, event.outcome, event.failed, self._screen.width))
        if event.diff:
            self.print("tool", drawing.indented(code.diff(event.diff, _DIFF_ROWS)))
        elif event.failed and event.call.name == "bash":
            self.print("tool", *_tail(event.text.rpartition("\n")[0]))

    def live(self, width: int) -> list[str]:
        if not self._activity:
            return []
        rows: list[str] = []
        if preview := self._reply and self._reply.preview():
            rows = [""] * (self._last != "reply") + drawing.lines(preview, width)
        elif self._thought.strip():
            rows = drawing.lines(drawing.text(self._thought[-1500:], "dim italic"), width)
        for call, tail in self._running.values():
            shown = [drawing.cut(f"· {call.name} {one_line(call.subject, 200)}"), *_tail(tail)]
            rows += [row for part in shown for row in drawing.lines(part, width)]
        elapsed = time.monotonic() - self._since
        frame = _SPINNER[int(elapsed * 10) % len(_SPINNER)]
        spinner = drawing.cut(f"{frame} {self._activity} {elapsed:.0f}s · Esc to stop", "dim")
        most = _LIVE_ROWS * max(1, len(self._running) // 2)
        return rows[-most:] + drawing.lines(spinner, width)

    async def approve(self, approval: events.Approval) -> events.Answer:
        self._flush()
        why = Text(f" ({spelled_out(approval.reason)})" * bool(approval.reason), "not bold yellow")
        self.gap()
        self.print("question", Text.assemble(spelled_out(approval.title), why, style="bold"))
        if approval.style == "diff":
            self.print("question", drawing.indented(code.diff(approval.preview)))
        elif approval.preview:
            shown = code.code(spelled_out(approval.preview), approval.style)
            self.print("question", drawing.indented(shown))
        choices = {"y": "yes, once"}
        if approval.rules:
            choices["a"] = f"always allow {spelled_out(', '.join(approval.rules))}"
        if approval.style == "diff" and not approval.reason:
            choices["e"] = "allow all edits in this session"
        decision = await self._screen.decide("Allow this?", choices | {"n": "no, and say why"})
        self._last, key = "tool", decision.key
        if key == "n":
            follow_up = "What should it do instead? (Enter to skip)"
            return events.Answer("no", decision.reason or await self._screen.ask(follow_up))
        return events.Answer("always" if key == "a" else "edits" if key == "e" else "once")


def _tail(output: str) -> list[RenderableType]:
    rows = [row for row in output[-4000:].replace("\r", "\n").split("\n") if row.strip()]
    return [drawing.cut(f"  {row}", "dim") for row in rows[-_TAIL_ROWS:]]
