"""The reports on one session of 1,000 steps, against plain `turbodev cost`."""

import random

from benchmarks import new_box, report
from benchmarks.timing import medians, timed
from tests.support.box import TURBODEV, source
from tests.support.provider import SMALL_MODEL, Say

TURNS, STEPS_A_TURN, FILES = 20, 50, 300


def play_a_long_session(box):
    chance = random.Random(1)
    for n in range(FILES):
        box.write(f"src/part{n}.py", source(chance.randrange(500, 9000), n))

    async def work(session):
        for turn in range(TURNS):
            for step in range(STEPS_A_TURN - 1):
                path = f"src/part{chance.randrange(FILES)}.py"
                run = ("bash", {"command": f"tail -n {turn + step + 1} {path}"})
                box.provider.play(Say("Next.", [chance.choice([run, ("read", {"path": path})])]))
            assert (await box.send(session, f"Task {turn}")).status == "ok"
        return session.id

    return box.do(work, yes=True)


def main():
    with new_box() as box:
        id = play_a_long_session(box)
        by_source = ("cost", "--session", id, "--by", "source")
        rows = box.json(*by_source)["rows"]
        gap = abs(sum(row["cost"] for row in rows) - float(box.provider.bill))
        detail = f"{len(rows)} sources, ${box.provider.bill:.2f}"
        report("the sources' sum less the provider's bill", gap * 100, 0.5, "¢", detail)
        commands = {
            "cost": ("cost",),
            "cost --by source": by_source,
            "cost --as MODEL": ("cost", "--session", id, "--as", SMALL_MODEL),
            "context --timeline": ("context", id, "--timeline"),
        }
        times = medians({name: timed(box, TURBODEV, *words) for name, words in commands.items()}, 7)
        plain = times.pop("cost")
        for name, seconds in times.items():
            detail = f"{seconds * 1000:.0f} ms / {plain * 1000:.0f} ms"
            report(f"`{name}` / `cost`", seconds / plain, 3, detail=detail)
