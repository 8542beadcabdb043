"""A real model calls tools, through each server and each form of the embedded engine."""

import pytest

from tests.real import chores, granite_as_llama, servers
from tests.support.terminal import ENTER, TURN, Terminal
from turbodev.providers.embedded.weights import SMALL_MODEL

pytestmark = pytest.mark.real
SLOW = 120


@pytest.fixture(autouse=True)
def seeded(box, no_provider):
    box.configure(chores.SEEDED)


def test_enter_alone_leads_to_a_model_that_reads_edits_and_runs(box, hub, confine):
    files = [file for file in servers.granite_folder().iterdir() if file.is_file()]
    hub.add(SMALL_MODEL, {file.name: file.read_bytes() for file in files})
    box.write("db.ini", chores.DB_INI)
    box.write("mark.sh", "echo ran > mark.txt\n")
    with Terminal(box, "chat", command=confine(hub.url)) as chat:
        for question in ("Choose [1]", "small and weak) instead? [Y/n]"):
            chat.wait(question)
            chat.type(ENTER)
        chat.idle(SLOW)
        assert "100%" in chat.text
        before = chat.toolbar
        chat.say(chores.READ_THE_TIMEOUT)
        chat.wait("Reading the prompt", SLOW)
        chat.wait(TURN, SLOW)
        chat.idle()
        assert "✓ read db.ini" in chat.text and chat.toolbar != before

        chat.say(f"Edit db.ini: replace {chores.TIMEOUT} with 9000.")
        chat.wait("Allow this?", SLOW)
        assert box.read("db.ini") == chores.DB_INI
        chat.answer("y")
        chat.idle(SLOW)
        assert "9000" in box.read("db.ini") and "localhost" in box.read("db.ini")

        chat.say("Run the command: sh mark.sh")
        chat.wait("Allow this?", SLOW)
        chat.answer("y")
        chat.idle(SLOW)
        assert box.read("mark.txt") == "ran\n"


def test_the_embedded_engine_by_the_name_on_the_hub(box):
    leads_nowhere = ("HF_ENDPOINT", "https_proxy")
    own = {name: value for name, value in box.env.items() if name not in leads_nowhere}
    env = servers.OUTSIDE | own | {"HF_HOME": str(box.home / "hub")}
    run = chores.ask_for_the_timeout(box, "--local", "--model", SMALL_MODEL, env=env)
    assert "Downloading" in run.stderr and run.result["cost"]["session"] == 0

    [copy] = box.config.rglob("*.gguf")
    made = copy.stat().st_mtime_ns
    assert box.run("doctor", "--local", "--model", SMALL_MODEL).returncode == 0  # with no hub
    assert copy.stat().st_mtime_ns == made


def test_a_gguf_file_whose_turn_is_then_compacted_and_resumed(box):
    local = ("--local", "--model", str(servers.granite_gguf()))
    first = chores.ask_for_the_timeout(box, *local)
    chores.assert_the_second_step_read_only_new_tokens(first)
    with Terminal(box, "resume", "--last", *local) as chat:
        chat.idle(SLOW)
        chat.say("!seq 100 300", "300")  # or the summary would be no shorter than the turn
        chat.say("/compact", "Compacted", SLOW)
        assert chat.leave() == 0
    box.write("cache.ini", "[cache]\nsize = 6203\n")
    resumed = chores.Run(box, "Read cache.ini and tell me the size.", "--continue", *local)
    assert "read" in resumed.tools and "6203" in resumed.result["text"], resumed.events
    assert not resumed.of("notice")  # as a refusal and its retry would leave


def test_safetensors_that_run_on_mistral_rs(box):
    pytest.importorskip("mistralrs")
    chores.ask_for_the_timeout(box, "--local", "--model", str(granite_as_llama.folder()))


def test_llamacpp(box, granite_server, use_server, confine):
    use_server("llamacpp", granite_server)
    box.write("tally.sh", "echo $((17 * 313))\n")
    prompt = "Run the command `sh tally.sh` and tell me what it prints."
    run = chores.Run(box, prompt, "--yes", executable=confine(granite_server))
    assert "bash" in run.tools and "5321" in run.result["text"], run.events
    chores.assert_the_second_step_read_only_new_tokens(run)


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_llamacpp_in_the_other_wire_formats(box, granite_server, use_server, api):
    use_server("llamacpp", granite_server)
    box.write("db.ini", f"timeout = {chores.TIMEOUT}\n")
    run = chores.Run(box, chores.READ_THE_TIMEOUT, "--mode", "read", "--api", api)
    assert "read" in run.tools and chores.TIMEOUT in run.result["text"], run.events
    chores.assert_the_second_step_read_only_new_tokens(run)
    assert not run.of("notice")  # as a refusal and its retry would leave


def test_ollama(box, use_server):
    with servers.granite_on_ollama(8192) as url:
        use_server("ollama", url)
        chores.ask_for_the_timeout(box)
