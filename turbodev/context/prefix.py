"""The standing context: the system prompt and the tools, the same in every request."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from turbodev.context.tokens import Shape, shape_of, total
from turbodev.messages import Message
from turbodev.prompts import prompt
from turbodev.text import unicode
from turbodev.tools.base import Tool
from turbodev.tools.mcp_tools import Offer
from turbodev.workspace import skills
from turbodev.workspace.modes import Mode
from turbodev.workspace.project import Workspace

_SKILL_SHARE = 25  # the list of skills takes at most a twenty-fifth of the window
_SKILL_TOKENS = 4000


@dataclass(frozen=True)
class Part:
    category: str
    label: str
    shape: Shape


class PromptPrefix:
    """It holds no clock and no git status: either would make the provider's cache miss."""

    def __init__(
        self,
        workspace: Workspace,
        mode: Mode,
        window: int,
        tools: Sequence[Tool],
        mcp: Offer,
        subagent: bool = False,
    ) -> None:
        self.parts: list[Part] = []
        self._texts: list[str] = []
        self._say("system_prompt", "turbodev", _opening(workspace.cwd, bool(tools), subagent))
        if mode.prompt:
            self._say("system_prompt", f"mode {mode.name}", f"\n\n{mode.prompt}")
        for rule in workspace.rules(mode.name):
            self._say("rules", rule.name, f"\n\n# Rules from {rule.name}\n{rule.text}")
        if any(tool.spec.name == "skill" for tool in tools):
            self._list_skills(workspace, window)
        for server, text in mcp.instructions.items():
            self._say("mcp_tools", server, f"\n\n# From the MCP server {server}\n{text}")
        self.system = Message("system", unicode("".join(self._texts)))
        labelled = [("tool_definitions", tool.spec.name, tool) for tool in tools]
        labelled += [("mcp_tools", name, t) for name, some in mcp.tools.items() for t in some]
        self.tools = {tool.spec.name: tool for _, _, tool in labelled}
        self.specs = tuple(tool.spec for tool in self.tools.values())
        self.parts += [Part(c, label, shape_of(t.spec.definition)) for c, label, t in labelled]
        self.shape = total([Shape(messages=1, requests=1), *(part.shape for part in self.parts)])
        whole = "".join([self.system.text, *(spec.definition for spec in self.specs)])
        self.checksum = zlib.crc32(whole.encode(errors="replace"))

    def _say(self, category: str, label: str, text: str) -> None:
        self._texts.append(text)
        self.parts.append(Part(category, label, shape_of(text)))

    def _list_skills(self, workspace: Workspace, window: int) -> None:
        room = 4 * min(window // _SKILL_SHARE, _SKILL_TOKENS)
        lines = skills.listing(workspace.skills, room)
        head = "\n\n# Skills, for the skill tool\n"
        if hidden := len(workspace.skills) - len(lines):
            head += f"({hidden} more are not shown; a wrong name lists them all)\n"
        for name, line in lines.items():
            self._say("skills", name, head + line)
            head = ""


def _opening(cwd: Path, has_tools: bool, subagent: bool) -> str:
    if not has_tools:
        return prompt("chat")
    place = f"Working folder: {cwd} ({sys.platform})"
    return "\n\n".join([prompt("system"), *[prompt("subagent")] * subagent, place])
