"""Signed reasoning, which a provider accepts only after exactly the text that first preceded it.

A fold, a summary, an undo, or another system prompt or set of tools changes that text. All signed
reasoning from before such a change is left out from then on, even if the change is taken back:
later signatures are bound to its absence.
"""

from __future__ import annotations

from msgspec.structs import replace

from turbodev.messages import Block, Reasoning
from turbodev.store.entries import Assistant, Entry


def has_signed(entry: Entry) -> bool:
    return isinstance(entry, Assistant) and any(map(_is_signed, entry.blocks))


def without_signed(reply: Assistant) -> Assistant:
    if not has_signed(reply):
        return reply
    blocks = tuple(block for block in reply.blocks if not _is_signed(block))
    return replace(reply, blocks=blocks, hidden=0)


def _is_signed(block: Block) -> bool:
    if not isinstance(block, Reasoning):
        return False
    if block.api != "chat":
        return True
    # Plain text stays, since DeepSeek demands it. So do Gemini's signatures, which it demands
    # within a turn, and which are bound to nothing.
    return any(
        (detail.get("signature") or detail.get("data"))
        and not str(detail.get("format")).startswith("google")
        for detail in block.passback.get("reasoning_details", ())
    )
