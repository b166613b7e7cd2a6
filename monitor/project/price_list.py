"""The list of prices that ships with litellm."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from .model_list import read_model_list
from .model_names import is_route_to, list_family_names, list_prefixed_names, list_spellings

MILLION = 1_000_000
_LONG_PROMPT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
_KEYS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "cache_write_1h": "cache_creation_input_token_cost_above_1hr",
    "reasoning": "output_cost_per_reasoning_token",
}


@dataclass(frozen=True, slots=True)
class ListedPrice:
    """A model's prices, in USD per million tokens."""

    input: float
    output: float
    cached_input: float | None = None  # absent: as `input`
    cache_write: float | None = None  # absent: as `input`
    cache_write_1h: float | None = None  # absent: as `cache_write`
    reasoning: float | None = None  # absent: as `output`


Tiers = list[tuple[int, ListedPrice]]  # each price with the prompt length from which it applies, longest first


def find_listed_price(served: str | None, requested: str | None, prompt_tokens: int) -> ListedPrice | None:
    """Return the price of a call with a prompt of this length, or None if the list lacks its model."""
    return next((price for floor, price in _find_tiers(served, requested) if prompt_tokens >= floor), None)


@lru_cache(maxsize=1024)
def _find_tiers(served: str | None, requested: str | None) -> Tiers:
    listing = _load_price_list()
    return next((listing[name] for name in _list_candidates(served, requested) if name in listing), [])


def _list_candidates(served: str | None, requested: str | None) -> Iterator[str]:
    """Yield the names to look up, the best first."""
    models = [model for model in (served, requested) if model]
    if served and requested and is_route_to(requested, served):
        models.reverse()
    elif served and requested and "/" in served and "/" not in requested and requested not in served:
        models = [served]  # a proxy's alias says nothing about the price of the deployment behind it
    for model in models:
        yield from list_spellings(model)
        yield from list_prefixed_names(model)
    for model in models:
        yield from list_family_names(model)


@cache
def _load_price_list() -> dict[str, Tiers]:
    return {name: tiers for name, entry in read_model_list().items() if (tiers := _read_tiers(entry))}


def _read_tiers(entry: Mapping[str, Any]) -> Tiers:
    prices = {0: _read_price(entry)}
    for key in entry:
        if match := _LONG_PROMPT.fullmatch(key):
            suffix, thousands = match.groups()
            prices[int(thousands) * 1000 + 1] = _read_price(entry, suffix)
    for tier in entry.get("tiered_pricing", ()):
        if "range" in tier and (price := _read_price(tier)):
            above = int(tier["range"][0])
            prices[above + 1 if above else 0] = price
    return [(floor, price) for floor in sorted(prices, reverse=True) if (price := prices[floor])]


def _read_price(entry: Mapping[str, Any], suffix: str = "") -> ListedPrice | None:
    """Read the prices whose keys end in `suffix`. The usual price stands in for one that is absent."""
    rates = {name: entry.get(key + suffix, entry.get(key)) for name, key in _KEYS.items()}
    if rates["input"] is None or rates["output"] is None:
        return None
    if rates["reasoning"] == entry.get(_KEYS["output"]):  # then it rises with the output's price
        rates["reasoning"] = None
    return ListedPrice(**{name: rate * MILLION for name, rate in rates.items() if rate is not None})
