"""What a real model is asked to do, and how its work is judged: by files, calls and usage."""

import json

SEEDED = "[local]\nseed = 1\ntemperature = 0\n[context]\nmax_output = 300\n"
TIMEOUT = "4817"  # which only the file holds
DB_INI = f"[db]\nhost = localhost\ntimeout = {TIMEOUT}\n"
READ_THE_TIMEOUT = "Read db.ini and tell me the timeout."


class Run:
    """One `turbodev ask`, as its events."""

    def __init__(self, box, prompt, *options, **how):
        done = box.run("ask", "--format", "stream-json", *options, prompt, timeout=None, **how)
        self.events = [json.loads(line) for line in done.stdout.splitlines()]
        self.result, self.stderr = self.events[-1], done.stderr
        assert self.result["status"] == "ok", self.result

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def tools(self):
        """The tools that ran and did not fail."""
        return [event["tool"] for event in self.of("tool_result") if not event["failed"]]


def ask_for_the_timeout(box, *options, **how):
    """In read mode, where the model can neither edit nor run a command."""
    box.write("db.ini", DB_INI)
    run = Run(box, READ_THE_TIMEOUT, "--mode", "read", *options, **how)
    assert "read" in run.tools and TIMEOUT in run.result["text"], run.events
    return run


def assert_the_second_step_read_only_new_tokens(run):
    first, second = run.of("usage")[:2]
    assert second["cached"] >= first["input"] > 0
