"""The REPL in a real pty, seen through a screen emulator."""

import re
import sys

import pytest

from tests.support.box import is_running, source, wait_until
from tests.support.provider import SMALL_MODEL, Say, use
from tests.support.terminal import CTRL_C, DOWN, ENTER, ESC, SHIFT_TAB, UP, Terminal
from tests.test_ask import a_bug_to_fix
from tests.test_mcp import serve
from tests.test_window import grow
from tests.test_workspace import SKILL
from turbodev import figures

TURN = " · turn"
LONG = "".join(
    f"Row {n} of a reply, with some more words after it.\n" + "\n" * (n % 9 == 0)
    for n in range(120)
)


@pytest.fixture
def chat(box):
    with Terminal(box, "chat") as terminal:
        terminal.idle()
        yield terminal


def test_a_bug_fix_with_approvals_then_diff_undo_and_resume(box, provider):
    a_bug_to_fix(box)
    with Terminal(box) as chat:
        chat.idle()
        assert re.fullmatch(
            r"edit · claude-test · ░{10} \d\.\d\dK/128K 1% · \$0\.0000", chat.toolbar
        )
        chat.say("fix add")
        chat.wait("Allow this?")
        assert chat.colour_of("+    return a + b") == "green" and b"\a" in chat.raw
        chat.answer("y")
        chat.wait("check.py")
        chat.answer("a")
        chat.wait("Fixed: all good.")
        chat.idle()
        chat.wait(lambda: chat.toolbar.endswith(figures.money(provider.bill)))
        chat.say("/permissions", "check.py) saved")
        chat.say("/diff", "return a - b")
        assert chat.leave() == 0 and "turbodev resume" in chat.text
    with Terminal(box, "resume", "--last") as chat:
        chat.idle()
        assert "Fixed: all good." in chat.text and chat.toolbar.endswith(
            figures.money(provider.bill)
        )
        chat.say("/undo", "Restored calc.py")
        assert "a - b" in box.read("calc.py") and chat.toolbar.endswith(
            figures.money(provider.bill)
        )
        chat.say("hi", TURN)
        assert "fix add" not in provider.last.text


def test_rewind_asks_before_it_overwrites_the_users_work(box, provider, chat):
    for name in "ab":
        provider.play(use("write", path=name, content="agent"), "Done.")
        chat.say(f"write {name}")
        if name == "a":
            chat.answer("e")
        chat.wait(lambda: chat.text.count(TURN) == "ab".index(name) + 1)  # noqa: B023
    box.write("a", "mine")
    chat.say("/rewind")
    chat.wait("which message")
    chat.type(DOWN + ENTER)
    chat.answer("k", "other changes")
    chat.wait("Kept a")
    assert box.read("a") == "mine" and not (box.project / "b").exists()


def test_refusing_with_a_reason(provider, chat):
    provider.play(use("bash", command="rm -rf build \x1b[8m; rm -rf ~"))
    chat.say("go")
    chat.wait("rm -rf build \\x1b[8m; rm -rf ~")
    chat.answer("n")
    chat.say("use make clean", TURN)
    assert "use make clean" in provider.last.last


def test_keys_typed_ahead_never_answer_and_become_a_queued_message(box, provider, chat):
    provider.play(Say("Let me see.", [("bash", {"command": "touch ran"})], piece=1, pause=0.03))
    chat.say("go")
    while "touch ran" not in chat.text:
        chat.type("y")
        chat.pump(0.005)
    chat.type("yyy also this" + ENTER)
    chat.answer("n")
    chat.say("", TURN)
    assert not (box.project / "ran").exists()
    assert provider.last.last.endswith("yyy also this") and len(provider.requests) == 2


def test_the_gauge_goes_green_yellow_red_then_compacts(box, provider):
    provider.window = 20_000
    with Terminal(box, "chat") as chat:
        chat.idle()
        colours = []
        while "Compacted:" not in chat.text:
            provider.play(source(9000, len(colours)))
            chat.say("more", TURN)
            colours.append(chat.colour_of("/20.0K"))
        assert list(dict.fromkeys(colours)) == ["green", "brown", "red"] and colours[-1] == "green"
        assert chat.text.count("It compacts by itself") == 1
        assert re.search(r"Compacted: 1\d\.\dK → \d\.\d\dK, \$0\.0", chat.text)


