"""read, edit and write."""

import json
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.provider import use
from tests.support.tools import call, results
from turbodev.errors import ToolError
from turbodev.events import Answer
from turbodev.tools.files import patching
from turbodev.tools.files.mismatch import likely_edit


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
    result = patching.replaced("".join(lines).encode(), old, new, False).data.decode()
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
    results(box, use("read", path="link"), use("write", path="link", content="a\nb\n"))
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
        == "line 3\nline 4\n[lines 3-4; more follow from offset=5]"
    )
    assert call(box, "read", path="a", offset=10) == "line 10\n[lines 10-10; end of file]"
    assert "only 10 lines" in call(box, "read", path="a", offset=99)
    box.write("sub/image", b"\x7fELF\0\0")
    assert "binary" in call(box, "read", path="sub/image")
    assert call(box, "read", path=".") == "a\nsub/"
    box.write("huge", b"row\n" * 6 * 2**20)
    assert "offset and limit" in call(box, "read", path="huge")
    assert call(box, "read", path="huge", offset=5, limit=1).startswith("row\n[lines 5-5")
    os.mkfifo(box.project / "pipe")
    assert "not a file" in call(box, "read", path="pipe")


def test_odd_targets_are_refused(box):
    (box.project / "loop").symlink_to("loop")
    assert "Failed" in call(box, "write", path="loop", content="x")
    assert "names a folder" in call(box, "write", path="new/", content="x")
    box.write("a", "x\nx\nx\n")
    assert "2 times" in call(box, "edit", path="a", old_text="x\nx", new_text="y")


def test_lines_are_numbered_on_request(box):
    box.write("a", "x\ny\nz\n")
    assert call(box, "read", path="a", offset=2, numbered=True).startswith("2\ty\n3\tz\n[")


def test_an_edit_says_where_it_was_and_what_it_broke(box):
    box.write("a.py", "import os\n\nif os:\n    x = 1\n")
    fine, broken = results(
        box,
        use("edit", path="a.py", old_text="x = 1", new_text="x = 2\n    y = 3"),
        use("edit", path="a.py", old_text="if os:", new_text="if os"),
    )
    assert fine == "Changed at line 4 (+2 -1)."
    assert "syntax error at line 3" in broken and broken.endswith("\nif os")


@pytest.mark.parametrize(
    ("there", "quoted", "told"),
    [
        ("say(’hi there’)", "say('hi there')", "line 2, column 5, the file has U+2019 RIGHT"),
        ("the total = price\xa0+ tax", "price + tax", "column 18, the file has U+00A0 NO-BREAK"),
        ("if a:\n\tb()", "if a:\n    b()", "line 3, column 1, the file has a tab where"),
        ("a = 1 \nb = 2", "a = 1\nb = 2", "has a space where `old_text` has the end of the line"),
        ("alpha = 1\nbeta = 2", "2\talpha = 1\n3\tbeta = 2", "Leave out the line numbers"),
        ("colour: teal", "SIZE=3", "The whole file:\n#\ncolour: teal"),
    ],
)
def test_a_failed_edit_points_at_the_difference(there, quoted, told):
    with pytest.raises(ToolError) as raised:
        patching.replaced(f"#\n{there}\n".encode(), quoted, "x", False)
    assert told in str(raised.value)


def test_a_missing_path_gets_near_ones_and_a_folder_lists_itself(box):
    for name in "web/package.json", "src/settings.yaml", "src/parser.py", "private/parser.py":
        box.write(name, "x")
    box.write(".turbodevignore", "private/\n")
    elsewhere, absolute, suffix, typo, far, folder = results(
        box,
        use("edit", path="package.json", old_text="x", new_text="y"),
        use("edit", path="/src/parser.py", old_text="x", new_text="y"),
        use("read", path="src/settings.yml"),
        use("search", path="lib/parsr.py", pattern="x"),
        use("read", path="src/deep/zzz"),
        use("write", path="src", content="x"),
    )
    assert elsewhere.endswith("Did you mean web/package.json?")
    assert absolute.endswith("Did you mean src/parser.py?")
    assert suffix.endswith("Did you mean src/settings.yaml?")
    assert typo.endswith("Did you mean src/parser.py?")
    assert far.endswith("It holds: parser.py, settings.yaml")
    assert "is a folder" in folder and folder.endswith("It holds: parser.py, settings.yaml")


@pytest.mark.parametrize(
    ("before", "after"),
    [(b"a\r\n", b"a\r\nb\r\n"), (b"a", b"a\nb"), (b"", b"b"), (b"caf\xe9\n", b"caf\xe9\nb\n")],
)
def test_appending_starts_a_new_line_in_the_manner_of_the_file(before, after):
    assert patching.appended(before, "b").data == after


