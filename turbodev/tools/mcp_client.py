"""One MCP server, through the official SDK. Importing this takes about a second."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CONNECTION_CLOSED

from turbodev.messages import Json, ToolSpec, compact_json
from turbodev.workspace.servers import Server

_CALL_SECONDS = 600.0
_MOST_PAGES = 200

# With no handler, logging prints the SDK's complaints about a noisy server to the screen.
for _name in ("mcp", "client", "httpx2"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


class Connection:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.instructions = client.instructions or ""

    async def tools(self) -> list[ToolSpec]:
        found, cursor = [], None
        for _ in range(_MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            found += [ToolSpec(t.name, t.description or "", t.input_schema) for t in page.tools]
            if (cursor := page.next_cursor) is None:  # an empty string is a cursor too
                break
        return found

    async def call(self, tool: str, arguments: Json) -> tuple[str, bool]:
        """The result as text, and whether it is a failure."""
        try:
            result = await self._client.call_tool(tool, arguments, _CALL_SECONDS)
        except MCPError as error:
            if error.code == CONNECTION_CLOSED:
                raise ConnectionError("it closed the connection") from None
            raise
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = compact_json(result.structured_content)
        return text, bool(result.is_error)


def _as_text(block: Any) -> str:
    inner = getattr(block, "resource", block)
    if isinstance(text := getattr(inner, "text", None), str):
        return text
    return f"[{block.type}: {getattr(inner, 'uri', None) or getattr(inner, 'mime_type', '')}]"


@asynccontextmanager
async def connect(server: Server, root: Path, log: Path) -> AsyncIterator[Connection]:
    async with AsyncExitStack() as stack:
        transport: Any
        if not server.url:
            start = StdioServerParameters(
                command=server.command[0],
                args=server.command[1:],
                env=server.env,
                cwd=root / server.cwd,
                encoding_error_handler="replace",
            )
            transport = stdio_client(start, errlog=stack.enter_context(log.open("w")))
        elif server.legacy_sse:
            transport = sse_client(server.url, server.headers)
        else:
            timeout = httpx2.Timeout(30, read=_CALL_SECONDS)
            http = httpx2.AsyncClient(headers=server.headers, timeout=timeout)
            await stack.enter_async_context(http)
            transport = streamable_http_client(server.url, http_client=http)
        yield Connection(await stack.enter_async_context(Client(transport)))