def test_the_toolbar_never_goes_missing_and_each_line_is_there_once(provider, chat):
    provider.play(Say(LONG + "```python\n" + source(2000) + "```", piece=25, pause=0.006))
    chat.say("go")
    gauges = []
    while TURN not in chat.text:
        chat.pump(0.004)
        assert "/128K" in chat.toolbar, chat.text
        gauges.append(chat.toolbar)
    assert len(set(gauges)) > 5
    assert all(
        chat.text.count(line.strip()) == 1 for line in (LONG + source(2000)).split("\n") if line
    )


def test_resizing_duplicates_nothing(provider, chat):
    provider.play(Say(LONG, piece=25, pause=0.015))
    chat.say("go")
    for n, columns in enumerate([60, 200, 45, 120, 70, 100, 50, 90, 55, 40]):
        chat.wait(f"Row {n * 10} ")
        chat.resize(columns)
    chat.wait("turn $")
    chat.idle()
    assert [int(n) for n in re.findall(r"Row (\d+) ", chat.text)] == list(range(120))
    assert re.fullmatch(r"[█░]{10} \S+/128K \d+% · \$\S+", chat.toolbar)


def test_a_paste_is_one_message(provider, chat):
    pasted = "\n".join(["/clear", *(f"  line {n}" for n in range(197)), "!touch x", "/exit"])
    chat.type("\x1b[200~" + pasted.replace("\n", "\r") + "\x1b[201~")
    chat.say("", TURN)
    assert [seen.last for seen in provider.requests] == [pasted]


@pytest.mark.parametrize("key", [ESC, CTRL_C])
def test_cancelling_a_reply_and_a_command(box, provider, key):
    provider.play(Say("Half of it", piece=4, stall_after=1))
    provider.play(use("bash", command="sleep 60 & echo $! > pid; echo working-$((1+1)); wait"))
    with Terminal(box, "chat", "--yes", "go") as chat:
        chat.wait("Half")
        chat.type(key)
        chat.wait("Interrupted.")
        chat.wait(lambda: "~$" in chat.toolbar)
        chat.say("run")
        chat.wait("working-2")
        chat.type(key)
        chat.wait("· interrupted")
        assert not is_running(int(box.read("pid")))
        chat.say("hi", "Done.")


def test_cancelling_a_summary_and_an_mcp_call(box, provider):
    grow(box, 3000)
    serve(box, s="0 noisy")
    provider.summary = Say("Stuck", stall_after=1)
    provider.play(use("mcp__s__hang"), use("mcp__s__echo"))
    with Terminal(box, "resume", "--last", "--yes") as chat:
        chat.idle()
        chat.say("/compact")
        chat.wait(provider.stalled.is_set)
        chat.type(CTRL_C)
        chat.idle()
        chat.say("go")
        chat.wait((box.project / "hanging").exists)
        chat.type(CTRL_C)
        chat.wait("· interrupted")
        chat.say("again", "Done.")
        assert "Answer 1:" in provider.last.text and provider.last.last == "echo {}"
        assert (box.project / "cancelled").exists() and "NOISE" not in chat.text
        chat.say("/mcp off s", "0.00K off")


def test_a_command_does_not_take_the_users_keys(box, provider):
    provider.play(
        use("bash", command="cat; read x < /dev/tty; until [ -e go ]; do sleep 0.02; done")
    )
    with Terminal(box, "chat", "--yes", "go") as chat:
        chat.wait("· bash")
        chat.type("my next words")
        chat.wait("> my next words")
        box.write("go", "")
        chat.wait(TURN)
        assert "my next words" not in provider.last.text


