"""The project's own /commands and /skills, as the user calls them."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from turbodev.errors import UsageError
from turbodev.events import Activity, Approval, Notice
from turbodev.messages import ToolCall, compact_json
from turbodev.session.runtime import Runtime
from turbodev.text import SLASH_COMMAND
from turbodev.tools.builtin.shell import described
from turbodev.workspace.commands import full_names
from turbodev.workspace.project import Workspace
from turbodev.workspace.skills import Skill
from turbodev.workspace.templates import Filled, ShellCommand

_COMMAND_SECONDS = 120


class Invocation(Struct, frozen=True):
    """A typed `/name arguments`, with the file that it calls."""

    arguments: str
    path: Path
    filled: Filled
    skill: Skill | None = None


def invocation_of(workspace: Workspace, typed: str) -> Invocation | None:
    """None for any other text, such as a message that begins with a path."""
    found = SLASH_COMMAND.fullmatch(typed.strip())
    if not found:
        return None
    name, arguments = found[1].lower(), found[2] or ""
    skill = None if name in workspace.commands else workspace.skills.get(name)
    if skill:
        return Invocation(arguments, skill.path, Filled(skill.body, arguments), skill)
    names = full_names(name, workspace.commands)
    if len(names) > 1:
        raise UsageError(f"/{name} could be /{' or /'.join(names)}. Type the whole name.")
    if not names:
        return None
    command = workspace.commands[names[0]]
    return Invocation(arguments, command.path, Filled(command.template, arguments))


async def command_outputs(runtime: Runtime, called: Invocation) -> list[str]:
    """Runs each !`command` of a template, if the user has vouched for its file."""
    commands, workspace = called.filled.commands(), runtime.workspace
    if commands and not workspace.may_run_programs(called.path):
        reason = "only files at the project's root may run commands"
        if workspace.reader.is_foreign(called.path):
            reason = "this project is not trusted. Run `turbodev trust` to let it"
        name = workspace.reader.shown(called.path)
        runtime.events.emit(Notice(f"The commands in {name} were not run: {reason}."))
        return []
    return [f"[Output of `{one.shown}`]\n{await _output(runtime, one)}" for one in commands]


async def _output(runtime: Runtime, command: ShellCommand) -> str:
    if refusal := await _refusal(runtime, command):
        runtime.events.emit(Notice(f"`{command.shown}` was not run: {refusal}."))
        return f"Not run: {refusal}."
    runtime.events.emit(Activity(f"Running {command.shown}"))
    commands = runtime.services.shell.default
    finished = await commands.run(command.script, runtime.workspace.cwd, _COMMAND_SECONDS)
    return described(finished, _COMMAND_SECONDS).text


async def _refusal(runtime: Runtime, command: ShellCommand) -> str:
    verdict = runtime.permissions.judge_own_command(command.shown, [runtime.conversation.mode])
    if verdict.answer != "ask":
        return verdict.reason
    call = ToolCall("", "bash", compact_json({"command": command.shown}))
    answer = await runtime.events.approve(
        Approval(call, "Run", command.shown, "bash", verdict.reason, ())
    )
    if answer is None:
        return f"it needs approval ({verdict.reason}), and there is no one to ask"
    return "the user declined" if answer.choice == "no" else ""
