"""Holding the file tools to the sandbox's bounds. They run in turbodev, and so outside it."""

from __future__ import annotations

from pathlib import Path

from turbodev.execution.sandbox.bounds import Access, Bounds
from turbodev.execution.sandbox.protection import NAMES
from turbodev.permissions.file_policy import Place

# A sandbox has its own of these. turbodev's /proc shows its environment, with the provider's key.
_OF_THIS_PROCESS = (Path("/proc"), Path("/dev"))
_PROTECTED = "the sandbox protects it, since it can make a program run later"


def why_beyond(bounds: Bounds, kind: str, place: Place) -> str:
    """Why a command in the sandbox could not read or edit this place. Empty if it could."""
    path = place.real
    access = bounds.access(path)
    if access is Access.HIDDEN or any(map(path.is_relative_to, _OF_THIS_PROCESS)):
        return "it is outside the sandbox"
    if kind == "read":
        holds_hidden = access is Access.READ and bounds.hidden_below(path)
        return "the sandbox hides a part of it" if holds_hidden else ""
    if not any(bounds.access(folder) is Access.WRITE for folder in path.parents):
        return "it is outside the sandbox"
    if access is Access.READ or any(_runs_later(name, bounds) for name in place.names):
        return _PROTECTED
    return ""


def _runs_later(path: Path, bounds: Bounds) -> bool:
    """By its name, in any letter case, since the bounds know only what was there at their start."""
    for part in (path, *path.parents):
        if bounds.access(part.parent) is not Access.WRITE:
            continue
        is_at_the_top = part.parent in bounds.rules
        if part.name.lower() == ".git" or (is_at_the_top and part.name.lower() in NAMES):
            return True
    return False
