"""What the front ends and `turbodev undo` say about an undo or a redo."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from turbodev.text import one_line, spelled_out

if TYPE_CHECKING:
    from turbodev.api import Outcome, Proposal

_MOST_NAMES = 12
_REQUEST_WIDTH = 60


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(spelled_out(name).replace("\n", "\\n") for name in names[:_MOST_NAMES])
    more = len(names) - _MOST_NAMES
    return f"{shown} and {more:,} more" if more > 0 else shown


def request(proposal: Proposal) -> str:
    return spelled_out(one_line(proposal.request, _REQUEST_WIDTH)) or "(piped input)"


def what_it_would_do(proposal: Proposal) -> list[str]:
    restores = [file.name for file in proposal.files if not file.removes]
    removes = [file.name for file in proposal.files if file.removes]
    return _by_verb({"Restores": restores, "Removes": removes}) or ["No file changes."]


def what_it_did(proposal: Proposal, outcome: Outcome) -> list[str]:
    went = "Went back to before" if proposal.entry.is_undo else "Brought back"
    files = _by_verb({"Restored": outcome.restored, "Removed": outcome.removed})
    return [f"{went}: {request(proposal)}", *files]


def warnings(proposal: Proposal, outcome: Outcome) -> list[str]:
    """What is not as it was before."""
    lines = []
    for reason in dict.fromkeys(outcome.kept.values()):
        names = [name for name, why in outcome.kept.items() if why == reason]
        lines.append(f"Kept {listed(names)}: {reason}.")
    lines += not_covered(proposal.uncovered)
    if proposal.crosses_clear:
        lines.append("The /clear since then is taken back too.")
    return lines


def not_covered(names: Sequence[str]) -> list[str]:
    """The project's own folder among the names means that there could be no snapshot."""
    lines = []
    if "." in names:
        lines.append("Commands ran without a snapshot, so what they changed is not covered.")
    if others := [name for name in names if name != "."]:
        lines.append(f"Changed too, but ignored or too large, and so not covered: {listed(others)}")
    return lines


def _by_verb(names: dict[str, list[str]]) -> list[str]:
    return [f"{verb} {listed(some)}" for verb, some in names.items() if some]
