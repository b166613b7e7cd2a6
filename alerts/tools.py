"""Which of an agent's tools are watched, and each run's values for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from coalmine.core.metrics import TOOL_USE_PREFIX
from coalmine.core.outline import TOOL_PREFIX

from .drift.arrays import Array

MOST_WATCHED = 50
MOST_COUNTED = 200  # a model may invent any number of names
KEPT_A_ROUND = 0.999  # of a tool's count, so that its place goes by the last weeks
GONE_AFTER = 768  # rounds without a call; eight days of the default schedule, so that a weekly job keeps its baseline


@dataclass
class Tools:
    """How often each tool has been used lately."""

    uses: dict[str, float] = field(default_factory=dict)  # the commonest first
    idle: dict[str, int] = field(default_factory=dict)  # the rounds since each was called

    @property
    def watched(self) -> list[str]:
        """The commonest tools."""
        return list(self.uses)[:MOST_WATCHED]

    def note(self, outlines: Sequence[Mapping[str, float]]) -> list[str]:
        """Count a round's uses. Return the names of the metrics of the tools that have lost their place."""
        before = self.watched
        used = Counter(
            name.removeprefix(TOOL_PREFIX) for run in outlines for name in run if name.startswith(TOOL_PREFIX)
        )
        idle = {tool: 0 if used[tool] else self.idle.get(tool, 0) + 1 for tool in [*self.uses, *used]}
        uses = {tool: self.uses.get(tool, 0) * KEPT_A_ROUND + used[tool] for tool in idle if idle[tool] < GONE_AFTER}
        self.uses = dict(sorted(uses.items(), key=lambda each: -each[1])[:MOST_COUNTED])
        self.idle = {tool: idle[tool] for tool in self.uses}
        return [prefix + tool for tool in set(before) - set(self.watched) for prefix in (TOOL_PREFIX, TOOL_USE_PREFIX)]

    def collect_values(self, outlines: Sequence[Mapping[str, float]]) -> dict[str, Array]:
        """Return, for each watched tool, whether each run met an error in it, and whether each run used it."""
        values = {}
        is_known = np.array(["tool_calls" in run for run in outlines], bool)
        for tool in self.watched if outlines else ():
            errors = values[TOOL_PREFIX + tool] = np.array([run.get(TOOL_PREFIX + tool) for run in outlines], float)
            values[TOOL_USE_PREFIX + tool] = np.where(is_known, np.isfinite(errors), np.nan)
        return values
