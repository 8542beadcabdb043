"""Runs turbodev inside bubblewrap, for tests in which a real model may edit or run commands.

Inside, only the test's own folder can be written, and the network is a private loopback. The
servers that a test names appear there at their usual ports, relayed through socket files.

This file is also the program that runs first inside, so it imports only the standard library.
"""

import os
import shlex
import socket
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"


@contextmanager
def confined(writable, command, urls=()):
    """Yields a program that runs `command`, with the arguments it is given, in confinement."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for port in {urlsplit(url).port for url in urls}:
            listener = socket.create_server(str(folder / f"{port}.sock"), family=socket.AF_UNIX)
            stack.enter_context(listener)
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            _in_background(_relay, listener, socket.AF_INET, (LOOPBACK, port))
        (temporary := writable / "tmp").mkdir(exist_ok=True)
        walls = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run"]
        walls += ["--bind", writable, writable, "--setenv", "TMPDIR", temporary]
        walls += ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
        words = ["bwrap", *walls, sys.executable, "-I", __file__, folder, command]
        program = folder / "confined"
        program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        program.chmod(0o700)
        yield str(program)


def _in_background(function, *arguments):
    thread = threading.Thread(target=partial(function, *arguments), daemon=True)
    thread.start()
    return thread


def _relay(listener, family, address):
    with suppress(OSError):  # the listener was closed
        while True:
            _in_background(_connect, listener.accept()[0], family, address)


def _connect(client, family, address):
    with suppress(OSError), client, socket.socket(family) as server:
        server.connect(address)
        upstream = _in_background(_copy, client, server)
        _copy(server, client)
        upstream.join()


def _copy(source, target):
    with suppress(OSError):
        while piece := source.recv(2**16):
            target.sendall(piece)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _run_inside(folder, *command):
    sockets = Path(folder).glob("*.sock")
    listeners = {path: socket.create_server((LOOPBACK, int(path.stem))) for path in sockets}
    for path, listener in listeners.items():
        if os.fork() == 0:
            os.setsid()  # out of reach of Ctrl-C; it ends with the confinement
            os.closerange(0, 3)
            _relay(listener, socket.AF_UNIX, str(path))
            os._exit(0)
    os.execv(command[0], command)


if __name__ == "__main__":
    _run_inside(*sys.argv[1:])
