"""The date, the project's files and what is uncommitted, for the start of a conversation.

These change, so they cannot be in the system prompt, which the provider caches. They go with the
user's message, are stored with it, and are never rewritten.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from turbodev import git
from turbodev.context.view import View
from turbodev.store.entries import User
from turbodev.tools.near_paths import names_in
from turbodev.workspace.project import Workspace

_MOST_CHARACTERS = 300  # of each list of names
_MOST_NAMES_OF_SMALL_PROJECT = 15  # a larger one is shown by its top level only
_GIT_SECONDS = 1.0
_PLAIN_NAME = re.compile(r"[\w./@+-]+")

# Of some names in a folder, those that the model may not read unasked.
Guarded = Callable[[Path, Sequence[str]], set[str]]


async def news(view: View, workspace: Workspace, guarded: Guarded, now: float) -> str:
    """What the model needs with the next request: everything, only a new date, or nothing."""
    today = f"Date: {date.fromtimestamp(now).isoformat()}"
    carried = view.checkpoint.current if view.checkpoint else ()
    entries = (*carried, *(step.entry for step in view.steps))
    told = [entry.situation for entry in entries if isinstance(entry, User) and entry.situation]
    if told:
        return "" if told[-1].startswith(today) else today

    def shown(folder: Path, names: list[str]) -> str:
        barred = guarded(folder, names)
        return _first_of([name for name in names if name not in barred])

    lines = [today]
    with suppress(OSError):
        if files := shown(workspace.cwd, _files(workspace)):
            lines.append(f"Files: {files}")
    changed = await asyncio.to_thread(_uncommitted, workspace)
    if changed == []:
        lines.append("Uncommitted: nothing")
    elif changed and (names := shown(workspace.root, changed)):
        where = "" if workspace.cwd == workspace.root else ", from the project's root"
        lines.append(f"Uncommitted{where}: {names}")
    return "\n".join(lines)


def _files(workspace: Workspace) -> list[str]:
    """Every file of a small project, or else what is directly in the working folder."""
    top = names_in(workspace, workspace.cwd)
    names, waiting, seen = [], list(top), len(top)
    while waiting and seen <= _MOST_NAMES_OF_SMALL_PROJECT:
        name = waiting.pop()
        folder, inside = workspace.cwd / name, []
        if name.endswith("/") and not folder.is_symlink():
            with suppress(OSError):
                inside = [name + inner for inner in names_in(workspace, folder)]
        if not inside:
            names.append(name)
        waiting += inside
        seen += len(inside)
    return sorted(top, key=lambda name: name.startswith(".")) if waiting else sorted(names)


def _uncommitted(workspace: Workspace) -> list[str] | None:
    """From the project's root. None where git has no answer, or no commit to go by."""
    if not workspace.is_repository:
        return None
    options = ("--porcelain", "--branch", "--no-ahead-behind", "--no-renames", "-z")
    try:
        status = git.run(workspace.root, "status", *options, timeout=_GIT_SECONDS)
    except git.GitError:
        return None
    heading, *rows = os.fsdecode(status).removesuffix("\0").split("\0")
    if heading.startswith("## No commits yet"):
        return None
    is_hidden = workspace.ignores.hides_below(workspace.root)
    names = (row[len("XY ") :] for row in rows)
    return [name for name in names if not (is_hidden and is_hidden(name))]


def _first_of(names: Sequence[str]) -> str:
    """An odd name is quoted, so that it cannot pass for anything but a name."""
    shown: list[str] = []
    characters = 0
    for name in names:
        written = name if _PLAIN_NAME.fullmatch(name) else json.dumps(name).replace("<", r"\u003c")
        characters += len(written) + len(", ")
        if characters > _MOST_CHARACTERS:
            return ", ".join([*shown, f"and {len(names) - len(shown):,} more"])
        shown.append(written)
    return ", ".join(shown)
