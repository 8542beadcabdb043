"""What a session changed in files, and taking turns back."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from turbodev.errors import UsageError
from turbodev.session.runtime import Runtime
from turbodev.store.entries import Assistant, Clear, User
from turbodev.tools import patching
from turbodev.tools.reading import name_of
from turbodev.tools.undo import Changed, changed_files

_MOST_TURNS = 200


@dataclass(frozen=True)
class PastTurn:
    """A turn that can be taken back, with all that followed it."""

    id: int
    request: str


@dataclass(frozen=True)
class FileChange:
    """How a file differs from what it was before the agent's edits."""

    name: str
    diff: str
    by_others: bool  # someone else has changed it too


@dataclass(frozen=True)
class TakenBack:
    """What going back to before a turn did."""

    restored: list[str]
    kept: list[str]
    ran_commands: bool
    undid_clear: bool


class Changes:
    """`Session.changes`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._log = runtime, runtime.log

    def turns(self) -> list[PastTurn]:
        """Newest first."""
        requests = (user for user in self._log.of_kind(User) if user.origin == "request")
        if found := [PastTurn(user.seq, user.content) for user in islice(requests, _MOST_TURNS)]:
            return found
        raise UsageError("There is no turn to take back.")

    def files(self, since: PastTurn | None = None) -> list[FileChange]:
        return [
            FileChange(name, patching.diff(name, file.original, file.now), file.by_others)
            for name, file in self._changed(since.id if since else 0).items()
        ]

    def take_back(self, turn: PastTurn, keep: Collection[str] = ()) -> TakenBack:
        """Restores the files, except those named in `keep`, and the conversation."""
        files = self._changed(turn.id)
        restored = [name for name in files if name not in keep]
        for name in restored:
            files[name].restore()
        undone = list(self._log.since(turn.id))
        calls = (call for entry in undone if isinstance(entry, Assistant) for call in entry.calls)
        self._runtime.conversation.take_back(turn.id)
        return TakenBack(
            restored,
            kept=[name for name in files if name in keep],
            ran_commands=any(call.name in ("bash", "task") for call in calls),
            undid_clear=any(isinstance(entry, Clear) for entry in undone),
        )

    def _changed(self, since: int) -> dict[str, Changed]:
        files = changed_files(self._log.changes(since))
        return {name_of(self._runtime.workspace, file.path): file for file in files}
