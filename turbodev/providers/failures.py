"""Turns a provider's error body into one message with a next step."""

from __future__ import annotations

import json
import math
import re
import time
from typing import Any

from turbodev.errors import ContextOverflowError, ProviderError
from turbodev.messages import Json
from turbodev.text import one_line, printable

_OVERFLOW = (
    r"context[_ ]length[_ ]exceeded|exceed_context_size|maximum context length|max context length"
    r"|(prompt|input) (is )?too long|exceeds the (available )?context|context size has been exceed"
    r"|input token count.*exceeds|greater than the context length|context (window|limit) exceed"
    r"|exceeds? context limit|maximum prompt length|reduce the length of the messages"
)
_LIMIT = (
    r"maximum (?:context|prompt) length is (?:only )?([\d,]+)|> ([\d,]+) maximum"
    r"|tokens allowed \(([\d,]+)\)|context (?:length|size) (?:of (?:only )?|\()([\d,]+)"
    r"|n_ctx\W+(\d+)"
)
_TOKENS = (
    r"\(([\d,]+) (?:of text input|in the messages)|too long: ([\d,]+) tokens"
    r"|token count \(([\d,]+)\)|n_prompt_tokens\W+(\d+)|messages resulted in ([\d,]+)"
)
_OUTPUT = (
    r"can only afford ([\d,]*\d)|range of max_tokens is \[1, (\d+)"
    r"|max_(?:completion_)?tokens\b.{0,80}?(?:at most|or equal to|<=|\d >) `?([\d,]*\d)"
)
_UNKNOWN_MODEL = r"model_not_found|not a valid model|model\b.{0,120}\b(not found|does not exist)"
_NO_TOOLS = r"does not support tools|support tool use|enable-auto-tool-choice|requires --jinja"


def _number(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text, re.I)
    digits = next(filter(None, found.groups())).replace(",", "") if found else ""
    return int(digits) if 0 < len(digits) < 10 else None


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _cause(body: Any) -> str:
    """The most telling sentence in an error body, however it is nested."""
    if isinstance(body, list) and body:
        return _cause(body[0])
    if isinstance(body, str):
        try:
            inner = json.loads(body)
        except (ValueError, RecursionError):
            return re.sub(r"<[^<>]{1,200}>", " ", body) if body.lstrip().startswith("<") else body
        return _cause(inner) if isinstance(inner, dict | list) else body
    table = _table(body)
    said = next((table[k] for k in ("error", "message", "detail", "msg") if table.get(k)), "")
    raw = _table(table.get("metadata")).get("raw")
    return ": ".join(_cause(part) for part in (said, raw) if part)


def retry_after(header: str | None) -> float | None:
    if not header:
        return None
    try:
        return max(0.0, seconds) if math.isfinite(seconds := float(header)) else None
    except ValueError:
        from email.utils import mktime_tz, parsedate_tz

        return max(0.0, mktime_tz(date) - time.time()) if (date := parsedate_tz(header)) else None


def failure(status: int, body: Any, wait: float | None = None) -> ProviderError:
    """`status` is 200 for an error that arrived inside a reply."""
    error = _table(_table(body).get("error"))
    if status == 200:
        code = str(error.get("status_code") or error.get("code"))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
    cause = one_line(printable(_cause(body)), 400).rstrip(".") or f"HTTP {status}"
    everything = f"{cause} {json.dumps(body)[:20_000]}"

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, everything, re.I))

    def problem(kind: str, what: str, advice: str, retry: bool = False) -> ProviderError:
        made = ProviderError(f"{what}: {cause}. {advice}", kind, retry=retry, wait=wait)
        made.max_output = _number(_OUTPUT, cause)
        return made

    if status == 413 or (status != 429 and says(_OVERFLOW)):
        return ContextOverflowError(
            f"The request does not fit the model's window: {cause}. Use /compact, or set the "
            "real window with --context-limit.",
            _number(_LIMIT, everything),
            _number(_TOKENS, everything),
        )
    if status == 401:
        advice = "Check the key in your environment, or store one with `turbodev setup`."
        return problem("auth", "The provider refused the API key", advice)
    if says("in_flight_budget_exhausted") or (status == 429 and not says("insufficient_quota")):
        advice = "Wait a moment and try again, or pick another model."
        return problem("rate_limit", "The provider is limiting requests", advice, True)
    if status in (402, 429):
        advice = "Add credit or raise the key's limit, then try again."
        return problem("credit", "There is not enough credit", advice)
    if says(_NO_TOOLS):
        return problem("no_tools", "This model cannot call tools", "Pick another model.")
    if status < 500 and says(_UNKNOWN_MODEL):
        advice = "`turbodev models` lists the names."
        return problem("unknown_model", "The provider does not know this model", advice)
    if status == 404 or 300 <= status < 400:
        advice = "Check the model's name and the address, which usually ends in /v1."
        return problem("provider", "The provider has nothing at this address", advice)
    if status == 408 or status >= 500 or says("tool_use_failed"):
        retry = _table(error.get("availability")).get("retryable") is not False
        return problem("provider", "The provider failed", "Try again in a moment.", retry)
    advice = "Try again, or try another model; `turbodev doctor` checks the set-up."
    if says(r"max_(completion_)?tokens"):
        advice = "Lower max_output in config.toml."
    return problem("provider", "The provider refused the request", advice)
