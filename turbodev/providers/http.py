"""HTTP to one provider, with network failures in plain words."""

from __future__ import annotations

import asyncio
import json
import ssl
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, Protocol

import httpx

from turbodev import __version__
from turbodev.errors import ProviderError, UsageError
from turbodev.messages import Json, Reply
from turbodev.providers.base import Finished, Generation, Sent, StreamEvent
from turbodev.providers.failures import failure, retry_after
from turbodev.providers.sse import MAX_LINE_BYTES, EventReader, garbled

_CONNECT_SECONDS = 10
_LINGER_SECONDS = 0.2


class ReplyReader(Protocol):
    """Turns the chunks of one wire format into neutral events."""

    @property
    def generation(self) -> str | None:
        """The provider's id for the reply, once it has named one."""

    @property
    def done(self) -> bool:
        """Whether the stream has said that nothing follows."""

    def add(self, chunk: Any) -> list[StreamEvent]: ...

    def finish(self) -> Reply: ...


class Http:
    """One provider's connections, which are opened when they are first needed."""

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

    async def stream(
        self, url: str, body: bytes, headers: Json, reply: ReplyReader
    ) -> AsyncGenerator[StreamEvent, None]:
        sent = asyncio.get_running_loop().create_future()

        async def trace(event: str, info: object) -> None:
            if event.endswith("send_request_body.complete") and not sent.done():
                sent.set_result(None)

        headers = headers | {"Content-Type": "application/json"}
        with self._plain_errors(self._timeout):
            request = self._client.build_request(
                "POST", url, content=body, headers=headers, extensions={"trace": trace}
            )
            # A task of its own, so that Sent can be told while the answer is still awaited.
            answer = asyncio.create_task(self._client.send(request, stream=True))
            try:
                await asyncio.wait([answer, sent], return_when=asyncio.FIRST_COMPLETED)
                if sent.done():
                    yield Sent()
                async with aclosing(self._events(await answer, reply)) as events:
                    async for event in events:
                        yield event
            finally:
                answer.cancel()
                await asyncio.wait([answer])
                if not answer.cancelled() and not answer.exception():
                    await answer.result().aclose()
        yield Finished(reply.finish())

    async def _events(
        self, response: httpx.Response, reply: ReplyReader
    ) -> AsyncGenerator[StreamEvent, None]:
        if generation := response.headers.get("x-generation-id"):
            yield Generation(generation)
        async with aclosing(self._chunks(response, reply)) as chunks:
            async for chunk in chunks:
                events = reply.add(chunk)
                if not generation and (generation := reply.generation):
                    yield Generation(generation)
                for event in events:
                    yield event

    async def _chunks(
        self, response: httpx.Response, reply: ReplyReader
    ) -> AsyncGenerator[Any, None]:
        if not response.is_success or "json" in response.headers.get("content-type", ""):
            yield await self._whole(response)
            return
        reader, loop, pieces = EventReader(), asyncio.get_running_loop(), response.aiter_bytes()
        deadline = loop.time() + self._timeout
        try:
            while True:
                async with asyncio.timeout_at(deadline):
                    piece = await anext(pieces, None)
                if piece is None:
                    break
                # Keep-alive comments do not put the deadline off: a stalled stream sends them too.
                for chunk in reader.feed(piece):
                    yield chunk
                    # Reading on to the end lets the connection be used again.
                    deadline = loop.time() + (_LINGER_SECONDS if reply.done else self._timeout)
        except (TimeoutError, httpx.HTTPError):
            if not reply.done:
                raise
        for chunk in reader.finish():
            yield chunk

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
            error = failure(response.status_code, body, wait)
            error.refused = True
            raise error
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
