"""Entries as JSON. An entry of format 1 is read as it is, so no migration has to rewrite one."""

from __future__ import annotations

import json
from collections.abc import Callable

from msgspec.structs import asdict

from turbodev.messages import (
    Block,
    Image,
    Json,
    Reasoning,
    Text,
    ToolCall,
    compact_json,
    readable_thoughts,
)
from turbodev.store.entries import KINDS, Assistant, Entry, FileVersion, Note, Passage, User
from turbodev.store.images import digest_of
from turbodev.text import unicode

_BLOCKS: dict[str, type[Block]] = {"text": Text, "reasoning": Reasoning, "call": ToolCall}
_BLOCK_NAMES = {block: name for name, block in _BLOCKS.items()}
_NESTED_ENTRIES: dict[str, type[Entry]] = {"notes": Note, "current": User}
_NESTED_RECORDS: dict[str, type[FileVersion | Passage]] = {
    "shown": FileVersion,
    "changed_on_disk": FileVersion,
    "kept": Passage,
}
# Format 1 did not store what a call is about. It was the first of these arguments.
_FORMAT_1_SUBJECTS = ("command", "pattern", "path", "glob", "query", "prompt", "name", "tool", "id")


def encode(entry: Entry) -> str:
    return unicode(compact_json(_entry_json(entry)))


def decode(kind: str, text: str, image_data: Callable[[str], bytes]) -> Entry:
    """An entry holds only the digests of its pictures, and `image_data` gives their bytes."""
    data = json.loads(text)
    if kind == "assistant" and "blocks" not in data:
        return _format_1_reply(data)
    return _entry(KINDS[kind], data, image_data)


def exported(entry: Entry) -> Json:
    """For `sessions export`. A reply has its text, calls and passback beside its blocks."""
    data = _entry_json(entry)
    if isinstance(entry, Assistant):
        data["text"] = entry.text
        data["calls"] = [asdict(call) for call in entry.calls]
        data["passback"] = {k: v for block in entry.reasoning for k, v in block.passback.items()}
    return data


def _entry_json(entry: Entry) -> Json:
    data = asdict(entry)
    for key in data.keys() & _NESTED_ENTRIES.keys():
        data[key] = [_entry_json(inner) for inner in data[key]]
    for key in data.keys() & _NESTED_RECORDS.keys():
        if records := data.pop(key):
            data[key] = [asdict(record) for record in records]
    if images := data.pop("images", None):
        data["images"] = [_image_json(image) for image in images]
    if "blocks" in data:
        data["blocks"] = [{"type": _BLOCK_NAMES[type(b)]} | asdict(b) for b in data["blocks"]]
    return data


def _image_json(image: Image) -> Json:
    described = asdict(image) | {"digest": digest_of(image)}
    del described["data"]
    return described


def _entry(kind: type[Entry], data: Json, image_data: Callable[[str], bytes]) -> Entry:
    for key, value in data.items():
        if key in _NESTED_ENTRIES:
            data[key] = tuple(_entry(_NESTED_ENTRIES[key], inner, image_data) for inner in value)
        elif key in _NESTED_RECORDS:
            data[key] = tuple(_NESTED_RECORDS[key](**record) for record in value)
        elif key == "images":
            data[key] = tuple(Image(data=image_data(item.pop("digest")), **item) for item in value)
        elif key == "blocks":
            data[key] = tuple(_BLOCKS[block.pop("type")](**block) for block in value)
        else:
            data[key] = _frozen(value)
    return kind(**data)


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _format_1_reply(data: Json) -> Assistant:
    blocks: list[Block] = []
    if passback := data["passback"]:
        blocks.append(Reasoning(readable_thoughts(passback), passback))
    if data["text"]:
        blocks.append(Text(data["text"]))
    for call in data["calls"]:
        args = json.loads(call["arguments"])
        named = (str(args[name]) for name in _FORMAT_1_SUBJECTS if args.get(name))
        blocks.append(ToolCall(**call, subject=next(named, call["arguments"] if args else "")))
    return Assistant(tuple(blocks), data["model"], data["hidden"], seq=data["seq"])
