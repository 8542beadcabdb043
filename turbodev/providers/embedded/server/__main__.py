"""Reads an order from standard input, serves that model, and ends when the input closes."""

from __future__ import annotations

import json
import os
import sys
import threading
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path

from turbodev.providers.embedded import weights
from turbodev.providers.embedded.handshake import LoadError, Order, Ready, Tuning


def _server_for(order: Order) -> AbstractContextManager[Ready]:
    path = Path(order.weights)
    if path.is_dir():
        copy = weights.gguf_copy(path)
        if not copy:
            from turbodev.providers.embedded.server import mistral

            return mistral.serving(path, order)
        if not copy.exists():
            from turbodev.providers.embedded.server import granite

            granite.convert(path, copy)
        path = copy
    from turbodev.providers.embedded.server import llama

    return llama.serving(path, order)


def _exit_with_turbodev() -> None:
    sys.stdin.read()
    os._exit(0)  # without waiting for a reply that nobody will read


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # engines also log to standard output
    fields = json.loads(sys.stdin.readline())
    order = Order(**fields | {"tuning": Tuning(**fields["tuning"])})
    watcher = threading.Thread(target=_exit_with_turbodev)
    watcher.start()
    try:
        with _server_for(order) as ready:
            print(json.dumps(asdict(ready)), file=answers, flush=True)
            watcher.join()
    except Exception as error:
        reason = str(error) if isinstance(error, LoadError) else f"{order.weights}: {error}"
        print(json.dumps({"error": reason}), file=answers, flush=True)


if __name__ == "__main__":
    main()
