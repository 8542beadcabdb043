"""kill -9, and input past the limits."""

import random
import subprocess

from benchmarks import new_box, report
from benchmarks.timing import peak_megabytes
from tests.support.box import TURBODEV
from tests.support.crashes import kill_and_resume
from tests.support.provider import Raw, use

KILLS = 200


def main():
    chance = random.Random(9)
    for _ in range(KILLS // 20):
        with new_box() as box:
            box.ask("hi")
            for _ in range(20):
                kill_and_resume(box, chance)
    print(f"  {KILLS} kills: every resume worked, and no shown step or booked cost was lost")
    with new_box() as box:
        ask, peaks = (TURBODEV, "ask", "--yes", "go"), {}
        for megabytes in (50, 2000):
            box.provider.play(use("bash", command=f"yes | head -c {megabytes}000000"))
            peaks[megabytes] = peak_megabytes(box, *ask)
        report("memory for 2 GB of command output / for 50 MB", peaks[2000] / peaks[50], 1.1)
        report("2 GB of command output, peak memory", peaks[2000], 200, " MB")
        with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
            report(
                "endless piped input, refused",
                peak_megabytes(box, *ask, stdin=endless.stdout, exit=2),
                200,
                " MB",
            )
            endless.kill()
        with box.write("huge", "text\n" * 2000).open("r+b") as file:
            file.truncate(4 * 2**30)
        box.provider.play(
            use("read", path="huge"), use("edit", path="huge", old_text="a", new_text="b")
        )
        report("a 4 GB file, refused by read and edit", peak_megabytes(box, *ask), 200, " MB")
        box.provider.play(Raw(200, b"data: " + b"x" * 200_000_000))
        report("a stream line of 200 MB, refused", peak_megabytes(box, *ask, exit=1), 200, " MB")
