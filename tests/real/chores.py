"""What a real model is asked to do, and how its work is judged: by files, calls and usage."""

import json

SEEDED = "[local]\nseed = 1\ntemperature = 0\n[context]\nmax_output = 300\n"
TIMEOUT = "4817"  # which only the file holds
DB_INI = f"[db]\nhost = localhost\ntimeout = {TIMEOUT}\n"
READ_THE_TIMEOUT = "Read db.ini and tell me the timeout."
# So weak a model fails now and then even when it is seeded, since the date is in its prompt and
# processors round differently. It gets each request in up to three wordings.
WAYS_TO_ASK = (
    READ_THE_TIMEOUT,
    "Use the read tool on db.ini. What is the timeout?",
    "Show db.ini.",
)


class Run:
    """One `turbodev ask`, as its events."""

    def __init__(self, box, prompt, *options, **how):
        done = box.run("ask", "--format", "stream-json", *options, prompt, timeout=None, **how)
        self.events = [json.loads(line) for line in done.stdout.splitlines()]
        self.result, self.stderr = self.events[-1], done.stderr
        slips = ("cut_off", "empty_reply", "repetition")  # the model's own, and no refusal
        assert not self.result["error"] or self.result["error"]["kind"] in slips, self.result

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def troubles(self):
        """The notices that a refusal and its retry would leave."""
        return [event for event in self.of("notice") if "reminded" not in event["text"]]

    @property
    def tools(self):
        """The tools that ran and did not fail."""
        return [event["tool"] for event in self.of("tool_result") if not event["failed"]]


def ask_for_the_timeout(box, *options, **how):
    """In read mode, where the model can neither edit nor run a command."""
    box.write("db.ini", DB_INI)
    return until_it_works(box, WAYS_TO_ASK, "read", TIMEOUT, "--mode", "read", *options, **how)


def until_it_works(box, prompts, tool, value, *options, **how):
    """The first run in which the model calls the tool, and answers with the value."""
    for prompt in prompts:
        run = Run(box, prompt, *options, **how)
        if tool in run.tools and value in run.result["text"]:
            return run
    raise AssertionError(run.events)


def assert_the_second_step_read_only_new_tokens(run):
    first, second = run.of("usage")[:2]
    assert second["cached"] >= first["input"] > 0
