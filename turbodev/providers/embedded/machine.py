"""What this machine has to run a model with: the packages, disk, memory and cores."""

from __future__ import annotations

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

from turbodev.errors import UsageError

_PACKAGES = ("xllamacpp", "huggingface_hub", "psutil")
_CONTAINER_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


def has_engine() -> bool:
    """Whether the `local` extra is installed."""
    return all(find_spec(package) for package in _PACKAGES)


def require_engine() -> None:
    if not has_engine():
        raise UsageError(
            "Running a model here needs the `local` extra. In a clone of turbodev, run "
            '`pipx install --force ".[local]"` or `uv tool install --force ".[local]"`.'
        )


def free_disk_bytes(folder: Path) -> int:
    """On the disk that holds this folder, or will once it is made."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free


def total_memory_bytes() -> int:
    import psutil

    total = int(psutil.virtual_memory().total)
    try:
        return min(total, int(_CONTAINER_MEMORY_LIMIT.read_text()))
    except (OSError, ValueError):  # not in a container, or in one with no limit
        return total


def free_memory_bytes() -> int:
    import psutil

    return min(int(psutil.virtual_memory().available), total_memory_bytes())


def usable_cores() -> int:
    """An engine with more threads than this slows to a crawl, as they wait for each other."""
    import psutil

    cores: int = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        return min(cores, len(os.sched_getaffinity(0)))
    return cores
