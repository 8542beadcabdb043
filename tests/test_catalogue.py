"""Where windows, prices and abilities come from: settings, the provider's list, the catalogue."""

import calendar
import json
from datetime import date
from decimal import Decimal

import pytest

from turbodev.billing.prices import rates
from turbodev.providers import catalogue
from turbodev.providers.catalogue import Catalogue, source

ROW = {
    "litellm_provider": "anthropic",
    "mode": "chat",
    "max_input_tokens": 500_000,
    "max_output_tokens": 64_000.0,
    "input_cost_per_token": 2e-06,
    "output_cost_per_token": 1e-05,
}


def per_million(rate):
    return rate * 10**6


def rates_of(row, prompt_tokens=0, **how):
    (entry,) = source.extract({"m": ROW | row})["anthropic"].values()
    return rates(entry["pricing"], prompt_tokens, **how)


def test_a_long_prompt_is_priced_by_the_highest_tier_that_it_passes():
    tiers = {
        "input_cost_per_token_above_272k_tokens": 8e-06,
        "input_cost_per_token_above_100k_tokens": 4e-06,
        "input_cost_per_token_above_100k_tokens_batches": 1e-06,
        "cache_creation_input_token_cost_above_1hr_above_100k_tokens": 9e-06,
    }
    sizes = (100_000, 100_001, 300_000)
    assert [per_million(rates_of(tiers, size).input) for size in sizes] == [2, 4, 8]
    assert per_million(rates_of(tiers, 200_000, long_cache=True).cache_write) == 9


@pytest.mark.parametrize(
    ("day", "hour", "price"), [(21, 2, 2), (21, 5, 1), (21, 23, 1), (26, 2, 1)]
)  # 21 December 2026 is a Monday
def test_off_peak_prices_hold_at_their_hours(day, hour, price):
    windows = [
        {"hours_utc": ["04:00-06:00", "10:00-00:00"], "weekdays": [1, 2, 3, 4, 5]},
        {"hours_utc": "00:00-00:00", "weekdays": [6, 7]},
    ]
    offer = {"off_peak_pricing": {"input_cost_per_token": 1e-06, "windows": windows}}
    at = calendar.timegm((2026, 12, day, hour, 30, 0))
    assert per_million(rates_of(offer, at=at).input) == price


def test_half_a_price_stays_unknown_and_odd_rows_are_left_out():
    table = {
        "unpriced": ROW | {"output_cost_per_token": None},
        "odd": ROW | {"max_input_tokens": "many"},
        "embedding": ROW | {"mode": "embedding"},
        "note": "not a row",
    }
    (name, entry), *others = source.extract(table)["anthropic"].items()
    assert (name, entry["window"], others) == ("unpriced", 500_000, [])
    assert "pricing" not in entry


def test_the_shipped_catalogue_has_input_limits_and_each_models_own_cache_price():
    assert Catalogue("openai").find("gpt-5")["window"] == 272_000
    opus = rates(Catalogue("anthropic").find("claude-opus-5-5")["pricing"])
    assert opus.cache_read / opus.input == Decimal("0.05")
    assert "Berri AI" in (catalogue.SHIPPED / "LICENSE").read_text()


def test_a_dated_release_is_found_but_a_longer_name_is_another_model():
    models = Catalogue("openai")
    assert models.find("GPT-4.1-2031-01-01") == models.find("gpt-4.1")
    assert models.find("gpt-4.1-grande") is None


@pytest.mark.parametrize(("year", "window"), [(2999, 500_000), (2001, 200_000)])
def test_the_newer_of_the_shipped_and_the_refreshed_copy_wins(year, window):
    table = {"claude-haiku-4-5": ROW, "claude-next": ROW}
    source.write_catalogue(table, catalogue.refreshed_folder(), date(year, 1, 1))
    models = Catalogue("anthropic")
    assert models.find("claude-haiku-4-5")["window"] == window
    assert models.find("claude-next") and models.find("claude-opus-5")


@pytest.mark.parametrize("damage", ["", "[]", '{"date": "2999', json.dumps({"date": "2999"})])
def test_a_damaged_refreshed_copy_is_passed_over(box, damage):
    box.write(catalogue.refreshed_folder() / "anthropic.json", damage)
    assert Catalogue("anthropic").find("claude-opus-5")
