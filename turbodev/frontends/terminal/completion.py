"""What the REPL suggests while the user types."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice

from turbodev import figures
from turbodev.api import Session
from turbodev.frontends.terminal import slash
from turbodev.frontends.terminal.screen import Suggestion, filtered

_MOST = 50
_LONGEST_PATH = 500

Choices = Iterable[tuple[str, str]]  # each text, with a few words about it


def suggestions(session: Session, typed: str) -> list[Suggestion]:
    """What could complete `typed`, the text before the cursor: a path, command or argument."""
    choices: Choices
    if found := re.search(r"(?:^|\s)@(\S*)\Z", typed[-_LONGEST_PATH:]):
        word, choices = found[1], _paths(session, found[1])
    elif re.fullmatch(r"/[\w-]*", typed):
        word = typed
        known = slash.described(session).items()
        choices = ((f"/{name}", about) for name, about in known if name.startswith(typed[1:]))
    elif found := re.fullmatch(r"/(\w+) +(?:(?:on|off) +)?(\S*)", typed):
        word = found[2]
        choices = filtered(list(_arguments(session, found[1])), word)
    else:
        return []
    return [Suggestion(text, len(word), about) for text, about in islice(choices, _MOST)]


def _paths(session: Session, typed: str) -> Choices:
    for path in session.project.complete_path(typed, _MOST):
        yield path.replace(" ", "\\ "), "folder" if path.endswith("/") else ""


def _arguments(session: Session, command: str) -> Choices:
    match command:
        case "model":
            windows = session.models.known_windows().items()
            others = ((f"{name}:", "provider") for name in session.models.other_providers())
            return [*((name, figures.tokens(window)) for name, window in windows), *others]
        case "sessions":
            return ((other.id, other.title) for other in session.history.other_sessions(_MOST))
        case "mode":
            return session.project.modes().items()
        case "effort":
            return ((effort, "") for effort in (*session.models.efforts, "default"))
        case "mcp":
            return ((server.name, server.state) for server in session.servers.listed())
    return ()
