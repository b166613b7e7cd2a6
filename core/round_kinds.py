"""The kinds of canary round that hold only some of the cases. The end of a round's id says which kind it is."""

from typing import Literal, get_args

# "in-turn": the next cases of a cycle, which runs each once. They count in charts and rates.
# "chosen": a scheduled round of the cases that tell most.
# "burst": further runs that had a reason, such as a suspicion or a deploy. Only a deploy's first try of each case
#   counts in charts and rates.
RoundKind = Literal["in-turn", "chosen", "burst"]


def add_round_kind(round_id: str, kind: RoundKind) -> str:
    """Return the id of a round of this kind."""
    return f"{round_id}+{kind}"


def find_round_kind(round_id: str | None) -> RoundKind | None:
    """Return a round's kind, or None for a whole round and its re-runs."""
    return next((kind for kind in get_args(RoundKind) if (round_id or "").endswith(f"+{kind}")), None)
