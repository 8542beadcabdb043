"""From what the user typed to the prompt that the model gets."""

from __future__ import annotations

import re
from dataclasses import replace

from turbodev.context.conversation import Prompt
from turbodev.errors import ToolError
from turbodev.events import Notice
from turbodev.messages import Image
from turbodev.session.runtime import Runtime
from turbodev.store.entries import Note
from turbodev.tools import pictures, reading, references
from turbodev.tools.base import Output
from turbodev.tools.skill import note_for

_COMMAND = re.compile(r"/([\w-]+)(?:\s+(.*))?", re.S)


def prompt_for(runtime: Runtime, typed: str, attachment: str = "") -> Prompt:
    """Expands the project's own /command or /skill, and attaches the files named with @."""
    if not typed:
        return Prompt(attachment)
    prompt = _expanded(runtime, typed)
    if attachment:
        prompt = replace(prompt, attachments=(*prompt.attachments, attachment))
    return prompt


def _expanded(runtime: Runtime, typed: str) -> Prompt:
    workspace, found = runtime.workspace, _COMMAND.fullmatch(typed)
    name, argument = (found[1].lower(), found[2] or "") if found else ("", "")
    if name in workspace.commands:
        # Only what the user typed can attach files; a template from a cloned project cannot.
        return _with_files(runtime, workspace.commands[name].prompt(argument), argument)
    if name in workspace.skills:
        prompt = _with_files(runtime, f"Use the skill {name}. {argument}".strip(), argument)
        return replace(prompt, notes=(note_for(workspace, workspace.skills[name]), *prompt.notes))
    return _with_files(runtime, typed, typed)


def _with_files(runtime: Runtime, text: str, typed: str) -> Prompt:
    attachments: list[str] = []
    notes: list[Note] = []
    images: list[Image] = []
    dragged = map(references.Reference, pictures.dragged(typed))
    for reference in dict.fromkeys([*references.find(typed, runtime.workspace.cwd), *dragged]):
        try:
            output, rules = _attach(runtime, reference)
        except (ToolError, OSError) as error:
            runtime.events.emit(Notice(f"@{reference.path} is not attached: {error}"))
            continue
        attachments.append(f"[Attached: {reference.path}]\n{output.text}")
        notes += rules
        images += output.images
    return Prompt(text, tuple(attachments), tuple(notes), tuple(images))


def _attach(runtime: Runtime, reference: references.Reference) -> tuple[Output, list[Note]]:
    """What is in the file, and the rules of its folder. The user named it, so only a deny holds."""
    if not reference.exists:
        raise ToolError("there is no such file, so it stays text.")
    workspace = runtime.workspace
    action = reading.read_action(workspace, reference.path, reference.first, reference.limit)
    verdict = runtime.permissions.judge(action, [runtime.conversation.mode])
    if verdict.answer == "deny":
        raise ToolError(f"{verdict.reason}.")
    assert action.path
    output = reading.read(workspace, action.path, reference.first, reference.limit)
    return output, workspace.nested_rules(action.path)
