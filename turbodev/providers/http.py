"""HTTP to one provider, with network failures in plain words."""

from __future__ import annotations

import asyncio
import json
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# httpx would load its own command line, and with it rich and pygments: a third of its import time.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx

from turbodev import __version__
from turbodev.errors import ProviderError, UsageError
from turbodev.messages import Json
from turbodev.providers.failures import failure, retry_after
from turbodev.providers.sse import MAX_LINE_BYTES, EventReader, garbled
from turbodev.providers.stream import ReplyBuilder

_CONNECT_SECONDS = 10
_LINGER_SECONDS = 0.2


class Http:
    def __init__(self, base_url: str, key: str, timeout: float) -> None:
        self.base_url, self._key, self._timeout = base_url, key, timeout
        self._made: httpx.AsyncClient | None = None

    @property
    def _client(self) -> httpx.AsyncClient:
        if self._made is None:
            headers = {"User-Agent": f"turbodev/{__version__}"}
            if self._key:
                headers["Authorization"] = f"Bearer {self._key}"
            # Loading certificates is slow and plain HTTP has no use for them. The context that
            # stands in trusts nobody, so nothing can go unchecked.
            plain = self.base_url.lower().startswith("http://")
            try:
                self._made = httpx.AsyncClient(
                    headers=headers,
                    verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else True,
                    timeout=httpx.Timeout(self._timeout, connect=_CONNECT_SECONDS),
                    mounts=dict.fromkeys(("all://127.0.0.1", "all://localhost")),  # no proxy
                )
            except (ImportError, ValueError, OSError) as error:
                raise UsageError(
                    f"The proxy or certificate settings in the environment do not work: {error}"
                ) from None
        return self._made

    async def json(self, url: str, send: Json | None = None, timeout: float = 10) -> Any:
        method = "GET" if send is None else "POST"
        with self._plain_errors(timeout):
            async with (
                asyncio.timeout(timeout),
                self._client.stream(method, url, json=send, timeout=timeout) as response,
            ):
                return await self._whole(response)

    async def stream(self, url: str, body: bytes, headers: Json, reply: ReplyBuilder) -> None:
        async def trace(event: str, info: object) -> None:
            reply.sent |= event.endswith("send_request_body.complete")

        headers = headers | {"Content-Type": "application/json"}
        with self._plain_errors(self._timeout):
            async with self._client.stream(
                "POST", url, content=body, headers=headers, extensions={"trace": trace}
            ) as response:
                reply.sent = response.is_success
                reply.generation = response.headers.get("x-generation-id")
                if reply.sent and "json" not in response.headers.get("content-type", ""):
                    await self._events(response, reply)
                else:
                    reply.add(await self._whole(response))

    async def _events(self, response: httpx.Response, reply: ReplyBuilder) -> None:
        reader, loop = EventReader(), asyncio.get_running_loop()
        try:
            # Keep-alive comments do not put the deadline off: a stalled stream still sends them.
            async with asyncio.timeout(self._timeout) as deadline:
                async for piece in response.aiter_bytes():
                    for chunk in reader.feed(piece):
                        reply.add(chunk)
                        # Reading on to the end lets the connection be used again.
                        wait = _LINGER_SECONDS if reply.done else self._timeout
                        deadline.reschedule(loop.time() + wait)
        except (TimeoutError, httpx.HTTPError):
            if not reply.done:
                raise
        for chunk in reader.finish():
            reply.add(chunk)

    async def _whole(self, response: httpx.Response) -> Any:
        data = bytearray()
        async for piece in response.aiter_bytes():
            data += piece
            if len(data) > MAX_LINE_BYTES:
                raise garbled("an answer of more than 16 MB")
        body: Any = data.decode(errors="replace")
        if self._key and not response.is_success and len(self._key) > 8:
            body = body.replace(self._key, "[key]")
        try:
            body = json.loads(body)
        except (ValueError, RecursionError):
            if response.is_success:
                raise garbled("an answer that is not JSON") from None
        if not response.is_success:
            wait = retry_after(response.headers.get("retry-after"))
            raise failure(response.status_code, body, wait)
        return body

    @contextmanager
    def _plain_errors(self, timeout: float) -> Iterator[None]:
        try:
            yield
        except httpx.InvalidURL as error:
            raise UsageError(f"{self.base_url} is not an address: {error}.") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise ProviderError(
                f"Could not reach {self.base_url} ({error or 'no answer'}). Check the network and "
                "the address, and that the server is running.",
                "unreachable",
                retry=True,
            ) from None
        except (TimeoutError, httpx.TimeoutException):
            raise ProviderError(
                f"The provider sent nothing for {timeout:g} s. Try again, or raise `timeout` in "
                "config.toml for a slow model.",
                "timeout",
                retry=True,
            ) from None
        except (httpx.HTTPError, OSError) as error:
            raise ProviderError(
                f"The connection to the provider broke ({error or type(error).__name__}). "
                "Try again.",
                "network",
                retry=True,
            ) from None

    async def close(self) -> None:
        if self._made:
            await self._made.aclose()
