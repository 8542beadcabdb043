"""Seeded long sessions. A workload yields prompts, and scripts the model's steps for each."""

import random
from dataclasses import dataclass

from tests.support.box import source
from tests.support.provider import Say

STEPS = 160
SHORTEST_TELLING_LINE = 12  # characters; a shorter line is likely to be in view by chance
SHARE_IN_VIEW = 0.9  # of an edit's telling lines


@dataclass(frozen=True)
class Kind:
    """What a workload's model does."""

    shares: tuple[int, int, int]  # of steps that read, edit and run a command
    file_bytes: tuple[int, int]
    output_bytes: tuple[int, int]
    files_in_turn: int = 0  # it changes so many files in rotation; 0 is mostly the file in hand


KINDS = {
    "edit-heavy": Kind((2, 5, 3), (1500, 7000), (100, 2000)),
    "read-heavy": Kind((6, 2, 2), (4000, 30_000), (100, 2000)),
    "log-heavy": Kind((1, 2, 7), (1500, 7000), (1000, 14_000)),
    "many-files": Kind((3, 4, 3), (3000, 12_000), (500, 6000), files_in_turn=12),
}


def telling_lines(text):
    lines = {line.strip() for line in text.split("\n")}
    return {line for line in lines if len(line) >= SHORTEST_TELLING_LINE}


def is_in_view(text, request):
    lines = telling_lines(text)
    return sum(line in request.text for line in lines) >= SHARE_IN_VIEW * len(lines)


class Workload:
    """One session of a kind. It counts its edits, and those whose text was in view."""

    def __init__(self, box, kind, seed):
        self.box, self.chance = box, random.Random(f"{kind} {seed}")
        self.kind = KINDS[kind]
        self.touched = []  # most recent last
        self.in_rotation = []  # the next to be changed first
        self.steps = self.edits = self.in_view = 0

    def turns(self):
        while self.steps < STEPS:
            self.box.provider.play(*[self.step] * self.chance.randint(3, 15), "That part is done.")
            yield f"Go on with the next part, from step {self.steps}."

    def step(self, request):
        self.steps += 1
        (act,) = self.chance.choices([self.read, self.edit, self.run], self.kind.shares)
        return Say("Now the next piece of it." * self.chance.randint(0, 4), [act(request)])

    def read(self, request):
        name = f"src/module_{self.steps}.py"
        self.box.write(name, source(self.chance.randint(*self.kind.file_bytes), self.steps))
        self.touched.append(name)
        return "read", {"path": name}

    def edit(self, request):
        if not self.touched:
            return self.read(request)
        name = self._next_in_turn() if self.kind.files_in_turn else self._mostly_the_newest()
        lines = self.box.read(name).splitlines(keepends=True)
        start = self.chance.randrange(len(lines) - 8)
        old = lines[start : start + self.chance.randint(2, 8)]
        self.edits += 1
        self.in_view += is_in_view("".join(old), request)
        new = [*old[:1], source(self.chance.randint(100, 700), -self.steps - 1000), *old[-1:]]
        return "edit", {"path": name, "old_text": "".join(old), "new_text": "".join(new)}

    def _mostly_the_newest(self):
        """The file in hand, and now and then one from long ago."""
        back = min(len(self.touched), int(self.chance.paretovariate(1.2)))
        self.touched.append(self.touched.pop(-back))
        return self.touched[-1]

    def _next_in_turn(self):
        """The newest file joins the rotation while there is a place. Others are only read."""
        newest = self.touched[-1]
        if len(self.in_rotation) < self.kind.files_in_turn and newest not in self.in_rotation:
            self.in_rotation.append(newest)
        else:
            self.in_rotation.append(self.in_rotation.pop(0))
        return self.in_rotation[-1]

    def run(self, request):
        size = self.chance.randint(*self.kind.output_bytes)
        self.box.write("test.log", source(size, self.steps + 5000))
        return "bash", {"command": "cat test.log"}
