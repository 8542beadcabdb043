"""What stays running when the user goes from one session to another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from turbodev.events import Notice
from turbodev.execution.shell import Shell
from turbodev.providers.base import Provider
from turbodev.session.launch import Launch, connect
from turbodev.session.stream import EventStream
from turbodev.tools.base import Tool
from turbodev.tools.mcp.hub import Hub


@dataclass(frozen=True)
class Services:
    """The provider, MCP servers and background commands, and what the program brought along."""

    provider: Provider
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
    provider = connect(settings)
    hub = Hub(workspace.servers, workspace.root, settings.api_key, events.emit)
    shell = Shell(workspace.root, settings.api_key, lambda text: events.emit(Notice(text)))
    for service in (provider, hub, shell):
        closing.push_async_callback(service.close)
    return Services(provider, hub, shell, events, added_tools, clock, closing)
