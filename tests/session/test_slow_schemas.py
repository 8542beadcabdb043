"""No keyword of an output schema can hold up a turn."""

import json

import pytest

ENDLESS = "^(a|aa)+$"


@pytest.mark.parametrize(
    "schema",
    [
        {"patternProperties": {ENDLESS: {}}},
        {"unevaluatedProperties": False, "patternProperties": {ENDLESS: {}}},
    ],
)
def test_a_pattern_for_keys_that_would_run_for_hours_counts_as_a_misfit(box, provider, schema):
    provider.play(json.dumps({"a" * 80 + "b": 1}), '{"aa": 1}')
    assert box.turn("name one", output_schema=schema).output == {"aa": 1}
    assert "takes too long" in box.front.notices
