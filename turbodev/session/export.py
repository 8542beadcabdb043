"""A whole session as Markdown or JSON, with nothing clipped."""

from __future__ import annotations

import base64
import json

from turbodev import figures
from turbodev.messages import Image, ToolCall
from turbodev.result import json_dollars
from turbodev.store import codec, entries
from turbodev.store.entries import Assistant, Clear, Compaction, Note, Result, User
from turbodev.store.images import digest_of
from turbodev.store.ledger import Ledger
from turbodev.store.log import Log
from turbodev.text import fence_for


def _fenced(text: str, language: str = "") -> str:
    fence = fence_for(text)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def as_markdown(log: Log) -> str:
    spend = Ledger(log.db).spend(log.id)
    cost = figures.money(spend.cost, spend.estimated)
    facts = f"Session {log.id} · {log.state.model} · {cost}"
    parts = [f"# {log.title}", facts]
    calls: dict[str, ToolCall] = {}
    for entry in log.since():
        if isinstance(entry, User):
            whole = log.whole(entry.seq)
            parts += ["## Hook" if entry.origin == "hook" else "## User", whole or entry.text]
            if entry.attached and not whole:
                parts.append(_fenced(entry.attached))
        elif isinstance(entry, Assistant):
            calls = {call.id: call for call in entry.calls}
            if entry.text.strip():
                parts += ["## turbodev", entry.text]
        elif isinstance(entry, Result) and (call := calls.get(entry.call_id)):
            parts += [f"### {call.name}", _fenced(call.arguments, "json")]
            parts.append(_fenced(log.whole(entry.seq) or entry.text))
        elif isinstance(entry, Note) and entry.text:
            parts += [f"### {entry.kind} {entry.name}", entry.text]
        elif isinstance(entry, Compaction):
            parts += ["## Compaction", _fenced(entry.summary)]
        elif isinstance(entry, Clear):
            parts.append("## Cleared")
        for image in entries.images_of(entry):
            parts.append(f"![picture](data:{image.media_type};base64,{_base64(image)})")
    return "\n\n".join(parts) + "\n"


def as_json(log: Log) -> str:
    spend = Ledger(log.db).spend(log.id)
    listed, images = [], dict[str, str]()
    for entry in log.since():
        whole = {"whole": text} if (text := log.whole(entry.seq)) else {}
        listed.append({"type": entries.kind_of(entry)} | codec.exported(entry) | whole)
        images |= {digest_of(image): _base64(image) for image in entries.images_of(entry)}
    document = {
        "session": log.id,
        "title": log.title,
        "project": log.project,
        "model": log.state.model,
        "cost": json_dollars(spend.cost),
        "estimated": spend.estimated,
        "entries": listed,
        "images": images,
    }
    return json.dumps(document, indent=1) + "\n"
