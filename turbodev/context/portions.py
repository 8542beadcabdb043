"""A request as a row of portions, each from one source. The bill is divided by them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from turbodev.context.items import Item
from turbodev.context.prefix import Part, PromptPrefix
from turbodev.context.tokens import TokenEstimator
from turbodev.sources import Portion, Source, SourceKind
from turbodev.store.entries import Passage

_KINDS_OF_PARTS: dict[str, SourceKind] = {"rules": "rule", "mcp_tools": "mcp"}
_WHOLE_PARTS = {
    "system_prompt": Source("prompt", "system prompt"),
    "tool_definitions": Source("prompt", "tool definitions"),
    "skills": Source("skill", "list of skills"),
}


def of_prefix(prefix: PromptPrefix, estimator: TokenEstimator) -> Iterator[Portion]:
    for part in prefix.parts:
        yield Portion(_source_of(part), estimator.count(part.shape))


def _source_of(part: Part) -> Source:
    return _WHOLE_PARTS.get(part.category) or Source(_KINDS_OF_PARTS[part.category], part.label)


def of_items(
    items: Sequence[Item], kept: Sequence[Passage], estimator: TokenEstimator
) -> Iterator[Portion]:
    for item in items:
        tokens, parts = estimator.count(item.shape), item.parts
        if item.source.kind == "kept":
            parts = _kept_parts(item, kept)
        if not parts:
            yield Portion(Source("pin") if item.source.kind == "pin" else item.source, tokens)
            continue
        whole = sum(size for _, size in parts)
        for source, size in parts:
            yield Portion(source, tokens * size / whole)


def in_a_subagent(portion: Portion) -> Portion:
    """What stands in the user's role there is the task that the model wrote."""
    return portion._replace(source=Source("reply")) if portion.source.kind == "user" else portion


def _kept_parts(item: Item, kept: Sequence[Passage]) -> tuple[tuple[Source, int], ...]:
    if item.message.calls or not kept:
        return ((Source("folded"), 1),)
    return tuple((Source("file", passage.file), len(passage.text) + 1) for passage in kept)
