"""The embedded engine's own process: `python -m turbodev.providers.engine WEIGHTS`.

It reads one request a line, and answers with chat-completion chunks, one a line. In a process of
its own, the engine's logs cannot reach the screen and its crashes cannot take a session down.
"""

from __future__ import annotations

import json
import os
import queue
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turbodev.messages import Json

_QUANTISE_ABOVE = 2 * 10**9  # bytes of full-precision weights that a laptop runs too slowly
_GGUF_HEADER = 32 * 2**20


def _load(path: Path) -> tuple[Any, str]:
    """The engine, and text that holds the model's chat template."""
    from mistralrs import Runner, Which

    if path.is_file():
        shards = re.sub(r"-\d{5}-of-", "-*-of-", path.name)
        files = sorted(file.name for file in path.parent.glob(shards)) or [path.name]
        which = Which.GGUF(quantized_model_id=str(path.parent), quantized_filename=files)
        with path.open("rb") as file:
            header = file.read(_GGUF_HEADER).partition(b"tokenizer.chat_template")[2]
        # After the key come its type in four bytes and its length in eight.
        template = header[12 : 12 + int.from_bytes(header[4:12], "little")].decode(errors="replace")
        return Runner(which=which, token_source="none", max_seqs=2), template
    large = sum(file.stat().st_size for file in path.glob("*.safetensors")) > _QUANTISE_ABOVE
    runner = Runner(
        which=Which.Headless(model_id=str(path)),
        token_source="none",
        max_seqs=2,
        in_situ_quant="Q4K" if large else None,
    )
    config = path / "tokenizer_config.json"
    template = str(json.loads(config.read_bytes()).get("chat_template")) if config.exists() else ""
    return runner, template + "".join(f.read_text() for f in path.glob("chat_template.*"))


def with_calls_as_text(message: Json, template: str) -> Json:
    """The engine drops `tool_calls` from history, so they go back as the model wrote them."""
    tagged = "<tool_call>" in template
    parts = [message["content"]]
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        text = json.dumps(
            {"name": name, "arguments" if tagged else "parameters": arguments}, ensure_ascii=False
        )
        parts.append(f"<tool_call>\n{text}\n</tool_call>" if tagged else text)
    return {"role": message["role"], "content": "\n".join(filter(None, parts))}


def _chunks(runner: Any, template: str, request: Json) -> Iterator[Json]:
    from mistralrs import ChatCompletionRequest, ToolChoice

    asked = ChatCompletionRequest(
        model="default",
        stream=True,
        messages=[with_calls_as_text(message, template) for message in request["messages"]],
        max_tokens=request["max_tokens"],
        temperature=0.7,  # greedy decoding makes small models loop
        top_p=0.8,
        top_k=20,
        tool_schemas=request["tools"] or None,
        tool_choice=ToolChoice.Auto if request["tools"] else None,
        enable_thinking=False if request["effort"] == "none" else None,
    )
    for chunk in runner.send_chat_completion_request(asked):
        choice, usage = chunk.choices[0], chunk.usage
        calls = [
            {"id": c.id, "function": {"name": c.function.name, "arguments": c.function.arguments}}
            for c in choice.delta.tool_calls or []
        ]
        delta = {"content": choice.delta.content, "reasoning": choice.delta.reasoning_content}
        yield {
            "choices": [
                {"delta": delta | {"tool_calls": calls}, "finish_reason": choice.finish_reason}
            ],
            "usage": usage
            and {
                "prompt_tokens": usage.prompt_tokens,
                "completion_tokens": usage.completion_tokens,
            },
        }


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # the engine logs to standard output
    lines: queue.Queue[str] = queue.Queue()

    def listen() -> None:
        for line in sys.stdin:
            lines.put(line)
        os._exit(0)  # turbodev has gone, however it went

    def send(answer: Json) -> None:
        answers.write(json.dumps(answer) + "\n")

    threading.Thread(target=listen, daemon=True).start()
    try:
        runner, template = _load(Path(sys.argv[1]))
    except Exception as error:
        return send({"error": str(error)})
    send({"window": runner.max_sequence_length(), "tools": "tools" in template})
    while True:
        if not (request := json.loads(lines.get())):
            continue  # an empty request only interrupts the one before it
        try:
            for chunk in _chunks(runner, template, request):
                if not lines.empty():
                    break
                send({"number": request["number"], "chunk": chunk})
        except Exception as error:
            send(
                {
                    "number": request["number"],
                    "chunk": {"error": {"code": 400, "message": str(error)}},
                }
            )
        send({"number": request["number"]})


if __name__ == "__main__":
    main()
