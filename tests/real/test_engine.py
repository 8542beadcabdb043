"""The embedded engine's process: how it starts, fails and ends. The model here only chats."""

import os
import signal

import httpx
import pytest

from tests.real import servers
from tests.support.box import is_running, source, wait_until
from tests.support.terminal import ESC, TURN, Terminal

pytestmark = pytest.mark.real
SLOW = 120
HIDE_MISTRAL = "import sys; sys.modules['mistralrs'] = None"


@pytest.fixture(autouse=True)
def seeded(box, no_provider):
    box.configure("[local]\nseed = 1\n[context]\nmax_output = 200")


def engine_of(chat):
    import psutil

    children = psutil.Process(chat.child.pid).children()
    [engine] = [child for child in children if "embedded.server" in " ".join(child.cmdline())]
    return engine


def is_idle(process):
    return process.cpu_percent(interval=0.5) < 5


@pytest.mark.parametrize("model", [servers.smol_gguf, servers.smol_folder])
def test_it_serves_only_turbodev_and_ends_with_it(box, model):
    with Terminal(box, "chat", "--local", "--model", str(model())) as chat:
        chat.idle(SLOW)
        chat.say("Name a colour.", TURN, SLOW)
        assert " ".join(chat.text.split()).count("has no place for tools") == 1
        engine = engine_of(chat)
        [address] = [c.laddr for c in engine.net_connections() if c.status == "LISTEN"]
        assert address.ip == "127.0.0.1"
        url = f"http://127.0.0.1:{address.port}/v1/chat/completions"
        assert httpx.post(url, trust_env=False).status_code == 401
        os.kill(chat.child.pid, signal.SIGKILL)
        wait_until(lambda: not is_running(engine.pid))


def test_a_cancelled_turn_stops_it_and_its_death_keeps_the_session(box):
    box.write("long.py", source(12_000))
    with Terminal(box, "chat", "--local", "--model", str(servers.smol_gguf())) as chat:
        chat.idle(SLOW)
        engine = engine_of(chat)
        chat.say("Describe @long.py")
        chat.wait("Reading the prompt", SLOW)
        chat.type(ESC)
        chat.wait("Interrupted.")
        wait_until(lambda: is_idle(engine))
        log = box.config / "cache/logs/engine.log"
        wait_until(lambda: "cancel task" in log.read_text())
        assert "prompt eval time" not in log.read_text()  # it never read it all

        chat.say("Go on.")
        chat.wait("Reading the prompt", SLOW)
        engine.kill()
        chat.wait("The engine stopped. It was killed")
        chat.idle()
        chat.say("/clear")
        chat.say("Name a colour.", TURN, SLOW)
        assert engine_of(chat).pid != engine.pid and chat.leave() == 0
    [session] = box.json("sessions", "list")
    assert "Go on." in box.run("sessions", "export", session["id"]).stdout


def failure(box, model):
    result = box.ask("hi", "--local", "--model", str(model))
    assert result["exit"] == 1
    return result["error"]["message"]


@pytest.mark.parametrize("bytes_left", [0, 1000, 5_000_000])
def test_a_gguf_file_that_was_cut_short_is_named(box, bytes_left):
    with servers.smol_gguf().open("rb") as whole:
        damaged = box.write("cut.gguf", whole.read(bytes_left))
    assert f"{damaged} is damaged" in failure(box, damaged)


@pytest.mark.parametrize("model", [servers.granite_folder, servers.smol_folder])
def test_damaged_safetensors_are_named_and_leave_no_copy(box, model):
    damaged = box.write("model/model.safetensors", b"version https://git-lfs.github.com/spec/v1")
    for file in model().glob("*.json"):
        (damaged.parent / file.name).symlink_to(file)
    message = failure(box, damaged.parent)
    assert str(damaged.parent) in message and "is damaged" in message
    assert not list(box.config.rglob("*.gguf"))


def test_without_mistral_rs_safetensors_get_a_way_forward(box):
    hidden = box.write(box.home / "hidden/sitecustomize.py", HIDE_MISTRAL)
    box.env["PYTHONPATH"] = str(hidden.parent)
    assert "Use a GGUF build" in failure(box, servers.smol_folder())


def test_a_window_in_the_settings_is_the_one_that_is_loaded(box):
    model = servers.smol_gguf()
    box.configure(
        f'[local]\nseed = 1\n[context]\nmax_output = 200\n[models."{model}"]\nwindow = 2048'
    )
    assert box.ask("hi", "--local", "--model", str(model))["context"]["window"] == 2048
    assert "n_ctx_slot = 2048" in (box.config / "cache/logs/engine.log").read_text()
