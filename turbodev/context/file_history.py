"""What the model has seen of each file, and how it has used it."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

from turbodev.context.steps import Step
from turbodev.context.view import View
from turbodev.messages import ToolCall
from turbodev.store.entries import Result

VISIT_GAP = 12  # after a longer pause, work on a file counts as a return to it


@dataclass(frozen=True)
class Sighting:
    """Some text of a file that the model read or wrote."""

    step: int
    time: int  # see `histories`
    text: str
    complete: bool  # it was the whole file
    changed: bool  # the model wrote it
    replaced: str = ""  # the text that an edit took out
    lines: tuple[int, int] | None = None


@dataclass
class FileHistory:
    """The sightings of one file, oldest first."""

    name: str
    sightings: list[Sighting] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return any(sighting.changed for sighting in self.sightings)

    @property
    def edited(self) -> bool:
        """Whether the model changed a part of it. Many files are written once and then left."""
        return any(sighting.changed and not sighting.complete for sighting in self.sightings)

    @property
    def last_used(self) -> int:
        return self.sightings[-1].time

    def absences(self) -> list[int]:
        """How long the model stayed away, each time that it came back to change the file."""
        times = [sighting.time for sighting in self.sightings if sighting.changed]
        return [
            later - earlier for earlier, later in pairwise(times) if later - earlier > VISIT_GAP
        ]

    def last_needed_whole(self) -> int:
        """When the model last saw all of it, or edited a part that it had not just looked at."""
        for place in reversed(range(len(self.sightings))):
            sighting = self.sightings[place]
            if sighting.complete or (sighting.replaced and not self._had_just_seen(place)):
                return sighting.time
        return self.sightings[0].time

    def _had_just_seen(self, place: int) -> bool:
        edit = self.sightings[place]
        longest_line = max(edit.replaced.split("\n"), key=len)
        for earlier in reversed(self.sightings[:place]):
            if edit.time - earlier.time > VISIT_GAP:
                break
            if not earlier.complete and longest_line in earlier.text:
                return True
        return False


def histories(view: View) -> tuple[list[FileHistory], int]:
    """Every file's history, the most recently used first, and the time now.

    Time is counted in requests. Those that only read files count half: a model that is looking
    around has not yet had the chance to use what it read.
    """
    files: dict[str, FileHistory] = {}

    def note(name: str, sighting: Sighting) -> None:
        if name in view.dropped and sighting.step < view.dropped[name]:
            return
        history = files.pop(name, None) or FileHistory(name)
        history.sightings.append(sighting)
        files[name] = history

    if checkpoint := view.checkpoint:
        for passage in checkpoint.kept:
            changed = passage.file in checkpoint.files_changed
            note(passage.file, Sighting(0, 0, passage.text, passage.complete, changed))
    halves = 0
    for step in view.steps:
        if step.is_reply:
            halves += 1 if _only_reads(step) else 2
        for call, result in step.answered():
            if result.file and not result.images:
                note(result.file, _sighting(call, result, step.seq, halves // 2))
    return list(reversed(files.values())), halves // 2


def _only_reads(step: Step) -> bool:
    results = step.results.values()
    return bool(results) and all(result.file and not result.changed for result in results)


def _sighting(call: ToolCall, result: Result, step: int, time: int) -> Sighting:
    if "new_text" in call.args:
        new, old = str(call.args["new_text"]), str(call.args.get("old_text", ""))
        return Sighting(step, time, new, False, True, old, result.lines)
    if "content" in call.args:
        return Sighting(step, time, str(call.args["content"]), not call.args.get("append"), True)
    text = "" if result.changed else result.text
    return Sighting(step, time, text, result.complete, result.changed, lines=result.lines)
