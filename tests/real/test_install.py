"""Installed outside the checkout, in the ways that the README names."""

import json
import subprocess
import sys

import pytest

from tests.real.servers import CHECKOUT, OUTSIDE
from tests.support.terminal import TURN, Terminal

pytestmark = pytest.mark.real


def run(*command, **env):
    done = subprocess.run(command, env=OUTSIDE | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "-q", "pipx", "uv")
    return folder / "bin"


def from_a_wheel_with_pipx(tools, folder):
    run(tools / "uv", "build", "--wheel", "--python", sys.executable, "-o", folder, CHECKOUT)
    places = {"PIPX_HOME": "pipx", "PIPX_BIN_DIR": "bin", "PIPX_MAN_DIR": "man"}
    variables = {name: str(folder / place) for name, place in places.items()}
    run(tools / "pipx", "install", next(folder.glob("turbodev-*.whl")), **variables)


def from_a_git_url_with_uv(tools, folder):
    variables = {"UV_TOOL_DIR": str(folder / "uv"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    source = f"git+file://{CHECKOUT}"
    run(tools / "uv", "tool", "install", "--python", sys.executable, source, **variables)


def prompt_through_acp(box, program, text):
    """Gives the stop reason."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program, "acp"], env=box.env, text=True, **pipes) as server:

        def call(method, **params):
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            messages = map(json.loads, server.stdout)
            return next(message for message in messages if message.get("id") == method)["result"]

        call("initialize", protocolVersion=1)
        id = call("session/new", cwd=str(box.project), mcpServers=[])["sessionId"]
        return call("session/prompt", sessionId=id, prompt=[{"type": "text", "text": text}])[
            "stopReason"
        ]


@pytest.mark.parametrize("install", [from_a_wheel_with_pipx, from_a_git_url_with_uv])
def test_an_installed_turbodev_serves_ask_chat_acp_and_python(
    box, provider, tools, tmp_path, install
):
    def output(*command):
        how = {"cwd": box.project, "env": box.env, "stdin": subprocess.DEVNULL}
        return subprocess.check_output(command, text=True, **how)

    install(tools, tmp_path)
    program = tmp_path / "bin" / "turbodev"
    assert output(program, "ask", "hi") == "Done.\n"
    with Terminal(box, "chat", "hello", command=str(program)) as chat:
        chat.wait(TURN)
    assert provider.last.last == "hello"
    assert prompt_through_acp(box, program, "from an editor") == "end_turn"
    assert provider.last.last == "from an editor"
    provider.play("[1]")
    asked = "turbodev.ask('hi', output_schema={'type': 'array'})"
    code = f"import turbodev; print(turbodev.__file__, {asked}.output)"
    module, answer = output(program.resolve().with_name("python"), "-c", code).split()
    assert module.startswith(str(tmp_path.resolve())) and answer == "[1]"


@pytest.mark.parametrize(
    ("platform", "runs_safetensors"),
    [
        ("x86_64-manylinux_2_36", True),
        ("aarch64-manylinux_2_36", True),
        ("aarch64-apple-darwin", True),
        ("x86_64-apple-darwin", False),
    ],
)
def test_the_local_extra_installs_from_wheels_alone(tools, platform, runs_safetensors):
    """With uv, since `pip download --platform` reads markers as if for the machine it runs on."""
    resolve = [tools / "uv", "pip", "compile", CHECKOUT / "pyproject.toml", "--extra", "local"]
    resolve += ["--python", sys.executable, "--python-platform", platform, "--only-binary", ":all:"]
    chosen = run(*resolve)
    assert "xllamacpp==" in chosen and ("mistralrs==" in chosen) == runs_safetensors
