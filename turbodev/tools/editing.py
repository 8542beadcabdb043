"""The edit and write tools."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from turbodev.errors import ToolError
from turbodev.store.log import Change
from turbodev.text import MAX_TEXT_BYTES, MAX_TEXT_LABEL, write_atomically
from turbodev.tools import patching
from turbodev.tools.base import Action, Arguments, FileUse, Output, Scope, spec
from turbodev.tools.kit import BuiltInTool
from turbodev.tools.reading import digest_of, locate, missing, name_of


def _contents(name: str, path: Path) -> bytes | None:
    if not path.exists():
        return None
    status = path.stat()
    for unsafe, why in (
        (not path.is_file(), "is not a regular file"),
        (status.st_size > MAX_TEXT_BYTES, f"is larger than {MAX_TEXT_LABEL}"),
        (not (status.st_mode & 0o222 and os.access(path, os.W_OK)), "is read-only"),
        (status.st_nlink > 1, "has hard links, which a safe write would break"),
    ):
        if unsafe:
            raise ToolError(f"{name} {why}. It was not changed.")
    return path.read_bytes()


class _Changing(BuiltInTool):
    """What the tools that change one file have in common."""

    effect = "edit"
    subject = ("path",)

    def _action(self, verb: str, written: str, change: Callable[[bytes | None], bytes]) -> Action:
        if written.endswith("/"):
            raise ToolError(f"{written} names a folder. Give the path of a file.")
        path = locate(self.kit.workspace, written)
        name = name_of(self.kit.workspace, path)
        previewed: list[bytes | None] = []

        def preview() -> str:
            previewed.append(before := _contents(name, path))
            return patching.diff(name, before, change(before))

        async def run(scope: Scope) -> Output:
            before = _contents(name, path)
            if previewed and previewed[-1] != before:
                raise ToolError(f"{name} changed while the user was deciding. Read it again.")
            after = change(before)
            self.kit.record_change(
                Change(path, before, after)
            )  # first, so that a crash loses no undo
            write_atomically(path, after)
            diff = patching.diff(name, before, after)
            signs = [line[:1] for line in diff.split("\n")[2:]]
            outcome = f"+{signs.count('+')} -{signs.count('-')}"
            done = "Created" if before is None else "Changed"
            file = FileUse(name, changed=True, digest=digest_of(after))
            return Output(
                f"{done} ({outcome}).", outcome, file=file, diff="" if previewed else diff
            )

        return Action("edit", written, run, path, f"{verb} {name}", preview, "diff")


class Edit(_Changing):
    spec = spec(
        "edit",
        "Replace exact text in a file. old_text must match in one place only, whitespace "
        "included; quote no more than that takes.",
        "path old_text new_text",
        path="string",
        old_text="string",
        new_text="string",
        all="boolean: replace every match",
    )

    def prepare(self, args: Arguments) -> Action:
        path, old, new = args.text("path"), args.text("old_text"), args.text("new_text")

        def change(before: bytes | None) -> bytes:
            if before is None:
                raise missing(path, locate(self.kit.workspace, path))
            return patching.replaced(before, old, new, args.flag("all"))

        return self._action("Edit", path, change)


class Write(_Changing):
    spec = spec(
        "write",
        "Create a file, with its folders, or replace all of it. To change a part, use edit.",
        "path content",
        path="string",
        content="string",
    )

    def prepare(self, args: Arguments) -> Action:
        path, content = args.text("path"), args.text("content")
        return self._action("Write", path, lambda before: patching.rewritten(before, content))
