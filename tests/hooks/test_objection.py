"""A script can tell that a Stop hook was overruled."""

from tests.support.hooks import own_hooks


def test_the_result_holds_the_objection_of_its_own_turn_only(box):
    own_hooks(box, Stop="test -e mended || { echo 1 test failed >&2; exit 2; }")

    async def two_turns(session):
        first = await box.send(session, "one")
        box.write("mended", "")
        return first, await box.send(session, "two")

    first, second = box.do(two_turns)
    assert (first.exit_status, first.as_json()["objection"]) == (0, "1 test failed")
    assert second.as_json()["objection"] is None
