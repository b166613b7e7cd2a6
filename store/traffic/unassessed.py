"""Counts of what came in and reached no watch, by the reason."""

from typing import Literal, get_args

from coalmine.store.database import Tx
from coalmine.store.sums import counters

KIND = "unassessed"

Reason = Literal[
    "refused_request",  # a whole request was too large or could not be read
    "unreadable",  # a record, a span or a trace
    "unknown_agent",
    "trace_too_large",  # counts spans
    "late_spans",  # they came after their run was made, or were sent again
    "skipped",  # a trial that Coalmine itself spoiled
    "ungraded",  # its cost, latency and status are assessed, but it neither passed nor failed
    "no_verdict",  # sampled for the judge, which gave none
    "round_too_large",  # left out of the sample of a huge round
    "no_run",  # feedback whose run never came
    "thinned",  # a run from a time of which only the sums are left
    "agent_removed",  # it waited for an agent that left the config
]
REASONS: tuple[Reason, ...] = get_args(Reason)


def count(tx: Tx, agent: str, reason: Reason, amount: int) -> None:
    """Add to the count for a reason. The agent is "" where it is not known."""
    if amount:
        counters.add(tx, {counters.CounterKey(agent, "", KIND, reason): amount})
