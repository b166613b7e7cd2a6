"""How far a round may stray before the bets gain, and how much it may count."""

from math import log
from typing import NamedTuple

import numpy as np

from . import bank, rhythm
from .arrays import Array, Mask
from .baseline import Baseline
from .gauges import Panel
from .memory import Memory

SWINGS = 3.0  # standard deviations of the swing that are still normal
FURTHER_FALL = log(2)  # in odds: how much worse an open fall has to get to be told again
# Until traffic has shown an hour of the day, or a day of the week, that time may differ by this much.
UNSEEN_LEEWAY = ((rhythm.DAY, log(4)), (rhythm.WEEK, log(2)))
SESSION_CLUMPING = 3.0  # what sessions of five runs give; traffic is taken to have it for its first week
# A provider's slow spell lasts hours, and passes. So where latency swings by this much, a spell counts as one blip.
SPELL_SECONDS, SPELL_FROM_SWING = 4 * 3600, 0.1


class Moment(NamedTuple):
    """Where a round stands in its stream's life."""

    elapsed: float  # seconds since the round before
    traffic_hours: int | None  # since the first round; None for a stream that has no rhythm
    follows_news: bool  # whether a version changed lately, so that a change is likelier than a rhythm or a spell


class Margins(NamedTuple):
    """One round's margins, for each gauge. Swing and leeway are in logs of the metric's odds or amount."""

    clumping: Array
    swing: Array
    normal_leeway: Array  # how far the gauge may move and still be normal
    leeway: Array  # how far it may move in this round, which is no less
    is_patient: Mask  # whether its evidence counts by the hour, so that a re-run would settle nothing
    most_gain: Array  # the log of the most that the round may multiply a bet by


def find_clumping(memory: Memory, panel: Panel, *, is_traffic: bool) -> Array:
    """Return each gauge's clumping. Traffic's rates have at least that of its cost or tokens, up to a session's.

    Sessions that go badly are rare, so a rate may hide them for weeks. The size of runs shows sessions in every round.
    """
    own = memory.variation.estimate_clumping(has_long_tail=~panel.is_amount)
    shown = min(own[panel.is_typical & ~panel.wanders].max(initial=1), SESSION_CLUMPING) if is_traffic else 1
    return np.where(panel.is_amount, own, np.maximum(own, shown))


def choose_margins(memory: Memory, panel: Panel, baseline: Baseline, moment: Moment) -> Margins:
    """Return the margins that follow from how much rounds have varied, and from what has not been seen yet."""
    clumping = find_clumping(memory, panel, is_traffic=moment.traffic_hours is not None)
    swing = memory.variation.estimate_swing() / baseline.response
    swing = np.where(panel.wanders, memory.variation.assume_wander(swing), swing)
    # The huge values that a gauge on the mean is there to find must not widen its margins while it finds them.
    clumping, swing = clumping[panel.steadiest_rows], swing[panel.steadiest_rows]
    normal_leeway = np.maximum(panel.least_leeway, SWINGS * swing)
    leeway = np.maximum(normal_leeway, FURTHER_FALL * ((memory.depth > 0) & ~panel.is_amount))

    age = moment.traffic_hours
    if age is not None and age <= rhythm.WEEK and not moment.follows_news:
        leeway = np.maximum(leeway, next(wide for hours, wide in UNSEEN_LEEWAY if age <= hours))
        clumping = np.maximum(clumping, SESSION_CLUMPING)

    is_patient = panel.wanders & (swing >= SPELL_FROM_SWING) & (not moment.follows_news)
    patient_gain = -log(bank.BLIP_RATE) * min(moment.elapsed / SPELL_SECONDS, 1)
    return Margins(
        clumping, swing, normal_leeway, leeway, is_patient, np.where(is_patient, patient_gain, log(bank.MOST_GAIN))
    )
