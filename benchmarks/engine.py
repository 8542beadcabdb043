"""The embedded engine, against llama-server with the same model. It needs `make test-real` first.

Each round starts both afresh and plays one turn, in which the model reads a file and answers.
"""

import statistics
import time

from benchmarks import new_box, report
from tests.real import chores, servers
from turbodev.providers.embedded.provider import USUAL_WINDOW

ROUNDS = 3


def embedded(box):
    return chores.ask_for_the_timeout(box, "--local", "--model", str(servers.granite_gguf()))


def llama_server(box):
    with servers.granite_on_llamacpp(USUAL_WINDOW) as url:
        return chores.ask_for_the_timeout(box, "--provider", "llamacpp", "--base-url", url)


def timed(way, box):
    start = time.perf_counter()
    run = way(box)
    return time.perf_counter() - start, run


def main():
    if not (servers.REAL / "llamacpp").is_dir():
        print("  Skipped: llama-server is not in .real/.")
        return
    servers.granite_gguf()
    seconds = {embedded: [], llama_server: []}
    with new_box() as box:
        box.configure(chores.SEEDED)
        box.env = {k: v for k, v in box.env.items() if k == "TURBODEV_HOME" or "TURBODEV" not in k}
        runs = {}
        for _ in range(ROUNDS):
            for way, taken in seconds.items():
                elapsed, runs[way] = timed(way, box)
                taken.append(elapsed)

    first, second = runs[embedded].of("usage")[:2]
    read, new = second["input"] - second["cached"], second["input"] - first["input"]
    detail = f"{read} read, {new} new, {second['input']} in all"
    report("second step: tokens read / tokens new", read / new, 1, detail=detail)

    ours, theirs = (statistics.median(taken) for taken in seconds.values())
    written = " / ".join(str(run.result["usage"]["output"]) for run in runs.values())
    detail = f"{ours:.1f} s / {theirs:.1f} s, writing {written} tokens"
    report("one turn, loading included: embedded / llama-server", ours / theirs, 1.3, detail=detail)
