"""Takes one tool call from the model's words to its output, by way of the user's permission."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from turbodev.errors import ToolError, suggest
from turbodev.events import Approval, Frontend
from turbodev.messages import Json, ToolCall
from turbodev.permissions.policy import Permissions, Verdict
from turbodev.tools.base import Action, Arguments, Output, Scope, Tool
from turbodev.workspace.modes import Mode
from turbodev.workspace.project import Workspace


@dataclass
class Runner:
    workspace: Workspace
    permissions: Permissions
    frontend: Frontend
    modes: Callable[[], list[Mode]]  # a subagent is bound by its own mode and the session's
    denied: list[Json] = field(default_factory=list)
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, call: ToolCall, tools: Mapping[str, Tool], scope: Scope) -> Output:
        try:
            if call.flaw:
                raise ToolError(f"Not run. {call.flaw}")
            if call.name not in tools:
                known = ", ".join(tools) or "none"
                missing = f"There is no tool {call.name} in this mode. The tools are: {known}."
                if call.name in ("edit", "write", "bash"):
                    self._note_denied(call, f"{call.name} is not offered in this mode")
                raise ToolError(missing + suggest(call.name, tools))
            action = tools[call.name].prepare(Arguments(call.args))
            if refusal := await self._refusal(call, action):
                self._note_denied(call, refusal)
                told = f"Not run: {refusal.rstrip('.')}. Do not try to get around this."
                return Output(told, f"refused: {refusal}", failed=True)
            output = await action.run(scope)
        except ToolError as error:
            return Output(str(error), str(error).partition("\n")[0], failed=True)
        except OSError as error:
            return Output(f"Failed: {error}", error.strerror or "failed", failed=True)
        rules = self.workspace.nested_rules(action.path) if action.path else []
        return replace(output, notes=(*output.notes, *rules))

    def _note_denied(self, call: ToolCall, reason: str) -> None:
        self.denied.append({"tool": call.name, "arguments": call.args, "reason": reason})

    async def _refusal(self, call: ToolCall, action: Action) -> str:
        verdict = self.permissions.judge(action, self.modes())
        if verdict.answer == "ask":
            async with self.asking:
                # An answer given to another subagent in the meantime may cover this call.
                verdict = self.permissions.judge(action, self.modes())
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
        answer = await self.frontend.approve(
            Approval(call, action.title, preview, style, verdict.reason, verdict.rules)
        )
        if answer is None:
            why = f" ({verdict.reason})" if verdict.reason else ""
            return f"it needs approval{why}, and there is no one to ask"
        if answer.choice == "no":
            return f"the user declined: {answer.reason}" if answer.reason else "the user declined"
        if answer.choice == "always":
            self.permissions.save(verdict.rules)
        self.permissions.all_edits |= answer.choice == "edits"
        return ""
