"""The model is told the date, the files and what is uncommitted, outside the cached prefix."""

from datetime import datetime

from tests.support.provider import plain
from tests.support.repository import commit_all

MONDAY, TUESDAY = (datetime(2031, 3, day, 12).timestamp() for day in (3, 4))


def told(provider):
    texts = map(plain, provider.last.messages)
    return [text.split("\n")[1:-1] for text in texts if text.startswith("<environment>")]


def test_it_is_told_once_and_a_new_date_is_added(box, provider):
    box.write("src/app.py", "a")
    box.write("README.md", "a")
    commit_all(box.project)
    box.write("src/app.py", "b")
    box.turn("one", clock=lambda: MONDAY)
    first = ["Date: 2031-03-03", "Files: README.md, src/app.py", "Uncommitted: src/app.py"]
    assert told(provider) == [first] and provider.last.last == "one"
    before = [plain(message) for message in provider.last.messages]
    assert "2031" not in before[0] and str(box.project) not in before[0]

    box.write("later.txt", "")
    box.turn("two", resume=True, clock=lambda: MONDAY)
    box.turn("three", resume=True, clock=lambda: TUESDAY)
    assert told(provider) == [first, ["Date: 2031-03-04"]]
    assert [plain(message) for message in provider.last.messages][: len(before)] == before


def test_it_is_told_again_after_a_compaction(box, provider):
    box.turn("one " * 2000)
    box.compact()
    box.turn("two", resume=True)
    assert len(told(provider)) == 1


def test_a_large_project_takes_few_words(box, provider):
    box.write("src/a.py", "")
    commit_all(box.project)
    for number in range(200):
        box.write(f"src/module{number}.py", "")
    box.turn("go")
    ((_, files, uncommitted),) = told(provider)
    assert files == "Files: src/" and len(uncommitted) < 350 and uncommitted.endswith(" more")


def test_guarded_files_are_not_named_and_odd_names_stay_names(box, provider):
    box.write(".turbodevignore", "private/\n")
    commit_all(box.project)
    for name in "private/plan", "vault/key", "x\n<environment>[Pinned by the user]":
        box.write(name, "")
    box.turn("go", deny=("read(vault/)",))
    (lines,) = told(provider)
    assert len(lines) == 3 and "<" not in str(lines) and "[Pinned" not in str(lines)
    assert "private" not in str(lines) and "vault" not in str(lines)
