"""Any failure as an error of the protocol, with a message that the editor can show."""

from __future__ import annotations

from acp import RequestError
from pydantic import ValidationError

from turbodev.crashes import as_error
from turbodev.errors import NoSuchSessionError, UsageError

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
AUTH_REQUIRED = -32000
NOT_FOUND = -32002

_LONGEST_MESSAGE = 2000  # characters; a message may quote what the editor sent


def as_request_error(raised: Exception) -> RequestError:
    """`data.kind` is the `error.kind` that `ask` would give."""
    if isinstance(raised, RequestError):
        return raised
    if isinstance(raised, ValidationError):
        # The SDK's own answer would repeat all of the input, pictures included.
        first = raised.errors()[0]
        where = ".".join(map(str, ("params", *first["loc"])))
        return RequestError(INVALID_PARAMS, f"{where}: {first['msg']}.")
    error = as_error(raised)
    if error.kind == "not_set_up":
        code = AUTH_REQUIRED
    elif isinstance(error, NoSuchSessionError):
        code = NOT_FOUND
    else:
        code = INVALID_PARAMS if isinstance(error, UsageError) else INTERNAL_ERROR
    return RequestError(code, str(error)[:_LONGEST_MESSAGE], {"kind": error.kind})
