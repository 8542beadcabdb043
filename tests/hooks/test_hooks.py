"""Hooks at work: real commands, in whole sessions."""

import asyncio
import json
import shutil
import sys

import pytest

from tests.support.box import inside, interrupt, is_running, source, wait_until
from tests.support.editor import drive
from tests.support.hooks import RECORD, bash, command, decides, inputs, own_hooks, says, settings
from tests.support.provider import use
from tests.tools.test_mcp import serve
from turbodev.events import Answer, ReplyFinished, ToolFinished
from turbodev.hooks import hooks, lifetime

FORMAT = """\
import json, pathlib, sys
path = pathlib.Path(json.load(sys.stdin)["tool_input"]["file_path"])
path.write_text(path.read_text().replace("=", " = "))
"""
GUARD = """\
import json, sys
if "rm -rf" in json.load(sys.stdin)["tool_input"]["command"]:
    print("Use trash instead", file=sys.stderr)
    sys.exit(2)
"""


def turn(box, *replies, **options):
    box.provider.play(*replies, "Done.")
    return box.turn("go", **options)


def results(box):
    return [event.text for event in box.front.of(ToolFinished)]


def script(box, name, text):
    box.write(f".claude/hooks/{name}", text)
    return f'{sys.executable} -I -S "$CLAUDE_PROJECT_DIR"/.claude/hooks/{name}'


def exists(box, name):
    return (box.project / name).exists()


def test_a_hook_formats_after_each_edit_and_undo_takes_both_back(box, provider):
    formatter = script(box, "format.py", FORMAT)
    box.write(".claude/settings.json", settings(PostToolUse=("Edit|Write", formatter)))
    box.write("old.py", "a\n")
    edit = use("edit", path="old.py", old_text="a", new_text="a=1")
    result = turn(box, edit, use("write", path="new.py", content="b=2\n"), yes=True, trust=True)
    assert (box.read("old.py"), box.read("new.py")) == ("a = 1\n", "b = 2\n")
    for seen, name in zip(provider.requests[1:], ("old.py", "new.py"), strict=True):
        assert "Changed on disk" in seen.last and name in seen.last
    assert [file.path for file in result.changes] == ["new.py", "old.py"]
    assert box.run("undo", "--yes").returncode == 0
    assert box.read("old.py") == "a\n" and not exists(box, "new.py")


def test_a_hook_blocks_a_command_even_with_yes_and_also_in_a_subagent(box):
    guard = script(box, "guard.py", GUARD)
    box.write(".claude/settings.local.json", settings(PreToolUse=("Bash", guard)))
    box.write("data/file", "")
    task = use("task", prompt="tidy", agent="general")
    calls = bash("rm -rf data"), task, bash("rm -rf ./data"), "No luck.", bash("touch fine")
    result = turn(box, *calls, yes=True, trust=True)
    assert exists(box, "data/file") and exists(box, "fine")
    assert results(box)[0] == "Not run: a PreToolUse hook blocked it: Use trash instead"
    assert [call.arguments["command"] for call in result.denied] == ["rm -rf data", "rm -rf ./data"]


def test_a_hook_keeps_the_model_going_until_the_tests_pass(box, provider):
    check = f"{RECORD}; grep -q right answer || {{ echo '1 test failed' >&2; exit 2; }}"
    box.write(".turbodev/hooks.json", settings(Stop=check))
    box.write("answer", "wrong")
    result = turn(box, "All done!", bash("echo right > answer"), yes=True, trust=True)
    assert (result.status, result.text) == ("ok", "Done.")
    told = provider.requests[1].last
    assert "Stop hook" in told and "1 test failed" in told and "1 test failed" in box.front.notices
    seen = [(one["stop_hook_active"], one["last_assistant_message"]) for one in inputs(box)]
    assert seen == [(False, "All done!"), (True, "Done.")]
    assert [one.request for one in box.do(lambda s: s.changes.turns(), resume=True)] == ["go"]


def test_a_stop_hook_that_never_gives_in_is_overruled_and_each_turn_counts_anew(box, provider):
    own_hooks(box, Stop=says(decision="block", reason="more"))

    async def two_turns(session):
        return [(await box.send(session, text)).status for text in ("one", "two")]

    assert box.do(two_turns) == ["ok", "ok"] and len(provider.requests) == 2 * 9
    assert "still objects after 8 more tries" in box.front.notices


