"""Seeded long sessions. Each yields turns; a turn yields the scripted model's steps."""

import random

from tests.support.box import source
from tests.support.provider import Say

STEPS = 160
# The share of steps that read, edit and run commands; the sizes of files and of output, in bytes.
KINDS = {
    "edit-heavy": ((2, 5, 3), (1500, 7000), (100, 2000)),
    "read-heavy": ((6, 2, 2), (4000, 30_000), (100, 2000)),
    "log-heavy": ((1, 2, 7), (1500, 7000), (1000, 14_000)),
}


class Workload:
    def __init__(self, box, kind, seed):
        self.box, self.chance = box, random.Random(f"{kind} {seed}")
        self.shares, self.file_size, self.log_size = KINDS[kind]
        self.touched = []  # most recent last
        self.steps = self.edits = self.in_view = 0

    def turns(self):
        while self.steps < STEPS:
            self.box.provider.play(*[self.step] * self.chance.randint(3, 15), "That part is done.")
            yield f"Go on with the next part, from step {self.steps}."

    def step(self, request):
        self.steps += 1
        (act,) = self.chance.choices([self.read, self.edit, self.run], self.shares)
        return Say("Now the next piece of it." * self.chance.randint(0, 4), [act(request)])

    def read(self, request):
        name = f"src/module_{self.steps}.py"
        self.box.write(name, source(self.chance.randint(*self.file_size), self.steps))
        self.touched.append(name)
        return "read", {"path": name}

    def edit(self, request):
        if not self.touched:
            return self.read(request)
        # Mostly the file in hand, and now and then one from long ago.
        back = min(len(self.touched), int(self.chance.paretovariate(1.2)))
        self.touched.append(name := self.touched.pop(-back))
        lines = self.box.read(name).splitlines(keepends=True)
        start = self.chance.randrange(len(lines) - 8)
        old = lines[start : start + self.chance.randint(2, 8)]
        self.edits += 1
        self.in_view += all(line.strip() in request.text for line in old)
        new = [*old[:1], source(self.chance.randint(100, 700), -self.steps - 1000), *old[-1:]]
        return "edit", {"path": name, "old_text": "".join(old), "new_text": "".join(new)}

    def run(self, request):
        self.box.write("test.log", source(self.chance.randint(*self.log_size), self.steps + 5000))
        return "bash", {"command": "cat test.log"}
