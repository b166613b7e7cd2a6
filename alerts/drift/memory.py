"""All that a detector remembers, and how it is stored."""

from dataclasses import dataclass, field

import numpy as np

from .arrays import EITHER, Array, Mask, part, per_gauge
from .bank import SoloBets, SuiteBets
from .gauges import KeyTally, Reference
from .recovery import DEEPEST, Fall
from .rhythm import Hours
from .variation import HORIZONS, Residual, Variation


@dataclass
class Memory:
    """The arrays of a detector. They are stored by their names, so an array with a new meaning needs a new name."""

    reference: Reference = part(Reference)
    learned: KeyTally = part(KeyTally)  # the baseline; during a fall, its level is the baseline of the keys that fell
    variation: Variation = part(Variation)
    recent: Residual = part(Residual, len(HORIZONS))
    hours: Hours = part(Hours)
    usual_shift: Array = per_gauge(2)  # of the present hour, by direction

    suite_bets: SuiteBets = part(SuiteBets)
    solo_bets: SoloBets = part(SoloBets)
    suspicion: Array = per_gauge(2)  # by direction: the evidence, as a share of what is worth a closer look
    blips: Array = per_gauge()  # the very bad rounds in a row, up to the last
    is_patient: Array = per_gauge()  # 1 if its evidence counts by the hour

    # These wait until the evidence has died down. Then the pending ones are learned.
    held: KeyTally = part(KeyTally, 2)  # by direction: all results since the evidence began to rise
    pending: KeyTally = part(KeyTally)
    pending_variation: Variation = part(Variation)
    better_since: Array = per_gauge()  # when an improvement that is not yet adopted became certain; 0 for none

    accepted_at: Array = per_gauge()  # an improvement soon after a person's accept is a repair, and no holiday
    forgiven: Array = per_gauge()  # in logs: how far an amount's mean has risen through steps of single keys

    falls: Fall = part(Fall, DEEPEST)  # the open ones, oldest first

    @property
    def depth(self) -> Array:
        """The number of each gauge's open falls."""
        return np.asarray((self.falls.fired_at > 0).sum(axis=0))

    @property
    def flaps(self) -> Mask:
        """Whether a gauge has an open fall whose bad rounds came and went."""
        return np.asarray(self.falls.flaps.any(axis=0))

    def clear_evidence(self, row: int, direction: int | slice = EITHER) -> None:
        """Close a gauge's bets in one direction or in both, and drop the results that waited on them."""
        of_direction, of_gauge = (..., direction, row, slice(None)), (..., row, slice(None))
        for by_direction in (self.suite_bets, self.solo_bets, self.held):
            by_direction.clear(of_direction)
        for sums in (self.pending, self.pending_variation, self.recent):
            sums.clear(of_gauge)
        self.suspicion[of_direction] = self.blips[of_gauge] = self.better_since[of_gauge] = 0

    def forget(self, rows: list[int], columns: list[int]) -> None:
        """Start afresh on these keys of these gauges."""
        place = (..., np.array(rows, np.intp)[:, None], np.array(columns, np.intp))
        for sums in (self.reference, self.learned, self.solo_bets, self.held, self.pending):
            sums.clear(place)
        self.falls.normal.clear(place)
        self.falls.limit[place] = 0


@dataclass
class DetectorState:
    """A detector as it is stored. An empty one has seen nothing."""

    gauges: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    arrays: str = ""  # the packed `Memory`
    began_at: float | None = None
    hour: int = 0  # of the latest round, counted from 1970
    times: list[float] = field(default_factory=list)  # of the latest rounds
    present_keys: list[str] = field(default_factory=list)  # of the last whole round
