"""Downloads a model into Hugging Face's cache, which other programs share."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct

from turbodev import figures, paths
from turbodev.errors import ProviderError
from turbodev.providers.embedded import machine, weights
from turbodev.text import one_line

_SAFETENSORS_FILES = ["*.safetensors", "*.json", "*.jinja", "tokenizer.model"]
_WEIGHTS_SUFFIXES = (".gguf", ".safetensors")
_QUANTISED_SHARE = 0.3  # of a 16-bit model's size, at 4 bits a weight
# The window takes about as much memory as a small model's weights, and little more for a large one.
_MOST_WINDOW_BYTES = 2_500_000_000
_REASON_WIDTH = 200

Advance = Callable[[int], None]  # is told each number of bytes that has arrived


class File(Struct, frozen=True):
    """One file of a model. `unfinished` is where a large file collects until it is whole."""

    name: str
    size: int
    is_cached: bool = False
    unfinished: Path | None = None

    @property
    def missing_bytes(self) -> int:
        if self.is_cached:
            return 0
        if self.unfinished and self.unfinished.exists():
            return max(0, self.size - self.unfinished.stat().st_size)
        return self.size


class Download(Struct, frozen=True):
    """The files of one model, at one revision."""

    name: str
    repository: str
    revision: str
    files: list[File]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def missing_bytes(self) -> int:
        return sum(file.missing_bytes for file in self.files)

    @property
    def is_gguf(self) -> bool:
        return self.files[0].name.endswith(".gguf")

    @property
    def memory_bytes(self) -> int:
        """About how much memory the running model takes."""
        loaded = self.size
        if not self.is_gguf and loaded > weights.QUANTISE_ABOVE_BYTES:
            loaded = int(loaded * _QUANTISED_SHARE)
        return loaded + min(loaded, _MOST_WINDOW_BYTES)


def _hub() -> Any:
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub.utils

    return huggingface_hub


def _cache() -> Path:
    return Path(_hub().constants.HF_HUB_CACHE)


def _failure(repository: str, cause: object, advice: str) -> ProviderError:
    reason = one_line(str(cause).strip().partition("\n")[0], _REASON_WIDTH).rstrip(".: ")
    return ProviderError(
        f"Could not download {repository} from Hugging Face: {reason or 'no answer'}. {advice}",
        "download",
    )


def plan(name: str) -> Download:
    """Asks the hub which files the model has, and looks which of them are here already."""
    source, hub = weights.hub_name(name), _hub()
    patterns = _SAFETENSORS_FILES
    if quantisation := source.quantisation:
        patterns = [f"*{quantisation.upper()}*.gguf", f"*{quantisation.lower()}*.gguf"]
    advice = "Check the name and the network, or pass a folder or a GGUF file."
    try:
        with hub.utils.disable_progress_bars():
            listed = hub.snapshot_download(source.repository, allow_patterns=patterns, dry_run=True)
        files = [_file(source.repository, entry) for entry in listed]
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise _failure(source.repository, error.__cause__ or error, advice) from None
    if not any(file.name.endswith(_WEIGHTS_SUFFIXES) for file in files):
        raise _failure(source.repository, f"it has no file like {patterns[0]}", advice)
    files.sort(key=lambda file: file.name)
    return Download(name, source.repository, listed[0].commit_hash, files)


def _file(repository: str, entry: Any) -> File:
    if not entry.will_download or not entry.filename.endswith(_WEIGHTS_SUFFIXES):
        return File(entry.filename, entry.file_size, is_cached=not entry.will_download)
    hub = _hub()
    url = hub.hf_hub_url(repository, entry.filename, revision=entry.commit_hash)
    checksum = hub.get_hf_file_metadata(url).etag
    if not re.fullmatch(r"[0-9a-f]+", checksum):
        return File(entry.filename, entry.file_size)
    # The cache's documented layout: a file's content is kept in blobs/, under its checksum.
    blobs = _cache() / f"models--{repository.replace('/', '--')}" / "blobs"
    is_cached = (blobs / checksum).exists()
    return File(entry.filename, entry.file_size, is_cached, blobs / f"{checksum}.unfinished")


def check_disk(download: Download) -> None:
    free = machine.free_disk_bytes(_cache())
    if download.missing_bytes > free:
        raise ProviderError(
            f"{download.name} needs {figures.size(download.missing_bytes)} of disk, and "
            f"{paths.shown(_cache())} has {figures.size(free)} free. Make space there, or set "
            "HF_HOME to a folder on another disk.",
            "download",
        )


def fetch(download: Download, advance: Advance) -> None:
    """File by file on this thread: the hub's own pool would make Ctrl-C wait for the last byte."""
    hub, found = _hub(), []
    try:
        for file in download.files:
            if file.unfinished and not file.is_cached:
                url = hub.hf_hub_url(download.repository, file.name, revision=download.revision)
                _fetch_resumably(url, file.unfinished, file.size, advance)
            with hub.utils.disable_progress_bars():
                path = hub.hf_hub_download(
                    download.repository, file.name, revision=download.revision
                )
            found.append(Path(path))
            if not file.unfinished:
                advance(file.missing_bytes)
        folder = Path(os.path.commonpath([path.parent for path in found]))
        weights.remember(download.name, found[0] if download.is_gguf else folder)
    except Exception as error:
        advice = "Run the same command again: the download goes on where it stopped."
        raise _failure(download.repository, error, advice) from None


def _fetch_resumably(url: str, unfinished: Path, size: int, advance: Advance) -> None:
    """Puts one large file in the cache. The hub's own client would begin again at each start."""
    finished = unfinished.with_suffix("")
    unfinished.parent.mkdir(parents=True, exist_ok=True)
    with unfinished.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if finished.exists():  # another turbodev fetched it while this one waited
            return
        is_resumed = file.seek(0, os.SEEK_END) > 0
        _append_rest(url, file, size, advance)
        if is_resumed and not _has_checksum(file, finished.name):
            _empty(file, advance)  # a crash or a full disk spoilt the earlier part
            _append_rest(url, file, size, advance)
        unfinished.replace(finished)


def _append_rest(url: str, file: BinaryIO, size: int, advance: Advance) -> None:
    if file.tell() >= size:
        return
    hub = _hub()
    headers = hub.utils.build_hf_headers() | {"Accept-Encoding": "identity"}
    if file.tell():
        headers["Range"] = f"bytes={file.tell()}-"
    timeout = hub.constants.HF_HUB_DOWNLOAD_TIMEOUT
    with hub.get_session().stream(
        "GET", url, headers=headers, follow_redirects=True, timeout=timeout
    ) as response:
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            _empty(file, advance)
        for piece in response.iter_bytes():
            file.write(piece)
            file.flush()
            advance(len(piece))
    if file.tell() != size:
        raise OSError(f"{file.tell():,} of {size:,} bytes arrived")


def _empty(file: BinaryIO, advance: Advance) -> None:
    advance(-file.seek(0, os.SEEK_END))
    file.truncate(0)
    file.seek(0)


def _has_checksum(file: Any, checksum: str) -> bool:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest() == checksum
