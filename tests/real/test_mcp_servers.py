"""The protocol's reference servers, through turbodev."""

import subprocess

import pytest

from tests.real.servers import REAL, free_port, serving
from tests.support.provider import use

pytestmark = pytest.mark.real
EVERYTHING = str(REAL / "node/node_modules/.bin/mcp-server-everything")


def test_git(box, provider, monkeypatch):
    monkeypatch.setattr("turbodev.tools.mcp.hub.FIRST_WAIT_SECONDS", 90)  # for a busy machine
    subprocess.run(["git", "init", "-q"], cwd=box.project, check=True)
    box.write("untracked.txt", "")
    box.run("mcp", "add", "git", "--", str(REAL / "python/bin/mcp-server-git"))
    provider.play(use("mcp__git__git_status", repo_path=str(box.project)))
    assert box.turn("status", allow=["mcp(git)"]).status == "ok"
    assert "untracked.txt" in provider.last.last


def test_everything_over_stdio_deferred(box, provider):
    box.run("mcp", "add", "all", "--", EVERYTHING, "stdio")
    provider.play(
        use("mcp_search", query="sum of two numbers"),
        lambda seen: use("mcp_call", tool=seen.last.split(":")[0], arguments={"a": 20, "b": 22}),
    )
    assert box.ask("add", "--yes", "--context-limit", "16000")["stderr"] == ""
    assert "42" in provider.last.last


def test_everything_over_http(box, provider):
    port = str(free_port())
    url = f"http://127.0.0.1:{port}/mcp"
    # It has no setting for its address, so this makes it listen on loopback alone.
    loopback = box.write(
        box.home / "loopback.cjs",
        "const { Server } = require('net'), { listen } = Server.prototype;\n"
        "Server.prototype.listen = function (port, ...rest) {\n"
        "  return listen.call(this, port, '127.0.0.1', ...rest);\n};\n",
    )
    with serving(
        [EVERYTHING, "streamableHttp"], url, {"PORT": port, "NODE_OPTIONS": f"-r {loopback}"}
    ):
        box.run("mcp", "add", "web", url, "--header", "X-Test: ${HOME}")
        provider.play(use("mcp__web__echo", message="over http"))
        assert box.ask("echo", "--yes")["status"] == "ok"
    assert "over http" in provider.last.last
