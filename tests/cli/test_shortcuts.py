"""`turbodev` with no command: a prompt, -p and -c."""

import json

import pytest
from click.testing import CliRunner

from tests.support.terminal import Terminal
from turbodev.cli import main


def test_a_prompt_opens_the_repl_c_continues_and_p_prints(box, provider):
    provider.play("Fixed.", "Still here.", "Printed.")
    with Terminal(box, "fix the bug") as chat:
        chat.wait("Fixed.")
        assert chat.leave() == 0
    with Terminal(box, "-c", "more") as chat:
        chat.wait("Fixed. > more Still here.")
        assert chat.leave() == 0
    with Terminal(box, "-c", "last", "-p", "--format", "json") as script:
        script.wait(lambda: not script.child.isalive())
    assert json.loads(script.raw)["text"] == "Printed." and "fix the bug" in provider.last.text


def test_with_a_prompt_a_pipe_is_one_attachment(box, provider):
    assert box.run("review this", stdin="one\n/clear\ntwo\n").stdout == "Done.\n"
    assert [seen.last for seen in provider.requests] == ["review this\n\none\n/clear\ntwo\n"]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["sesions", "list"], "Did you mean sessions?"),
        (["Cost"], "Did you mean cost?"),
        (["aks", "why is it slow?"], "Did you mean ask?"),
        (["resme", "-p"], "Did you mean resume?"),
        (["fix", "the", "bug"], "write: turbodev chat fix the bug"),
    ],
)
def test_a_mistyped_command_is_not_sent_to_a_model(provider, words, advice):
    done = CliRunner().invoke(main, words)
    assert done.exit_code == 2 and advice in done.output and not provider.requests
