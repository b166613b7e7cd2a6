"""Finds the call to which each result belongs. Results may come in any order, and ids may be missing or used again."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .events import Call, CallResult, Event, Said

_APPROVAL_ID = "mcpr_"


@dataclass(slots=True)
class Pair:
    """A call, and its result if one was found."""

    call: Call
    batch: int  # the same for calls that the model asked for together
    result: CallResult | None = None


class Pairing(NamedTuple):
    """The calls in order, and the results that belong to none of them."""

    pairs: list[Pair]
    strays: list[CallResult]


class _Rule(NamedTuple):
    """A call and a result fit if their keys are equal and not None."""

    call_key: Callable[[Call], Hashable]
    result_key: Callable[[CallResult], Hashable]


# The best evidence comes first. Order alone never pairs a result that names another tool or another call.
_RULES = (
    _Rule(lambda call: (call.id, call.name), lambda result: (result.id, result.name) if result.id else None),
    _Rule(lambda call: call.id, lambda result: result.id),
    _Rule(lambda call: call.name, lambda result: result.name),
    _Rule(lambda call: None if call.id else "any", lambda result: None if result.name else "any"),
    _Rule(lambda call: "any", lambda result: None if result.name or result.id else "any"),
)


def pair_results(events: Iterable[Event]) -> Pairing:
    """Pair each result with an earlier call: by id, or else by the tool's name, or else by their order."""
    items = _list_items(events)
    pairs = [item for item in items if isinstance(item, Pair)]
    if _pair_by_unique_ids(items):
        return Pairing(pairs, [])
    for rule in _RULES:
        if any(isinstance(item, CallResult) for item in items):
            items = _apply_rule(rule, items)
    return Pairing(pairs, [item for item in items if isinstance(item, CallResult)])


def is_approval(call: Call) -> bool:
    """Return whether a call has the id of a Responses request for approval. It is listed again when it runs."""
    return call.id is not None and call.id.startswith(_APPROVAL_ID)


def _list_items(events: Iterable[Event]) -> list[Pair | CallResult]:
    """Return the results, and an empty pair for each call."""
    items: list[Pair | CallResult] = []
    approvals: set[str | None] = set()
    batch = 0
    for event in events:
        if isinstance(event, Call) and event.id not in approvals:
            items.append(Pair(event, batch))
            if is_approval(event):
                approvals.add(event.id)
        elif isinstance(event, CallResult):
            items.append(event)
            batch += 1
        elif isinstance(event, Said) and event.role == "user":
            batch += 1
    return items


def _pair_by_unique_ids(items: list[Pair | CallResult]) -> bool:
    """Pair the results if each has the id of a call of its own, and no id is used twice. Say whether they had."""
    waiting: dict[str | None, Pair] = {}
    seen: set[str | None] = set()
    found = []
    for item in items:
        if isinstance(item, Pair):
            if item.call.id in seen:
                return False
            seen.add(item.call.id)
            waiting[item.call.id] = item
        elif item.id and item.id in waiting:
            found.append((waiting.pop(item.id), item))
        else:
            return False
    for pair, result in found:
        pair.result = result
    return True


def _apply_rule(rule: _Rule, items: list[Pair | CallResult]) -> list[Pair | CallResult]:
    """Pair what fits under one rule, and return the rest.

    The latest batch is served first, so that a call that was never answered does not take a later call's result.
    """
    waiting: dict[Hashable, list[deque[Pair]]] = defaultdict(list)
    rest: list[Pair | CallResult] = []
    for item in items:
        if isinstance(item, Pair):
            batches = waiting[rule.call_key(item.call)]
            if not batches or batches[-1][0].batch != item.batch:
                batches.append(deque())
            batches[-1].append(item)
            rest.append(item)
        elif (key := rule.result_key(item)) is not None and (batches := waiting[key]):
            batches[-1].popleft().result = item
            if not batches[-1]:
                batches.pop()
        else:
            rest.append(item)
    return [item for item in rest if isinstance(item, CallResult) or item.result is None]
