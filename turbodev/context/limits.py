"""A model as we really know it: what its provider lists, the user sets, and errors have taught."""

from __future__ import annotations

import time
from dataclasses import replace

from turbodev.config.settings import Settings
from turbodev.providers.base import ModelInfo, Provider
from turbodev.store.database import Database

_REMEMBERED_SECONDS = 86400


def remember_limit(db: Database, address: str, name: str, limit: int) -> None:
    db.set_fact(f"limit {address} {name}", {"tokens": limit, "at": time.time()})


async def resolve(model: Provider, name: str, settings: Settings, db: Database) -> ModelInfo:
    return as_known(await model.describe(name), model.address, settings, db)


def as_known(info: ModelInfo, address: str, settings: Settings, db: Database) -> ModelInfo:
    own = settings.models.get(info.id, {})
    if "window" in own:
        info = replace(info, window=own["window"], guessed=False)
    prices = {
        key: str(own[setting] / 10**6)
        for key, setting in (("prompt", "input_price"), ("completion", "output_price"))
        if setting in own
    }
    if prices:  # the list's cache prices and tiers belong to its own base price
        base = {key: info.pricing.get(key) for key in ("prompt", "completion")}
        info = replace(info, pricing=base | prices)
    info = replace(info, tools=own.get("tools", info.tools))
    learned = db.fact(f"limit {address} {info.id}")
    if learned and time.time() - learned["at"] < _REMEMBERED_SECONDS:
        limit = learned["tokens"] if info.guessed else min(info.window, learned["tokens"])
        info = replace(info, window=limit, guessed=False)
    return info
