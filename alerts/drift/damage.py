"""Where a drop lies: in a few keys, or spread over all. Each function looks at one gauge."""

from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array, Mask, divide
from .baseline import measure_surprise

SURPRISE = 3.5  # the log of the odds against chance at which one key is named
CONFINED_SURPRISE = 4.0  # the same, beyond the log of the number of keys, to say that it alone holds the drop
LEAST_EXCESS = 1.5  # bad results; one is never enough to name a key
WELL_WITHIN = 2.0  # standard errors
SHRINKAGE = 1.5  # results; a drop looks its largest at the moment that it fires


@dataclass(frozen=True)
class Damage:
    """Some results by key, beside the limits that they should keep. Keys that are not watched have a count of 0."""

    count: Array
    badness: Array
    limit: Array
    dispersion: float  # as in `Baseline`

    @property
    def excess(self) -> Array:
        """Each key's badness above its limit."""
        return self.badness - self.count * self.limit

    def select(self, chosen: Mask) -> "Damage":
        """Return the damage of the chosen keys alone."""
        return replace(self, count=self.count * chosen, badness=self.badness * chosen)

    def measure_excess(self) -> float:
        """Return by how many standard errors all keys' badness together exceeds their limits."""
        variance = self.dispersion * (self.count * self.limit * (1 - self.limit)).sum()
        return float(divide(self.excess.sum(), np.sqrt(variance)))

    def find_damaged(self, least_surprise: float = SURPRISE) -> list[int]:
        """Return the keys that are worse beyond chance, the worst first."""
        surprise = measure_surprise(self.count, divide(self.badness, self.count), self.limit)
        is_sure = (self.excess >= LEAST_EXCESS * self.dispersion**0.5) & (surprise >= least_surprise * self.dispersion)
        return [int(column) for column in np.argsort(-surprise, kind="stable") if is_sure[column]]

    def find_dented(self) -> list[int]:
        """Return the keys that did badly, perhaps by chance, for a drop that is spread too thinly to single any out."""
        return [int(column) for column in np.argsort(-self.excess, kind="stable") if self.excess[column] > 0.5]

    def is_held_by(self, columns: list[int]) -> bool:
        """Say whether there are such keys, and all others look well."""
        return bool(columns) and self.select(~self.mark(columns)).measure_excess() < WELL_WITHIN

    def find_confined(self) -> list[int]:
        """Return the keys that hold all of the damage, or none if the drop is broad.

        A broad drop hits some keys hardest by chance. If recovery were measured on those, their return to the average
        would resolve the alert.
        """
        if_broad = replace(self, limit=self.limit + self.spread())
        columns = if_broad.find_damaged(CONFINED_SURPRISE + np.log(len(self.limit)))
        return columns if self.is_held_by(columns) else []

    def spread(self) -> Array:
        """Return each key's rise in mean badness, if all lost the same share of their good results."""
        good = (self.count * (1 - self.limit)).sum()
        return np.asarray((1 - self.limit) * max(self.excess.sum(), 0) / (good + SHRINKAGE))

    def estimate_rises(self) -> Array:
        """Return each key's rise in mean badness: its own if the drop is confined to it, and else its share."""
        is_struck = self.mark(self.find_confined())
        own = np.maximum(self.excess, 0) / (self.count + SHRINKAGE)
        return np.where(is_struck, own, self.select(~is_struck).spread())

    def mark(self, columns: list[int]) -> Mask:
        """Return a mask of these keys."""
        chosen = np.zeros(len(self.limit), bool)
        chosen[columns] = True
        return chosen
