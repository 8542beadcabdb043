"""A server at an address, and the user's login to it. The SDK does the OAuth."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.oauth import FileOAuthStore, OAuthApp, UserAuth, authorize_in_browser
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from turbodev import paths
from turbodev.tools.mcp.limits import CALL_SECONDS, MAX_MESSAGE_BYTES, TOO_LARGE
from turbodev.workspace.servers import Server

_CONNECT_SECONDS = 30

# With no handler at all, logging prints the SDK's complaints about a server to the screen.
for _name in ("mcp", "client", "httpx2"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


def login_of(server: Server, may_open_browser: bool = False) -> UserAuth:
    """The stored tokens for a server's address, which the SDK sends and refreshes."""
    store = FileOAuthStore(paths.data_dir() / "mcp-logins", encryption_key=None)
    handler = authorize_in_browser if may_open_browser else None
    app = OAuthApp("turbodev", store=store, authorization_handler=handler)
    return app.auth(server.url, user_id="local")


def has_own_token(server: Server) -> bool:
    """Whether the server's entry says how to sign in, so that a login has no part."""
    in_headers = any(name.lower() == "authorization" for name in server.headers)
    return in_headers or bool(httpx2.URL(server.url).userinfo)


class _LimitedBody(httpx2.AsyncByteStream):
    """A response's body, which fails once it is too large."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._body:
            size += len(piece)
            if size > MAX_MESSAGE_BYTES:
                await self._body.aclose()
                raise httpx2.StreamError(TOO_LARGE)
            yield piece

    async def aclose(self) -> None:
        await self._body.aclose()


async def _limit_body(response: httpx2.Response) -> None:
    """A stream of events may go on for ever. There, the SDK limits each event."""
    is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    if not is_events and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _LimitedBody(response.stream)


@asynccontextmanager
async def transport(server: Server) -> AsyncIterator[Any]:
    def new_client(*_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            # The size of a compressed body would say nothing about the memory that it takes.
            headers={"Accept-Encoding": "identity", **server.headers},
            auth=None if has_own_token(server) else login_of(server),
            timeout=httpx2.Timeout(_CONNECT_SECONDS, read=CALL_SECONDS),
            event_hooks={"response": [_limit_body]},
        )

    if server.legacy_sse:
        async with sse_client(
            server.url, httpx_client_factory=new_client, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams:
            yield streams
    else:
        async with (
            new_client() as client,
            streamable_http_client(
                server.url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams,
        ):
            yield streams