def test_escape_codes_never_reach_the_terminal(box, provider):
    evil = "a\x1b]0;TITLE\x07b\x1b[2Jc\x9b31md &#27;[5m \x1bPq "
    evil += "[red]Vec<T>[/] [x](http://e\x1b.com) 宽字符"
    box.write("evil\x1b[5m", evil)
    provider.play(
        Say(
            evil,
            [
                ("bash", {"command": "cat evil*; exit 1"}),
                ("write", {"path": "\x1b[5m", "content": evil}),
            ],
            piece=1,
            deltas=[{"reasoning": evil}],
        )
    )
    with Terminal(box, "chat", "--yes", "go") as chat:
        chat.wait(TURN)
        chat.say("!cat evil*", "宽字符")
        chat.say("/context", "Hint")
        chat.say("/diff", "not covered")
    assert not re.search(rb"\x1b\]|\x1b\[2J|\x1b\[5m|\x1bP|\xc2\x9b|\x07", chat.raw)
    assert "[red]Vec<T>[/]" in chat.text


@pytest.mark.parametrize("columns", [40, 200])
def test_every_report_fits_and_no_color_is_respected(box, provider, columns):
    box.write(".turbodev/skills/ship/SKILL.md", SKILL)
    provider.play(
        "宽字符" * 60 + "\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```python\nimport os\n```"
    )
    with Terminal(box, "chat", "hi", columns=columns, NO_COLOR="1") as chat:
        chat.wait("turn $")
        assert chat.text.count("宽") == 60
        for command, shown in [
            ("/help", "Shift-Tab"),
            ("/context", "Available space"),
            ("/cost", "total"),
            ("/skills", "/ship"),
        ]:
            chat.say(command, shown)
        assert "/128K" in chat.toolbar
    codes = {code for run in re.findall(rb"\x1b\[([\d;]*)m", chat.raw) for code in run.split(b";")}
    assert codes <= {b"", b"0", b"1", b"2", b"3", b"4", b"7"}


def test_a_dumb_terminal_gets_no_escape_codes(box, provider):
    provider.play(use("write", path="a", content="x"), "**Written**")
    with Terminal(box, "chat", TERM="dumb") as chat:
        chat.wait("/128K")
        chat.say("go")
        chat.wait("[y/a/e/n]")
        chat.say("y")
        chat.wait(TURN)
        assert chat.leave() == 0
    assert box.read("a") == "x" and "Written" in chat.text and b"\x1b" not in chat.raw


def test_chat_from_a_pipe(box, provider):
    done = box.run("chat", stdin="one\n/cost\ntwo\n")
    assert done.returncode == 0 and [seen.last for seen in provider.requests] == ["one", "two"]


def test_editing_keys_history_and_completion(box, provider):
    box.write("src/parser.py", "PARSER")
    editor = box.write(
        box.home / "editor",
        f"#!{sys.executable}\nimport sys\nopen(sys.argv[1], 'a').write(' edited')",
    )
    editor.chmod(0o755)
    with Terminal(box, "chat", EDITOR=str(editor)) as chat:
        chat.idle()
        chat.say("first\x1b\rsecond\nthird", TURN)
        assert provider.last.last == "first\nsecond\nthird"
        chat.type("see @pars")
        chat.wait("src/parser.py")
        chat.type("\t")
        chat.wait("> see @src/parser.py")
        chat.say(" now", TURN)
        assert provider.last.last.endswith("PARSER")
        chat.type("/unc")
        chat.wait("Take the last compaction back")
        chat.type(CTRL_C + "\x12seco")
        chat.wait("history: seco")
        chat.type(ENTER + "\x07")
        chat.wait("third edited")
        chat.say("", TURN)
        chat.type(SHIFT_TAB)
        chat.wait(lambda: chat.toolbar.startswith("plan"))
        chat.type(UP)
        chat.wait(lambda: chat.text.count("third edited") == 2)


