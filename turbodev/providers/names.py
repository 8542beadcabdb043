"""The model lists on disk. This imports next to nothing, since every Tab in a shell loads it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from turbodev import paths

if TYPE_CHECKING:
    from turbodev.providers.base import Facts


def read_copy(path: Path) -> dict[str, Facts]:
    try:
        models = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return models if isinstance(models, dict) else {}


def cached_names() -> list[str]:
    copies = paths.cache_dir().glob("models-*.json")
    return sorted({name for path in copies for name in read_copy(path)})
