"""Reading a recorded session: a session file of pi, or a list of chat-completions messages."""

import json
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Call:
    """A recorded tool call, with pi's names for the tool and its arguments."""

    name: str
    arguments: dict
    result: str


@dataclass
class Reply:
    """What the recorded model said in one step."""

    text: str
    calls: list[Call]


@dataclass
class Turn:
    """A prompt and its replies. Only the last reply can be without calls."""

    prompt: str
    replies: list[Reply] = field(default_factory=list)


def read_recording(path):
    text = Path(path).read_text(encoding="utf-8-sig")
    if str(path).endswith(".jsonl"):
        events = _pi_events([json.loads(line) for line in text.split("\n") if line.strip()])
    else:
        events = _chat_events(json.loads(text)["messages"])
    return _turns(events)


def _turns(events):
    """`events` are prompts and replies in order, with the gaps that aborted requests leave."""
    turns = []
    for event in events:
        if isinstance(event, str):
            if turns and not turns[-1].replies:
                turns[-1].prompt += f"\n{event}"  # the earlier prompt was never answered
            else:
                turns.append(Turn(event))
        elif turns and (event.calls or event.text.strip()):
            replies = turns[-1].replies
            if replies and not replies[-1].calls:
                event.text = replies.pop().text + event.text  # or it would end the turn early
            replies.append(event)
    return [turn for turn in turns if turn.replies]


def _chat_events(messages):
    results = {m["tool_call_id"]: m["content"] or "" for m in messages if m["role"] == "tool"}
    for message in messages:
        if message["role"] == "user":
            yield message["content"]
        elif message["role"] == "assistant":
            calls = []
            for call in message.get("tool_calls") or ():
                if call["id"] in results:
                    name, arguments = call["function"]["name"], call["function"]["arguments"]
                    calls += _calls(name, json.loads(arguments), results[call["id"]])
            yield Reply(message.get("content") or "", calls)


def _pi_events(entries):
    messages = [entry["message"] for entry in entries if entry["type"] == "message"]
    results = {m["toolCallId"]: _pi_text(m) for m in messages if m["role"] == "toolResult"}
    for message in messages:
        if message["role"] == "user":
            yield _pi_text(message)
        elif message["role"] == "assistant":
            calls = []
            for block in message["content"]:
                if block["type"] == "toolCall" and block["id"] in results:
                    calls += _calls(block["name"], block["arguments"], results[block["id"]])
            yield Reply(_pi_text(message), calls)


def _pi_text(message):
    content = message["content"]
    if isinstance(content, str):
        return content
    return "".join(block["text"] for block in content if block["type"] == "text")


def _calls(name, arguments, result):
    """Later versions of pi put several edits in one call. Each is played as a call of its own."""
    if name == "edit" and isinstance(arguments.get("edits"), list):
        return [Call(name, arguments | edit, result) for edit in arguments["edits"]]
    return [Call(name, arguments, result)]
