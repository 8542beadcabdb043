"""Takes one tool call from the model's words to its output, by way of the user's permission."""

from __future__ import annotations

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace

from turbodev.errors import ToolError, suggest
from turbodev.events import Approval, Listener, Notice
from turbodev.messages import ToolCall
from turbodev.permissions.policy import Permissions
from turbodev.permissions.rules import Verdict
from turbodev.result import Denied
from turbodev.snapshots.tracker import Tracker
from turbodev.tools.base import NO_PERMISSION, Action, Arguments, Output, Scope, Tool
from turbodev.tools.toolbox import Toolset
from turbodev.workspace.modes import Mode
from turbodev.workspace.project import Workspace


@dataclass(frozen=True)
class Runner:
    """Runs a session's calls. Its subagents use a copy with a listener of their own."""

    workspace: Workspace
    permissions: Permissions
    listener: Listener
    tracker: Tracker
    denied: list[Denied] = field(default_factory=list)  # in the latest turn
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)  # one question at a time

    async def run(self, call: ToolCall, toolset: Toolset, scope: Scope) -> Output:
        """A call that cannot run gives a failed output, which tells the model why."""
        try:
            tool = self._tool_for(call, toolset)
            action = tool.prepare(Arguments(call.args))
            if refusal := await self._refusal(call, action, list(toolset.modes)):
                self.denied.append(Denied(call.name, call.args, refusal))
                told = f"Not run: {refusal.rstrip('.')}. Do not try to get around this."
                return Output(told, f"refused: {refusal}", failed=True)
            async with self._recording(tool, action):
                output = await action.run(scope)
        except ToolError as error:
            return Output(str(error), str(error).partition("\n")[0], failed=True)
        except OSError as error:
            return Output(f"Failed: {error}", error.strerror or "failed", failed=True)
        mode = toolset.modes[0].name
        rules = self.workspace.nested_rules(action.path, mode) if action.path else []
        return replace(output, notes=(*output.notes, *rules))

    def _recording(self, tool: Tool, action: Action) -> AbstractAsyncContextManager[None]:
        """Notes what the action changes in files, for undo."""
        if tool.effect == "read":
            return nullcontext()
        return self.tracker.around(action.kind, action.target, action.path)

    def _tool_for(self, call: ToolCall, toolset: Toolset) -> Tool:
        if call.flaw:
            raise ToolError(f"Not run. {call.flaw}")
        if tool := toolset.by_name.get(call.name):
            return tool
        if any(tool.spec.name == call.name for tool in toolset.withheld):
            reason = f"{call.name} is not offered in this mode"
            self.denied.append(Denied(call.name, call.args, reason))
        known = ", ".join(toolset.by_name) or "none"
        near = suggest(call.name, toolset.by_name)
        raise ToolError(f"There is no tool {call.name} in this mode. The tools are: {known}.{near}")

    async def _refusal(self, call: ToolCall, action: Action, modes: list[Mode]) -> str:
        """Why the call may not run. Empty when it may."""
        if action.kind == NO_PERMISSION:
            return ""
        verdict = self.permissions.judge(action, modes)
        if verdict.answer == "ask":
            async with self.asking:
                # An answer given to another subagent in the meantime may cover this call.
                verdict = self.permissions.judge(action, modes)
                if verdict.answer == "ask":
                    return await self._ask(call, action, verdict)
        return verdict.reason if verdict.answer == "deny" else ""

    async def _ask(self, call: ToolCall, action: Action, verdict: Verdict) -> str:
        try:
            preview, style = action.preview(), action.style
        except ToolError:
            if not verdict.reason:
                raise
            preview, style = call.arguments, "json"  # the error could quote a guarded file
        answer = await self.listener.approve(
            Approval(
                call,
                action.title,
                preview,
                style,
                verdict.reason,
                verdict.rules,
                edit=action.previewed_edit(),
                despite_yes=verdict.despite_yes,
            )
        )
        if answer is None:
            why = f" ({verdict.reason})" if verdict.reason else ""
            return f"it needs approval{why}, and there is no one to ask"
        if answer.choice == "no":
            return f"the user declined: {answer.reason}" if answer.reason else "the user declined"
        if answer.choice == "always" and verdict.rules:
            self.permissions.save(verdict.rules)
            saved = f"Saved for this project: always allow {', '.join(verdict.rules)}."
            self.listener.emit(Notice(f"{saved} /permissions can remove it."))
        if answer.choice == "edits":
            self.permissions.all_edits = True
            self.listener.emit(Notice("Edits in this project will not ask again in this session."))
        return ""