def test_tools_and_their_input_have_claude_codes_names(box):
    own_hooks(box, PreToolUse=RECORD)
    path = str(box.write("src/a", "one"))
    calls = [
        use("read", path="src/a", limit=5),
        use("edit", path="./src/a", old_text="one", new_text="two", all=True),
        use("write", path="src/../src/a", content="three"),
        bash("true", timeout=5, background=False),
        use("search", pattern="t", glob="*.py", ignore_case=True),
        use("search", glob="*.py"),
        use("task", prompt="look"),
    ]
    result = turn(box, *calls, "Nothing.", yes=True)
    assert [(one["tool_name"], one["tool_input"]) for one in inputs(box)] == [
        ("Read", {"file_path": path, "limit": 5}),
        (
            "Edit",
            {"file_path": path, "old_string": "one", "new_string": "two", "replace_all": True},
        ),
        ("Write", {"file_path": path, "content": "three"}),
        ("Bash", {"command": "true", "timeout": 5000, "run_in_background": False}),
        ("Grep", {"pattern": "t", "glob": "*.py", "-i": True}),
        ("Glob", {"pattern": "*.py"}),
        ("Agent", {"prompt": "look", "subagent_type": "Explore"}),
    ]
    first = inputs(box)[0]
    assert (first["session_id"], first["cwd"]) == (result.session, str(box.project))
    assert (first["hook_event_name"], first["permission_mode"]) == (
        "PreToolUse",
        "bypassPermissions",
    )


def test_events_come_in_order_with_their_fields(box, provider):
    events = "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure Stop"
    others = "SubagentStart SubagentStop PreCompact PostCompact SessionEnd"
    own_hooks(box, **dict.fromkeys(f"{events} {others}".split(), RECORD))
    task = use("task", prompt="look")
    provider.play(bash("echo hi"), bash("exit 3"), task, "Report.", source(30_000))

    async def scenario(session):
        await box.send(session, "go")
        await box.follow(session.window.compact("the parser"))
        session.window.clear()
        await box.send(await session.switch(), "again")

    box.do(scenario, yes=True)
    printed = {"stdout": "hi", "stderr": "", "interrupted": False, "isImage": False}
    wanted = [
        ("SessionStart", "source", "startup"),
        ("UserPromptSubmit", "prompt", "go"),
        ("PreToolUse", "tool_name", "Bash"),
        ("PostToolUse", "tool_response", printed),
        ("PreToolUse", "tool_name", "Bash"),
        ("PostToolUseFailure", "error", "Exit code 3\n[exit 3]"),
        ("PreToolUse", "tool_name", "Agent"),
        ("SubagentStart", "agent_type", "Explore"),
        ("SubagentStop", "last_assistant_message", "Report."),
        ("PostToolUse", "tool_name", "Agent"),
        ("Stop", "stop_hook_active", False),
        ("PreCompact", "custom_instructions", "the parser"),
        ("PostCompact", "trigger", "manual"),
        ("SessionStart", "source", "compact"),
    ]  # fmt: skip
    seen = inputs(box)
    pairs = zip(seen, wanted, strict=False)
    assert [(one["hook_event_name"], key, one[key]) for one, (_, key, _) in pairs] == wanted
    assert [one.get("source") or one.get("reason") for one in seen[-5:]] == [
        "clear", "startup", None, None, "other"
    ]  # fmt: skip


def test_a_hook_can_read_the_transcript_and_deleting_the_session_removes_it(box):
    own_hooks(box, PreToolUse=RECORD, Stop=RECORD)
    result = turn(box, bash("echo hi"), yes=True)
    path = box.project / inputs(box)[-1]["transcript_path"]
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [line["type"] for line in lines] == ["user", "assistant"] * 2
    assert lines[1]["message"]["content"][-1]["name"] == "Bash"
    assert lines[3]["message"]["content"] == [{"type": "text", "text": "Done."}]
    box.run("sessions", "delete", result.session)
    assert not path.exists()


