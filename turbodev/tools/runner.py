"""Takes one tool call from the model's words to its output, by way of hooks and permissions."""

from __future__ import annotations

import asyncio
import time
from contextlib import AbstractAsyncContextManager, nullcontext

from msgspec import Struct, field
from msgspec.structs import replace

from turbodev.errors import ToolError, suggest
from turbodev.events import Approval, Listener, Notice
from turbodev.hooks.hooks import Hooks
from turbodev.messages import ToolCall
from turbodev.permissions.policy import Permissions
from turbodev.permissions.rules import Verdict
from turbodev.result import Denied
from turbodev.snapshots.tracker import Tracker
from turbodev.tools.base import Action, Output, Scope, Tool
from turbodev.tools.hooked import HookedCall
from turbodev.tools.toolbox import Toolset
from turbodev.workspace.project import Workspace

REFUSED = "refused"  # how the outcome of a call starts that was not permitted


class Runner(Struct, frozen=True):
    """Runs a session's calls. Its subagents use a copy with a listener and hooks of their own."""

    workspace: Workspace
    permissions: Permissions
    listener: Listener
    tracker: Tracker
    hooks: Hooks
    denied: list[Denied] = field(default_factory=list)  # in the latest turn
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)  # one question at a time

    async def run(self, call: ToolCall, toolset: Toolset, scope: Scope) -> Output:
        """Hooks, permissions, the tool, and hooks again.

        A call that cannot run gives a failed output, which tells the model why.
        """
        try:
            tool = self._tool_for(call, toolset)
            hooked = HookedCall(call, tool, toolset, self.hooks, self.permissions)
            await hooked.before()
            if refused := await self._refused(hooked):
                return hooked.with_remarks(refused)
        except (ToolError, OSError) as error:
            return _failed(error)
        action, started = hooked.action, time.monotonic()
        try:
            async with self._recording(tool, action):
                output = await action.run(scope)
            if action.path:
                rules = self.workspace.nested_rules(action.path, toolset.modes[0].name)
                output = replace(output, notes=(*output.notes, *rules))
        except (ToolError, OSError) as error:
            output = _failed(error)
        return hooked.with_remarks(await hooked.after(output, started))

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

    async def _refused(self, hooked: HookedCall) -> Output | None:
        """The output of a call that may not run."""
        if reason := hooked.objection:
            told = f"Not run: {reason}"  # a hook often says what to do instead
        elif reason := await self._refusal(hooked):
            told = f"Not run: {reason.rstrip('.')}. Do not try to get around this."
        else:
            return None
        self.denied.append(Denied(hooked.call.name, hooked.call.args, reason))
        return Output(told, f"{REFUSED}: {reason}", failed=True)

    async def _refusal(self, hooked: HookedCall) -> str:
        """Why the rules or the user refuse the call. Empty when it may run."""
        verdict = hooked.verdict()
        if verdict.answer == "ask":
            async with self.asking:
                # An answer given to another subagent in the meantime may cover this call.
                verdict = hooked.verdict()
                if verdict.answer == "ask":
                    with self.hooks.asking_user(hooked.use):
                        return await self._ask(hooked.call, hooked.action, verdict)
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
            self.listener.emit(Notice(f"{saved} /permissions in `turbodev chat` removes it."))
        if answer.choice == "edits":
            self.permissions.all_edits = True
            self.listener.emit(Notice("Edits in this project will not ask again in this session."))
        return ""


def _failed(error: ToolError | OSError) -> Output:
    if isinstance(error, OSError):
        return Output(f"Failed: {error}", error.strerror or "failed", failed=True)
    return Output(str(error), str(error).partition("\n")[0], failed=True)
