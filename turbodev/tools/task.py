"""The task tool: hands work to a subagent."""

from __future__ import annotations

from turbodev.errors import ToolError
from turbodev.messages import ToolSpec
from turbodev.tools.base import Action, Arguments, Output, Scope, spec
from turbodev.tools.kit import BuiltInTool, Kit
from turbodev.workspace.modes import BUILT_IN


def _spec(other_agents: list[str]) -> ToolSpec:
    return spec(
        "task",
        "Give a subagent a job that takes much reading. It has its own context and sees only "
        "your prompt; you get its report. Several calls in one reply run at once.",
        "prompt",
        prompt="string",
        agent=f"string: explore (default, read-only), {', '.join(other_agents)}",
    )


class Task(BuiltInTool):
    """Each mode of the user's own can serve as a kind of subagent."""

    spec = _spec(["general"])
    effect = "read"  # a subagent is bound by the session's mode
    subject = ("prompt",)
    long_output = True
    parallel = True

    def __init__(self, kit: Kit) -> None:
        super().__init__(kit)
        built_in = {mode.name for mode in BUILT_IN}
        custom = [name for name in kit.workspace.modes if name not in built_in]
        self._agents = ["explore", "general", *custom]
        self.spec = _spec(self._agents[1:])

    @property
    def is_available(self) -> bool:
        return self.kit.spawn is not None

    def prepare(self, args: Arguments) -> Action:
        prompt, agent = args.text("prompt"), args.text("agent", "").strip().lower() or "explore"
        if agent not in self._agents:
            raise ToolError(f"There is no agent {agent}. The agents: {', '.join(self._agents)}.")
        if not prompt.strip():
            raise ToolError("`prompt` is empty.")

        async def run(scope: Scope) -> Output:
            assert self.kit.spawn
            return await self.kit.spawn(agent, prompt, scope.progress)

        return Action("task", agent, run, None, f"Start the subagent {agent}", lambda: prompt)
