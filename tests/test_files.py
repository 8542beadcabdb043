"""read, search, edit and write."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.provider import use
from turbodev.errors import ToolError
from turbodev.events import Answer
from turbodev.tools import patching


def call(box, tool, /, yes=True, **arguments):
    box.provider.play(use(tool, **arguments))
    assert box.turn("go", yes=yes).status == "ok"
    return box.provider.last.last


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n", b"\xef\xbb\xbf1\r\n1.5\r\ntwo\r\nthree\r\n"),
        (b"zero\none\r\ntwo\nthree\r\n", b"zero\n1\r\n1.5\r\ntwo\nthree\r\n"),
        (b"one\ntwo", b"1\n1.5\ntwo"),
    ],
)
def test_line_endings_bom_and_mode_are_kept(box, before, after):
    path = box.write("a", before)
    path.chmod(0o751)
    call(box, "edit", path="a", old_text="one\ntwo", new_text="1\n1.5\ntwo")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (after, 0o751)
    assert sorted(os.listdir(box.project)) == [".git", "a"]


@settings(max_examples=300)
@given(st.data(), st.lists(st.sampled_from(["\n", "\r\n"]), min_size=3, max_size=8))
def test_an_edit_changes_no_byte_outside_it(data, endings):
    lines = [f"<{n}>{ending}" for n, ending in enumerate(endings)]
    first = data.draw(st.integers(0, len(lines) - 1))
    last = data.draw(st.integers(first, len(lines) - 1))
    old = "\n".join(f"<{n}>" for n in range(first, last + 1))
    new = data.draw(st.text("ab\n", max_size=6)) + data.draw(
        st.sampled_from(["", old + "!", "x" + old])
    )
    result = patching.replaced("".join(lines).encode(), old, new, False).decode()
    head, tail = "".join(lines[:first]), endings[last] + "".join(lines[last + 1 :])
    assert result.startswith(head) and result.endswith(tail)
    assert result[len(head) : len(result) - len(tail)].replace("\r\n", "\n") == new


@pytest.mark.parametrize(
    ("encoding", "word"), [("latin-1", "café"), ("big5", "許功蓋"), ("utf-16", "é")]
)
def test_other_encodings_are_kept_or_refused(box, encoding, word):
    path = box.write("a", f"x = 1\n# {word}\n".encode(encoding))
    said = call(box, "edit", path="a", old_text="x = 1", new_text="x = 2")
    expected = f"x = {1 if encoding == 'utf-16' else 2}\n# {word}\n".encode(encoding)
    assert path.read_bytes() == expected and ("UTF-16" in said) == (encoding == "utf-16")
    assert "UTF-" in call(box, "edit", path="a", old_text="x =", new_text="é =")
    assert "UTF-" in call(box, "write", path="a", content="é")
    assert path.read_bytes() == expected


def test_half_a_character_is_no_match():
    with pytest.raises(ToolError, match="not UTF-8"):
        patching.replaced("功".encode("big5"), "\\", "/", True)


def test_a_failed_edit_helps_the_model_to_correct_itself(box):
    box.write("a.py", "import os\n\ndef total(items):\n\treturn sum(items)\n\nx = 1\nx = 1\n")
    said = call(
        box, "edit", path="a.py", old_text="def total(items):\n    return sum(items)", new_text=""
    )
    assert "from line 3:\ndef total(items):\n\treturn sum(items)" in said
    assert "def total(items)" in call(
        box, "edit", path="a.py", old_text="def totl(item):", new_text=""
    )
    assert "lines 6, 7" in call(box, "edit", path="a.py", old_text="x = 1", new_text="x = 2")
    call(box, "edit", path="a.py", old_text="x = 1", new_text="x = 2", all=True)
    assert box.read("a.py").endswith("x = 2\nx = 2\n")
    assert "Did you mean a.py" in call(box, "edit", path="aa.py", old_text="a", new_text="b")


def test_write_makes_folders_keeps_the_manner_and_follows_links(box):
    call(box, "write", path="deep/er/a", content="new\n")
    assert box.read("deep/er/a") == "new\n"
    real = box.write("real", b"\xef\xbb\xbfold\r\n")
    (box.project / "link").symlink_to(real)
    call(box, "write", path="link", content="a\nb\n")
    assert real.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n" and (box.project / "link").is_symlink()
    real.chmod(0o444)
    assert "read-only" in call(box, "write", path="real", content="x")


def test_a_file_that_changes_during_the_question_is_not_overwritten(box):
    async def approve(approval):
        box.write("a", "the user's own work")
        return Answer("once")

    box.write("a", "old")
    box.front.approve = approve
    assert "changed while" in call(box, "write", yes=False, path="a", content="new")
    assert box.read("a") == "the user's own work"


def test_read(box):
    box.write("a", "".join(f"line {n}\r\n" for n in range(1, 11)))
    assert (
        call(box, "read", path="a", offset="3", limit=2)
        == "line 3\nline 4\n[lines 3-4; more follow]"
    )
    assert call(box, "read", path="a", offset=10) == "line 10\n[lines 10-10; end of file]"
    assert "only 10 lines" in call(box, "read", path="a", offset=99)
    box.write("sub/image", b"\x89PNG\0\0")
    assert "binary" in call(box, "read", path="sub/image")
    assert call(box, "read", path=".") == "a\nsub/"
    box.write("huge", b"row\n" * 6 * 2**20)
    assert "offset and limit" in call(box, "read", path="huge")
    assert call(box, "read", path="huge", offset=5, limit=1).startswith("row\n[lines 5-5")
    os.mkfifo(box.project / "pipe")
    assert "not a file" in call(box, "read", path="pipe")


def test_search_respects_ignore_files_and_secrets(box):
    for name in ("a.py", "b.ts", "build/c.py", "sub/d.log", "sub/e.py", "private/f.py", ".env"):
        box.write(name, "first\r\nthe needle\r\n")
    box.write(".gitignore", "build/\n")
    box.write("sub/.gitignore", "*.log\n")
    box.write(".turbodevignore", "\ufeffprivate/\r\n")
    (box.project / "link").symlink_to(box.write(box.home / "outside", "the needle"))
    assert (
        call(box, "search", pattern="needle$")
        == "a.py:2:the needle\nb.ts:2:the needle\nsub/e.py:2:the needle"
    )
    assert call(box, "search", glob="*.{py,rs}") == "a.py\nsub/e.py"
    assert call(box, "search", pattern="^first", path="build") == "build/c.py:1:first"
    assert "not a regular expression" in call(box, "search", pattern="(")
    assert "private" not in call(box, "read", path=".")
    for tool, more in (("read", {}), ("write", {"content": "x"}), ("search", {})):
        assert "hidden" in call(box, tool, path="private/f.py", **more)


def test_a_diff_numbers_lines_as_the_file_does():
    before = "".join(f"{n}\n" for n in range(1, 101))
    made = patching.diff("a", before.encode(), before.replace("\n50\n", "\nfifty\n").encode())
    assert made.split("\n")[2:] == [
        "@@ -47,7 +47,7 @@",
        " 47",
        " 48",
        " 49",
        "-50",
        "+fifty",
        " 51",
        " 52",
        " 53",
    ]


def test_odd_targets_are_refused(box):
    (box.project / "loop").symlink_to("loop")
    assert "Failed" in call(box, "write", path="loop", content="x")
    assert "names a folder" in call(box, "write", path="new/", content="x")
    box.write("a", "x\nx\nx\n")
    assert "2 times" in call(box, "edit", path="a", old_text="x\nx", new_text="y")
