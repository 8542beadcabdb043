"""How a turn's last command ended, by the log and not by the model's account."""

from __future__ import annotations

from turbodev.result import LastCommand
from turbodev.store.entries import Assistant, Result
from turbodev.store.log import Log
from turbodev.tools.builtin.shell import TIMED_OUT, Bash


def last_command(log: Log, turn: int) -> LastCommand | None:
    """`turn` is the entry that began it. A refused command, or one in the background, is none."""
    commands: dict[str, str] = {}
    last = None
    for entry in log.since(turn):
        if isinstance(entry, Assistant):
            commands = {c.id: c.subject for c in entry.calls if c.name == Bash.spec.name}
        elif isinstance(entry, Result) and entry.call_id in commands and _has_ended(entry):
            last = LastCommand(commands[entry.call_id], entry.exit_status)
    return last


def _has_ended(result: Result) -> bool:
    return result.exit_status is not None or result.outcome.startswith(TIMED_OUT)
