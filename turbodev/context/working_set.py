"""Which text of which files stays in view when the steps that showed it go.

A file's history says which of its lines are worth keeping. Their text is taken from the disk, so
what is kept is never an old version.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from turbodev.context.file_history import FileHistory, Histories
from turbodev.context.passages import Reader, located, size_of
from turbodev.context.patience import Habit, habit_of, patience
from turbodev.store.entries import Passage

_IN_HAND = 12  # requests; a file that was used this lately comes before all others
_LARGE_FILE_BYTES = 16_000  # of a larger file, the regions in use can stay without the rest
_REGION_MEMORY = 60  # requests before the file's last use, within which a region counts as in use

# The cheaper a rewrite, the more frequent the folds, and the fewer files the live steps show. Up to
# so much more is kept in their place: all of it when there is no cache.
_IN_PLACE_OF_LIVE_BYTES = 40_000


class Terms(Struct, frozen=True):
    """Which steps go, what keeping text costs, and how much the window has space for."""

    upto: int  # the last entry that goes
    write_in_reads: float  # the price of writing a token to the cache, in reads of one
    most_bytes: int


class _Offer(Struct, frozen=True):
    """Text of one file that is still worth its rent."""

    file: FileHistory
    passages: list[Passage]
    size: int
    idle: int  # requests since the file was used
    patience_used: float  # from 0, just needed, to 1


def choose(histories: Histories, terms: Terms, read: Reader) -> tuple[Passage, ...]:
    """What to keep of the files.

    1. A file offers all that the model saw of it and, as a second choice, the regions in use.
    2. An offer lapses when it has lain unused for longer than its patience.
    3. It is taken if either of two budgets has room for it. One is for files that were changed, so
       no amount of reading pushes them out. The other is for recent files, changed or not.
    """
    habit = habit_of(histories)
    by_file = (list(_offers(file, histories.now, habit, terms, read)) for file in histories.files)
    ranked = sorted(filter(None, by_file), key=_rank)
    changed = [offers for offers in ranked if offers[0].file.changed]
    recent = [
        offers for offers in ranked if offers[0].idle <= _IN_HAND or not offers[0].file.changed
    ]
    recent_bytes = habit.recent_bytes + int(_IN_PLACE_OF_LIVE_BYTES / terms.write_in_reads)

    taken: dict[str, _Offer] = {}
    _take(changed, habit.changed_bytes, terms.most_bytes, taken)
    _take(recent, recent_bytes, terms.most_bytes, taken)
    # The first to be taken matter most, and stand last, nearest to the work that goes on.
    return tuple(passage for offer in reversed(taken.values()) for passage in offer.passages)


def _take(ranked: list[list[_Offer]], budget: int, most: int, taken: dict[str, _Offer]) -> None:
    """Adds each file's largest offer that fits. The first may pass the budget, but not `most`."""
    spent = 0
    for offers in ranked:
        name = offers[0].file.name
        room = most - sum(offer.size for other, offer in taken.items() if other != name)
        if spent:
            room = min(room, budget - spent)
        if offer := next((offer for offer in offers if offer.size <= room), None):
            spent += offer.size
            if name not in taken or offer.size > taken[name].size:
                taken[name] = offer


def _rank(offers: list[_Offer]) -> tuple[int, float]:
    """The files in hand come first, newest first, and then those with the most patience left."""
    return min(offers[0].idle, _IN_HAND + 1), min(offer.patience_used for offer in offers)


def _offers(
    file: FileHistory, now: int, habit: Habit, terms: Terms, read: Reader
) -> Iterator[_Offer]:
    """The larger comes first."""
    going = [sighting for sighting in file.sightings if sighting.step <= terms.upto]
    stays_whole = any(sighting.complete for sighting in file.sightings[len(going) :])
    if not going or stays_whole:
        return
    idle = now - file.last_used
    smallest = min(len(sighting.text) for sighting in going)
    if idle > patience(file, smallest, habit, terms.write_in_reads):
        return  # it has lapsed at any size, so there is no need to read it
    if not (snapshot := read(file.name)):
        return

    everything = located(file.name, snapshot, going)
    in_use = [s for s in going if not s.complete and file.last_used - s.time <= _REGION_MEMORY]
    regions = located(file.name, snapshot, in_use)
    # Work on a few regions of a large file is no reason to keep the rest, unless the model has
    # shown that it edits this file from memory.
    only_regions_count = size_of(everything) > _LARGE_FILE_BYTES and not file.edits_from_memory
    whole_idle = now - file.needed_whole_at if only_regions_count else idle
    for passages, unused_for in ((everything, whole_idle), (regions, idle)):
        size = size_of(passages)
        most = patience(file, size, habit, terms.write_in_reads)
        if passages and unused_for <= most:
            yield _Offer(file, passages, size, idle, unused_for / most)
