"""Finds a model's weights: a folder, a GGUF file, or a Hugging Face name to download."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from turbodev import paths
from turbodev.errors import ProviderError, UsageError

_SAFETENSORS = ["*.safetensors", "*.json", "*.jinja", "tokenizer.model"]
_USUAL_QUANT = "Q4_K_M"


@dataclass(frozen=True)
class Download:
    repo: str
    revision: str
    files: list[str]
    size: int


def has_engine() -> bool:
    return bool(find_spec("mistralrs") and find_spec("huggingface_hub"))


def require_engine() -> None:
    if not has_engine():
        raise UsageError(
            "Running a model here needs the `local` extra. In a clone of turbodev, run "
            '`pipx install --force ".[local]"` or `uv tool install --force ".[local]"`.'
        )


def _hub() -> Any:
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub.utils

    return huggingface_hub


def _source(name: str) -> tuple[str, list[str]]:
    """`owner/name` is a safetensors model; `owner/name:QUANT` or `owner/name-GGUF` one file."""
    repo, _, quant = name.partition(":")
    if name.lower().endswith(".gguf") or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repo):
        raise UsageError(
            f"{name} is not a folder, a GGUF file or a Hugging Face name such as owner/model."
        )
    if quant or repo.lower().endswith("gguf"):
        quant = quant or _USUAL_QUANT
        return repo, [f"*{quant.upper()}*.gguf", f"*{quant.lower()}*.gguf"]
    return repo, _SAFETENSORS


def _record(name: str) -> Path:
    """Written when a download is whole, so that a later start needs no network."""
    return paths.cache_dir() / "downloads" / re.sub(r"[^\w.-]", "--", name)


def weights(name: str) -> Path | None:
    """Where the model is on this machine, or None if it has to be downloaded."""
    if (path := Path(name).expanduser()).exists():
        return path.absolute()
    _source(name)
    if _record(name).is_file() and (path := Path(_record(name).read_text())).exists():
        return path
    return None


def _unavailable(repo: str, error: object) -> ProviderError:
    why = str(error).strip().partition("\n")[0][:200].rstrip(".: ") or "no answer"
    return ProviderError(
        f"Could not download {repo} from Hugging Face: {why}. "
        "Check the name, the network and the free disk space, or pass a folder or a GGUF file.",
        "download",
    )


def plan(name: str) -> Download:
    repo, patterns = _source(name)
    hub = _hub()
    try:
        with hub.utils.disable_progress_bars():
            files = hub.snapshot_download(repo, allow_patterns=patterns, dry_run=True)
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise _unavailable(repo, error.__cause__ or error) from None
    if not any(file.filename.endswith((".gguf", ".safetensors")) for file in files):
        raise _unavailable(repo, f"it has no file like {patterns[0]}.")
    size = sum(file.file_size for file in files if file.will_download)
    return Download(repo, files[0].commit_hash, sorted(file.filename for file in files), size)


def fetch(name: str, download: Download) -> None:
    """File by file on this thread: the hub's own pool would make Ctrl-C wait for the last byte.

    Its client draws the progress bars, if stderr is a terminal."""
    try:
        found = [
            Path(_hub().hf_hub_download(download.repo, file, revision=download.revision))
            for file in download.files
        ]
        first = found[0]  # of a split GGUF, the engine is given the first part
        path = first if first.suffix == ".gguf" else Path(os.path.commonpath(found))
        _record(name).parent.mkdir(parents=True, exist_ok=True)
        _record(name).write_text(str(path))
    except Exception as error:
        raise _unavailable(download.repo, error) from None
