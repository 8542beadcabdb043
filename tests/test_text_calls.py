"""Tool calls that a model writes as text."""

import pytest

from tests.support.provider import Say, use
from tests.support.tools import results
from turbodev.tools.text_calls import WrittenCall, split_calls

AS_JSON = '{"name": "read", "arguments": {"path": "a.txt"}}'
TAGGED = f"<tool_call>\n{AS_JSON}\n</tool_call>"
READ = WrittenCall("read", {"path": "a.txt"})


def split(text):
    return split_calls(text, lambda name: name == "read")


@pytest.mark.parametrize(
    "written",
    [
        TAGGED,
        f"<tool_call>{AS_JSON}",
        '<tool_call>{"name": "read", "arguments": "{\\"path\\": \\"a.txt\\"}"}</tool_call>',
        "<function=read>\n<parameter=path>\na.txt\n</parameter>\n</function>\n</tool_call>",
        '<function=read>{"path": "a.txt"}</function>',
        '<function_calls>\n<invoke name="read">\n<parameter name="path">a.txt</parameter>\n'
        "</invoke>\n</function_calls>",
        "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a.txt</arg_value>\n</tool_call>",
        f"[TOOL_CALLS][{AS_JSON}]",
        '[TOOL_CALLS]read[ARGS]{"path": "a.txt"}',
        '<|python_tag|>{"name": "read", "parameters": {"path": "a.txt"}}',
    ],
)
def test_each_family_of_models_is_understood(written):
    assert split(written) == ("", [READ])
    prose = "```sh\nls\n```\nLet me look."
    assert split(f"{prose}\n\n{written}\n{written}\n") == (prose, [READ, READ])


def test_bare_json_is_a_call_only_alone_and_for_a_real_tool():
    assert split(f" {AS_JSON}\n") == ("", [READ])
    for text in (
        f"It sent\n{AS_JSON}",
        AS_JSON.replace("read", "Ada"),
        '{"name": "read", "description": "Reads", "parameters": {}}',
    ):
        assert split(text) == (text, [])


@pytest.mark.parametrize(
    "answer",
    [
        f"Qwen writes:\n```xml\n{TAGGED}\n```",
        f"Qwen writes:\n````md\n```\n{TAGGED}",
        f"Qwen writes:\n\n    <tool_call>{AS_JSON}</tool_call>",
        f"Qwen writes `<tool_call>{AS_JSON}</tool_call>`",
        f"> <tool_call>{AS_JSON}</tool_call>",
        f"For example:\n\n{TAGGED}",
        f"A call looks like this:\n{TAGGED}",
        f"{TAGGED}\nThat is the form which the parser expects.",
        "<tool_call> opens a call.",
    ],
)
def test_an_example_in_an_answer_is_no_call(answer):
    assert split(answer) == (answer, [])


def test_a_garbled_call_is_asked_for_again():
    _, (call,) = split('<tool_call>{"name": "read", "arguments": {"path": a.txt}</tool_call>')
    assert call.name == "read" and "again" in call.flaw


def test_a_written_call_runs_under_the_same_permissions(box):
    box.write("a.txt", "soup")
    removal = "<function=Bash>\n<parameter=command>\nrm a.txt\n</parameter>\n</function>"
    shown, refused = results(box, Say(f"Let me look.\n{TAGGED}"), Say(removal), yes=False)
    assert shown == "soup" and "needs approval" in refused and box.read("a.txt") == "soup"
    assert "<tool_call>" not in str(box.provider.last.body["messages"])


def test_a_call_that_is_quoted_from_a_file_does_not_run(box):
    box.write("notes.md", TAGGED)
    assert results(box, use("read", path="notes.md"), Say(f"It says:\n{TAGGED}")) == [TAGGED]