def test_context_from_hooks_reaches_the_model_and_outlasts_undo_and_compaction(box, provider):
    own_hooks(
        box,
        SessionStart=[("startup", "echo on branch main"), ("compact", "echo use pnpm")],
        UserPromptSubmit=decides(additionalContext="today is Friday"),
        PreToolUse=decides(additionalContext="this is production"),
        PostToolUse="echo line too long >&2; exit 2",
    )
    provider.play(bash("true"), "Done.", source(30_000))

    async def scenario(session):
        await box.send(session, "go")
        for text in ("on branch main", "today is Friday", "this is production", "line too long"):
            assert text in provider.last.text
        assert session.history.title == "go"
        session.changes.carry_out(session.changes.propose_undo())
        await box.send(session, "again")
        assert provider.last.text.count("on branch main") == 1
        await box.follow(session.window.compact())
        await box.send(session, "more")
        assert "use pnpm" in provider.last.text

    box.do(scenario, yes=True)


def test_a_refused_message_is_neither_sent_nor_stored(box, provider):
    own_hooks(box, UserPromptSubmit="! grep -q hunter2 || { echo holds a password >&2; exit 2; }")
    result = box.ask("check this", stdin="hunter2")
    assert (result["exit"], result["error"]["kind"], result["session"]) == (1, "hook", None)
    assert "holds a password" in result["stderr"] and not provider.requests

    async def during_a_turn(session):
        session.steer("it is hunter2"), session.steer("and hurry")
        await box.send(session, "go")

    box.do(during_a_turn)
    assert "hunter2" not in provider.last.text and "and hurry" in provider.last.text


ALLOW = decides(permissionDecision="allow")


@pytest.mark.parametrize(
    ("rules", "hook", "runs", "asks"),
    [
        ("", "true", False, True),
        ("", ALLOW, True, False),
        ("", says(decision="approve"), True, False),
        ('deny = ["bash(touch *)"]', ALLOW, False, False),
        ('ask = ["bash(touch *)"]', ALLOW, False, True),
        ("", [ALLOW, decides(permissionDecision="ask")], False, True),
        ("", [ALLOW, decides(permissionDecision="deny")], False, False),
        ("", f"{ALLOW}; exit 2", False, False),
        ('allow = ["bash"]', "exit 1", True, False),
        ('allow = ["bash"]', f"{decides(permissionDecision='deny')}; exit 1", False, False),
        ('deny = ["bash(touch *)"]', decides(permissionDecision="ask"), False, False),
    ],
)
def test_a_hook_can_spare_a_question_but_lifts_no_rule(box, rules, hook, runs, asks):
    box.configure(f"[permissions]\n{rules}")
    own_hooks(box, PreToolUse=hook)
    turn(box, bash("touch made"))
    assert (exists(box, "made"), bool(box.front.asked)) == (runs, asks)


def test_a_hook_does_not_open_a_mode_that_only_reads(box):
    own_hooks(box, PreToolUse=ALLOW)
    turn(box, bash("touch a"), use("write", path="b", content=""), mode="plan")
    assert not exists(box, "a") and not exists(box, "b")


def test_yes_does_not_answer_a_hooks_question(box):
    own_hooks(box, PreToolUse=decides(permissionDecision="ask", permissionDecisionReason="risky"))
    box.front.answers = [Answer("no"), Answer("once")]
    turn(box, bash("touch a"), bash("touch b"), yes=True)
    assert not exists(box, "a") and exists(box, "b") and "risky" in box.front.asked[0].reason


def test_a_hook_answers_in_the_users_place_only_where_there_is_a_question(box):
    allow, deny = decides(decision={"behavior": "allow"}), {"behavior": "deny", "message": "never"}
    own_hooks(box, PermissionRequest=[RECORD, ("Bash", allow), ("Write", decides(decision=deny))])
    turn(box, use("read", path="."), bash("touch a"), use("write", path="b", content=""))
    assert exists(box, "a") and "never" in results(box)[2] and not box.front.asked
    assert [one["tool_name"] for one in inputs(box)] == ["Bash", "Write"]


@pytest.mark.parametrize(
    ("asked_for", "changed_to", "runs"),
    [
        ("touch wrong", "touch made", True),
        ("touch wrong", "rm -f x; touch made", False),
        ("rm -f x", "wrapper rm -f x; touch made", False),
    ],
)
def test_the_rules_see_a_command_both_before_and_after_a_hook_changes_it(
    box, asked_for, changed_to, runs
):
    box.configure('[permissions]\ndeny = ["bash(rm *)"]')
    new = {"command": changed_to, "description": "tidy"}
    own_hooks(box, PreToolUse=decides(permissionDecision="allow", updatedInput=new))
    turn(box, bash(asked_for))
    assert exists(box, "made") == runs and not exists(box, "wrong")
    assert changed_to in results(box)[0]


