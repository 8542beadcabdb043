"""The last resort: any exception as a message for the user, so that none shows as a traceback."""

from __future__ import annotations

from turbodev import paths
from turbodev.errors import TurbodevError


def as_error(error: BaseException) -> TurbodevError:
    if isinstance(error, TurbodevError):
        return error
    if isinstance(error, OSError):
        return TurbodevError(
            f"{error.filename or 'That failed'}: {error.strerror or error}.", "system"
        )
    if isinstance(error, MemoryError):
        return TurbodevError("Memory ran out. What was done so far is saved.", "system")
    message = f"That hit a bug in turbodev: {error!r}. What was done so far is saved."
    return TurbodevError(message + _where_details_are(error), "internal")


def _where_details_are(error: BaseException) -> str:
    import traceback

    try:
        log = paths.new_log("bug")
        log.write_text("".join(traceback.format_exception(error)), errors="replace")
    except OSError:
        return ""
    return f" The details are in {paths.shown(log)}."
