"""A fork has all of a session but its bill."""

import pytest

from tests.support.provider import use
from turbodev.errors import UsageError

pytestmark = pytest.mark.in_process


def test_spend_is_counted_once_and_the_fork_outlives_its_origin(box, provider):
    provider.play(use("write", path="a", content="x"), "Wrote the walrus.")

    async def work(session):
        with pytest.raises(UsageError, match="nothing to fork"):
            await session.fork()
        await box.send(session, "write a")
        fork = await session.fork()
        await box.send(fork, "go on")
        return session.id, fork.id

    first, fork = box.do(work, yes=True)
    assert provider.last.cached > 0
    assert box.json("cost")["total"]["cost"] == pytest.approx(float(provider.bill))
    assert box.run("sessions", "delete", first, "--yes").returncode == 0
    assert "write a (fork)" in box.run("sessions", "search", "walrus").stdout

    def undo_all(session):
        session.changes.carry_out(session.changes.propose_undo(session.changes.turns()[-1]))
        return session.budget.cost().session

    assert box.do(undo_all, session=fork) == provider.last.cost
    assert not (box.project / "a").exists()
