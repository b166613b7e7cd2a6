"""When models are shut down, by the list that ships with litellm."""

from contextlib import suppress
from datetime import date
from functools import cache
from typing import NamedTuple

from .model_list import read_model_list


class _Listing(NamedTuple):
    """What the list says of one model."""

    provider: str
    retirement_day: date | None


def find_retirement_day(requested: str | None, served: str | None) -> date | None:
    """Return the retirement day of the served model or, if that is not listed, of the requested one.

    Each provider has its own days: Azure keeps a model for longer than OpenAI does.
    """
    route, slash, _ = (requested or "").partition("/")
    served_on_route = f"{route}/{served}" if slash and served else served
    listings = (_find_listing(name) for name in (served_on_route, requested) if name)
    return next((listing.retirement_day for listing in listings if listing), None)


def _find_listing(name: str) -> _Listing | None:
    """Look a model up. The list has some providers' models without their route."""
    listings = _load_listings()
    if name in listings:
        return listings[name]
    route, _, rest = name.partition("/")
    bare = listings.get(rest.removeprefix("responses/").removeprefix("converse/"))
    return bare if bare and bare.provider.startswith(route) else None  # as in bedrock_converse


@cache
def _load_listings() -> dict[str, _Listing]:
    return {
        name: _Listing(entry.get("litellm_provider", ""), _parse_day(entry.get("deprecation_date", "")))
        for name, entry in read_model_list().items()
    }


def _parse_day(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text)
    return None
