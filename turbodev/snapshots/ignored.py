"""Which paths a snapshot leaves out."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from turbodev import git, paths
from turbodev.snapshots.objects import Objects
from turbodev.text import write_atomically

# Made by tools and made again at will. Many projects have no ignore file that names them.
CACHES = ("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
_ALWAYS_IGNORED = (*CACHES, "node_modules", ".venv")


class IgnoreRules:
    """The project's ignore rules as git reads them, for the length of one scan."""

    def __init__(self, root: Path, objects: Objects) -> None:
        self._root, self._objects = root, objects

    def among(self, names: Sequence[str]) -> set[str]:
        """Those of `names`, which are relative to the root, that are left out."""
        if not names:
            return set()
        own_rules = self._objects.folder / "info" / "exclude"
        if not own_rules.exists():
            write_atomically(own_rules, "".join(f"{name}/\n" for name in _ALWAYS_IGNORED).encode())
        local_rules = self._root / ".git" / "info" / "exclude"
        # The "./" keeps git from taking a name that starts with a colon for a pattern.
        printed = self._objects.git(
            *("check-ignore", "--no-index", "-z", "--stdin"),
            stdin=os.fsencode("".join(f"./{name}\0" for name in names)),
            work_tree=self._root,
            settings=[f"core.excludesFile={local_rules if local_rules.is_file() else os.devnull}"],
            ok=(0, 1),
        )
        matched = (name.removeprefix("./") for name in os.fsdecode(printed).split("\0") if name)
        ignored = {name for name in matched if not self._is_tracked(name)}
        return ignored | {name for name in names if self._is_off_limits(name)}

    def _is_off_limits(self, name: str) -> bool:
        return os.path.basename(name) == ".git" or name in self._own_folders

    @cached_property
    def _own_folders(self) -> set[str]:
        """A project may hold turbodev's data, and so the snapshots themselves."""
        folders = (paths.config_dir(), paths.data_dir(), paths.cache_dir())
        return {os.path.relpath(folder.resolve(), self._root) for folder in folders}

    def _is_tracked(self, name: str) -> bool:
        """Whether the user's repository has this file, or one in this folder, despite the rules."""
        tracked, inside = self._tracked, name + "/"
        itself, below = bisect_left(tracked, name), bisect_left(tracked, inside)
        if itself < len(tracked) and tracked[itself] == name:
            return True
        return below < len(tracked) and tracked[below].startswith(inside)

    @cached_property
    def _tracked(self) -> list[str]:
        if not (self._root / ".git").exists():
            return []
        try:
            return sorted(os.fsdecode(git.run(self._root, "ls-files", "-z")).split("\0"))
        except git.GitError:
            return []  # a broken repository tracks nothing
