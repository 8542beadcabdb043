"""--add-dir makes another folder a part of the project."""

import pytest

from tests.support.provider import use
from turbodev.errors import UsageError


@pytest.fixture
def library(box):
    return box.write(box.project.parent / "my library/src/a.txt", "otter").parents[1]


def is_allowed(box, library, tool, arguments, **options):
    box.provider.play(use(tool, **arguments))
    return not box.turn("go", add_dir=[library], **options).denied


def test_the_model_is_told_of_it_and_reads_it_unasked(box, provider, library):
    provider.play(use("search", pattern="otter", path=str(library)))
    assert not box.ask("go", "--add-dir", "../my library").get("denied")
    assert f"{library}/src/a.txt:1:otter" in provider.last.last
    assert str(library) in str(provider.last.messages[0])


def test_edits_there_ask_as_they_do_in_the_project(box, library):
    new = {"path": f"{library}/src/new.txt", "content": "x"}
    assert not is_allowed(box, library, "write", new)
    assert not is_allowed(box, library, "write", new, allow=["edit(src/**)"])
    assert is_allowed(box, library, "write", new, allow=["edit"])
    assert is_allowed(
        box, library, "bash", {"command": "ls", "cwd": str(library)}, allow=["bash(ls)"]
    )


def test_the_guards_hold_there_and_it_opens_nothing_else(box, library):
    box.write(library / ".env", "KEY=1")
    box.write(library / ".turbodevignore", "private/")
    box.write(library / "private/b.txt", "beaver")
    (library / "link").symlink_to(box.write(box.home / "notes.txt", "notes"))
    for name in (".env", "link"):
        assert not is_allowed(box, library, "read", {"path": f"{library}/{name}"})
    hook = {"path": f"{library}/.git/hooks/pre-commit", "content": "x"}
    assert not is_allowed(box, library, "write", hook, allow=["edit"])
    source = {"path": f"{library}/src/a.txt"}
    assert not is_allowed(box, library, "read", source, deny=["read(src/**)"])
    is_allowed(box, library, "read", {"path": f"{library}/private/b.txt"})
    assert "hidden by .turbodevignore" in box.provider.last.last


def test_what_is_no_folder_is_refused(box, library):
    with pytest.raises(UsageError, match="--add-dir missing is not a folder"):
        box.turn("go", add_dir=["missing"])
    with pytest.raises(UsageError, match="a list of paths"):
        box.turn("go", add_dir=3)
    assert box.turn("go", add_dir=str(library)).status == "ok"
