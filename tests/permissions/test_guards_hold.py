"""A guard of the user's never lapses unseen."""

import shutil

import pytest

from tests.support.provider import use
from turbodev.workspace.ignore import Ignores
from turbodev.workspace.project import Workspace


@pytest.mark.parametrize(
    "line",
    [
        "tools/r? a",
        "tools/[r]m a",
        "t*/r* a",
        "tools/r{m,m} a",
        "cd tools && ./r? a",
        "sudo tools/r? a",
        "tools/en? tools/r? a",
        "bash -c 'tools/r? a'",
        "for name in a; do tools/r? $name; done",
    ],
)
def test_a_wildcard_in_a_programs_name_does_not_hide_it_from_a_deny_rule(box, judge, line):
    box.write("tools/rm", "")
    box.write("tools/env", "")
    assert judge(line, yes=True, deny=["bash(rm *)"]).answer == "deny"


def test_a_wildcard_in_a_programs_name_does_not_hide_the_files_that_it_changes(box, judge):
    box.write("tools/rm", "")
    assert judge("tools/r? locked/a", yes=True, deny=["edit(locked/**)"]).answer == "deny"


@pytest.mark.parametrize("line", ["tools/l? a", "ls tools/r?", "'tools/r?' a"])
def test_a_wildcard_that_runs_no_denied_program_is_not_denied(box, judge, line):
    box.write("tools/rm", "")
    box.write("tools/ls", "")
    assert judge(line, yes=True, deny=["bash(rm *)"]).answer == "allow"


@pytest.mark.parametrize(
    "text",
    [
        '{"permissions": {"deny": ["Bash(rm *)",], "allow": ["Bash"], "ask": ["Edit"]}}',
        '{"permissions": {"deny": ["Bash(rm *)", "allow": ["Bash"], "ask": ["Edit"',
        '{"permissions": {"allow": ["Bash"] "ask": ["Edit"], "deny": [\n'
        '// "Bash(ls *)" [old]\n"Bash(rm\\u0020*)"]}}',
        '{"model": "a,\n"permissions": {"deny": ["Bash(rm *)"], "ask": ["Edit"]}}',
    ],
)
def test_broken_claude_settings_keep_their_deny_and_ask_rules_and_allow_nothing(box, text):
    box.write(".claude/settings.json", text)
    workspace = Workspace(box.project, True, ())
    rules = workspace.imported_rules
    assert (rules.deny, rules.ask, rules.allow) == (["bash(rm *)"], ["edit"], [])
    assert "2 deny or ask rules" in " ".join(workspace.reader.problems)


def test_a_script_is_told_of_broken_settings_and_their_deny_rule_holds(box, provider):
    box.write(".claude/settings.json", '{"permissions": {"deny": ["Bash(rm:*)",]}}')
    kept = box.write("kept", "")
    provider.play(use("bash", command=f"{shutil.which('rm')[:-1]}? kept"))
    result = box.ask("go", "--yes")
    assert kept.exists() and len(result["denied"]) == 1
    assert result["stderr"].count("settings.json:1: not valid JSON") == 1


def test_a_broken_codex_rule_does_not_lift_the_others(box):
    box.write(
        ".codex/rules/a.rules",
        'prefix_rule(pattern=["ls"])\n'
        'prefix_rule(pattern=["mv", decision="prompt")\n'
        'prefix_rule(\n    pattern=["rm"],\n    decision="forbidden",\n)\n',
    )
    workspace = Workspace(box.project, True, ())
    assert (workspace.imported_rules.deny, workspace.imported_rules.allow) == (["bash(rm *)"], [])
    assert "a.rules:2: not valid Starlark" in workspace.reader.problems[0]


def test_an_ignore_file_over_the_limit_says_from_which_line_it_hides_nothing(box):
    filler = "#" * (1024 * 1024 - len("first\n\nla"))
    box.write(".turbodevignore", f"first\n{filler}\nlast\n")
    ignores = Ignores(box.project)
    assert ignores.hides(box.project / "first") and not ignores.hides(box.project / "la")
    (problem,) = ignores.problems
    assert ".turbodevignore:3: the file is over 1 MB" in problem
