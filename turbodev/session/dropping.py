"""/drop: what can be set aside, and what that saves."""

from __future__ import annotations

from collections import defaultdict
from decimal import Decimal

from msgspec import Struct

from turbodev.context import portions
from turbodev.context.conversation import Conversation
from turbodev.context.dropping import DROPPABLE
from turbodev.sources import Source
from turbodev.store.entries import Drop

_FEWEST_TOKENS = 60  # the pointer that takes an item's place costs about half of this


class Saving(Struct, frozen=True):
    """What the window and each request are spared without one source."""

    source: Source
    tokens: int
    per_request: Decimal | None  # dollars, while the cache is warm; None for an unknown price


def candidates(conversation: Conversation) -> list[Saving]:
    """The largest first."""
    view, tokens = conversation.view, defaultdict[Source, float](float)
    edits = {r.seq for step in view.unfolded for r in step.results.values() if r.changed}
    items = [item for item in view.items if item.born not in edits]
    for portion in portions.of_items(items, view.kept, conversation.estimator):
        if portion.source.kind in DROPPABLE and portion.source.name:
            tokens[portion.source] += portion.tokens
    savings = [_saving(conversation, source, round(n)) for source, n in tokens.items()]
    return sorted((s for s in savings if s.tokens >= _FEWEST_TOKENS), key=lambda s: -s.tokens)


def drop(conversation: Conversation, source: Source) -> Saving:
    before = conversation.tokens(conversation.view.items)
    conversation.add(Drop(source.kind, source.name))
    conversation.save()
    return _saving(conversation, source, before - conversation.tokens(conversation.view.items))


def _saving(conversation: Conversation, source: Source, tokens: int) -> Saving:
    price = conversation.rates()
    return Saving(source, tokens, tokens * price.cache_read if price else None)
