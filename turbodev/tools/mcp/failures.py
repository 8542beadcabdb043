"""What went wrong with a server. The SDK wraps its errors in groups, several deep."""

from __future__ import annotations

from turbodev.text import one_line

_MOST_CHARACTERS = 200


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def described(error: BaseException) -> str:
    cause = first_cause(error)
    return one_line(str(cause) or type(cause).__name__, _MOST_CHARACTERS).rstrip(".")
