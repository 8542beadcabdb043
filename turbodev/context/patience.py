"""How long a file stays in view after its last use, and how much file text stays in all.

Models differ. One reads a passage again before every edit, so that keeping its files is wasted
money. Another edits text that it saw a hundred requests ago. The conversation shows which it is.
"""

from __future__ import annotations

import statistics

from msgspec import Struct

from turbodev.context.file_history import FileHistory, Histories

_LEAST_PATIENCE, _MOST_PATIENCE = 16, 300  # requests

# What it takes to read text again: the part that is needed, and a request with the usual context.
_PART_READ_AGAIN_BYTES = 12_000
_USUAL_CONTEXT_BYTES = 120_000

_CHANCE_OF_NEED = 0.5  # for a file that the model has not edited
# A missing text costs more than the second read: the model may guess at it, and fail.
_MISSED_EDIT_WEIGHT = 18
_OWN_WAIT_FACTOR = 1.5  # times the longest that the file has waited for an edit from memory
_USUAL_WAIT_FACTOR = 4  # times what is usual among all files, if every edit is from memory

# A session starts with an assumed share of edits from memory, and a file with the session's. Each
# assumption counts as so many edits.
_ASSUMED_SHARE = 0.35
_SESSION_ASSUMPTION_EDITS = 15
_FILE_ASSUMPTION_EDITS = 8

# There is one budget for recent files, and one for those that were changed. Each grows with a rate
# of edits from memory, for each request: first changes for the one, later changes for the other.
_LEAST_RECENT_BYTES = 44_000
_LEAST_CHANGED_BYTES = 20_000
_BYTES_PER_RATE = 1_500_000
_ASSUMED_RATE = 0.02
_RATE_ASSUMPTION_REQUESTS = 40


class Habit(Struct, frozen=True):
    """How much the model relies on file text that it saw long ago."""

    share: float  # of its edits, those from memory
    usual_wait: float  # requests that a file's text lies unneeded before such an edit
    recent_bytes: int  # the budget for recent files
    changed_bytes: int  # and for those that were changed


def habit_of(histories: Histories) -> Habit:
    files = histories.files
    edits = sum(file.edits for file in files)
    from_memory = sum(file.edits_from_memory for file in files)
    first_changes = sum(file.first_change_from_memory for file in files)
    waits = [file.longest_wait for file in files if file.edits_from_memory]

    def bytes_earned(edits_served: int) -> int:
        rate = _blend(edits_served, histories.now, _ASSUMED_RATE, _RATE_ASSUMPTION_REQUESTS)
        return int(rate * _BYTES_PER_RATE)

    return Habit(
        share=_blend(from_memory, edits, _ASSUMED_SHARE, _SESSION_ASSUMPTION_EDITS),
        usual_wait=statistics.median(waits) if waits else 0,
        recent_bytes=_LEAST_RECENT_BYTES + bytes_earned(first_changes),
        changed_bytes=_LEAST_CHANGED_BYTES + bytes_earned(from_memory - first_changes),
    )


def patience(file: FileHistory, size: int, habit: Habit, write_in_reads: float) -> float:
    """For how many requests so many bytes of a file may lie unused.

    It is rent or buy: text stays until its rent, one cache read for each request, equals the
    likely cost of reading it again. An edited file also outlasts the waits that were seen so far.
    """
    cost_in_reads = write_in_reads * min(size, _PART_READ_AGAIN_BYTES) + _USUAL_CONTEXT_BYTES
    cost_in_rents = cost_in_reads / max(1, size)
    requests = max(_LEAST_PATIENCE, _CHANCE_OF_NEED * cost_in_rents)
    if file.edited:
        chance = _blend(file.edits_from_memory, file.edits, habit.share, _FILE_ASSUMPTION_EDITS)
        requests = max(
            requests,
            chance * _MISSED_EDIT_WEIGHT * cost_in_rents,
            _OWN_WAIT_FACTOR * file.longest_wait,
            _USUAL_WAIT_FACTOR * habit.share * habit.usual_wait,
        )
    return min(requests, _MOST_PATIENCE)


def _blend(events: int, trials: int, assumed: float, assumption_trials: int) -> float:
    """Events for each trial: the assumed figure at first, and more and more the observed one."""
    return (events + assumed * assumption_trials) / (trials + assumption_trials)
