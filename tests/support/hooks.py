"""Setting up hooks in a box, and reading what they were given."""

import json
import shlex

from turbodev.events import ToolFinished


def command(line, **more):
    return {"type": "command", "command": line, **more}


def settings(**events):
    """Each event has a command, a handler, a (matcher, either) pair, or a list of those."""

    def group(one):
        matcher, handler = one if isinstance(one, tuple) else ("", one)
        handler = command(handler) if isinstance(handler, str) else handler
        return {"matcher": matcher, "hooks": [handler]}

    lists = {event: some if isinstance(some, list) else [some] for event, some in events.items()}
    return json.dumps({"hooks": {event: list(map(group, some)) for event, some in lists.items()}})


def own_hooks(box, **events):
    box.write(box.config / "hooks.json", settings(**events))


def says(**answer):
    return f"printf %s {shlex.quote(json.dumps(answer))}"


def decides(**fields):
    return says(hookSpecificOutput=fields)


# A hook that keeps its input, for `inputs` to read.
RECORD = 'cat >> "$HOME/inputs"'


def inputs(box):
    file = box.home / "inputs"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


ALLOW = decides(permissionDecision="allow")


def turn(box, *replies, **options):
    box.provider.play(*replies, "Done.")
    return box.turn("go", **options)


def results(box):
    return [event.text for event in box.front.of(ToolFinished)]


def exists(box, name):
    return (box.project / name).exists()
