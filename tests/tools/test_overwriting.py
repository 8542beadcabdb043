"""`write` replaces no text that the model has not seen."""

import pytest

from tests.support.box import source
from tests.support.provider import Say, use
from tests.support.tools import results

READ = use("read", path="a")
WRITE = use("write", path="a", content="new\n")


@pytest.fixture(autouse=True)
def file(box):
    box.write("a", "\ufeffsame\r\nsame\r\nsame\r\nlast\r\n")


@pytest.mark.parametrize(
    "steps",
    [
        [READ],
        [use("read", path="./a", limit=2), use("read", path="a", offset=3, numbered=True)],
        [READ, use("edit", path="a", old_text="same\nlast", new_text="end")],
        [READ, use("write", path="a", content="more", append=True)],
        [READ, use("write", path="a", content="mine\n")],
        [use("bash", command="cat a")],
    ],
)
def test_a_file_that_was_seen_whole_is_replaced_even_after_a_resume(box, steps):
    results(box, *steps)
    results(box, WRITE, resume=True)
    assert box.read("a") == "\ufeffnew\n"


@pytest.mark.parametrize(
    ("steps", "told"),
    [
        ([], "not seen"),
        ([WRITE], "not seen"),
        ([use("read", path="a", limit=2), use("read", path="a", offset=4)], "offset=3"),
        ([use("search", pattern="last")], "not seen"),
        ([use("edit", path="a", old_text="last", new_text="end")], "not seen"),
        ([READ, use("bash", command="echo more >> a")], "has changed"),
        ([READ, use("bash", command="echo same > a")], "has changed"),
        (
            [
                READ,
                use("bash", command="echo more >> a"),
                use("edit", path="a", old_text="last", new_text="end"),
            ],
            "has changed",
        ),
    ],
)
def test_any_other_file_is_kept(box, steps, told):
    assert told in results(box, *steps, WRITE)[-1]
    assert "same" in box.read("a")


def test_a_read_in_the_same_reply_has_not_been_seen_yet(box):
    assert "not seen" in results(box, Say(calls=[*READ.calls, *WRITE.calls]))[-1]


def test_an_attached_file_counts_as_seen_but_not_a_part_of_one(box):
    assert "Not written" in results(box, WRITE, prompt="mend @a:1-2")[0]
    assert "Changed" in results(box, WRITE, prompt="mend @./a")[0]


def test_the_middle_of_a_clipped_read_must_be_read_too(box):
    text = source(16_000)
    box.write("a", text)
    clipped, refused = results(box, READ, WRITE, context_limit=16_000)
    missed = [n for n, line in enumerate(text.splitlines(), 1) if line not in clipped]
    assert f"offset={missed[0]} " in refused
    middle = use("read", path="a", offset=missed[0], limit=len(missed))
    results(box, middle, WRITE, resume=True)
    assert box.read("a") == "new\n"
