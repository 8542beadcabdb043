"""Commands end, read nothing, and see no keys."""

import shutil

import pytest

from tests.support.box import is_running
from tests.support.provider import use
from tests.test_files import call


def test_a_child_that_holds_the_pipe_does_not_hold_the_call(box):
    said = call(box, "bash", command="sleep 300 & echo $!")
    assert not is_running(int(said))  # it ended with turbodev


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid")
def test_nor_does_one_in_a_session_of_its_own(box):
    wait = "for n in $(seq 600); do [ -e stop ] && break; sleep 0.1; done; touch ended"
    assert call(box, "bash", command=f"setsid sh -c '{wait}' & echo ok") == "ok"
    assert not (box.project / "ended").exists()
    box.write("stop", "")


def test_a_timeout_ends_a_group_that_ignores_term(box):
    said = call(box, "bash", command="trap '' TERM; sleep 300 & echo $!; wait", timeout=1)
    pid, outcome = said.split("\n")
    assert outcome == "[timed out after 1 s]" and not is_running(int(pid))


@pytest.mark.parametrize(
    "command",
    [
        "cat; exit 1",
        "read answer < /dev/tty",
        "git init -q r; cd r; git -c user.name=a -c user.email=a@b.c commit --allow-empty",
    ],
)
def test_a_command_that_wants_input_ends_at_once(box, command):
    assert call(box, "bash", command=command).endswith("[exit 1]")


def test_commands_get_no_provider_keys(box, setenv):
    setenv(OPENAI_API_KEY="sk-other", COPY="Bearer key-for-tests", KEPT="yes")
    said = call(box, "bash", command="env")
    assert "KEPT=yes" in said and "sk-other" not in said and "key-for-tests" not in said


def test_a_background_command_logs_to_a_file_and_ends_with_turbodev(box, provider):
    provider.play(
        use("bash", command="echo serving; touch up; sleep 300", background=True),
        use("bash", command="until [ -e up ]; do sleep 0.01; done"),
        lambda seen: use("read", path=seen.messages[3]["content"].split()[-1]),
    )
    box.turn("go", allow=("bash",))
    assert provider.last.last == "serving\n"
    assert not is_running(int(provider.last.messages[3]["content"].split()[3].strip(".")))


def test_output_past_the_limit_keeps_both_ends(box, provider):
    provider.play(
        use("bash", command="echo first; yes 0123456789 | head -c 60000000; echo; echo last"),
        use("recall", query="was not kept"),
    )
    box.turn("go", yes=True)
    clipped = provider.served()[1].last
    assert clipped.startswith("first") and clipped.endswith("last")
    assert "39.0 MB of output was not kept" in provider.last.last
