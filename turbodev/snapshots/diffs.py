"""Changes as users read them: lines added and removed, and the patch."""

from __future__ import annotations

import re
import stat
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turbodev.git import GitError
from turbodev.regexes import lazy_regex
from turbodev.snapshots.objects import Objects, id_of
from turbodev.snapshots.versions import UNKNOWN, Change, Version, stretches, version_at

Status = Literal["created", "changed", "removed"]

_FILE_HEADER = lazy_regex(r"^diff --git a/(\d+) .*\n", re.MULTILINE)
_FIRST_HUNK = lazy_regex(r"^@@ ", re.MULTILINE)


class FileDiff(Struct, frozen=True):
    """What happened to one file or link."""

    path: Path
    status: Status
    added: int
    removed: int
    hunks: str  # a unified diff without the two lines of names
    detail: str  # what the hunks cannot show, such as "binary" or "mode 644 to 755"
    by_others: bool


def net_diffs(changes: Sequence[Change], objects: Objects) -> list[FileDiff]:
    """One diff a file, of the agent's changes alone. A file that is back as it was has none.

    Where someone else changed a file in between, the hunks from before and after that are joined.
    """
    shown = []
    for path, own in stretches(changes).items():
        now = version_at(path, id_of)
        if now != own[0].before:
            by_others = len(own) > 1 or own[0].by_others or now != own[-1].after
            shown += [replace(one, by_others=by_others) for one in own if one.after != UNKNOWN]
    by_path = groupby(file_diffs(shown, objects), lambda diff: diff.path)
    return [_joined(list(parts)) for _, parts in by_path]


def _joined(parts: list[FileDiff]) -> FileDiff:
    return replace(
        parts[-1],
        status="removed" if parts[-1].status == "removed" else parts[0].status,
        added=sum(part.added for part in parts),
        removed=sum(part.removed for part in parts),
        hunks="\n".join(part.hunks for part in parts if part.hunks),
    )


def file_diffs(changes: Sequence[Change], objects: Objects) -> list[FileDiff]:
    """Folders are left out: they have no lines, and the files in them are listed."""
    files = [Change(c.path, _file(c.before), _file(c.after), c.by_others) for c in changes]
    files = [change for change in files if change.before != change.after]
    if not files:
        return []
    try:
        patches = _by_git(files, objects)
    except GitError:
        patches = _by_difflib(files, objects)
    return [_described(change, patches.get(number, "")) for number, change in enumerate(files)]


def _file(version: Version | None) -> Version | None:
    return version if version and version.blob else None


def _by_git(files: Sequence[Change], objects: Objects) -> dict[int, str]:
    """Compares two trees in which each file is named by its number, in one run of git."""

    def tree(versions: list[Version | None]) -> str:
        entries = [
            b"100644 %09d\0%b" % (number, bytes.fromhex(version.blob))
            for number, version in enumerate(versions)
            if version
        ]
        return objects.put(b"".join(entries), "tree")

    old, new = tree([file.before for file in files]), tree([file.after for file in files])
    printed = objects.git("diff-tree", "--patch", old, new).decode(errors="replace")
    _, *parts = _FILE_HEADER.split(printed)
    return dict(zip(map(int, parts[::2]), parts[1::2], strict=True))


def _by_difflib(files: Sequence[Change], objects: Objects) -> dict[int, str]:
    import difflib

    def lines(version: Version | None) -> list[str]:
        data = next(objects.read([version.blob])) if version else b""
        return data.decode(errors="replace").splitlines()

    return {
        number: "\n".join(difflib.unified_diff(lines(file.before), lines(file.after), lineterm=""))
        for number, file in enumerate(files)
    }


def _status(change: Change) -> Status:
    if change.before is None:
        return "created"
    return "removed" if change.after is None else "changed"


def _described(change: Change, patch: str) -> FileDiff:
    before, after = change.before, change.after
    first_hunk = _FIRST_HUNK.search(patch)
    hunks = patch[first_hunk.start() :].replace("\r\n", "\n").rstrip("\n") if first_hunk else ""
    details = []
    if not hunks and "\nBinary files " in patch:
        details.append("binary")
    if any(version.is_link for version in (before, after) if version):
        details.append("link")
    elif before and after and before.mode != after.mode:
        details.append(f"mode {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}")
    return FileDiff(
        change.path,
        _status(change),
        added=hunks.count("\n+"),
        removed=hunks.count("\n-"),
        hunks=hunks,
        detail=", ".join(details),
        by_others=change.by_others,
    )
