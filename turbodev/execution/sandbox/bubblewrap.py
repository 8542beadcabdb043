"""The sandbox of Linux: the bounds as a command line for bubblewrap."""

from __future__ import annotations

import os
from pathlib import Path

from turbodev.execution.sandbox.bounds import Access, Bounds, real

PROGRAM = "bwrap"
NEEDS_PLACEHOLDERS = True
HAS_OWN_TMP = True
HOW_TO_INSTALL = (
    "Install the package bubblewrap: `sudo apt install bubblewrap`, or the same with dnf or pacman."
)
HOW_TO_MEND = (
    "It needs user namespaces. Ubuntu 24.04 allows them once bubblewrap has an AppArmor profile, "
    "a container must be started with them allowed, and WSL 1 has none. See docs/sandbox.md."
)

_ISOLATION = (
    "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
    "--cap-drop", "ALL",  # root would keep its powers otherwise
    "--as-pid-1",  # no command can kill the keeper, and its exit ends every process
    "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
)  # fmt: skip


def command(program: str, bounds: Bounds, filler: Path) -> list[str]:
    """`filler` is the folder that a command sees in place of each placeholder."""
    words: list[str | Path] = [program, *_ISOLATION]
    if not bounds.network:
        words.append("--unshare-net")
    tmp = real("/tmp")
    rules = dict(bounds.ordered()) | dict.fromkeys(bounds.pinned(), Access.WRITE)
    rules = {path: access for path, access in rules.items() if os.path.exists(path)}
    links = _links(bounds)
    # /tmp is writable, but the folders that lead to a project in it must not seem to be.
    for path in [*rules, *links]:
        for folder in path.parents:
            if folder.parent == tmp and bounds.access(folder) is Access.HIDDEN:
                rules[folder] = Access.HIDDEN
    emptied = []
    for path, access in sorted(rules.items()):
        if path == tmp and access is Access.HIDDEN:
            words += ["--bind", bounds.temp, tmp]
        elif access is Access.WRITE:
            words += ["--bind", path, path]
        elif access is Access.READ:
            words += ["--ro-bind", filler if path in bounds.placeholders else path, path]
        elif os.path.isdir(path):
            words += ["--tmpfs", path]
            emptied.append(path)
        else:
            words += ["--ro-bind", os.devnull, path]
    for link, target in links.items():
        words += ["--symlink", target, link]
    for path in emptied:  # last, since the mounts inside them need folders made
        words += ["--remount-ro", path]
    return [*map(str, words), "--"]


def _links(bounds: Bounds) -> dict[Path, Path]:
    """The links that were hidden along with their folder."""
    return {
        link: target
        for link, target in bounds.links.items()
        if bounds.access(link) is Access.HIDDEN
        and not any(folder in bounds.links for folder in link.parents)
    }