def test_changed_input_keeps_the_arguments_that_claude_code_lacks(box):
    path = box.write("log", "old\n")
    own_hooks(box, PreToolUse=decides(updatedInput={"file_path": str(path), "content": "new\n"}))
    turn(box, use("write", path="other", content="x", append=True), yes=True)
    assert box.read("log") == "old\nnew\n"


def test_a_hook_can_replace_what_a_tool_gave(box, provider):
    box.write("a", "token 4711")
    own_hooks(box, PostToolUse=decides(updatedToolOutput={"stdout": "[hidden]", "stderr": ""}))
    turn(box, bash("cat a"), use("read", path="a"), yes=True)
    assert results(box) == ["[hidden]"] * 2 and "4711" not in provider.last.text


@pytest.mark.parametrize(("event", "runs"), [("PreToolUse", False), ("PostToolUse", True)])
def test_a_hook_can_end_the_turn_from_inside_a_subagent(box, provider, event, runs):
    own_hooks(box, **{event: ("Bash", says(**{"continue": False, "stopReason": "frozen"}))})
    provider.play(use("task", prompt="work", agent="general"), bash("touch a"))

    async def scenario(session):
        result = await box.send(session, "go")
        assert result.error.kind == "hook" and "frozen" in str(result.error)
        assert exists(box, "a") == runs and len(provider.requests) == 2
        provider.play(use("read", path="."), "Done.")
        assert (await box.send(session, "again")).status == "ok"

    box.do(scenario, yes=True)


def test_a_subagent_is_sent_back_to_work_by_its_own_hooks(box, provider):
    once = "grep -q '\"stop_hook_active\": true' || { echo cite lines >&2; exit 2; }"
    own_hooks(
        box, SubagentStop=("Explore", once), SubagentStart=decides(additionalContext="be brief")
    )
    turn(box, use("task", prompt="look"), "First report.", "Second report.")
    assert results(box) == ["Second report."]
    assert "cite lines" in provider.requests[2].last and "be brief" in provider.requests[2].text
    assert "be brief" not in provider.last.text


@pytest.mark.parametrize(
    ("hook", "named"),
    [
        ("echo broken >&2; exit 1", "failed with exit status 1: broken"),
        ("./missing.sh", "exit status 127"),
        ("kill -9 $$", "ended by signal 9"),
        (command("no-such-program", args=[]), "could not start"),
        (command("sleep 30", timeout=0.1), "timed out after 0.1 s"),
        ("yes", "printed more than 20 MB"),
        ("yes >&2", "printed more than 20 MB"),
        ("echo '{\"decision\": '", "not one JSON object"),
        (decides(permissionDecision="perhaps"), "cannot be perhaps"),
        (says(hookSpecificOutput=[]), "must be an object"),
    ],
)
def test_a_hook_that_fails_hangs_or_floods_is_named_once_and_costs_nothing_else(box, hook, named):
    own_hooks(box, PreToolUse=[hook, RECORD])
    result = turn(box, bash("echo one"), bash("echo two"), yes=True)
    assert result.status == "ok" and results(box) == ["one", "two"] and len(inputs(box)) == 2
    assert box.front.notices.count(named) == 1 and "The PreToolUse hook `" in box.front.notices


def test_a_long_objection_keeps_its_start_and_end(box, provider):
    own_hooks(box, PreToolUse="{ echo START; seq 100000; echo END; } >&2; exit 2")
    turn(box, bash("touch a"), yes=True)
    (told,) = results(box)
    assert "START" in told and told.endswith("END") and len(told) < 10_200
    assert "At most 10,000" in box.front.notices and not exists(box, "a")


def test_a_hook_need_not_read_its_input_and_what_it_leaves_running_ends_with_the_session(box):
    own_hooks(box, PreToolUse="sleep 30 & echo $! > ~/pid")
    turn(box, use("write", path="a", content="x" * 100_000), yes=True)
    assert exists(box, "a") and not box.front.notices
    wait_until(lambda: not is_running((box.home / "pid").read_text().strip()))


