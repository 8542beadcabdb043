"""A server that turbodev starts itself, and speaks to in lines of JSON.

The SDK has such a transport too, but it limits neither a line nor the log, and its servers outlive
a turbodev that is killed.
"""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from turbodev.execution.environment import without_provider_keys
from turbodev.execution.output import LogFile, Pipe
from turbodev.execution.processes import Keeper, Program, happens
from turbodev.text import unicode
from turbodev.tools.mcp.limits import MAX_MESSAGE_BYTES, TOO_LARGE
from turbodev.workspace.servers import Server

_READ_BYTES = 64 * 1024
_EXIT_SECONDS = 2  # for a server to exit by itself once its input is closed

Streams = tuple[MemoryObjectReceiveStream[SessionMessage], MemoryObjectSendStream[SessionMessage]]


class LocalServer:
    """A server's process.

    `key` is the provider's, which the server gets only if its own `env` names it.
    """

    def __init__(self, server: Server, root: Path, log: Path, key: str) -> None:
        self._server = server
        self._root = root
        self._log = LogFile(log)
        self._key = key
        self.problem = ""  # why turbodev closed the connection, if it did

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Streams]:
        received, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        stack = AsyncExitStack()
        try:
            for stream in (received, incoming, outgoing, to_send):
                stack.enter_context(stream)
            server_input, server_output = await self._start(stack)
            for pump in (self._receive(server_output, received), _send(to_send, server_input)):
                stack.callback(asyncio.create_task(pump).cancel)
            yield incoming, outgoing
        finally:
            with anyio.CancelScope(shield=True):
                await stack.aclose()

    async def _start(
        self, stack: AsyncExitStack
    ) -> tuple[asyncio.WriteTransport, asyncio.StreamReader]:
        """Starts the server, and leaves on the stack all that it takes to end it."""
        loop, output = asyncio.get_running_loop(), asyncio.StreamReader()
        self._log.path.write_bytes(b"")
        errors, keeper = Pipe(self._log), Keeper()
        stack.callback(errors.close)
        stack.push_async_callback(keeper.close)
        with ExitStack() as servers_ends:
            servers_ends.callback(errors.close_inlet)
            stdin, our_input = os.pipe()
            our_output, stdout = os.pipe()
            servers_ends.callback(os.close, stdin)
            servers_ends.callback(os.close, stdout)
            writing, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(our_input, "wb"))
            stack.callback(writing.close)
            reading, _ = await loop.connect_read_pipe(
                lambda: asyncio.StreamReaderProtocol(output), os.fdopen(our_output, "rb")
            )
            stack.callback(reading.close)
            cwd = self._root / self._server.cwd
            process = await keeper.start(
                Program(self._server.command, cwd, self._environment(), stdin, stdout, errors.inlet)
            )

        async def let_it_exit() -> None:
            writing.close()
            if not self.problem:
                await happens(process.exited, _EXIT_SECONDS)

        stack.push_async_callback(let_it_exit)
        return writing, output

    def _environment(self) -> dict[str, str]:
        """A null in the server's `env` takes a variable away."""
        merged = {**without_provider_keys(self._key), **self._server.env}
        return {name: value for name, value in merged.items() if value is not None}

    async def _receive(
        self, output: asyncio.StreamReader, received: MemoryObjectSendStream[SessionMessage]
    ) -> None:
        unfinished = bytearray()
        with received, suppress(OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            while piece := await output.read(_READ_BYTES):
                unfinished += piece
                if len(unfinished) > MAX_MESSAGE_BYTES:
                    self.problem = TOO_LARGE
                    return
                if b"\n" not in piece:
                    continue
                *lines, unfinished = unfinished.split(b"\n")
                noise = bytearray()
                for line in lines:
                    if message := _message(line):
                        await received.send(message)
                    else:
                        noise += line + b"\n"
                if noise:
                    await asyncio.sleep(self._log.add(bytes(noise)))


def _message(line: bytearray) -> SessionMessage | None:
    """None for a line that is no message, such as a server's banner."""
    if b'"jsonrpc"' not in line:
        return None
    try:
        # JSON can escape half of a surrogate pair, which the SDK's parser refuses.
        written = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False)
        message = jsonrpc_message_adapter.validate_json(unicode(written), by_name=False)
    except (ValueError, RecursionError):
        return None
    return SessionMessage(message)


async def _send(
    to_send: MemoryObjectReceiveStream[SessionMessage], server_input: asyncio.WriteTransport
) -> None:
    async for item in to_send:
        if not server_input.is_closing():
            line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
            server_input.write(f"{line}\n".encode())
