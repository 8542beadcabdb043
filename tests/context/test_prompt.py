"""The fixed part of every request."""

import json

from tests.support.provider import plain
from tests.support.sandbox import needs_bubblewrap


def fixed_part(request):
    return plain(request.messages[0]) + json.dumps(request.body["tools"])


@needs_bubblewrap
def test_it_stays_small_with_the_sandbox_and_the_skill_tool(box, provider):
    box.write(".agents/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nTidy.")
    box.turn("hi", sandbox=True)
    assert "skill" in provider.last.tools and '"outside"' in fixed_part(provider.last)
    assert len(fixed_part(provider.last)) < 4900


def test_a_mode_is_told_only_of_the_tools_that_it_has(box, provider):
    box.turn("hi")
    assert "edit to change" in fixed_part(provider.last)
    for mode in "read", "plan":
        box.turn("hi", mode=mode)
        last_paragraph = plain(provider.last.messages[0]).split("You act only")[1].split("\n")[0]
        assert "search" in last_paragraph and "edit" not in last_paragraph
        assert "delete" not in last_paragraph
