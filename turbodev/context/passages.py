"""Finding on disk, as it is now, the lines of a file that the model saw earlier."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from turbodev.context.disk import Snapshot
from turbodev.context.file_history import Sighting
from turbodev.store.entries import Passage

Reader = Callable[[str], Snapshot | None]  # takes a file's name

_LINES_AROUND_AN_EDIT = 8
_SMALLEST_GAP = 4  # lines; a heading for the next passage would cost as much as a smaller one
_HEADING_BYTES = 24  # for each passage, besides the file's name
# A file that was seen whole stays whole, unless it has since grown by both this factor and size.
_MOST_GROWTH_FACTOR = 2
_MOST_GROWTH_BYTES = 16_000


def size_of(passages: Iterable[Passage]) -> int:
    """In bytes, with their headings."""
    return sum(len(p.text.encode()) + len(p.file) + _HEADING_BYTES for p in passages)


def located(name: str, snapshot: Snapshot, sightings: Sequence[Sighting]) -> list[Passage]:
    """The runs of lines on disk that these sightings stand for."""
    lines = snapshot.lines
    bytes_seen = sum(len(sighting.text) for sighting in sightings)
    has_grown = len(snapshot.text) > _MOST_GROWTH_FACTOR * bytes_seen + _MOST_GROWTH_BYTES
    if any(sighting.complete for sighting in sightings) and not has_grown:
        spans = [range(len(lines))]
    else:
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
            renewed += located(name, snapshot, sightings)
    return tuple(renewed)
