"""Killing turbodev in mid-turn, for the tests and the stress benchmark."""

import json
import time

from tests.support.box import wait_until
from tests.support.provider import use


def kill_and_resume(box, chance):
    """One kill -9 in a tool loop. All that was shown as finished must still be there."""
    provider, first = box.provider, len(box.provider.requests)
    provider.script = lambda seen: use("bash", command=f"echo step-{len(provider.requests)}.")
    run = box.start("ask", "--yes", "--format", "stream-json", "loop")
    if chance.random() < 0.8:
        wait_until(lambda: len(provider.requests) > first)
    time.sleep(chance.random() * 0.15)
    run.kill()
    shown = [json.loads(line) for line in run.communicate()[0].splitlines(True) if "\n" in line]
    provider.script = "Back."
    results = [event["text"] for event in shown if event["type"] == "tool_result"]
    booked = sum(event["cost"] for event in shown if event["type"] == "usage")
    resumed = box.ask("hi", "--continue", "--context-limit", "0")
    assert resumed["status"] == "ok" and not provider.refusals
    exported = box.run("sessions", "export", resumed["session"]).stdout
    assert all(text in exported for text in results)
    assert resumed["cost"]["session"] >= booked + resumed["cost"]["turn"] - 1e-9
