"""Whether the model has seen all of a file's present text, so that replacing it loses nothing.

It is worked out from the log, so it holds across a resume, and after a fold or a compaction.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator

from turbodev.errors import ToolError
from turbodev.messages import ToolCall
from turbodev.regexes import lazy_regex
from turbodev.store.entries import ATTACHMENT_HEADING, Assistant, Clear, Result, User
from turbodev.store.log import Log
from turbodev.tools.files import notebooks, patching

_ATTACHED = lazy_regex(rf"(?:\A|\n\n){ATTACHMENT_HEADING}\n")


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def check_seen(log: Log, name: str, data: bytes) -> None:
    """Raises a ToolError that says what to read, unless the model knows all of `data`."""
    code = notebooks.as_code(data) if name.lower().endswith(".ipynb") else None
    text, digest = code or _plain(data.decode("utf-8-sig", "replace")), digest_of(data)
    if not text.strip():
        return
    lines = text.removesuffix("\n").split("\n")
    known: str | None = None  # the whole file, as the model believes it to be
    seen_lines: set[int] = set()  # of the present text, counted from 0
    for entry, call in _arrivals(log):
        if isinstance(entry, User):
            known = _attachments(entry).get(name, known)
        elif entry.file != name:
            is_shown_by_command = call and os.path.basename(name) in str(call.args.get("command"))
            if is_shown_by_command and _plain(entry.text).rstrip() == text.rstrip():
                known = text
        elif call and entry.changed:
            known = _after(call, known)
        elif entry.complete:
            known = entry.text
        elif entry.digest == digest:
            seen_lines.update(_lines_shown(entry, lines))
    unseen = next((n for n in range(len(lines)) if n not in seen_lines), None)
    if unseen is None or (known is not None and _plain(known) in (text, _raw(data))):
        return
    if seen_lines:
        why = f"You have seen only a part of {name}. Read on with offset={unseen + 1}"
    elif known is not None:
        why = f"{name} has changed since you saw it. Read it again"
    else:
        why = f"{name} exists, and you have not seen its text. Read it"
    raise ToolError(
        f"Not written. {why} before you replace it. To change a part, use edit. To add to its "
        "end, set `append`."
    )


def _plain(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text).removeprefix("\ufeff")


def _raw(data: bytes) -> str:
    return _plain(data.decode(errors="replace"))


def _arrivals(log: Log) -> Iterator[tuple[User | Result, ToolCall | None]]:
    """What has reached the model since the window was last cleared, and its own changes.

    It has not yet seen the results of the calls in its newest reply.
    """
    cleared = next(log.of_kind(Clear), None)
    newest = next(log.of_kind(Assistant), None)
    calls: dict[str, ToolCall] = {}
    for entry in log.since(cleared.seq if cleared else 0):
        if isinstance(entry, Assistant):
            calls = {call.id: call for call in entry.calls}
        elif isinstance(entry, User):
            yield entry, None
        elif isinstance(entry, Result) and (entry.changed or (newest and entry.seq < newest.seq)):
            yield entry, calls.get(entry.call_id)


def _attachments(user: User) -> dict[str, str]:
    _, *parts = _ATTACHED.split(user.attached)
    return dict(zip(map(os.path.normpath, parts[::2]), parts[1::2], strict=True))


def _after(call: ToolCall, known: str | None) -> str | None:
    """What the model believes a file to be after its own change."""
    args = call.args
    if call.name == "write" and not args.get("append"):
        return str(args.get("content"))
    if known is None:
        return None
    if call.name == "write":
        return patching.appended(known.encode(), str(args.get("content"))).data.decode()
    return _plain(known).replace(
        _plain(str(args.get("old_text"))), _plain(str(args.get("new_text")))
    )


def _lines_shown(result: Result, lines: list[str]) -> Iterator[int]:
    """A clipped result has lost its middle, so it is compared with the file from both ends."""
    shown = result.text.removesuffix("\n").split("\n")
    first, last = result.lines or (1, len(lines))
    if result.lines:
        shown.pop()  # the note that names the range
    span = range(first - 1, min(last, len(lines)))
    for pairs in zip(span, shown, strict=False), zip(span[::-1], shown[::-1], strict=False):
        for index, line in pairs:
            if line not in (lines[index], f"{index + 1}\t{lines[index]}"):
                break
            yield index
