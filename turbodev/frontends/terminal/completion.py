"""What the REPL suggests while the user types."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator
from itertools import islice

from turbodev import figures
from turbodev.config.choices import EFFORTS
from turbodev.frontends.terminal import slash
from turbodev.frontends.terminal.screen import Suggestion
from turbodev.providers.model_list import ModelList
from turbodev.session.session import Session
from turbodev.store import sessions

_MOST = 50
_WALK_SECONDS = 0.1  # typing must not wait for a huge tree


class Suggester:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._files: list[str] = []
        self._listed_at = 0.0

    def suggest(self, typed: str) -> Iterable[Suggestion]:
        if found := re.search(r"(?:^|\s)@(\S*)\Z", typed[-500:]):
            word, options = found[1], self._paths(found[1])
        elif re.fullmatch(r"/[\w-]*", typed):
            word, known = typed, slash.described(self._session).items()
            options = ((f"/{name}", about) for name, about in known if name.startswith(typed[1:]))
        elif found := re.fullmatch(r"/(\w+) +(?:(?:on|off) +)?(\S*)", typed):
            word = found[2]
            options = (o for o in self._arguments(found[1]) if word.lower() in " ".join(o).lower())
        else:
            return []
        return [Suggestion(text, len(word), about) for text, about in islice(options, _MOST)]

    def _arguments(self, command: str) -> Iterable[tuple[str, str]]:
        session = self._session
        if command == "model":
            known = ModelList(session.model.address).models
            return ((name, figures.tokens(facts["window"])) for name, facts in known.items())
        if command == "sessions":
            return (
                (s.id, s.title) for s in sessions.recent(session.db, session.log.project, _MOST)
            )
        fixed: dict[str, list[tuple[str, str]]] = {
            "mode": [(mode.name, mode.description) for mode in session.workspace.modes.values()],
            "effort": [(effort, "") for effort in (*EFFORTS, "default")],
            "mcp": [(name, link.state) for name, link in session.hub.links.items()],
        }
        return fixed.get(command, [])

    def _paths(self, word: str) -> Iterator[tuple[str, str]]:
        """What is in the folder typed so far, then any file with that in its path."""
        workspace = self._session.workspace
        start = word.rpartition("/")[2]
        folder = word.removesuffix(start)
        base = workspace.cwd / os.path.expanduser(folder)
        near: list[str] = []
        try:
            for name in sorted(os.listdir(base)):
                hidden = name.startswith(".") and not start.startswith(".")
                fits = name.lower().startswith(start.lower()) and not hidden
                if fits and len(near) < _MOST and not workspace.ignores.hides(base / name):
                    near.append(folder + name + "/" * (base / name).is_dir())
        except (OSError, ValueError):
            near = []
        far = (f for f in self._project_files() if word.lower() in f.lower()) if start else ()
        for path in dict.fromkeys([*near, *islice(far, _MOST)]):
            yield path.replace(" ", "\\ "), "folder" if path.endswith("/") else ""

    def _project_files(self) -> list[str]:
        if (now := time.monotonic()) - self._listed_at > 10:
            workspace, self._files, self._listed_at = self._session.workspace, [], now
            for path in workspace.ignores.walk(workspace.cwd):
                self._files.append(str(path.relative_to(workspace.cwd)))
                if time.monotonic() - now > _WALK_SECONDS:
                    break
        return self._files