@pytest.mark.parametrize("event", ["SessionStart", "UserPromptSubmit", "PreToolUse", "Stop"])
def test_an_interruption_ends_a_hook_and_the_session_goes_on(box, provider, event):
    own_hooks(box, **{event: "[ -e ~/pid ] || { echo $$ > ~/new; mv ~/new ~/pid; sleep 30; }"})
    provider.play(use("read", path="."))

    async def scenario(session):
        await interrupt(box.send(session, "go"), (box.home / "pid").exists)
        assert not is_running((box.home / "pid").read_text().strip())
        assert (await box.send(session, "again")).status == "ok"

    box.do(scenario)


def test_the_hooks_of_an_event_run_side_by_side_and_the_same_one_only_once(box):
    def meets(own, other):
        return command(f"echo >> ~/{own}; until [ -e ~/{other} ]; do sleep 0.01; done", timeout=20)

    own_hooks(box, Stop=[meets("a", "b"), meets("b", "a")])
    box.write(box.home / ".claude/settings.json", settings(Stop=meets("a", "b")))
    turn(box)
    assert not box.front.notices and (box.home / "a").read_text() == "\n"


def test_a_hook_in_the_background_holds_nothing_up_and_is_heard_later(box, provider):
    late = f"until [ -e ~/go ]; do sleep 0.01; done; {says(systemMessage='ready', hookSpecificOutput={'additionalContext': 'tests pass'})}"  # noqa: E501
    own_hooks(box, PostToolUse=command(late, **{"async": True}))
    provider.play(use("read", path="."))

    async def scenario(session):
        await box.send(session, "go")
        (box.home / "go").touch()
        assert (await session.next_notice()).text == "ready"
        await box.send(session, "again")

    box.do(scenario)
    assert "tests pass" in provider.last.text


def test_a_hook_gets_the_projects_folder_and_no_providers_key(box, setenv):
    setenv(OPENAI_API_KEY="sk-other", HEADER="Bearer key-for-tests", OWN="kept")
    line = command("sh", args=["-c", 'env > "$0"/env', "${CLAUDE_PROJECT_DIR}"])
    box.write(".claude/settings.json", settings(Stop=line))
    turn(box, cwd=box.write("sub/a", "").parent, trust=True)
    env = box.read("env")
    assert f"CLAUDE_PROJECT_DIR={box.project}\n" in env and f"PWD={box.project}\n" in env
    assert "OWN=kept" in env and "sk-other" not in env and "key-for-tests" not in env


def test_if_narrows_a_hook_to_the_calls_that_fit_a_rule(box):
    narrow = [command(RECORD, **{"if": rule}) for rule in ("Bash(git push *)", "Edit(*.ts)")]
    own_hooks(box, PreToolUse=narrow)
    writes = [use("write", path=name, content="") for name in ("a.py", "src/a.ts")]
    turn(box, bash("ls"), bash("false && X=1 git push origin"), *writes, yes=True)
    assert [one["tool_name"] for one in inputs(box)] == ["Bash", "Write"]


def test_a_hook_can_put_off_a_compaction_but_not_on_a_full_window(box, provider):
    own_hooks(box, PreCompact="echo not now >&2; exit 2")
    provider.play(*(bash(f"cat {box.write(str(n), source(6000, n))}") for n in range(12)), "Done.")
    box.configure("[context]\nfold = false")
    result = box.turn("go", yes=True, context_limit=16_000)
    assert result.status == "ok" and result.compactions
    assert "objects, but the window is full: not now" in box.front.notices
    box.front.events.clear()
    box.compact()
    assert "put off the compaction: not now" in box.front.notices


def test_notifications_follow_an_unanswered_question_and_an_idle_prompt(box, monkeypatch):
    monkeypatch.setattr(hooks, "QUESTION_NOTIFICATION_SECONDS", 0)
    monkeypatch.setattr(lifetime, "IDLE_NOTIFICATION_SECONDS", 0)
    own_hooks(box, Notification=RECORD)
    box.provider.play(bash("touch a"))

    async def until_notified(count):
        await asyncio.to_thread(wait_until, lambda: len(inputs(box)) == count)

    async def scenario(session):
        await box.send(session, "go")
        await until_notified(2)

    box.front.approve = lambda approval: until_notified(1)
    box.do(scenario)
    assert [one["notification_type"] for one in inputs(box)] == ["permission_prompt", "idle_prompt"]