def test_slash_commands(box, provider):
    box.write(".turbodev/skills/ship/SKILL.md", SKILL)
    box.write(".turbodev/commands/greet.md", "Say hello to $ARGUMENTS.")
    with Terminal(box, "chat") as chat:
        chat.idle()
        for line, shown in [
            ("/effort high", "effort: high"), ("/memory Use tabs", "- Use tabs"),
            ("/budget 3", "$3.00"), ("/pin Keep it small", "1. Keep"),
            ("!echo shell-$((6*7))", "shell-42"), ("/ship now", TURN),
            ("/model small", "Now using"), ("/greet Ada", TURN), ("/rename Greeting", "now called"),
            ("/export", "Saved to"), ("/hlep", "Did you mean /help"), ("/mode read", "Mode: read"),
        ]:  # fmt: skip
            chat.say(line, shown)
        last = provider.last
        assert (last.last, last.body["model"], last.body["reasoning"]) == (
            "Say hello to Ada.",
            SMALL_MODEL,
            {"effort": "high"},
        )
        assert all(
            text in last.text for text in ("Use tabs", "Keep it small", "shell-42", "SKILL-BODY")
        )
        assert (
            "/32.0K" in chat.toolbar
            and "Ada" in next(box.project.glob("turbodev-*.md")).read_text()
        )
        chat.say("/unpin 1", "Unpinned")
        chat.say("/etc/hosts is a file", TURN)
        assert "Keep it small" not in provider.last.text
        chat.say("/clear", "cleared")
        assert chat.toolbar.endswith(figures.money(provider.bill))
        chat.say("/new", "new session")
        assert chat.toolbar.endswith("$0.0000")
        chat.say("/mode edit", "Mode: edit")
        provider.play(use("write", path="AGENTS.md", content="NEW-RULE"))
        chat.say("/init")
        chat.answer("y")
        chat.wait("+1 -0 Done.")
        chat.idle()
        chat.say("/context", "AGENTS.md 0.0")
        chat.say("/sessions")
        chat.wait("Greeting 1 of 1")
        chat.say("", "Cleared")
        chat.wait(lambda: chat.toolbar.startswith("read"))


def test_the_cap_can_be_raised_in_place(box, provider):
    with Terminal(box, "chat", "--max-cost", "0.001", "hi") as chat:
        chat.answer("y", "Raise the session cap?")
        chat.wait("Done.")
    assert len(provider.requests) == 1


def test_the_resume_picker_filters_and_a_cold_context_is_priced(box, provider):
    grow(box, 30_000)
    box.ask("Newer work")
    with Terminal(box, "resume") as chat:
        chat.wait("2 of 2")
        assert re.search(r"❯ +just now +1% +\$0\.00\d\d +Newer work", chat.text)
        chat.type("quest")
        chat.wait("1 of 2")
        chat.say("", "gone cold")
        chat.say(f"/model {SMALL_MODEL}")
        chat.wait("none of this cached")
        chat.answer("n", "Switch?")
        assert "/128K" in chat.toolbar


def test_the_question_of_trust(box, provider):
    box.write(".turbodev/config.toml", '[permissions]\nallow = ["bash"]')
    provider.play(use("bash", command="touch ran"))
    with Terminal(box, "chat", "go") as chat:
        chat.wait("Trust this project?")
        assert "allow = bash" in chat.text
        chat.say("y", TURN)
    assert (box.project / "ran").exists()


def test_closing_the_terminal_ends_background_commands(box, provider):
    provider.play(use("bash", command="sleep 300", background=True))
    with Terminal(box, "chat", "--yes", "go") as chat:
        chat.wait(TURN)
        pid = int(re.search(r"pid (\d+)", chat.text)[1])
        assert is_running(pid)
        chat.child.ptyproc.fileobj.close()
        wait_until(lambda: not is_running(pid))


def test_a_half_typed_message_never_answers_and_a_whole_yes_sends_nothing(box, provider, chat):
    def when_typed(seen):
        wait_until((box.project / "typed").exists)
        return use("bash", command="touch ran")

    provider.play(when_typed)
    chat.say("go")
    chat.type("do not run ")
    box.write("typed", "")
    chat.wait("A question waits")
    chat.type("anything")
    chat.wait("> do not run anything")
    assert not (box.project / "ran").exists()
    chat.type("\x15")
    chat.answer("yes")
    chat.wait(TURN)
    assert (box.project / "ran").exists() and provider.last.last == "(no output)"


def test_a_queued_command_shows_and_an_interrupt_hands_it_back(box, provider, chat):
    provider.play(Say("Slow", stall_after=1))
    chat.say("go")
    chat.wait("Slow")
    chat.say("!touch ran")
    chat.wait("queued: !touch ran")
    chat.type(ESC)
    chat.wait("> !touch ran")
    chat.type(CTRL_C)
    chat.say("/pin Stay small", "Pinned")
    chat.say("/undo", "Went back")
    chat.say("hi", "Done.")
    assert not (box.project / "ran").exists() and "Stay small" in provider.last.text
