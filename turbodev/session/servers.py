"""A session's MCP servers, and when their tools join its requests."""

from __future__ import annotations

from msgspec import Struct

from turbodev.context.conversation import Conversation
from turbodev.events import Activity, Emit
from turbodev.tools.mcp.hub import Hub


class ServerCard(Struct, frozen=True):
    """An MCP server as a list shows it."""

    name: str
    state: str  # "starting", "ready", "failed" or "off"
    problem: str
    tools: int
    tokens: int  # what its tools take when they are offered directly
    offered_tokens: int | None  # what they take now; None while they are not offered directly


class Servers:
    """Lists the servers, and switches them on and off. It is `Session.servers`.

    Servers start in the background, and their tools join as they come. From the first request on,
    the tools stay as they are until the user switches a server, since a change breaks the cache.
    """

    def __init__(self, hub: Hub, conversation: Conversation, emit: Emit) -> None:
        self._hub = hub
        self._conversation = conversation
        self._emit = emit
        self._offered_states = hub.states
        self._tools_are_fixed = False

    def listed(self) -> list[ServerCard]:
        self.offer_new_tools()
        rows = self._conversation.gauge.rows()
        offered = {row.label: row.tokens for row in rows if row.category == "mcp_tools"}
        return [
            ServerCard(
                name, link.state, link.problem, len(link.tools), link.tokens, offered.get(name)
            )
            for name, link in self._hub.links.items()
        ]

    async def switch(self, name: str, on: bool) -> None:
        if on:
            self._hub.start(name)
        else:
            await self._hub.stop(name)
        self._tools_are_fixed = False
        self.offer_new_tools()
        switched_off = (link.server.name for link in self._hub.in_state("off"))
        self._conversation.log.state.mcp_off = tuple(switched_off)
        self._conversation.save()

    def offer_new_tools(self) -> None:
        """Follows the servers that have started or stopped, unless the tools are fixed."""
        states = self._hub.states
        if not self._tools_are_fixed and states != self._offered_states:
            self._offered_states = states
            self._conversation.reconfigure()

    async def settle(self) -> None:
        """Waits a few seconds for the servers that are starting, and then fixes the tools."""
        if not self._tools_are_fixed and self._hub.in_state("starting"):
            self._emit(Activity("Waiting for MCP servers"))
            await self._hub.settle()
        self.offer_new_tools()
        self._tools_are_fixed = True
