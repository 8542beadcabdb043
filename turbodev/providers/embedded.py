"""A model that runs on this machine, behind the same protocol as a remote one."""

from __future__ import annotations

import asyncio
import json
import sys
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path

from turbodev import paths
from turbodev.config.choices import DEFAULT_MODELS, QUICK_MODEL
from turbodev.errors import ProviderError, UsageError
from turbodev.messages import Json, Usage
from turbodev.providers import download
from turbodev.providers.base import FREE, Finished, ModelInfo, Request, Sent, StreamEvent
from turbodev.providers.chat import request as wire
from turbodev.providers.chat.reply import ReplyBuilder
from turbodev.providers.sse import MAX_LINE_BYTES

# Memory and time grow with the window, so a model's own maximum is not the default.
_USUAL_WINDOW = 16_384


class EmbeddedProvider:
    address = "embedded"

    def __init__(self) -> None:
        download.require_engine()
        self._process: asyncio.subprocess.Process | None = None
        self._loaded: ModelInfo | None = None
        self._turn = asyncio.Lock()
        self._number = 0
        self._log = Path()

    async def describe(self, model: str) -> ModelInfo:
        if self._loaded and self._loaded.id == model:
            return self._loaded
        if not (weights := download.weights(model)):
            raise UsageError(
                f"{model} is not downloaded. `turbodev chat --local --model {model}` fetches it."
            )
        await self.close()
        self._log = paths.new_log("engine")
        with self._log.open("wb") as log:
            self._process = await asyncio.create_subprocess_exec(
                # -P keeps the project's files from being imported in place of the engine's.
                *(sys.executable, "-P", "-m", "turbodev.providers.engine", str(weights)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                limit=MAX_LINE_BYTES,
            )
        ready = await self._receive()
        if "error" in ready:
            raise ProviderError(
                f"The engine could not load {model}: {ready['error'][:300]}. Try another model."
            )
        window = min(ready["window"] or _USUAL_WINDOW, _USUAL_WINDOW)
        self._loaded = ModelInfo(model, window, pricing=FREE, tools=ready["tools"])
        return self._loaded

    async def catalogue(self) -> list[ModelInfo]:
        return [
            ModelInfo(DEFAULT_MODELS["embedded"], _USUAL_WINDOW, pricing=FREE),
            ModelInfo(QUICK_MODEL, 8192, pricing=FREE, tools=False),
        ]

    async def check(self, model: str) -> None:
        """`describe` has loaded it, or failed to."""

    async def stream(self, request: Request) -> AsyncGenerator[StreamEvent, None]:
        reply = ReplyBuilder()
        async with self._turn:
            await self.describe(request.model.id)
            self._number += 1
            self._send(
                {
                    "number": self._number,
                    "messages": [wire.as_json(m, "") for m in wire.alternating(request.messages)],
                    "tools": [tool.definition for tool in request.tools],
                    "max_tokens": request.max_output,
                    "effort": request.effort,
                }
            )
            yield Sent()
            try:
                while True:
                    answer = await self._receive()
                    if answer["number"] != self._number:
                        continue  # the rest of a reply that was cancelled
                    if "chunk" not in answer:
                        break
                    for event in reply.add(answer["chunk"]):
                        yield event
            except asyncio.CancelledError:
                self._send({})
                raise
            yield Finished(reply.finish())

    def _send(self, request: Json) -> None:
        assert self._process and self._process.stdin
        self._process.stdin.write(json.dumps(request).encode() + b"\n")

    async def _receive(self) -> Json:
        assert self._process and self._process.stdout
        if line := await self._process.stdout.readline():
            return dict(json.loads(line))
        self._loaded = None
        raise ProviderError(
            f"The engine stopped; its log is {paths.shown(self._log)}. If memory ran out, "
            "try a smaller model or a lower --context-limit."
        )

    async def final_usage(self, generation: str) -> Usage | None:
        return None

    async def close(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
        self._process = self._loaded = None
