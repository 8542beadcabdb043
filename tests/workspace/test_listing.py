"""Which files a project has, for search and for @ completion."""

import os
import shutil

import pytest

from tests.support.repository import commit_all, git
from turbodev.workspace.file_index import FileIndex
from turbodev.workspace.ignore import Ignores
from turbodev.workspace.listing import list_files


def listed(box, folder="."):
    return list_files(Ignores(box.project), box.project / folder, seconds=30)


@pytest.mark.parametrize("has_git", [True, False])
def test_ignore_files_hold_with_git_and_without(box, setenv, has_git):
    git(box.project, "init", "-q")
    for name in "a.py build/b.py build/x/c.log new/deep/d.log new/deep/e.py new/keep.log".split():  # noqa: SIM905
        box.write(name, "")
    box.write("private/f.py", "")
    box.write(".gitignore", "\ufeffbuild/\r\n*.log\r\n")
    box.write("new/.gitignore", "!keep.log\n")
    box.write(".turbodevignore", "private/\n.*\n")
    if not has_git:
        setenv(PATH="/nowhere")
    assert listed(box).files == ["a.py", "new/deep/e.py", "new/keep.log"]
    assert listed(box).ignored == ["build/", "new/deep/d.log"]
    assert listed(box, "new").files == ["deep/e.py", "keep.log"]
    assert listed(box, "build").files == ["b.py", "x/c.log"]
    assert listed(box, "build/x").files == ["c.log"]


def test_the_files_are_those_that_git_sees(box):
    box.write(".gitignore", "lib/\nIcon[\r]\n")
    box.write("gone.py", "")
    commit_all(box.project)
    for name in "src/lib/forced.py", "src/lib/other.py", "Icon\r", "draft.bak", "inner/a.tmp":
        box.write(name, "")
    git(box.project, "add", "-f", "src/lib/forced.py")
    (box.project / "gone.py").unlink()
    box.write(box.home / ".config/git/ignore", "*.bak\n")
    box.write("inner/.gitignore", "*.tmp\n")
    commit_all(box.project / "inner")
    assert listed(box).files == [".gitignore", "inner/.gitignore", "src/lib/forced.py"]


def test_links_and_pipes_are_not_files(box):
    (box.project / "out").symlink_to(box.write(box.home / "x/secret", "").parent)
    os.mkfifo(box.project / "pipe")
    shutil.rmtree(box.project / ".git")
    assert (listed(box).files, listed(box).links) == ([], ["out"])


def test_a_listing_says_when_its_time_ran_out(box):
    box.write("a", "")
    assert listed(box).complete
    assert not list_files(Ignores(box.project), box.project, seconds=0).complete


def test_the_index_puts_the_likeliest_file_first(box):
    for name in "tax/a.py", "a/syntax.py", "z/z/z/Tax.py", "other.py":
        box.write(name, "")
    index = FileIndex(Ignores(box.project), box.project)
    assert index.matches("TAX", most=5) == ["z/z/z/Tax.py", "a/syntax.py", "tax/a.py"]
    assert index.matches("tax", most=1) == ["z/z/z/Tax.py"]


def test_completion_offers_the_folder_first_and_then_any_file(box):
    box.write(".gitignore", "build/\n")
    for name in "zoo/keeper.py", "a/b/c/zoom.py", "build/zoom.o":
        box.write(name, "")
    assert box.do(lambda session: session.project.complete_path("zoom", 5)) == ["a/b/c/zoom.py"]
    assert box.do(lambda session: session.project.complete_path("zoo", 5))[0] == "zoo/"