def test_an_edit_keeps_extended_attributes(box):
    path = box.write("a", "x")
    try:
        os.setxattr(path, "user.tag", b"red")
    except (AttributeError, OSError):
        pytest.skip("there are no extended attributes here")
    call(box, "edit", path="a", old_text="x", new_text="y")
    assert (path.read_text(), os.getxattr(path, "user.tag")) == ("y", b"red")


def test_a_notebook_is_read_and_edited_as_its_code(box):
    def notebook(last_line):
        picture = {"output_type": "display_data", "data": {"image/png": "QUJD" * 50_000}}
        printed = {"output_type": "stream", "text": ["42\n"]}
        source = ['title = "é"\n', last_line]
        cells = [{"cell_type": "code", "outputs": [picture, printed], "source": source}]
        return json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n"

    box.write("a.ipynb", notebook("draw(1)"))
    box.write("broken.ipynb", '{"cells": 3}')
    shown, _, broken = results(
        box,
        use("read", path="a.ipynb"),
        use("edit", path="a.ipynb", old_text='"é"\ndraw(1)', new_text='"é"\ndraw(2)'),
        use("read", path="broken.ipynb"),
    )
    assert shown == '# %% cell 1, code\ntitle = "é"\ndraw(1)\n#> [image/png, not shown]\n#> 42\n'
    assert box.read("a.ipynb") == notebook("draw(2)") and broken == '{"cells": 3}'


def test_a_file_under_other_folders_is_read_when_only_one_can_be_meant(box):
    for name in "web/package.json", "db.ini", "a/twin.py", "b/twin.py", "vault/key.txt":
        box.write(name, f"text of {name}\n")
    nested, made_up, real_folder, twin, guarded, overwritten = results(
        box,
        use("read", path="package.json"),
        use("read", path="/nowhere/project/db.ini"),
        use("read", path=f"{box.home}/db.ini"),
        use("read", path="twin.py"),
        use("read", path="key.txt"),
        use("write", path="web/package.json", content="{}"),
        deny=("read(vault/)",),
    )
    assert nested == "text of web/package.json\n[This is web/package.json, not package.json.]"
    assert made_up.startswith("text of db.ini")
    assert "does not exist" in real_folder and "a/twin.py or b/twin.py" in twin
    assert guarded.startswith("Not run") and overwritten.startswith("Changed")


def test_a_limit_of_one_line_shows_all_of_a_short_file_only(box):
    box.write("short", "a\nb\nc\n")
    box.write("long", "line\n" * 500)
    short, second, long = results(
        box,
        use("read", path="short", offset=0, limit=1),
        use("read", path="short", offset=2, limit=1),
        use("read", path="long", limit=1),
    )
    assert short == "a\nb\nc\n" and second.startswith("b\n[") and long.startswith("line\n[")


@pytest.mark.parametrize(
    ("there", "old", "new", "after"),
    [
        ("size = 12\n", "size = 10", "size = 40", "size = 40\n"),
        ("def area(w):\n    pass\n", "def area(x):", "def size(x):", "def size(w):\n    pass\n"),
        ("if a:\n\tb()\n", "if a: b()", "if a: c()", "if a:\n\tc()\n"),
        ('  "debug": true,\n', "debug: true", "debug: false", '  "debug": false,\n'),
    ],
)
def test_a_near_miss_is_offered_a_correction_and_takes_it_by_repeating(box, there, old, new, after):
    path = box.write("a", there)
    edit = use("edit", path="a", old_text=old, new_text=new)
    offer, untouched, taken = results(box, edit, use("read", path="a"), edit)
    assert "with the same arguments" in offer and untouched == there
    assert path.read_text() == after and "It changed" in taken


def test_an_offered_correction_lapses_when_the_file_changes(box):
    box.write("a", "size = 12\n")
    edit = use("edit", path="a", old_text="size = 10", new_text="size = 40")
    *_, again = results(box, edit, use("bash", command="echo 'size = 13' > a"), edit)
    assert '"size = 13" to "size = 40"' in again and box.read("a") == "size = 13\n"


def test_a_repeated_edit_does_not_spread_to_similar_lines(box):
    box.write("a", "left = 10\nleft = 11\n")
    results(box, *[use("edit", path="a", old_text="left = 10", new_text="width = 40")] * 3)
    assert box.read("a") == "width = 40\nleft = 11\n"


def test_any_offered_correction_can_be_made():
    chance, offered = random.Random(15), 0
    words = ["size", "width", " = ", "10", "12", "\n", "\n", "  ", "\t", "(", ")", "é"]

    def varied(parts):
        return [chance.choice(words) if chance.random() < 0.2 else part for part in parts]

    for _ in range(1000):
        parts = chance.choices(words, k=12)
        quoted = varied(parts[chance.randrange(6) :][:7])
        text, old, new = map("".join, (parts, quoted, varied(quoted)))
        if old not in text and (correction := likely_edit(text, old, new)):
            assert patching.replaced(text.encode(), *correction, True).data != text.encode()
            offered += 1
    assert offered > 100
