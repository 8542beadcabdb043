"""The front end of `ask`: no questions, no drawing, and output that a script can rely on."""

from __future__ import annotations

import json
import sys
from dataclasses import replace
from decimal import Decimal

from turbodev import events, figures
from turbodev.agent import Outcome
from turbodev.errors import TurbodevError
from turbodev.frontends.signals import until_signal
from turbodev.messages import Json, Usage
from turbodev.session.launch import Launch
from turbodev.session.session import Session, open_session
from turbodev.text import one_line, printable

EXIT_CODES = {"ok": 0, "error": 1, "cost_limit": 3, "step_limit": 3, "interrupted": 130}


def dollars(amount: Decimal | None) -> float | None:
    return None if amount is None else float(amount)


def usage_json(usage: Usage) -> Json:
    return {name: getattr(usage, name) for name in ("input", "cached", "cache_write", "output")}


def closing_line(session: Session) -> str:
    """The token report in one line, with what the exchange cost."""
    report = session.context.report()
    return f"{report.fill} ({report.breakdown}) · turn {figures.money(*session.turn_cost())}"


def result(outcome: Outcome, session: Session | None = None) -> Json:
    """Every key is there even when the run failed before it had a session."""
    error = outcome.error and {"kind": outcome.error.kind, "message": str(outcome.error)}
    found: Json = {
        "status": outcome.status,
        "session": None,
        "model": None,
        "text": outcome.text,
        "error": error,
        "context": None,
        "usage": usage_json(Usage()),
        "cost": {"turn": 0.0, "session": None, "estimated": False},
        "compactions": 0,
        "denied": [],
    }
    if not session:
        return found
    total, estimated = session.cost()
    turn = dollars(session.turn_cost()[0])
    return found | {
        "session": session.log.id if session.log.is_stored else None,
        "model": session.context.info.id,
        "context": session.context.report().as_json(),
        "usage": usage_json(session.billed.spend(session.turn_start).usage),
        "cost": {"turn": turn, "session": dollars(total), "estimated": estimated},
        "compactions": session.agent.compactor.compactions,
        "denied": session.agent.runner.denied,
    }


def _event_json(event: events.Event) -> Json | None:
    match event:
        case events.Text(text) | events.Reasoning(text) | events.Notice(text):
            return {"type": type(event).__name__.lower(), "text": text}
        case events.ToolStarted(call):
            return {"type": "tool_call", "id": call.id, "tool": call.name, "arguments": call.args}
        case events.ToolFinished(call, text, _, failed):
            return {"type": "tool_result", "id": call.id, "tool": call.name} | {
                "text": text,
                "failed": failed,
            }
        case events.Booked(purpose, model, usage, cost, estimated):
            head = {"type": "usage", "purpose": purpose, "model": model}
            return head | usage_json(usage) | {"cost": dollars(cost), "estimated": estimated}
        case events.Folded():
            return {"type": "fold", **vars(event)}
        case events.Compacted():
            return {"type": "compaction", **vars(event), "cost": dollars(event.cost)}
    return None


class Headless:
    def __init__(self, format: str = "text") -> None:
        self._format = format

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    def emit(self, event: events.Event) -> None:
        if self._format == "stream-json":
            if line := _event_json(event):
                print(json.dumps(line), flush=True)
        elif isinstance(event, events.Notice):
            self.note(event.text)
        elif self._format == "json":
            return
        elif isinstance(event, events.Folded | events.Compacted):
            self.note(str(event))
        elif isinstance(event, events.ToolFinished):
            subject = one_line(event.call.subject, 80)
            self.note(f"{event.call.name} {subject}: {one_line(event.outcome, 160)}")

    async def approve(self, approval: events.Approval) -> None:
        allow = "".join(f"--allow {rule!r} " for rule in approval.rules)
        how = f"{allow}or --yes" if allow else "--yes"
        self.emit(events.Notice(f"A call needs approval. To permit it, pass {how}."))

    def finish(self, outcome: Outcome, session: Session | None = None) -> int:
        if self._format != "text":
            kind = {"type": "result"} if self._format == "stream-json" else {}
            print(json.dumps(kind | result(outcome, session)), flush=True)
        elif outcome.text.strip():
            print(printable(outcome.text).rstrip(), flush=True)
        if outcome.status != "ok":
            self.note(f"Error: {outcome.error}" if outcome.error else "Interrupted.")
        if session and session.log.is_stored and self._format == "text":
            total = figures.money(*session.cost())
            self.note(f"{closing_line(session)} · session {session.log.id} {total}")
        if outcome.status == "error" and outcome.error:
            return outcome.error.exit_code
        return EXIT_CODES[outcome.status]

    def fail(self, error: TurbodevError) -> int:
        return self.finish(Outcome("error", error=error))


async def ask(launch: Launch, frontend: Headless, typed: str, piped: str) -> int:
    async with open_session(launch, frontend) as session:
        for notice in session.notices():
            frontend.emit(events.Notice(notice))
        prompt = session.prompt(typed, typed or piped)
        if typed and piped:
            prompt = replace(prompt, attachments=(*prompt.attachments, piped))
        outcome = await until_signal(session.turn(prompt))
        return frontend.finish(outcome or Outcome("interrupted", session.agent.last_text), session)
