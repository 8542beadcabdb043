"""Server-sent events, from bytes that may be split anywhere."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from turbodev.errors import ProviderError

MAX_LINE_BYTES = 16 * 1024 * 1024
_MOST_LINES = 200  # of one event
DONE = object()


def garbled(what: str) -> ProviderError:
    return ProviderError(
        f"The provider sent {what}. Try again; if it goes on, check that the address is that of "
        "an OpenAI-compatible API.",
        "bad_response",
        retry=True,
    )


class EventReader:
    """Splits on bytes, since str.splitlines would also split at U+2028 inside a reply."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data = b""
        self._lines = 0

    def feed(self, piece: bytes) -> Iterator[Any]:
        *ended, rest = piece.replace(b"\r", b"\n").split(b"\n")
        for end in ended:
            line, self._line = bytes(self._line + end), bytearray()
            yield from self._read(line.removeprefix(b"\xef\xbb\xbf"))
        self._line += rest
        if len(self._line) + len(self._data) > MAX_LINE_BYTES:
            raise ProviderError(
                "The provider sent a line of more than 16 MB, which no reply needs. Check the "
                "address.",
                "bad_response",
            )

    def finish(self) -> Iterator[Any]:
        yield from self.feed(b"\n")
        if self._data:
            raise garbled("a reply that is not JSON")

    def _read(self, line: bytes) -> Iterator[Any]:
        if not line.startswith(b"data:"):
            return
        # An event may span several data lines, and some servers leave out the blank line after it,
        # so an event ends where its JSON does.
        data = self._data + line[5:].strip()
        self._data = b""
        if data == b"[DONE]":
            yield DONE
        elif data:
            try:
                yield json.loads(data.decode(errors="replace"))
            except (ValueError, RecursionError):
                self._lines += 1
                if not data.startswith(b"{") or self._lines > _MOST_LINES:
                    raise garbled("a reply that is not JSON") from None
                self._data = data
                return
        self._lines = 0
