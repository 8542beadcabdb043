"""Taking turns out of a log, and bringing them back. Neither needs a model or a window."""

from __future__ import annotations

from turbodev.context.view import View
from turbodev.store.entries import Note, Revert
from turbodev.store.log import Log


def revert(log: Log, entry: Revert) -> None:
    """Stores the entry. Pins stay as they are, since they are no part of a turn."""
    pins = _pins(log)
    log.append(entry)
    left = _pins(log)
    for name in left | pins:
        if left.get(name) != pins.get(name):
            log.append(Note("pin", name, pins.get(name, "")))


def _pins(log: Log) -> dict[str, str]:
    notes = View(log.current()).notes.values()
    return {note.name: note.text for note in notes if note.kind == "pin"}
