"""The numbers of one round: all that the decision to alert depends on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from .drift.arrays import Array, Mask


@dataclass(frozen=True)
class RoundValues:
    """The case key and the value of each metric, for every run of one round."""

    at: datetime
    keys: Sequence[str]  # for each run, its case's task id or its segment
    values: Mapping[str, Array]  # for each metric, a value a run; NaN where it is unknown
    rerun: bool = False
    hashes: Mapping[str, str] = field(default_factory=dict)  # of the cases, by key
    graders: Mapping[str, str] = field(default_factory=dict)  # the version of each grader that gave a grade
    # The version of each grader that the config had added or set options for, when the runs arrived. None is unknown.
    configured: Mapping[str, str] | None = None
    late: int = 0  # the last so many runs came late from earlier rounds
    # These have an entry for each run, or none at all.
    parties: Sequence[str | None] = ()  # its user or, failing that, its session
    versions: Sequence[str | None] = ()  # the agent's own
    models: Sequence[str | None] = ()  # the served one
    outlines: Sequence[Mapping[str, float]] = ()
    # Under a canary budget a round holds only some of the cases, which ran in turn or were chosen.
    suite: Sequence[str] = ()  # all the cases, for such a round
    is_chosen: bool = False

    @property
    def own_keys(self) -> Sequence[str]:
        """The keys of the round's own runs. There are none if all of it is late."""
        return self.keys[: len(self.keys) - self.late]

    def get_values(self, metric: str) -> Array:
        """Return each run's value of a metric, with NaN where it is unknown."""
        return self.values[metric] if metric in self.values else np.full(len(self.keys), np.nan)

    def sum_values(self, metric: str) -> tuple[float, int]:
        """Return the sum of a metric's known values, and how many there are."""
        values = self.get_values(metric)
        known = values[np.isfinite(values)]
        return float(known.sum()), len(known)

    def select_keys(self, chosen: Mask) -> tuple[str, ...]:
        """Return the distinct case keys of the chosen runs, in order."""
        return tuple(dict.fromkeys(self.keys[index] for index in np.flatnonzero(chosen).tolist()))