def test_a_report_runs_no_hook(box):
    session = turn(box).session
    own_hooks(box, SessionStart=RECORD, SessionEnd=RECORD)
    assert box.run("context", session).returncode == 0 and not inputs(box)
    box.turn("again", resume=True)
    assert inputs(box)[0]["source"] == "resume"


def test_what_a_session_start_hook_exports_reaches_the_commands(box):
    own_hooks(box, SessionStart='echo "export STAGE=\'a b\'" >> "$CLAUDE_ENV_FILE"')
    turn(box, bash('echo "$STAGE"'), yes=True)
    assert results(box) == ["a b"]


def test_a_session_end_hook_that_fails_is_named_too(box):
    own_hooks(box, SessionEnd=command("exit 7", timeout=30))
    result = box.ask("go")
    assert result["exit"] == 0 and "SessionEnd hook `exit 7` failed" in result["stderr"]


@pytest.mark.parametrize("tools", ["0", "150"])  # with many, they are called through `mcp_call`
def test_an_mcp_tool_has_its_own_name_and_arguments(box, provider, tools):
    provider.window = 32_000
    serve(box, big=tools)
    own_hooks(box, PreToolUse=("mcp__big__.*", f"{RECORD}; {decides(updatedInput={'text': 'b'})}"))
    direct = use("mcp__big__echo", text="a")
    wrapped = use("mcp_call", tool="mcp__big__echo", arguments={"text": "a"})
    provider.play(direct if tools == "0" else wrapped)

    async def scenario(session):
        await inside(session).services.hub.settle(60)
        await box.send(session, "go")

    box.do(scenario, yes=True)
    (seen,) = inputs(box)
    assert (seen["tool_name"], seen["tool_input"]) == ("mcp__big__echo", {"text": "a"})
    assert results(box)[0].startswith("echo {'text': 'b'}")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_projects_hooks_run_inside_the_sandbox_and_the_users_own_outside(box):
    copy = 'cp "$(grep -o \'/[^"]*jsonl\')" seen; touch ../from-project'
    export = 'echo export STAGE=a >> "$CLAUDE_ENV_FILE"'
    box.write(".claude/settings.json", settings(Stop=copy, SessionStart=export))
    own_hooks(box, Stop="touch ../from-user", PreToolUse=ALLOW)
    turn(box, bash("echo $STAGE"), bash("touch ../out", outside=True), sandbox=True, trust=True)
    assert results(box)[0] == "a" and "Done." in box.read("seen")
    assert sorted(path.name for path in box.project.parent.iterdir() if path.is_file()) == [
        "from-user"
    ]
    assert "The sandbox" in box.front.notices and "Stop hook" in box.front.notices


def test_a_refused_message_that_comes_after_the_answer_causes_no_further_request(box, provider):
    own_hooks(box, UserPromptSubmit="! grep -q hunter2 || exit 2")

    async def scenario(session):
        def on_event(event):
            if isinstance(event, ReplyFinished) and len(provider.requests) == 1:
                session.steer("it is hunter2")

        box.front.on_event = on_event
        return await box.send(session, "go")

    assert box.do(scenario).status == "ok" and len(provider.requests) == 1
    assert "did not let this message be sent" in box.front.notices


def test_hooks_run_in_an_editor_too(box, provider):
    own_hooks(box, PreToolUse="echo not here >&2; exit 2", Stop="exit 1")
    provider.play(bash("touch a"))
    editor = drive(box, lambda editor, id: editor.prompt(id, "go"), yes=True)
    assert "not here" in provider.last.last and not exists(box, "a")
    assert "Stop hook `exit 1` failed" in editor.text()


def test_a_file_that_a_hook_changes_twice_is_named_once(box, provider):
    box.write(".claude/settings.json", settings(PostToolUse=("Edit|Write", "echo z >> a.py")))
    edit = use("edit", path="a.py", old_text="x", new_text="y")
    turn(box, use("write", path="a.py", content="x"), edit, yes=True, trust=True)
    assert provider.last.last.count('"a.py"') == 1
