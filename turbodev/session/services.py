"""What stays running when the user goes from one session to another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

from msgspec import Struct

from turbodev.events import Notice
from turbodev.execution.shell import Shell
from turbodev.session.launch import Launch
from turbodev.session.providers import Providers
from turbodev.session.stream import EventStream
from turbodev.tools.base import Tool
from turbodev.tools.mcp.hub import Hub


class Services(Struct, frozen=True):
    """The providers, MCP servers and background commands, and what the program brought along."""

    providers: Providers
    hub: Hub
    shell: Shell
    events: EventStream
    added_tools: Sequence[Tool]
    clock: Callable[[], float]
    closing: AsyncExitStack  # ends all of these, and every session that used them


def start_services(
    launch: Launch,
    events: EventStream,
    added_tools: Sequence[Tool],
    clock: Callable[[], float],
    closing: AsyncExitStack,
) -> Services:
    workspace, settings = launch.workspace, launch.settings
    providers = Providers()
    given = {server.name: server for server in launch.options.get("mcp_servers") or ()}
    hub = Hub(workspace.servers | given, workspace.root, settings.api_key, events.emit)
    shell = Shell(settings.api_key, lambda text: events.emit(Notice(text)))
    for service in (providers, hub, shell):
        closing.push_async_callback(service.close)
    return Services(providers, hub, shell, events, added_tools, clock, closing)
