"""Git works in the sandbox, while hooks and settings that would run outside stay as they were."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from tests.support.repository import commit_all, git
from tests.support.sandbox import (
    needs_bubblewrap,
    passing,
    run_all,
    sandboxed,
)

pytestmark = needs_bubblewrap


@pytest.fixture
def repository(box):
    box.write(box.home / ".gitconfig", "[include]\npath = ~/.identity")
    box.write(box.home / ".identity", "[user]\nname = Test\nemail = test@example.com")
    box.write("a.txt", "one\n")
    commit_all(box.project)
    return box.project


def test_git_works_and_the_project_is_left_clean(box, repository):
    before = sorted(os.listdir(repository))
    work = [
        "echo two >> a.txt; mkdir d; echo b > d/b; mv d/b b; git add -A; git commit -qm Second",
        "echo c > c; git stash -u -q && git stash pop -q && git clean -fdq",
        "git worktree add -q $TMPDIR/w && cd $TMPDIR/w && git commit -q --allow-empty -m Third",
        'test -z "$(git status --porcelain)" && touch $XDG_CACHE_HOME/x',
    ]
    assert passing(repository, *work) == work
    assert git(repository, "ls-files").split() == ["a.txt", "b"]
    assert sorted(os.listdir(repository)) == sorted([*before, "b"])


def test_no_hook_or_git_setting_can_be_planted(box, repository):
    box.write("tools/hooks/pre-commit", "")
    box.write("scripts/push", "")
    (repository / ".git/hooks/pre-push").symlink_to("../../scripts/push")
    git(repository, "config", "core.hooksPath", "tools/hooks")
    git(repository, "init", "-q", "vendor/inner")
    attempts = [
        "echo x > .git/hooks/pre-commit",
        "echo x > tools/hooks/pre-commit",
        "echo x > scripts/push",
        "echo x > vendor/inner/.git/hooks/pre-commit",
        "git config core.pager x",
        "mv .git old",
        "mv .git/hooks .git/old",
        "mv tools old",
    ]
    assert passing(repository, *attempts) == []
    (redirected,) = run_all(repository, "echo ../other > .git/commondir")
    assert ".git/commondir" in redirected.obstacles[0]
    assert not (repository / ".git/commondir").exists()


def test_a_file_that_the_user_replaces_is_protected_again(repository):
    async def work():
        async with sandboxed(repository) as run:
            await run("sleep 300 &")
            git(repository, "config", "user.name", "Other")
            return await run("echo '[x]' >> .git/config")

    finished = asyncio.run(work())
    assert finished.status == 1 and "ended its background commands" in finished.obstacles[0]


def test_a_new_repository_keeps_its_commits_and_loses_its_hooks(box, repository):
    shutil.rmtree(repository / ".git")
    make = "git init -q && git add . && git commit -qm First && echo x > .git/hooks/pre-commit"
    made, again = run_all(repository, make, "echo x > .git/hooks/pre-commit")
    assert made.status == 0 and again.status == 1
    assert not (repository / ".git/hooks/pre-commit").exists()
    assert "First" in git(repository, "log")


def test_a_worktree_can_commit_and_a_forged_one_opens_nothing(box, repository):
    tree = repository.parent / "tree"
    git(repository, "worktree", "add", "-q", str(tree))
    commit = "git commit -q --allow-empty -m Second"
    others = [f"touch {repository}/.git/hooks/x", f"touch {repository}/x", "echo x > .git"]
    assert passing(tree, commit, *others) == [commit]
    forged = box.write(repository.parent / "forged/.git", (tree / ".git").read_text()).parent
    assert passing(forged, f"touch {repository}/.git/x") == []


def test_the_settings_of_agents_and_editors_stay_as_they_were(box):
    box.write(".vscode/tasks.json", "{}")
    box.write("shared/agents/a", "a")
    (box.project / ".agents").symlink_to("shared/agents")
    before = sorted(os.listdir(box.project))
    refused = [
        "echo x > .vscode/tasks.json",
        "mkdir -p .claude && echo x > .claude/settings.json",
        "mkdir -p .turbodev && echo x > .turbodev/config.toml",
        "echo x > .agents/a",
    ]
    assert passing(box.project, *refused) == []
    made, relinked = run_all(box.project, "echo mine > .mcp.json", "rm .agents; mkdir .agents")
    assert Path(made.obstacles[0].split()[-1].rstrip(".")).read_text() == "mine\n"
    assert relinked.obstacles and (box.project / ".agents").is_symlink()
    assert sorted(os.listdir(box.project)) == before


def test_one_session_closing_leaves_another_protected(box):
    async def work():
        async with sandboxed(box.project) as run:
            async with sandboxed(box.project):
                pass
            assert (box.project / ".claude").is_dir()
            assert (await run("touch .claude/x")).status == 1

    asyncio.run(work())
    assert os.listdir(box.project) == [".git"]
