"""The task tool: hands work to a subagent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from turbodev.errors import ToolError
from turbodev.tools.base import Action, Arguments, Output, Scope, spec

Spawn = Callable[[str, str, Callable[[str], None]], Awaitable[Output]]


class Task:
    def __init__(self, spawn: Spawn, custom: list[str]) -> None:
        self._spawn, self._agents = spawn, ["explore", "general", *custom]
        self.spec = spec(
            "task",
            "Give a subagent a job that takes much reading. It has its own context and sees only "
            "your prompt; you get its report. Several calls in one reply run at once.",
            "prompt",
            prompt="string",
            agent=f"string: explore (default, read-only), {', '.join(self._agents[1:])}",
        )

    def prepare(self, args: Arguments) -> Action:
        prompt, agent = args.text("prompt"), args.text("agent", "").strip().lower() or "explore"
        if agent not in self._agents:
            raise ToolError(f"There is no agent {agent}. The agents: {', '.join(self._agents)}.")
        if not prompt.strip():
            raise ToolError("`prompt` is empty.")

        async def run(scope: Scope) -> Output:
            return await self._spawn(agent, prompt, scope.progress)

        return Action("task", agent, run, None, f"Start the subagent {agent}", lambda: prompt)
