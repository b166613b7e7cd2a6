"""Which model answered, what it used, and why it stopped."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

from coalmine.core.run import CallUsage

MAX_COUNT = 2**31 - 1  # an integer column in PostgreSQL
MAX_COST_USD = 1e6
MAX_LATENCY_MS = 1e10

MODEL_FIELDS = ("requested_model", "served_model", "system_fingerprint")
_COUNTS = ("input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")


@dataclass(slots=True)
class Usage:
    """The models, tokens, cost and finish reason of one model call. What was not reported is None."""

    requested_model: str | None = None
    served_model: str | None = None
    system_fingerprint: str | None = None
    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    finish_reason: str | None = None

    @property
    def is_counted(self) -> bool:
        """Whether any tokens or a cost were reported. Some libraries write zeros when they know nothing."""
        return bool(self.input_tokens or self.output_tokens) or self.cost_usd is not None

    @property
    def cache_tokens(self) -> int:
        """The tokens that were reported as read from the cache or written to it."""
        return (self.cached_input_tokens or 0) + (self.cache_write_tokens or 0)

    def fill(self, other: "Usage") -> None:
        """Fill in what this lacks from another report of the same call.

        If only the other report includes the cache or the reasoning in its counts, its counts replace these.
        """
        if other.is_counted and not self.is_counted:
            for name in _COUNTS:
                setattr(self, name, getattr(self, name) or None)
        if other.cache_tokens and (self.input_tokens or 0) + other.cache_tokens == other.input_tokens:
            self.input_tokens = other.input_tokens
        if other.reasoning_tokens and (self.output_tokens or 0) + other.reasoning_tokens == other.output_tokens:
            self.output_tokens = other.output_tokens
        for name in _FIELDS:
            if getattr(self, name) is None:
                setattr(self, name, getattr(other, name))

    def include_parts(self, total: int | None = None, *, is_cache_apart: bool = False) -> None:
        """Make the input include the cache's tokens, and the output include the reasoning.

        Anthropic and Bedrock count the cache apart, Gemini and xAI the reasoning, and many libraries pass that on. It
        shows in a part that is larger than its whole, or in a reported `total` that is larger than input plus output.
        """
        if self.input_tokens is None:
            return
        cache, reasoning, output = self.cache_tokens, self.reasoning_tokens or 0, self.output_tokens or 0
        rest = (total or 0) - self.input_tokens - output
        if is_cache_apart or cache > self.input_tokens or rest in (cache, cache + reasoning):
            self.input_tokens = read_count(self.input_tokens + cache)
            rest -= cache
        if not reasoning and rest > 0 and "gemini" in (self.served_model or self.requested_model or ""):
            self.reasoning_tokens = reasoning = rest  # some libraries count its thoughts only in the total
        if reasoning and (rest == reasoning or (self.output_tokens is not None and reasoning > output)):
            self.output_tokens = read_count(output + reasoning)
        elif total and rest == 0:
            self.output_tokens = output  # a zero may have been left out


_FIELDS = tuple(field.name for field in fields(Usage))
_CALL_FIELDS = tuple(field.name for field in fields(CallUsage) if field.name in _FIELDS)


def read_count(value: Any) -> int | None:
    """Return a count of tokens, or None if the value is not a plausible one."""
    if isinstance(value, str) and len(value) < 11 and value.isdecimal():
        value = int(value)
    return int(value) if type(value) in (int, float) and 0 <= value <= MAX_COUNT else None


def read_cost(value: Any) -> float | None:
    """Return a cost in USD, or None if the value is not a plausible one."""
    return float(value) if type(value) in (int, float) and 0 <= value <= MAX_COST_USD else None


def sum_usage(calls: Sequence[Usage], sums: Sequence[Usage] = ()) -> dict[str, Any]:
    """Return a record's fields for these calls, and for these `sums` of calls that were not reported one by one.

    The models named are those of the call with the most input. Unless every call states its cost, the calls are listed
    too, so that each can be priced by itself.
    """
    usages = [*calls, *sums]
    if not usages:
        return {}
    record = name_models(usages)
    counted = [usage for usage in usages if usage.is_counted]
    for name in _COUNTS:
        if known := [value for usage in counted if (value := getattr(usage, name)) is not None]:
            record[name] = read_count(sum(known))
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    if len(costs) == len(usages):
        record["cost_usd"] = read_cost(sum(costs))
    elif counted:
        record["model_calls"] = [*map(_describe_call, calls), *(_describe_call(s) | {"is_sum": True} for s in sums)]
    return record


def name_models(usages: Sequence[Usage]) -> dict[str, Any]:
    """Return a record's fields for the models of the call with the most input. Its like fill in what it lacks."""
    main = max(reversed(usages), key=lambda usage: usage.input_tokens or 0, default=None)
    if main is None:
        return {}
    alike = [main, *(usage for usage in usages if main.requested_model in (None, usage.requested_model))]
    return {name: next(filter(None, map(attrgetter(name), alike)), None) for name in MODEL_FIELDS}


def _describe_call(usage: Usage) -> dict[str, Any]:
    names = _CALL_FIELDS if usage.is_counted else ("requested_model", "served_model")
    return {name: value for name in names if (value := getattr(usage, name)) is not None}
