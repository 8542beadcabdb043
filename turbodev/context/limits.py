"""A model as we really know it: what its provider lists, the user sets, and errors have taught."""

from __future__ import annotations

import time

from msgspec.structs import replace

from turbodev.config.settings import Settings
from turbodev.messages import Json
from turbodev.providers.base import ModelInfo, Provider
from turbodev.providers.pricing import Prices, Pricing, Tier
from turbodev.store.database import Database

_REMEMBERED_SECONDS = 24 * 3600
_TOKENS_A_SET_PRICE = 10**6


def remember_limit(db: Database, address: str, name: str, limit: int) -> None:
    db.set_fact(f"limit {address} {name}", {"tokens": limit, "at": time.time()})


async def resolve(provider: Provider, name: str, settings: Settings, db: Database) -> ModelInfo:
    return as_known(await provider.describe(name), provider.address, settings, db)


def as_known(info: ModelInfo, address: str, settings: Settings, db: Database) -> ModelInfo:
    """The user's settings go before what is listed. A limit that a refusal named lowers both."""
    own = settings.models.get(info.id, {})
    info = replace(
        info,
        window=own.get("window", info.window),
        guessed=info.guessed and "window" not in own,
        pricing=_with_own_prices(info.pricing, own),
        tools=own.get("tools", info.tools),
        images=own.get("images", info.images),
    )
    learned = db.fact(f"limit {address} {info.id}")
    if learned and time.time() - learned["at"] < _REMEMBERED_SECONDS:
        limit = learned["tokens"] if info.guessed else min(info.window, learned["tokens"])
        info = replace(info, window=limit, guessed=False)
    return info


def _with_own_prices(listed: Pricing, own: Json) -> Pricing:
    given = {
        name.removesuffix("_price"): price / _TOKENS_A_SET_PRICE
        for name, price in own.items()
        if name.endswith("_price")
    }
    if not given:
        return listed
    prices = Prices(**given, long_cache_write=given.get("cache_write"))
    if "input" in given or "output" in given:
        # The list's cache prices and tiers belong to its own base price, so they go with it.
        return Pricing(Prices(listed.usual.input, listed.usual.output).updated(prices))
    # As the last tier, which always applies, the user's cache prices hold over the list's tiers.
    return Pricing(listed.usual.updated(prices), (*listed.tiers, Tier(prices)))
