"""Running commands in the real sandbox, and servers for them to try."""

import asyncio
import os
import shutil
import socket
import sys
from contextlib import asynccontextmanager

import pytest

from turbodev.execution.commands import Commands
from turbodev.execution.sandbox.layout import Allowances
from turbodev.execution.sandbox.sandbox import Sandbox

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
PYTHON = f"{os.path.realpath(sys.executable)} -IS"


def connect(family, address):
    """A command that reaches a server, or fails."""
    return f'{PYTHON} -c "import socket as s; s.socket(s.{family}).connect({address!r})"'


def listening(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    return server


@asynccontextmanager
async def sandboxed(root, **allowances):
    sandbox = Sandbox(root, Allowances(**allowances), lambda text: None)
    await sandbox.open()
    commands = Commands(sandbox)

    async def run(command):
        return await commands.run(command, root, 60)

    run.commands = commands
    try:
        yield run
    finally:
        await commands.close()


def run_all(root, *commands, **allowances):
    async def work():
        async with sandboxed(root, **allowances) as run:
            return [await run(command) for command in commands]

    return asyncio.run(work())


def passing(root, *commands, **allowances):
    finished = run_all(root, *commands, **allowances)
    return [command for command, done in zip(commands, finished, strict=True) if done.status == 0]
