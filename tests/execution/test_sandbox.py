"""What a command can and cannot do in the sandbox, tried with real bubblewrap."""

import asyncio
import os
import random
import re
import shutil
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.support.repository import commit_all, git
from turbodev.errors import UsageError
from turbodev.execution import commands as commands_module
from turbodev.execution.commands import Commands
from turbodev.execution.keeper import can_refuse_socket_files
from turbodev.execution.sandbox import machine, obstacles, seatbelt
from turbodev.execution.sandbox.bounds import Access
from turbodev.execution.sandbox.layout import Allowances, Layout
from turbodev.execution.sandbox.sandbox import Sandbox

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
PYTHON = f"{os.path.realpath(sys.executable)} -IS"


def connect(family, address):
    """A command that reaches a server, or fails."""
    return f'{PYTHON} -c "import socket as s; s.socket(s.{family}).connect({address!r})"'


def listening(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    return server


@asynccontextmanager
async def sandboxed(root, **allowances):
    sandbox = Sandbox(root, Allowances(**allowances), lambda text: None)
    await sandbox.open()
    commands = Commands(sandbox)

    async def run(command):
        return await commands.run(command, root, 60)

    run.commands = commands
    try:
        yield run
    finally:
        await commands.close()


def run_all(root, *commands, **allowances):
    async def work():
        async with sandboxed(root, **allowances) as run:
            return [await run(command) for command in commands]

    return asyncio.run(work())


def passing(root, *commands, **allowances):
    finished = run_all(root, *commands, **allowances)
    return [command for command, done in zip(commands, finished, strict=True) if done.status == 0]


@pytest.fixture
def repository(box):
    box.write(box.home / ".gitconfig", "[include]\npath = ~/.identity")
    box.write(box.home / ".identity", "[user]\nname = Test\nemail = test@example.com")
    box.write("a.txt", "one\n")
    commit_all(box.project)
    return box.project


@needs_bubblewrap
def test_a_command_writes_nothing_outside_and_is_told_why(box):
    theirs = box.write(box.project.parent / "other" / "file", "theirs")
    (box.project / "link").symlink_to(theirs)
    attempts = ["echo x > ../new", "echo x > ~/new", "echo x > link", f"rm {theirs}"]
    finished = run_all(box.project, *attempts)
    assert all(done.status != 0 for done in finished)
    assert (
        finished[0].obstacles
        == finished[1].obstacles
        == [obstacles.CANNOT_WRITE, obstacles.WAY_OUT]
    )
    assert f"hides {theirs}" in finished[3].obstacles[0]
    assert theirs.read_text() == "theirs" and not list(box.project.parent.rglob("new"))


@needs_bubblewrap
def test_a_command_has_no_powers_and_sees_the_system_read_only(box):
    powers, mounts = run_all(box.project, "grep CapEff /proc/self/status", "cat /proc/mounts")
    assert int(powers.output.split()[1], 16) == 0
    assert re.search(r"^\S+ / \S+ ro\b", mounts.output, re.MULTILINE)


@needs_bubblewrap
def test_keys_and_turbodevs_data_cannot_be_read_but_tools_can(box, setenv):
    keys = [".ssh/id_rsa", ".bashrc", "notes/key.txt", ".cargo/credentials.toml", "tool/token"]
    keys += ["turbodev/keys.json", "turbodev/data/store.db", "turbodev/cache/logs/other.log"]
    for name in keys:
        box.write(box.home / name, "STAND-IN")
    box.write(box.home / "tool/bin/hello", "#!/bin/sh\necho hello").chmod(0o755)
    (box.project / "bin").symlink_to(box.home / "notes")
    path = f"{box.home}/tool/bin:{box.project}/bin:{os.environ['PATH']}"
    setenv(PATH=path, GITHUB_TOKEN="STAND-IN", APP_KEY="kept", PLAIN="plain")
    looks = [f"cat ~/{name}" for name in keys] + ["cat bin/*", "env; cat /proc/*/environ", "hello"]
    finished = run_all(box.project, *looks, variables=["APP_KEY"])
    assert not any("STAND-IN" in done.output for done in finished)
    assert "hides ~/.ssh/id_rsa" in finished[0].obstacles[0]
    assert "APP_KEY=kept" in finished[-2].output and "PLAIN=plain" in finished[-2].output
    assert "https_proxy" not in finished[-2].output
    assert finished[-1].output == "hello\n"


@needs_bubblewrap
def test_settings_open_more_folders_but_not_the_keys_in_them(box):
    for name in ("notes/a", ".ssh/id_rsa", "out/a"):
        box.write(box.home / name, "text")
    (box.project / "build").symlink_to(box.home / "notes")
    attempts = ["cat ~/notes/a", "touch ~/out/b", "cat ~/.ssh/id_rsa", "touch build/b"]
    assert (
        passing(box.project, *attempts, readable=["~"], writable=["$HOME/out", "build"])
        == attempts[:2]
    )


@needs_bubblewrap
def test_servers_and_sockets_outside_are_out_of_reach(box):
    abstract = f"\0turbodev-test-{os.getpid()}"

    async def work(network):
        async with sandboxed(box.project, network=network) as run:
            # Made once the sandbox runs, where a command can see it.
            with listening(socket.AF_UNIX, str(box.project / f"{network}")):
                file = await run(connect("AF_UNIX", f"{network}"))
            return (
                await run(connect("AF_INET", tcp.getsockname())),
                file,
                await run(connect("AF_UNIX", abstract)),
            )

    with listening(socket.AF_INET, ("127.0.0.1", 0)) as tcp, listening(socket.AF_UNIX, abstract):
        port, file, nameless = asyncio.run(work(network=False))
        assert port.status == file.status == nameless.status == 1
        assert file.obstacles or not can_refuse_socket_files()
        assert port.obstacles == [obstacles.NO_NETWORK, obstacles.WAY_OUT]
        assert asyncio.run(work(network=True))[0].status == 0


@needs_bubblewrap
def test_on_an_older_linux_a_socket_file_is_covered_instead(box, monkeypatch):
    path = box.project / "socket"
    monkeypatch.setattr("turbodev.execution.sandbox.sandbox.can_refuse_socket_files", lambda: False)
    # The machine's other sockets come and go as they please.
    listed = machine.listening_sockets
    monkeypatch.setattr(machine, "listening_sockets", lambda: listed() & {path})

    async def work():
        async with sandboxed(box.project) as run:
            with listening(socket.AF_UNIX, str(path)):
                return await run("test -S socket")

    assert asyncio.run(work()).status == 1


@needs_bubblewrap
def test_a_socket_that_appears_while_a_command_runs_is_out_of_reach(box):
    if not can_refuse_socket_files():
        pytest.skip("needs version 9 of Landlock")

    async def work():
        async with sandboxed(box.project) as run:
            wait = "touch waiting; until [ -S late ]; do sleep 0.01; done"
            command = asyncio.create_task(run(f"{wait}; {connect('AF_UNIX', 'late')}"))
            while not (box.project / "waiting").exists():
                await asyncio.sleep(0.01)
            with listening(socket.AF_UNIX, str(box.project / "late")):
                return await command

    assert "Permission denied" in asyncio.run(work()).output


@needs_bubblewrap
def test_commands_share_their_servers_and_temporary_files(box, monkeypatch):
    monkeypatch.setattr(commands_module, "EARLY_FAILURE_SECONDS", 0)
    box.write(
        "server.py",
        "import socket, time\n"
        "tcp = socket.create_server(('127.0.0.1', 8123))\n"
        "unix = socket.create_server('/tmp/own', family=socket.AF_UNIX)\n"
        "print('listening', flush=True); time.sleep(300)",
    )

    async def work():
        async with sandboxed(box.project) as run:
            job = await run.commands.start(f"{PYTHON} server.py", box.project)
            await run(f"until grep -q listening {job.log.path}; do sleep 0.01; done")
            reach = [connect("AF_INET", ("127.0.0.1", 8123)), connect("AF_UNIX", "/tmp/own")]
            assert [(await run(command)).status for command in reach] == [0, 0]
            await run(f"kill {job.process.pid}")
            await job.process.gone.wait()
            return Path((await run("echo $TMPDIR")).output.strip())

    assert not asyncio.run(work()).exists()


@needs_bubblewrap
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


@needs_bubblewrap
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


@needs_bubblewrap
def test_a_file_that_the_user_replaces_is_protected_again(repository):
    async def work():
        async with sandboxed(repository) as run:
            await run("sleep 300 &")
            git(repository, "config", "user.name", "Other")
            return await run("echo '[x]' >> .git/config")

    finished = asyncio.run(work())
    assert finished.status == 1 and "ended its background commands" in finished.obstacles[0]


@needs_bubblewrap
def test_a_new_repository_keeps_its_commits_and_loses_its_hooks(box, repository):
    shutil.rmtree(repository / ".git")
    make = "git init -q && git add . && git commit -qm First && echo x > .git/hooks/pre-commit"
    made, again = run_all(repository, make, "echo x > .git/hooks/pre-commit")
    assert made.status == 0 and again.status == 1
    assert not (repository / ".git/hooks/pre-commit").exists()
    assert "First" in git(repository, "log")


@needs_bubblewrap
def test_a_worktree_can_commit_and_a_forged_one_opens_nothing(box, repository):
    tree = repository.parent / "tree"
    git(repository, "worktree", "add", "-q", str(tree))
    commit = "git commit -q --allow-empty -m Second"
    others = [f"touch {repository}/.git/hooks/x", f"touch {repository}/x", "echo x > .git"]
    assert passing(tree, commit, *others) == [commit]
    forged = box.write(repository.parent / "forged/.git", (tree / ".git").read_text()).parent
    assert passing(forged, f"touch {repository}/.git/x") == []


@needs_bubblewrap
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


@needs_bubblewrap
def test_one_session_closing_leaves_another_protected(box):
    async def work():
        async with sandboxed(box.project) as run:
            async with sandboxed(box.project):
                pass
            assert (box.project / ".claude").is_dir()
            assert (await run("touch .claude/x")).status == 1

    asyncio.run(work())
    assert os.listdir(box.project) == [".git"]


def test_without_a_working_sandbox_nothing_runs(box, setenv):
    box.write("bin/bwrap", "#!/bin/sh\ntouch ran").chmod(0o755)
    setenv(PATH=f"{box.project}/bin:{box.home}/bin")
    with pytest.raises(UsageError, match="apt install bubblewrap"):
        run_all(box.project, "touch ran")
    box.write(box.home / "bin/bwrap", "#!/bin/sh\necho 'no namespaces' >&2; exit 1").chmod(0o755)
    with pytest.raises(UsageError, match=r"no namespaces.*AppArmor"):
        run_all(box.project, "touch ran")
    assert sorted(os.listdir(box.project)) == [".git", "bin"]


def test_a_sandbox_around_the_home_folder_is_refused(box):
    with pytest.raises(UsageError, match="would protect nothing"):
        Layout(box.home, Allowances())
    with pytest.raises(UsageError, match="no folder"):
        Layout(box.project, Allowances(writable=["~/missing"]))


def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(box):
    bounds, _ = Layout(box.project, Allowances()).survey()
    for output in ("cat: /tmp/none: No such file or directory", "FAILED a.py", "x: No such file"):
        assert obstacles.explain(output, True, bounds, box.project) == []


def test_any_output_can_be_explained(box):
    bounds, _ = Layout(box.project, Allowances()).survey()
    pieces = ["No such file", "~nobody-here", "~", "/", "..", "\0", "\n", "é", "a" * 300, " ", "'"]
    chance = random.Random(0)
    for _ in range(300):
        output = "".join(chance.choices(pieces, k=30))
        assert all("hides" in one for one in obstacles.explain(output, True, bounds, box.project))


def seatbelt_allows(command, operation, path):
    """Reads the rules on paths as macOS does: the last one that matches decides."""
    values = dict(word[2:].split("=", 1) for word in command[3:-1])
    allowed = operation == "file-read*"
    rules = re.findall(r'^\((allow|deny) ([^(]+) \(subpath \(param "(\w+)"', command[2], re.M)
    for verdict, operations, name in rules:
        if operation in operations.split() and path.is_relative_to(values[name]):
            allowed = verdict == "allow"
    return allowed


def test_the_macos_profile_says_what_the_bounds_say(box):
    root = box.write(box.home / 'odd") (allow default/.git/config', "").parents[1]
    bounds, protected = Layout(root, Allowances()).survey()
    command = seatbelt.command(seatbelt.PROGRAM, bounds, root)
    profile = command[2]
    assert profile.startswith("(version 1)\n(deny default)") and "odd" not in profile
    assert profile.count("(") == profile.count(")") and '"*:*"' not in profile
    assert bounds.access(root / ".mcp.json") is Access.READ
    for path in [*bounds.rules, *protected, root / "a", box.home / "a", Path("/usr/bin/git")]:
        access = bounds.access(path)
        assert seatbelt_allows(command, "file-read*", path) == (access is not Access.HIDDEN)
        assert seatbelt_allows(command, "file-write*", path) == (access is Access.WRITE)
