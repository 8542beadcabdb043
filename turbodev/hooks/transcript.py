"""The conversation as lines of JSON in the form of Claude Code, for hooks that read it."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from turbodev.errors import StoreError
from turbodev.hooks.spelling import ToolUse
from turbodev.messages import Json
from turbodev.store.entries import Assistant, Entry, Result, Revert, User
from turbodev.store.log import Log

TRANSCRIPTS = "transcripts"  # their folder, within the data folder


class Transcript:
    """One log's file. It is written only when a hook is about to run, and then only what is new."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._next_seq: dict[Path, int] = {}  # for each copy, the first entry that it lacks

    def written_in(self, folder: Path) -> Path:
        """Brings the file in that folder up to date."""
        log = self._log
        # The session's id is in every name, so that deleting the session finds its subagents' too.
        path = folder / f"transcript-{'-'.join(filter(None, (log.parent, log.id)))}.jsonl"
        first = self._next_seq.pop(path, 0)
        # Few hooks read it, so the others should run even when it cannot be written.
        with suppress(OSError, StoreError):
            if not path.exists() or any(isinstance(new, Revert) for new in log.everything(first)):
                first = 0
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            with path.open("a" if first else "w") as file:
                for message in filter(None, map(_message, log.since(first))):
                    line = {"type": message["role"], "sessionId": log.id, "message": message}
                    file.write(json.dumps(line) + "\n")
            self._next_seq[path] = log.next_seq
        return path


def _message(entry: Entry) -> Json | None:
    if isinstance(entry, User):
        return {"role": "user", "content": entry.content}
    if isinstance(entry, Result):
        result = {"type": "tool_result", "tool_use_id": entry.call_id, "content": entry.text}
        return {"role": "user", "content": [result | {"is_error": entry.failed}]}
    if isinstance(entry, Assistant):
        blocks: list[Json] = [{"type": "text", "text": entry.text}] if entry.text else []
        for use in map(ToolUse, entry.calls):
            call = {"id": use.call.id, "name": use.name, "input": use.input}
            blocks.append({"type": "tool_use"} | call)
        return {"role": "assistant", "model": entry.model, "content": blocks}
    return None
