"""Gathering rounds of a few cases into whole cycles over the suite, for the rules that go by a round's mean."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import isnan

import numpy as np

from .round_values import RoundValues


@dataclass
class Cycle:
    """The runs that have had their turn since the last whole cycle."""

    began_at: float = 0.0
    keys: list[str] = field(default_factory=list)
    values: list[dict[str, float]] = field(default_factory=list)  # of each run: those that are known, by metric

    def add(self, round: RoundValues, metrics: Collection[str]) -> RoundValues | None:
        """Add a round of cases that ran in turn. Return the cycle as one round if it is now whole, and start afresh."""
        if not self.keys:
            self.began_at = round.at.timestamp()
        columns = {metric: round.get_values(metric).tolist() for metric in metrics}
        for place, key in enumerate(round.keys):
            self.keys.append(key)
            self.values.append({metric: each[place] for metric, each in columns.items() if not isnan(each[place])})
        if len(self.keys) < len(round.suite):
            return None
        values = {metric: np.array([run.get(metric, np.nan) for run in self.values]) for metric in metrics}
        whole = RoundValues(datetime.fromtimestamp(self.began_at, UTC), self.keys, values)
        self.keys, self.values = [], []
        return whole
