"""Error bodies, as providers really send them."""

import json

import pytest

from turbodev.providers.failures import failure, failure_in_place_of_reply

KEY = "sk-a-key-that-is-secret"
# The kind, some of the provider's words, the next step, and the limit that it names.
NATIVE_ERRORS = {
    "anthropic/error_400_effort": ("provider", "Supported levels: high", "--effort", None),
    "anthropic/error_400_overflow": ("context", "prompt is too long", "/compact", 200_000),
    "anthropic/error_401": ("auth", "invalid x-api-key", "turbodev setup", None),
    "anthropic/error_404_model": ("unknown_model", "bad model", "turbodev models", None),
    "responses/error_400_model": ("unknown_model", "bad model", "turbodev models", None),
    "responses/error_400_orphan_reasoning": ("stale_reasoning", "following item", "/compact", None),
    "responses/error_400_overflow": ("context", "exceeds the context window", "/compact", None),
    "responses/error_401": ("auth", "Incorrect API key", "turbodev setup", None),
}


def said(message, **fields):
    return {"error": {"message": message} | fields}


def test_every_recorded_native_error_gives_the_cause_and_a_next_step(recorded):
    found = {}
    for path in (recorded / "native").glob("*/error_*.json"):
        status = int(path.stem.split("_")[1])
        found[f"{path.parent.name}/{path.stem}"] = failure(status, json.loads(path.read_text()))
    assert found.keys() == NATIVE_ERRORS.keys()
    for name, (kind, words, step, limit) in NATIVE_ERRORS.items():
        error = found[name]
        assert (error.kind, getattr(error, "limit", None), error.retry) == (kind, limit, False)
        assert words in str(error) and step in str(error) and "{" not in str(error)


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        (said("Rate limit reached. Please try again in 1.25s. Visit our site."), 1.25),
        (said("Please try again in 20ms."), 0.02),
        (said("Please try again in 1m30.5s."), 90.5),
        (said("Please retry after 20 seconds."), 20),
        (said("Try again in 2 minutes"), 120),
        ([said("You exceeded your current quota.", details=[{"retryDelay": "34s"}])], 34),
        (said("Rate-limited upstream", metadata={"retry_after_seconds": 7}), 7),
        (said("Slow down"), None),
    ],
)
def test_a_pause_that_the_body_asks_for_is_taken(body, seconds):
    error = failure(429, body)
    assert (error.retry, error.wait) == (True, pytest.approx(seconds))
    assert failure(429, body, wait=3).wait == 3


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_above_the_allowance_of_a_minute_is_too_long(status):
    words = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 42389."
    error = failure(status, said(words, code="rate_limit_exceeded"))
    assert (error.kind, error.limit, error.retry) == ("context", 30_000, False)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, said("No.", code="credit_balance_exhausted")),
        (429, said("No.", code="organization_spend_limit_exceeded")),
        (429, said("You have reached your API usage limits.", type="rate_limit_error")),
        (400, said("Your credit balance is too low.")),
        (200, said("No.", type="insufficient_quota")),
    ],
)
def test_spent_credit_is_not_tried_again(status, body):
    error = failure(status, body)
    assert (error.kind, error.retry) == ("credit", False)


@pytest.mark.parametrize(
    ("body", "retry"),
    [
        (said("No access to the model", code=403), False),
        ([said("No access to the model", code=400)], False),
        ({"error": "No access to the model"}, False),
        ({"object": "error", "message": "No access to the model", "code": 400}, False),
        ({"detail": "No access to the model"}, False),
        (said("No access to the model", type="invalid_request_error"), False),
        (said("No access to the model", code=503), True),
        ({"error": "No access to the model, which is overloaded"}, True),
    ],
)
def test_an_error_in_place_of_a_reply_is_tried_again_only_if_it_may_pass(body, retry):
    error = failure_in_place_of_reply(body)
    assert "No access to the model" in str(error) and error.retry == retry


def test_a_whole_reply_is_no_error():
    assert failure_in_place_of_reply({"choices": [{"message": {"content": "Hi"}}]}) is None
    assert failure_in_place_of_reply({"object": "response", "error": None, "output": []}) is None


@pytest.mark.parametrize("padding", [0, 390])
def test_an_echoed_key_is_masked_before_the_cause_is_cut(padding):
    assert KEY[:6] not in str(failure(200, said(f"{'x' * padding} {KEY}"), key=KEY))
