"""What model calls cost, by the config's prices or else by the list that ships with litellm."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from coalmine.core.run import AgentRun, CallUsage

from .model_names import list_spellings, strip_provider
from .price_list import MILLION, ListedPrice, find_listed_price

__all__ = ["ListedPrice", "Prices"]


class Rates(Protocol):
    """A model's prices, in USD per million tokens."""

    @property
    def input(self) -> float: ...
    @property
    def output(self) -> float: ...
    @property
    def cached_input(self) -> float | None: ...
    @property
    def cache_write(self) -> float | None: ...


class TokenUser(Protocol):
    """Anything that used tokens: a run or a model's reply."""

    @property
    def served_model(self) -> str | None: ...
    @property
    def input_tokens(self) -> int | None: ...
    @property
    def cached_input_tokens(self) -> int | None: ...
    @property
    def cache_write_tokens(self) -> int | None: ...
    @property
    def output_tokens(self) -> int | None: ...
    @property
    def reasoning_tokens(self) -> int | None: ...


@dataclass(frozen=True)
class Prices:
    """The prices of all models. The config's `overrides` come before litellm's list."""

    overrides: Mapping[str, Rates] = field(default_factory=dict)

    def add_cost(self, run: AgentRun) -> AgentRun:
        """Return the run with the sum of its calls' costs, unless it states its own or a call cannot be priced.

        A run keeps its `model_calls` only while its cost is unknown. They then show which call has no price, and keep
        an exported run from being priced by its totals.
        """
        cost = run.cost_usd
        if cost is None:
            calls = _list_calls(run)
            costs = [each for each in map(self._price_call, calls) if each is not None]
            if len(costs) < len(calls):
                return run
            cost = sum(costs)
        elif not run.model_calls:
            return run
        return run.replace(cost_usd=cost, model_calls=())

    def compute_cost(self, usage: TokenUser, requested_model: str | None) -> float | None:
        """Return what one model call cost in USD, or None if the counts or the price are unknown."""
        return self._price_call(_make_call(usage, requested_model, is_sum=False))

    def find_override(self, *models: str | None) -> ListedPrice | None:
        """Return the config's price for the first of these models that has one, with or without its prefix."""
        if not self.overrides:
            return None
        names = (name for model in models if model for name in list_spellings(model))
        return next((self._overrides_by_name[name] for name in names if name in self._overrides_by_name), None)

    @cached_property
    def _overrides_by_name(self) -> dict[str, ListedPrice]:
        prices = {
            name: ListedPrice(rates.input, rates.output, rates.cached_input, rates.cache_write)
            for name, rates in self.overrides.items()
        }
        return {strip_provider(name): price for name, price in prices.items()} | prices

    def _price_call(self, call: CallUsage) -> float | None:
        if call.cost_usd is not None:
            return call.cost_usd
        if call.input_tokens is None or call.output_tokens is None:
            return None
        models = (call.served_model, call.requested_model)
        prompt_tokens = 0 if call.is_sum else call.input_tokens  # a sum does not show that any one prompt was long
        price = self.find_override(*models) or find_listed_price(*models, prompt_tokens)
        return None if price is None else _charge_tokens(call, price)


def _list_calls(run: AgentRun) -> list[CallUsage]:
    """Return the calls to price. A record may name the model once for them all, or give only their sum."""
    if not run.model_calls:
        return [_make_call(run, run.requested_model, is_sum=_shows_several_calls(run))]
    calls = list(run.model_calls)
    served = {call.served_model for call in calls}
    if len(served) > 1 or any(call.requested_model for call in calls):
        return calls
    served_model = served.pop() or run.served_model
    return [replace(call, served_model=served_model, requested_model=run.requested_model) for call in calls]


def _shows_several_calls(run: AgentRun) -> bool:
    count = run.metadata.get("llm_calls")
    return count > 1 if type(count) is int else bool(run.tool_calls)


def _make_call(usage: TokenUser, requested_model: str | None, *, is_sum: bool) -> CallUsage:
    return CallUsage(
        requested_model=requested_model,
        served_model=usage.served_model,
        input_tokens=usage.input_tokens,
        cached_input_tokens=usage.cached_input_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        reasoning_tokens=usage.reasoning_tokens,
        is_sum=is_sum,
    )


def _charge_tokens(call: CallUsage, price: ListedPrice) -> float:
    """Return the cost of a call's tokens in USD. Each token is charged once, at the rate of its own kind."""
    taken, given = call.input_tokens or 0, call.output_tokens or 0
    read = min(call.cached_input_tokens or 0, taken)
    written = min(call.cache_write_tokens or 0, taken - read)
    written_1h = min(call.cache_write_1h_tokens or 0, written)
    reasoning = 0 if price.reasoning is None else min(call.reasoning_tokens or 0, given)
    write_rate = _choose_rate(price.cache_write, price.input)
    charges = (
        (taken - read - written) * price.input,
        read * _choose_rate(price.cached_input, price.input),
        (written - written_1h) * write_rate,
        written_1h * _choose_rate(price.cache_write_1h, write_rate),
        (given - reasoning) * price.output,
        reasoning * _choose_rate(price.reasoning, price.output),
    )
    return sum(charges) / MILLION


def _choose_rate(own: float | None, usual: float) -> float:
    return usual if own is None else own
