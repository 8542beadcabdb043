"""Timing whole commands."""

import statistics
import subprocess
import sys
import time

# A child starts with its parent's peak memory, so the parent here is a small process.
MEASURE = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss)
"""


def timed(box, *command, **env):
    """A function that runs the command once, and gives its seconds."""

    def run():
        start = time.perf_counter()
        subprocess.run(
            command, cwd=box.project, env=box.env | env, input=b"", capture_output=True, check=True
        )
        return time.perf_counter() - start

    return run


def medians(runs, rounds=15):
    """They take turns, so that a busy moment hits all alike. The first round only warms up."""
    times = [{name: run() for name, run in runs.items()} for _ in range(rounds + 1)][1:]
    return {name: statistics.median(one[name] for one in times) for name in runs}


def peak_megabytes(box, *command, stdin=subprocess.DEVNULL, exit=0):
    measure = [sys.executable, "-S", "-c", MEASURE, *command]
    done = subprocess.run(measure, cwd=box.project, env=box.env, stdin=stdin, capture_output=True)
    status, peak = map(int, done.stdout.split())
    assert status == exit, (command, status)
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
