"""How MCP tools reach the model: directly while they are small, else through search and call."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from turbodev.errors import ToolError, suggest
from turbodev.messages import Json, compact_json
from turbodev.text import count_of, one_line
from turbodev.tools.base import Action, Arguments, Output, Scope, Tool, spec
from turbodev.tools.mcp_hub import Hub, RemoteTool

_SHARE = 20  # direct tools take at most a twentieth of the window
_MOST_TOKENS = 5000
_IN_FULL, _BY_NAME = 3, 20


def _action(hub: Hub, tool: RemoteTool, arguments: Json) -> Action:
    async def run(scope: Scope) -> Output:
        return await hub.call(tool, arguments)

    title = f"Call {tool.name} on the MCP server {tool.server}"
    preview = json.dumps(arguments, indent=2, ensure_ascii=False)
    return Action("mcp", f"{tool.server}/{tool.name}", run, None, title, lambda: preview)


class Direct(Tool):
    """A server's tool, offered as it is."""

    effect = "run"
    subject = ("command", "pattern", "path", "glob", "query", "prompt", "name", "id")

    def __init__(self, hub: Hub, tool: RemoteTool) -> None:
        self._hub, self._tool, self.spec = hub, tool, tool.spec

    def prepare(self, args: Arguments) -> Action:
        return _action(self._hub, self._tool, args.values)


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced)}


class McpSearch(Tool):
    """Finds the tools of servers that are too large to be offered directly."""

    effect = "run"
    subject = ("query",)

    def __init__(self, hub: Hub, servers: list[str]) -> None:
        self._hub = hub
        about = f"Find tools on MCP servers ({one_line(', '.join(servers), 600)}) by keywords."
        self.spec = spec("mcp_search", about, "query", query="string")

    def prepare(self, args: Arguments) -> Action:
        query = args.text("query", "")

        async def run(scope: Scope) -> Output:
            await self._hub.settle()
            return self._search(query)

        return Action("mcp_search", query, run)

    def _search(self, query: str) -> Output:
        tools, wanted = self._hub.tools(), _words(query)
        names = {name: _words(name) & wanted for name in tools}
        known = {
            name: names[name] | _words(t.spec.description) & wanted for name, t in tools.items()
        }
        # A word counts for more the fewer tools have it, and for more in a name.
        weight = {word: 1 / max(1, sum(word in has for has in known.values())) for word in wanted}
        scores = {
            name: sum(weight[word] * (1 + 2 * (word in names[name])) for word in known[name])
            + 100 * (query.strip() in (name, tool.name))
            for name, tool in tools.items()
        }
        best = sorted((name for name in tools if scores[name]), key=lambda name: -scores[name])
        lines = [
            f"{name}: {tools[name].spec.description}\n{compact_json(tools[name].spec.parameters)}"
            for name in best[:_IN_FULL]
        ]
        if others := best[_IN_FULL:][:_BY_NAME] if best else list(tools)[: _BY_NAME * 5]:
            lines.append(f"Search by name for the arguments of: {', '.join(others)}")
        for server in dict.fromkeys(tools[name].server for name in best[:1]):
            if instructions := self._hub.links[server].instructions:
                lines.append(f"The server {server} says: {instructions[:2000]}")
        lines += [
            f"{link.server.name} is still starting." for link in self._hub.in_state("starting")
        ]
        return Output("\n\n".join(lines) or "No server has tools.", count_of(len(best), "tool"))


class McpCall(Tool):
    """Calls a tool that McpSearch found."""

    effect = "run"
    subject = ("tool",)
    spec = spec(
        "mcp_call",
        "Call a tool that mcp_search found.",
        "tool",
        tool="string: mcp__server__name",
        arguments="object",
    )

    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def prepare(self, args: Arguments) -> Action:
        name, tools = args.text("tool"), self._hub.tools()
        tools |= {f"mcp__{tool.server}__{tool.name}": tool for tool in tools.values()}
        if name not in tools:
            raise ToolError(f"There is no tool {name}. Use mcp_search.{suggest(name, tools)}")
        arguments = args.values.get("arguments") or {}
        try:
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            raise ToolError("`arguments` must be an object.")
        return _action(self._hub, tools[name], arguments)


@dataclass
class Offer:
    tools: dict[str, list[Tool]] = field(default_factory=dict)  # by the report's label
    instructions: dict[str, str] = field(default_factory=dict)


def offer(hub: Hub, window: int) -> Offer:
    """The same servers always give the same offer, in whatever order they started."""
    room, direct = min(window // _SHARE, _MOST_TOKENS), set()
    for link in sorted(hub.in_state("ready"), key=lambda link: link.tokens):
        if (room := room - link.tokens) >= 0:
            direct.add(link.server.name)
    made, deferred = Offer(), []
    for link in hub.in_state("ready", "starting"):
        name = link.server.name
        if name not in direct:
            deferred.append(name)
            continue
        made.tools[name] = [Direct(hub, tool) for tool in link.tools]
        if link.instructions:
            made.instructions[name] = link.instructions
    if deferred:
        made.tools[f"{', '.join(deferred)} (deferred)"] = [McpSearch(hub, deferred), McpCall(hub)]
    return made
