"""Which text of which files stays in view when the steps that showed it go.

A file's history says which of its lines are worth keeping. Their text is taken from the disk, so
what is kept is never an old version.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from turbodev.context.disk import Snapshot
from turbodev.context.file_history import FileHistory, Sighting
from turbodev.store.entries import Passage

Reader = Callable[[str], Snapshot | None]

# Patience is for how many requests a file stays after its last use.
_LEAST_PATIENCE = 8
_CHANCE_OF_NEED = 0.5  # that a file which was only read is wanted again
_EDITED_FACTOR = 4  # a file that was edited is far more likely to be edited again
_ABSENCE_FACTOR = 2  # times the model's usual absence from the files that it comes back to

_LARGE_FILE_BYTES = 16_000  # of a larger file, the regions in use can stay without the rest
_REGION_MEMORY = 60  # requests before the file's last use, within which a region counts as in use
_LINES_AROUND_AN_EDIT = 8
_SMALLEST_GAP = 4  # lines; a heading for the next passage would cost as much as a smaller one
_MOST_GROWTH = 2  # a file that has grown to more times what was seen is no longer kept whole
_HEADING_BYTES = 24  # for each passage, besides the file's name


@dataclass(frozen=True)
class Terms:
    """What keeping text costs, and how much may be kept."""

    write_in_reads: float  # the price of writing a token to the cache, in reads of one
    context_bytes: int
    most_bytes: int


@dataclass(frozen=True)
class _Offer:
    """Text of one file that is still worth its rent."""

    passages: list[Passage]
    patience_used: float  # from 0, just used, to 1


def choose(
    files: Sequence[FileHistory], now: int, upto: int, read: Reader, terms: Terms
) -> tuple[Passage, ...]:
    """What to keep of the files, when the steps up to the entry `upto` go.

    1. A file offers all that the model saw of it and, if it is large, just the regions in use.
    2. An offer lapses when it has lain unused for longer than its patience.
    3. While bytes are left, each file's largest offer that fits is taken, the freshest file first.
    """
    absences = [absence for file in files for absence in file.absences()]
    usual_absence = statistics.median(absences) if absences else 0
    offers_by_file = []
    for file in files:
        if offers := list(_offers(file, now, upto, read, terms, usual_absence)):
            offers_by_file.append(offers)
    offers_by_file.sort(key=lambda offers: min(offer.patience_used for offer in offers))

    kept: list[Passage] = []
    bytes_left = terms.most_bytes
    for offers in offers_by_file:
        if offer := next((o for o in offers if size_of(o.passages) <= bytes_left), None):
            kept = offer.passages + kept  # the freshest ends up nearest to the live steps
            bytes_left -= size_of(offer.passages)
    return tuple(kept)


def size_of(passages: Iterable[Passage]) -> int:
    """In bytes, with their headings."""
    return sum(len(p.text.encode()) + len(p.file) + _HEADING_BYTES for p in passages)


def _offers(
    file: FileHistory, now: int, upto: int, read: Reader, terms: Terms, usual_absence: float
) -> Iterator[_Offer]:
    """The larger comes first."""
    going = [sighting for sighting in file.sightings if sighting.step <= upto]
    stays_whole = any(sighting.complete for sighting in file.sightings[len(going) :])
    if not going or stays_whole:
        return
    idle = now - file.last_used
    smallest = min(len(sighting.text) for sighting in going)
    if idle > _patience(file, smallest, terms, usual_absence):
        return  # it has lapsed at any size, so there is no need to read it
    if not (snapshot := read(file.name)):
        return

    everything = _passages(file.name, snapshot, going)
    is_large = size_of(everything) > _LARGE_FILE_BYTES
    recent = [s for s in going if not s.complete and file.last_used - s.time <= _REGION_MEMORY]
    for passages, unused_for in (
        (everything, now - file.last_needed_whole() if is_large else idle),
        (_passages(file.name, snapshot, recent), idle),
    ):
        size = size_of(passages)
        patience = _patience(file, size, terms, usual_absence if size <= _LARGE_FILE_BYTES else 0)
        if passages and unused_for <= patience:
            yield _Offer(passages, unused_for / patience)


def _patience(file: FileHistory, size: int, terms: Terms, usual_absence: float) -> float:
    """Rent or buy: text stays until its rent equals the likely cost of reading it again.

    The rent is one cache read of the text for each request. Reading it again writes it to the
    cache, and takes one more request, which reads the whole context.
    """
    reading_again = terms.write_in_reads + terms.context_bytes / max(1, size)
    patience = max(_LEAST_PATIENCE, _CHANCE_OF_NEED * reading_again)
    if not file.edited:
        return patience
    visits = 1 + len(file.absences())
    return max(patience * _EDITED_FACTOR * math.sqrt(visits), usual_absence * _ABSENCE_FACTOR)


def _passages(name: str, snapshot: Snapshot, sightings: Sequence[Sighting]) -> list[Passage]:
    """The runs of lines on disk that these sightings stand for."""
    lines = snapshot.lines
    bytes_seen = sum(len(sighting.text) for sighting in sightings)
    saw_it_whole = any(sighting.complete for sighting in sightings)
    spans = [range(len(lines))]
    if not saw_it_whole or len(snapshot.text) > _MOST_GROWTH * bytes_seen + _LARGE_FILE_BYTES:
        spans = [span for sighting in sightings for span in _spans(snapshot, sighting)]
    passages = []
    for span in _merged(spans, len(lines)):
        text = "\n".join(lines[span.start : span.stop])
        complete = len(span) == len(lines)
        passages.append(Passage(name, snapshot.digest, span.start + 1, text, complete))
    return passages


def _spans(snapshot: Snapshot, sighting: Sighting) -> list[range]:
    spans = snapshot.find(sighting.text)
    if not spans and sighting.lines:
        first, last = sighting.lines
        spans = [range(first - 1, last)]
    margin = _LINES_AROUND_AN_EDIT if sighting.changed else 0
    return [range(span.start - margin, span.stop + margin) for span in spans]


def _merged(spans: Iterable[range], line_count: int) -> list[range]:
    """In order, within the file, and joined where they overlap or nearly touch."""
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        start, stop = max(0, span.start), min(line_count, span.stop)
        if start >= stop:
            continue
        if merged and start - merged[-1].stop < _SMALLEST_GAP:
            merged[-1] = range(merged[-1].start, max(stop, merged[-1].stop))
        else:
            merged.append(range(start, stop))
    return merged


def is_on_disk(passage: Passage, read: Reader) -> bool:
    """Whether it stands in its file now, at the same lines."""
    if not (snapshot := read(passage.file)):
        return False
    lines, start = passage.text.split("\n"), passage.first - 1
    return lines == (snapshot.lines if passage.complete else snapshot.lines[start:][: len(lines)])


def as_on_disk(passages: Iterable[Passage], read: Reader) -> tuple[Passage, ...]:
    """The same regions of the same files, as they read now."""
    renewed: list[Passage] = []
    for name, group in groupby(passages, key=lambda passage: passage.file):
        if snapshot := read(name):
            sightings = [Sighting(0, 0, p.text, p.complete, changed=False) for p in group]
            renewed += _passages(name, snapshot, sightings)
    return tuple(renewed)
