"""Calling tools as a model would."""

from tests.support.provider import use
from turbodev.events import ToolFinished


def results(box, *replies, prompt="go", **options):
    """Plays the replies in one turn, and gives what the model was told of each call."""
    box.provider.play(*replies)
    start = len(box.front.events)
    assert box.turn(prompt, **{"yes": True} | options).status == "ok"
    events = box.front.events[start:]
    return [event.text for event in events if isinstance(event, ToolFinished)]


def call(box, tool, /, yes=True, **arguments):
    return results(box, use(tool, **arguments), yes=yes)[0]


def bash(line, **more):
    return use("bash", command=line, **more)
