"""What a round of canaries can show, when it holds only some of the cases."""

from collections.abc import Collection
from math import inf
from typing import Literal, NamedTuple

from .round_values import RoundValues

UNLIKELY = 4.0  # minus the log of a chance


class Reach(NamedTuple):
    """What may be concluded from one round. The defaults are those of a round that holds every key."""

    is_partial: bool = False  # it re-ran chosen keys, so it can show their recovery and nothing else
    can_begin_outage: bool = True
    least_surprise: float = -inf  # for its bad runs to look like an outage
    mean_counts: Literal["alone", "in a pass", "never"] = "alone"  # for the floors and ceilings


def find_reach(round: RoundValues, suite: Collection[str]) -> Reach:
    """Return what a round can show. `suite` has the keys of the last scheduled round."""
    if round.suite:  # a small round, under a canary budget
        return Reach(
            can_begin_outage=not round.rerun,  # a burst falls in the same bad minutes as its tick
            least_surprise=UNLIKELY,  # one or two runs of a flaky suite often all fail
            mean_counts="never" if round.is_chosen else "in a pass",
        )
    if round.rerun and not set(round.keys).issuperset(suite):
        return Reach(is_partial=True, mean_counts="never")
    return Reach()
