"""What hooks say with their exit status and their output."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from turbodev.messages import Json
from turbodev.text import one_line, unicode
from turbodev.workspace.hooks import Hook, HookEvent

MOST_CHARACTERS = 10_000  # of each text that a hook gives to the model or the user

Verdict = Literal["none", "allow", "ask", "block"]

_BY_STRENGTH: tuple[Verdict, ...] = ("block", "ask", "allow")
# "defer" leaves the call to a program that drives Claude Code. Here the user takes its place.
_VERDICTS: dict[str, Verdict] = {
    "allow": "allow", "approve": "allow", "ask": "ask", "defer": "ask",
    "deny": "block", "block": "block",
}  # fmt: skip
_BLOCKING_STATUS = 2
_STATUS_CAN_BLOCK = (
    "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop", "SubagentStop",
    "PreCompact",
)  # fmt: skip
_PLAIN_OUTPUT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit")
_COMPLAINT_WIDTH = 200


class Ending(Struct, frozen=True):
    """How a hook's process ended."""

    status: int | None
    stdout: str = ""
    stderr: str = ""
    failure: str = ""  # why it has no status, as the end of a sentence about the hook


class Decision(Struct):
    """What one hook, or all the hooks of an event, have said."""

    verdict: Verdict = "none"
    reason: str = ""
    context: str = ""  # for the model
    halt: str | None = None  # if set, the turn is to end, and this is why
    new_input: Json | None = None  # for the tool, in Claude Code's spelling
    new_output: object = None
    message: str = ""  # from the hook, for the user
    complaint: str = ""  # about the hook, for the user

    @property
    def blocks(self) -> bool:
        return self.verdict == "block"

    @property
    def feedback(self) -> str:
        """All that the model is to read, at an event where to block means to object."""
        objection = (self.reason or "It objects, and gives no reason.") if self.blocks else ""
        return _joined([objection, self.context])

    @property
    def gist(self) -> str:
        """The feedback in one line for the user. A report has its point first or last."""
        first, *others = self.feedback.strip().splitlines() or [""]
        if not others:
            return one_line(first, _COMPLAINT_WIDTH)
        return " … ".join(
            one_line(line.strip("=-_ "), _COMPLAINT_WIDTH // 2) for line in (first, others[-1])
        )


def together(decisions: list[Decision]) -> Decision:
    """Block beats ask beats allow. Where several hooks replace something, the last one counts."""
    given = {decision.verdict for decision in decisions}
    whole = Decision(next((verdict for verdict in _BY_STRENGTH if verdict in given), "none"))
    whole.reason = _joined(one.reason for one in decisions if one.verdict == whole.verdict)
    whole.context = _joined(one.context for one in decisions)
    for one in decisions:
        if one.halt is not None:
            whole.halt = one.halt
        if one.new_input is not None:
            whole.new_input = one.new_input
        if one.new_output is not None:
            whole.new_output = one.new_output
    return whole


def _joined(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))


def read(hook: Hook, ending: Ending) -> Decision:
    """A hook that failed decides nothing, and is named in a complaint."""
    if ending.failure:
        return Decision(complaint=f"The {hook.name} {ending.failure}.")
    decision, complaint = _decision_and_complaint(hook, ending)
    if decision.blocks and not decision.reason:
        complaint = "objects, and gives no reason. A hook gives one on its standard error"
    longest = max(len(ending.stdout), len(ending.stderr))
    replaces_something = decision.new_input is not None or decision.new_output is not None
    if longest > MOST_CHARACTERS and not replaces_something and not complaint:
        kept = f"At most {MOST_CHARACTERS:,} of a text are used"
        complaint = f"printed {longest:,} characters. {kept}"
    decision.reason = _clipped(decision.reason)
    decision.context = _clipped(decision.context)
    decision.message = _clipped(decision.message)
    if complaint:
        decision.complaint = unicode(f"The {hook.name} {complaint.rstrip('.')}.")
    return decision


def _decision_and_complaint(hook: Hook, ending: Ending) -> tuple[Decision, str]:
    """A blocking exit status counts first, then JSON, then a failure, and then plain text."""
    decision, complaint = None, ""
    try:
        decision = _from_json(hook.event, ending.stdout)
    except ValueError as error:
        complaint = f"gave an answer that turbodev cannot read: {error}"

    if ending.status == _BLOCKING_STATUS and hook.event in _STATUS_CAN_BLOCK:
        decision = decision or Decision()
        if not (decision.blocks and decision.reason):
            decision.reason = ending.stderr.strip()
        decision.verdict = "block"
        return decision, ""
    if decision is not None:
        return decision, ""
    if ending.status != 0:
        return Decision(), _failure(ending)
    if hook.event in _PLAIN_OUTPUT_IS_CONTEXT:
        return Decision(context=ending.stdout.strip()), ""
    return Decision(), complaint


def _failure(ending: Ending) -> str:
    status = ending.status or 0
    how = f"was ended by signal {-status}" if status < 0 else f"failed with exit status {status}"
    # The last line, since that is where a traceback has its cause.
    said = (ending.stderr.strip() or ending.stdout.strip()).rpartition("\n")[2]
    return f"{how}: {one_line(said, _COMPLAINT_WIDTH)}" if said else how


def _clipped(text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        half = MOST_CHARACTERS // 2
        left_out = len(text) - MOST_CHARACTERS
        text = f"{text[:half]}\n[{left_out:,} characters left out]\n{text[-half:]}"
    return unicode(text)


def _from_json(event: HookEvent, stdout: str) -> Decision | None:
    """None for plain text. Raises ValueError for JSON that is broken or has the wrong form."""
    text = stdout.removeprefix("\ufeff").strip()
    if not text.startswith("{"):
        return None
    try:
        said: Json = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("it starts with { but is not one JSON object") from None
    own = _field(said, "hookSpecificOutput", dict) or {}
    decision = Decision(
        _verdict(said, "decision"),
        _field(said, "reason", str) or "",
        _field(own, "additionalContext", str) or "",
        new_input=_field(own, "updatedInput", dict),
        new_output=own.get("updatedToolOutput", own.get("updatedMCPToolOutput")),
    )
    if event == "PreToolUse" and own.get("permissionDecision") is not None:
        decision.verdict = _verdict(own, "permissionDecision")
        decision.reason = _field(own, "permissionDecisionReason", str) or decision.reason
    if event == "PermissionRequest":
        answer = _field(own, "decision", dict) or {}
        decision.verdict = _verdict(answer, "behavior")
        decision.reason = _field(answer, "message", str) or ""
        decision.new_input = _field(answer, "updatedInput", dict)
        if decision.blocks and answer.get("interrupt") is True:
            decision.halt = _clipped(decision.reason)
    if said.get("continue") is False:
        decision.halt = _clipped(_field(said, "stopReason", str) or "")
    decision.message = _field(said, "systemMessage", str) or ""
    return decision


def _field(said: Json, key: str, kind: type) -> Any:
    value = said.get(key)
    if value is not None and not isinstance(value, kind):
        raise ValueError(f"`{key}` must be {'a string' if kind is str else 'an object'}")
    return value


def _verdict(said: Json, key: str) -> Verdict:
    word = (_field(said, key, str) or "").lower()
    if word and word not in _VERDICTS:
        raise ValueError(f"`{key}` cannot be {one_line(word, _COMPLAINT_WIDTH)}")
    return _VERDICTS.get(word, "none")
