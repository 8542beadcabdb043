"""Compaction: the window never jams, and the task is never lost."""

import json
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.box import Box, inside, interrupt, source
from tests.support.provider import SMALL_MODEL, Provider, Raw, Say, fail, plain, use
from turbodev.context.clipping import clip
from turbodev.context.view import View
from turbodev.events import Compacted, ToolStarted
from turbodev.messages import ToolCall
from turbodev.store.entries import Assistant, Clear, Note, Result, User

TASK = "Read every file, and never touch the vendor folder."


def reads(box, count, size, text=source):
    for n in range(count):
        box.write(f"f{n}.py", f"# file {n} begins\n{text(size, n)}")
    box.provider.play(*(use("read", path=f"f{n}.py") for n in range(count)))


def chinese(size, seed):
    chance = random.Random(seed)
    return "\n".join(
        "".join(chr(chance.randrange(0x4E00, 0x9000)) for _ in range(33))
        for _ in range(size // 100)
    )


def assert_finished_whole(box, outcome, count=40, refusals=0):
    served = box.provider.served()
    assert (outcome.status, outcome.text) == ("ok", "Done."), outcome.error
    assert len(box.provider.refusals) <= refusals, box.provider.refusals
    assert all(seen.text.count(TASK) == 1 for seen in served)
    for n in range(count):
        assert f"# file {n} begins" in served[n + 1].text


def grow(box, tokens, **flags):
    """Adds a finished conversation of about that many tokens, without calling the model."""

    def add(session):
        for n in range(tokens // 1000):
            inside(session).conversation.add(User(f"Question {n}?"))
            inside(session).conversation.add(Assistant.of(f"Answer {n}:\n{source(3500, n)}"))

    box.do(add, **flags)


@pytest.mark.parametrize("window", [4096, 8000, 32_000, 128_000])
def test_forty_reads_in_one_turn(box, provider, window):
    provider.window = window
    reads(box, 40, max(12_000, window // 20 * 4))
    assert_finished_whole(box, box.turn(TASK))
    assert {event.method for event in box.front.of(Compacted)} == {"summary"}
    assert all(event.after < event.before for event in box.front.of(Compacted))


def test_a_window_that_is_smaller_than_listed_is_learned_and_remembered(box, provider):
    provider.window, provider.listed_window = 32_000, 128_000
    reads(box, 40, 12_000)
    assert_finished_whole(box, box.turn(TASK), refusals=1)
    assert box.json("context")["window"] == 32_000


def test_a_learned_limit_lapses_after_a_day(box, provider):
    def learned_long_ago(session):
        key = f"limit {provider.url} {inside(session).conversation.model.id}"
        inside(session).log.db.set_fact(
            key, {"tokens": 9000, "at": inside(session).conversation.now() - 86_401}
        )

    box.do(learned_long_ago)
    assert box.json("context")["window"] == 128_000


@pytest.mark.parametrize("window", [8000, 32_000])
@pytest.mark.parametrize("rate", [0.8, 2])
def test_chinese_text(box, provider, window, rate):
    provider.window = window
    provider.count = lambda text: int(sum(0.28 if c.isascii() else rate for c in text))
    reads(box, 40, 12_000, chinese)
    gauge = []
    script = list(provider.replies)

    async def work(session):
        def reply(seen):
            gauge.append(session.window.report().used / seen.tokens)
            return script.pop(0) if script else "Done."

        provider.script = reply
        return await box.send(session, TASK)

    assert_finished_whole(box, box.do(work), refusals=1)
    assert all(0.88 < ratio < 1.12 for ratio in gauge[4:]), gauge


BAD_SUMMARIES = {
    "blank": Say(" \n"),
    "reasoning only": Say(deltas=[{"reasoning": "Let me think."}]),
    "cut off": Say("## Goal\nTo", finish="length"),
    "a tool call": use("read", path="f0.py"),
    "an error": fail(400, "no"),
    "a server error": fail(500, "down", retry_after=0),
}


@pytest.mark.parametrize("window", [8000, 32_000])
@pytest.mark.parametrize("kind", BAD_SUMMARIES)
def test_the_turn_finishes_when_every_summary_fails(box, provider, kind, window):
    provider.window, provider.summary = window, BAD_SUMMARIES[kind]
    reads(box, 40, 12_000)
    assert_finished_whole(box, box.turn(TASK))
    assert {event.method for event in box.front.of(Compacted)} == {"drop"}
    assert len(provider.served("summary")) <= 4


@pytest.mark.parametrize("summary", [*BAD_SUMMARIES.values(), Say(source(12_000))])
def test_a_bad_summary_leaves_the_history(box, provider, summary):
    grow(box, 3000)
    before, provider.summary = box.report(), summary
    box.compact()
    assert 1 <= len(provider.requests) <= 2
    assert not box.front.of(Compacted)
    assert "unchanged" in box.front.notices
    assert box.report() == before
    assert box.cost()[0] == provider.bill


def test_standing_context_that_leaves_no_room_is_named(box, provider):
    provider.window = 8000
    box.write("AGENTS.md", source(21_500))
    reads(box, 5, 2000)
    outcome = box.turn(TASK)
    assert outcome.status == "error"
    assert "AGENTS.md" in str(outcome.error)
    assert len(provider.served("summary")) <= 2
    assert not provider.refusals


def test_a_summary_longer_than_its_input_is_not_asked_for_again_and_again(box, provider):
    provider.window, provider.summary = 8000, lambda seen: source(len(seen.text) * 2)
    reads(box, 20, 6000)
    assert_finished_whole(box, box.turn(TASK), 20)
    assert len(provider.served("summary")) <= 4


def test_a_compaction_loop_is_stopped(box, provider):
    provider.window = 16_000
    reads(box, 3, 14_000)
    provider.replies *= 40
    outcome = box.turn(TASK)
    assert outcome.error.kind == "compaction_loop"
    assert len(provider.served("summary")) <= 4
    assert "not a request" in provider.last.text


def test_a_compaction_loop_is_a_loop_even_when_its_output_varies(box, provider):
    provider.window = 16_000

    def read_again(seen):
        step = len(provider.served())
        box.write(f"f{step % 3}", source(14_000, step))
        return use("read", path=f"f{step % 3}")

    provider.script = read_again
    assert box.turn(TASK, max_steps=40).error.kind == "compaction_loop"


@pytest.mark.parametrize("automatic", [True, False])
def test_a_summary_keeps_the_file_that_is_being_edited(box, provider, automatic):
    provider.window = 24_000
    box.write("main.py", f"stage = 1\n{source(3000)}")
    box.write("other.py", "# only read")
    provider.play(use("read", path="other.py"), use("read", path="main.py"))
    provider.play(use("edit", path="main.py", old_text="stage = 1", new_text="stage = 2"))
    for n in range(11 if automatic else 4):
        provider.play(Say(source(7000, n + 1), [("search", {"pattern": f"nothing {n}"})]))
    box.turn(TASK, yes=True)
    if not automatic:
        box.compact()
    box.turn("go on", resume=True)
    assert box.front.of(Compacted) and "# only read" not in provider.last.text
    assert box.read("main.py").strip() in provider.last.text

    box.write("main.py", "stage = 3\n")
    box.turn("and now?", resume=True)
    assert "stage = 3" in provider.last.text and "stage = 2" not in provider.last.text


@pytest.mark.parametrize("together", [False, True])
def test_nested_rules_do_not_fill_the_window(box, provider, together):
    provider.window, calls = 32_000, []
    for n in range(40):
        box.write(f"pkg{n}/AGENTS.md", f"Rules of package {n}.\n{source(4000, n)}")
        box.write(f"pkg{n}/a.py", "x = 1")
        calls.append(("read", {"path": f"pkg{n}/a.py"}))
    provider.play(*([Say(calls=calls)] if together else [Say(calls=[call]) for call in calls]))
    provider.play(Say(calls=calls[:1]))
    assert box.turn(TASK).status == "ok"
    assert box.report().categories["rules"] <= 32_000 // 5 + 500
    assert "Rules of package 0." in provider.last.text
    if not together:
        served = provider.served()
        assert all(f"Rules of package {n}." in served[n + 1].text for n in range(40))


def test_a_nested_rule_that_was_edited_is_replaced_when_it_is_met_again(box, provider):
    box.write("sub/a.py", "a = 1")
    for text in ("Use tabs.", "Use spaces."):
        box.write("sub/AGENTS.md", text)
        provider.play(use("read", path="sub/a.py"))
        box.turn("go", resume=text == "Use spaces.")
    assert "Use spaces." in provider.last.text and "Use tabs." not in provider.last.text


def test_piped_input_may_take_most_of_the_window(box, provider):
    provider.window, piped = 200_000, "Some words of a long report, one after another.\n" * 9700
    assert box.ask("Sum it up", stdin=piped)["exit"] == 0
    assert provider.last.tokens > 129_000 and piped.strip() in provider.last.last


def test_the_gauge_counts_a_reply_as_the_provider_did(box, provider):
    provider.play("word " * 5500)
    box.turn("go")
    shown = box.report().used
    box.turn("ok", resume=True)
    assert shown == pytest.approx(provider.last.tokens, rel=0.01)


def test_the_figures_of_the_fixed_parts_stay_the_same(box, provider):
    box.turn("hi")
    first = box.report().categories
    reads(box, 3, 9000, chinese)
    box.turn("go", resume=True)
    assert box.report().categories | {"messages": 0} == first | {"messages": 0}


def test_a_result_is_added_without_measuring_its_neighbours_again():
    calls = tuple(ToolCall(f"call{n}", "read", "{}") for n in range(3))
    entries = [User("Go", seq=1), replace(Assistant.of("", calls), seq=2)]
    view = View(entries)
    for seq, call in enumerate(reversed(calls), 3):
        before = list(view.items)
        entries.append(Result(call.id, f"text {seq}", seq=seq))
        view.add(entries[-1])
        assert sum(old is not new for old, new in zip(before, view.items, strict=True)) == 1
    anew = View(entries)
    assert [item.message.text for item in view.items] == [item.message.text for item in anew.items]
    assert view.shape == anew.shape


@pytest.mark.parametrize("works", [True, False])
def test_history_larger_than_the_window(box, provider, works):
    provider.window = 32_000
    grow(box, 48_000)
    if not works:
        provider.summary = fail(400, "no")
    box.compact()
    assert not provider.refusals
    assert [event.method for event in box.front.of(Compacted)] == ["summary" if works else "drop"]
    if works:
        pieces = provider.served("summary")
        assert "Answer 0:" in pieces[0].text and "Answer 47:" in pieces[-1].text
        assert "Earlier summary" in pieces[1].text
    assert box.report().percent < 50
    assert box.turn("hi", resume=True).status == "ok"


@pytest.mark.parametrize("size", range(600, 5000, 600))
def test_no_cut_parts_a_call_from_its_result(box, provider, size):
    provider.window = 12_000
    for n in range(90):
        box.write(f"f{n}", source(size, n))
    batches = range(0, 90 if size < 1000 else 36, 3)
    provider.play(
        *(Say(calls=[("read", {"path": f"f{n + k}"}) for k in range(3)]) for n in batches)
    )
    box.configure("[context]\nfold = false\ncompact_percent = 50")
    assert box.turn(TASK).status == box.turn("hi", resume=True).status == "ok"
    assert len(box.front.of(Compacted)) >= 2
    assert not provider.refusals


def test_a_broken_history_is_repaired(box, provider):
    def damage(session):
        inside(session).conversation.add(Result("nobody", "an orphan"))
        inside(session).conversation.add(User("Go"))
        inside(session).conversation.add(
            Assistant.of("", (ToolCall("a", "read", "{}"), ToolCall("b", "read", "{}")))
        )
        inside(session).conversation.add(Result("b", ""))
        inside(session).conversation.add(Assistant.of(" "))

    box.do(damage)
    assert box.turn("hi", resume=True).status == "ok"
    assert not provider.refusals


def test_rules_pins_skills_and_limits_survive_once(box, provider):
    provider.window = 16_000
    box.write("AGENTS.md", "RULE-MARK")
    box.write("sub/AGENTS.md", "NESTED-MARK")
    box.write("sub/a.py", "a = 1")
    box.write(".agents/skills/ship/SKILL.md", "---\ndescription: Ships\n---\nSKILL-MARK")
    provider.play(
        use("skill", name="ship"), use("read", path="sub/a.py"), use("skill", name="ship")
    )
    box.turn("USER-MARK: never edit X")
    box.do(
        lambda session: inside(session).conversation.add_note(Note("pin", "1", "PIN-MARK")),
        resume=True,
    )
    reads(box, 14, 12_000)
    provider.play(use("read", path="sub/a.py"), use("skill", name="ship"))
    box.turn(TASK, resume=True)
    assert len(box.front.of(Compacted)) >= 3
    box.compact()
    box.turn("hi", resume=True)
    for seen in provider.served()[4:]:
        for mark in ("RULE", "NESTED", "SKILL", "USER", "PIN"):
            assert seen.text.count(f"{mark}-MARK") == 1
    assert "sub/a.py" in provider.last.text and "f0.py" in provider.last.text


def test_work_goes_on_after_compacting_and_an_idle_one_starts_none(box, provider):
    provider.window = 16_000
    reads(box, 6, 14_000)
    assert_finished_whole(box, box.turn(TASK), 6)
    assert "It compacts by itself at 85%" in box.front.notices
    before = len(provider.requests)
    box.compact("the file names")
    assert [seen.purpose for seen in provider.requests[before:]] == ["summary"]
    assert "the file names" in provider.requests[-1].last
    assert "## Failed attempts" in provider.requests[-1].last


def test_a_finished_request_is_marked_as_past(box, provider):
    provider.window = 16_000
    box.turn("Task A")
    reads(box, 6, 14_000)
    box.turn("Task B", resume=True)
    users = [plain(m) for m in provider.last.messages if m["role"] == "user"]
    assert users[-1] == "Task B"
    assert "Past message: Task A" in users[0]
    assert "# file 5 begins" in provider.last.last


def test_compacting_again_changes_nothing(box, provider):
    grow(box, 5000)
    box.compact()
    after = box.report()
    box.compact()
    box.compact()
    assert len(provider.requests) == 1
    assert box.report() == after


def test_cached_tokens_are_counted_once(box, provider):
    provider.window = 200_000
    cached = {"cached_tokens": 95_000}
    provider.play(Say("Hi", usage={"prompt_tokens": 100_000, "prompt_tokens_details": cached}))
    assert box.ask("hi")["context"]["percent"] == 50
    assert box.ask("again", "--continue")["compactions"] == 0


@pytest.mark.parametrize(
    "usage", [None, {"prompt_tokens": 0, "completion_tokens": 0, "cost": None}]
)
def test_missing_usage_does_not_empty_the_gauge(box, provider, usage):
    grow(box, 20_000)
    box.turn("hi", resume=True)
    before = box.report().used
    provider.play(Say("Hello", usage=usage))
    box.turn("hi again", resume=True)
    assert before < box.report().used < before + 100


def test_every_recorded_overflow_is_recovered_from(box, provider, recorded):
    shapes = [path for path in sorted((recorded / "errors").iterdir()) if "context" in path.name]
    streamed = Raw(200, (recorded / "sse/llamacpp_midstream_context_full.sse").read_bytes())
    errors = [Raw(500 if "500" in path.name else 400, path.read_bytes()) for path in shapes]
    for error in [*errors, streamed]:
        grow(box, 70_000)
        provider.play(error, "Recovered")
        assert box.turn(TASK, resume=True).text == "Recovered"
        assert provider.last.tokens < 40_000 and TASK in provider.last.text
        assert box.report().used > 1000
    assert len(shapes) == 7


def test_an_overflow_that_names_no_limit_shrinks_the_window_until_it_fits(box, provider):
    def reply(seen):
        too_long = seen.tokens + seen.cap > 24_000
        return fail(400, "Your input exceeds the context window") if too_long else script.pop(0)

    reads(box, 20, 12_000)
    script, provider.script = [*provider.replies, "Done."], reply
    assert box.turn(TASK).status == "ok"
    assert sum(not seen.cost for seen in provider.requests) <= 3


def test_there_is_room_for_the_reply(box, provider):
    provider.window = 32_000
    provider.models[SMALL_MODEL]["top_provider"] = {"max_completion_tokens": 32_000}
    assert box.turn("hi", model=SMALL_MODEL).status == "ok"
    assert 25_000 < provider.last.cap <= 32_000 - provider.last.tokens
    for _ in range(4):
        grow(box, 6000, resume=True)
        assert box.turn("hi", resume=True).status == "ok"
    assert 1000 < provider.last.cap < 8000
    assert not provider.refusals


@pytest.mark.parametrize("by_resuming", [False, True])
def test_switching_to_a_smaller_model(box, provider, by_resuming):
    provider.window = 200_000
    grow(box, 90_000)
    box.turn("hi", resume=True)

    async def work(session):
        if not by_resuming:
            await session.set_model(SMALL_MODEL)
        assert session.window.report().percent > 250
        assert "compacted" in session.take_notices()[0].text
        return await box.send(session, "and now?")

    assert box.do(work, resume=True, model=SMALL_MODEL if by_resuming else None).status == "ok"
    assert not provider.refusals
    assert len(provider.served("summary")) > 1


def test_a_compaction_is_saved_at_once(box, provider):
    grow(box, 20_000)
    box.turn("hi", resume=True)

    async def compact(session):
        await box.follow(session.window.compact())
        return session.window.report(), session.budget.cost().session

    assert box.do(compact, resume=True) == (box.report(), box.cost()[0])
    box.turn("next", resume=True)
    assert "Carry on with the task" in provider.last.text
    assert "Answer 3:" not in provider.last.text


def test_uncompact_brings_the_conversation_back_with_what_followed(box, provider):
    grow(box, 10_000)
    box.compact()
    box.turn("after", resume=True)
    box.do(lambda session: session.window.uncompact(), resume=True)
    box.turn("next", resume=True)
    assert "Answer 3:" in provider.last.text and "after" in provider.last.text
    assert "Carry on with the task" not in provider.last.text


def test_clear_leaves_the_standing_context_and_the_spend(box, provider):
    box.turn("hi")
    grow(box, 10_000, resume=True)
    box.turn("hi", resume=True)
    box.do(lambda session: inside(session).conversation.add(Clear()), resume=True)
    cleared = box.report()
    box.turn("next", resume=True)
    assert cleared.categories["messages"] == 0
    assert cleared.used == pytest.approx(provider.last.tokens, rel=0.1)
    assert box.cost()[0] == provider.bill


def test_a_summary_model_and_switching_compaction_off(box, provider):
    grow(box, 125_000)
    box.configure(f'[context]\nauto_compact = false\nsummary_model = "{SMALL_MODEL}"')
    assert "/compact" in str(box.turn("hi", resume=True, context_limit=64_000).error)
    assert not provider.requests
    box.compact()
    assert {seen.body["model"] for seen in provider.requests} == {SMALL_MODEL}
    assert not provider.refusals


def test_a_refused_key_does_not_cost_the_history(box, provider):
    grow(box, 125_000)
    provider.summary = fail(401, "bad key")
    assert box.turn("hi", resume=True).error.kind == "auth"
    assert not box.front.of(Compacted)


@pytest.mark.parametrize("window", [4096, 8000, 32_000, 128_000, 1_000_000])
@pytest.mark.parametrize(
    "text", [source, chinese, lambda size, seed: "1234,56.78\n" * (size // 11)]
)
def test_a_read_of_an_eighth_of_the_window_arrives_whole(box, provider, window, text):
    provider.window = window
    content = text(int(window / 8 * 3.3), 1).strip()
    box.write("a.txt", content)
    provider.play(use("read", path="a.txt"))
    box.turn("read", context_limit=0)
    assert provider.last.last == content


def test_one_long_line_and_a_batch_are_clipped(box, provider):
    provider.window = 8000
    box.write("line", "HEAD" + "x" * 2_500_000 + "MIDDLE" + "y" * 2_500_000 + "TAIL")
    for n in range(10):
        box.write(f"f{n}", f"start{n}\n{source(5500, n)}end{n}")
    provider.play(
        use("read", path="line"),
        use("bash", command="cat line"),
        use("search", pattern="MIDDLE", path="line"),
        Say(calls=[("read", {"path": f"f{n}"}) for n in range(10)]),
        use("recall", query="middle"),
    )
    assert box.turn(TASK, yes=True).status == "ok"
    _, read, bash, search, batch, recall = provider.served()
    for seen in (read, bash):
        assert (
            seen.last.startswith("HEAD")
            and seen.last.endswith("TAIL")
            and "recall id=" in seen.last
        )
    assert "xMIDDLEy" in search.last and "xMIDDLEy" in recall.last
    assert all(f"start{n}" in batch.text and f"end{n}" in batch.text for n in range(10))
    assert not provider.refusals


def test_a_line_from_a_large_output_is_recalled_after_compactions_and_a_restart(box, provider):
    provider.window = 16_000
    lines = source(2_000_000).split("\n")
    box.write("log", "\n".join([*lines[:20_000], "the needle is 4711", *lines[20_000:]]))
    provider.play(use("bash", command="cat log; rm log"))
    reads(box, 14, 12_000)
    assert box.ask(TASK, "--yes")["compactions"] >= 3

    def page(seen):
        id, offset = seen.last.split()[0], next(w for w in seen.last.split() if "offset=" in w)
        return use("recall", id=int(id[3:]), offset=int(offset[7:-1]))

    provider.play(use("recall", query="The Needle"), page)
    box.ask("find it", "--continue")
    assert provider.last.last.startswith(f"the needle is 4711\n{lines[20_000]}\n")


def test_a_clip_note_leads_to_exactly_what_follows(box, provider):
    provider.window, piped = 16_000, source(300_000)

    def follow(seen):
        head, _, note = seen.last.partition("\n[")
        id, offset = (
            int(note.split(f"{key}=")[1].split()[0].strip(",")) for key in ("id", "offset")
        )
        heads.append(head)
        return use("recall", id=id, offset=offset)

    heads = []
    provider.play(follow)
    box.ask("Look", stdin=piped)
    assert f"Look\n\n{piped}".startswith(heads[0] + "\n" + provider.last.last.rpartition("\n[")[0])


ACTIONS = st.lists(
    st.tuples(
        st.sampled_from(
            ["read", "read", "batch", "write", "talk", "long prompt", "stop", "compact"]
        ),
        st.sampled_from([40, 900, 5000, 30_000, 200_000]),
        st.sampled_from([source, chinese, lambda size, seed: "7" * size]),
    ),
    min_size=4,
    max_size=25,
)


@settings(max_examples=40)
@given(st.sampled_from([4096, 6000, 9000, 20_000, 64_000]), ACTIONS, st.booleans())
def test_every_request_is_valid_and_fits(tmp_path_factory, monkeypatch, window, actions, summaries):
    with Provider() as provider:
        box = Box(tmp_path_factory.mktemp("history"), provider)
        for name, value in box.env.items():
            monkeypatch.setenv(name, value)
        provider.window = window
        provider.summary = provider.summary if summaries else ""
        box.turn("Begin")
        for n, (action, size, text) in enumerate(actions):
            content = text(size, n) or "empty"
            box.write(f"f{n}", content)
            read = ("read", {"path": f"f{n}"})
            if action == "compact":
                box.compact()
            elif action == "stop":
                provider.replies = [Say(calls=[read, ("bash", {"command": "sleep 9"}), read])]
                box.front.events.clear()
                box.do(
                    lambda session: interrupt(
                        box.send(session, TASK),
                        lambda: len(box.front.of(ToolStarted)) > 1,
                    ),
                    resume=True,
                    yes=True,
                )
            else:
                written = json.dumps(
                    {"path": "out", "content": content[:window]}, ensure_ascii=False
                )
                provider.replies = {
                    "read": [Say(calls=[read])],
                    "batch": [Say(calls=[read] * 7)],
                    "write": [Say(calls=[("write", written)])],
                    "talk": [content[: window // 2]],
                }.get(action, [])
                outcome = box.turn(
                    content if action == "long prompt" else TASK, resume=True, yes=True
                )
                assert outcome.status == "ok", outcome.error
        assert not provider.refusals


def test_an_unfinished_task_stays_current_after_go_on(box, provider):
    provider.window = 16_000
    reads(box, 8, 14_000)
    assert box.turn(TASK, max_steps=2).status == "step_limit"
    box.turn("go on", resume=True)
    users = [plain(message) for message in provider.last.messages if message["role"] == "user"]
    assert box.front.of(Compacted) and [
        text for text in users[1:] if not text.startswith("Today is")
    ] == [TASK, "go on"]


def test_oversized_steps_are_summarised_and_pieces_know_the_task(box, provider):
    provider.window = provider.models[SMALL_MODEL]["context_length"] = 8000
    box.configure(f'[context]\nsummary_model = "{SMALL_MODEL}"')
    box.write("a", source(9000))
    for n in range(6):
        calls = [("write", {"path": "b", "content": source(8000, n)}), ("read", {"path": "a"})]
        provider.play(Say(f"Finding {n}.", calls))
    assert box.turn(TASK, yes=True).status == "ok"
    summaries = [seen.text for seen in provider.served("summary")]
    assert all(TASK in text for text in summaries)
    assert all(f"Finding {n}." in "".join(summaries) + provider.last.text for n in range(6))


def test_the_note_in_a_clipped_file_names_the_lines_to_read(box, provider):
    provider.window, lines = 16_000, source(60_000).splitlines()
    box.write("big.py", "\n".join(lines))
    provider.play(use("read", path="big.py", offset=101, limit=1000))
    box.turn("go")
    head, first, count, tail = re.split(r"\n\[.*offset=(\d+) limit=(\d+).*\n", provider.last.last)
    assert head.endswith(lines[int(first) - 2])
    assert tail.startswith(lines[int(first) - 1 + int(count)])


def test_clipping_twice_keeps_one_note_with_a_true_offset():
    whole = source(50_000)
    twice = clip(clip(whole, 2000, len, 7), 1900, len, 7)
    head, note = twice.split("\n[")
    assert f"offset={len(head) + 1}," in note and whole.startswith(head)


@pytest.mark.parametrize(
    "error",
    [
        fail(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        fail(400, "max_tokens is too large: 20000. This model supports at most 8192 tokens"),
        fail(402, "You requested up to 20000 tokens, but can only afford 8192."),
    ],
)
def test_a_refused_output_cap_is_lowered(box, provider, error):
    provider.script = lambda seen: error if seen.cap > 8192 else "Fine"
    assert box.turn("hi").text == "Fine" and provider.last.cap == 8192
