"""Installed outside the checkout, in the ways that the README names."""

import shutil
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


@pytest.mark.parametrize(
    ("installer", "origin"), [("pipx", "wheel"), ("uv", "git"), ("uv", "path")]
)
def test_an_installed_turbodev_runs_ask_and_chat(box, provider, tools, tmp_path, installer, origin):
    source, bin = str(CHECKOUT), tmp_path / "bin"
    if origin == "wheel":
        run(tools / "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source)
        source = str(next(tmp_path.glob("turbodev-*.whl")))
    elif origin == "git":
        source = f"git+file://{source}"
    if installer == "pipx":
        places = {"PIPX_HOME": str(tmp_path / "pipx"), "PIPX_BIN_DIR": str(bin)}
        run(tools / "pipx", "install", source, PIPX_MAN_DIR=str(tmp_path / "man"), **places)
    else:
        places = {"UV_TOOL_DIR": str(tmp_path / "uv"), "UV_TOOL_BIN_DIR": str(bin)}
        run(tools / "uv", "tool", "install", "--python", sys.executable, source, **places)
    program = shutil.which("turbodev", path=bin)
    asked = subprocess.run(
        [program, "ask", "hi"], cwd=box.project, env=box.env, input=b"", capture_output=True
    )
    assert asked.stdout == b"Done.\n"
    with Terminal(box, "chat", "hello", command=program) as chat:
        chat.wait(TURN)
    assert provider.last.last == "hello"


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
