"""A session's hooks, as a front end shows them."""

from __future__ import annotations

from msgspec import Struct

from turbodev.session.runtime import Runtime
from turbodev.workspace.hooks import EVENTS


class HookCard(Struct, frozen=True):
    """One hook that is set up."""

    event: str
    matcher: str  # with its `if`; empty when it runs every time
    command: str
    source: str  # the file
    is_withheld: bool  # until the project is trusted


def cards(runtime: Runtime) -> list[HookCard]:
    """In the order of the events in a session."""
    workspace = runtime.workspace
    found = [
        HookCard(
            hook.event,
            " if ".join(filter(None, (hook.matcher, hook.condition))),
            hook.line,
            workspace.reader.shown(hook.source),
            is_withheld=hooks is workspace.hooks.withheld,
        )
        for hooks in (workspace.hooks.active, workspace.hooks.withheld)
        for hook in hooks
    ]
    return sorted(found, key=lambda card: EVENTS.index(card.event))
