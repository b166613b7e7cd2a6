"""Which results enter the baseline, and when. A drop must not be learned as normal while it is being noticed."""

from math import log
from typing import NamedTuple

import numpy as np

from . import bank, rhythm, variation
from .arrays import BETTER, WORSE, Array, Mask, divide, sum_keys
from .baseline import Baseline
from .gauges import KeyTally, Panel
from .margins import Margins, Moment
from .memory import Memory

# The evidence that holds results back from a baseline that is empty. Each round of its age adds 1, up to what a
# healthy gauge has in under 1% of its rounds.
FIRST_DOUBT, MOST_DOUBT = 2.0, 100.0
AGE_AFTER_NEWS = 0.25  # the share of that age that counts after a rare change, which may well have brought a drop
LONGEST_WAIT = 5  # times a young baseline's own results; by then a real drop has paged, so it was only lucky
STREAK = 5.0  # what a key's boldest bet has multiplied by, for its results to wait; one good result undoes tenfold
MOST_STREAKS = 3  # keys; a large suite always has some, and to hold back all their failures would flatter its baseline
STANDS_APART = log(1.5)  # an hour that usually differs by more, such as a nightly batch, is kept out of the baseline


class Lesson(NamedTuple):
    """One round, as it is learned from."""

    results: KeyTally
    baseline: Baseline  # from before the round
    is_watched: Mask  # by gauge and key
    margins: Margins
    evidence: Array  # by direction and gauge, after the round
    is_blip: Mask
    moment: Moment


def learn(memory: Memory, panel: Panel, lesson: Lesson, warm: int) -> None:
    """Add a round to the baseline and the variation, or hold it back while the evidence is high."""
    count = lesson.baseline.count
    usual_count = _find_usual_count(count, lesson.results.count)
    is_rising = (memory.suspicion >= 1) | (lesson.evidence > _find_evidence_to_hold(lesson, usual_count))
    is_rising[WORSE] |= memory.blips > 0
    memory.held += lesson.results
    memory.held *= is_rising

    is_ordinary = _find_ordinary(memory, panel, lesson.baseline)
    # A key that is new among older ones may be unlike them, so it learns whatever comes.
    is_newcomer = ~lesson.is_watched | (count < np.minimum(warm, usual_count / 2))
    memory.learned += lesson.results * is_newcomer
    memory.pending += lesson.results * (is_ordinary & ~lesson.is_blip & ~is_newcomer)
    _note_variation(memory, panel, lesson, is_ordinary & (memory.depth == 0))
    # One key among many adds little to the total at first, and its first failures must not become its baseline.
    is_in_streak = bank.measure_streaks(memory.solo_bets, sum_keys(count > 0)) > STREAK
    is_in_streak &= sum_keys(is_in_streak) <= MOST_STREAKS
    _release_pending(memory, ~panel.extend_to_metrics(is_rising[WORSE] | is_rising[BETTER]), is_in_streak)


def _find_evidence_to_hold(lesson: Lesson, usual_count: Array) -> Array:
    """Return the evidence from which results are held back, which grows with the baseline's age in rounds.

    A young baseline would be spoiled by a single bad round, so it takes less evidence to hold one back.
    """
    each_key = np.maximum(divide(sum_keys(lesson.results.count), sum_keys(lesson.results.count > 0)), 1)
    rounds = usual_count / each_key / np.minimum(lesson.margins.clumping, each_key)  # clumps slow the evidence too
    return np.minimum(FIRST_DOUBT + rounds * (AGE_AFTER_NEWS if lesson.moment.follows_news else 1), MOST_DOUBT)


def _find_usual_count(learned: Array, results: Array) -> Array:
    """Return how many results a round's keys have learned. It is a harmonic mean, so one old key cannot sway it."""
    weights = np.where(sum_keys(results) > 0, results, learned)
    return divide(sum_keys(weights), sum_keys(weights / (learned + 1))) - 1


def find_misleading(memory: Memory, panel: Panel) -> Mask:
    """Return the gauges on cost and latency while runs are in trouble. A broken agent is often cheap and quick."""
    in_trouble = (memory.suspicion[WORSE] >= 1) | (memory.depth > 0) | (memory.blips > 0)
    return panel.is_amount & panel.pages & bool((in_trouble & panel.pages & ~panel.is_amount).any())


def _find_ordinary(memory: Memory, panel: Panel, baseline: Baseline) -> Mask:
    """Return the gauges for which this round may say what is usual."""
    is_recovering = (memory.falls.proof > 0).any(axis=0)
    stands_apart = (memory.usual_shift > STANDS_APART * baseline.response).any(axis=0)
    return np.asarray(~(is_recovering | stands_apart | find_misleading(memory, panel)))


def _release_pending(memory: Memory, is_calm: Mask, is_in_streak: Mask) -> None:
    """Learn what has waited, where the evidence has died down. An improvement that has passed is dropped instead."""
    is_overdue = sum_keys(memory.pending.count) > LONGEST_WAIT * sum_keys(memory.learned.count)
    is_trusted = (is_calm | is_overdue) & (memory.better_since == 0)
    memory.learned += memory.pending * (is_trusted & ~is_in_streak)
    memory.variation += memory.pending_variation * is_trusted
    memory.variation.forget_oldest()
    is_waiting = ~(is_calm | is_trusted)
    memory.pending *= is_waiting | (is_trusted & is_in_streak)
    memory.pending_variation *= is_waiting
    memory.better_since *= ~is_calm


def _note_variation(memory: Memory, panel: Panel, lesson: Lesson, is_ordinary: Mask) -> None:
    """Note how far the round lay from the baseline: all of it for the rhythm, and the rest for the variation."""
    baseline, mean = lesson.baseline, lesson.baseline.mean[WORSE]
    count, badness = lesson.results.count * lesson.is_watched, lesson.results.badness * lesson.is_watched
    residual = variation.measure_residual(count, badness, baseline.own_mean[WORSE], mean, baseline.dispersion)
    variance, widest = residual.variance * lesson.margins.clumping, np.array(variation.WIDEST)
    if (traffic_hours := lesson.moment.traffic_hours) is not None:
        present = memory.hours[..., -1:]
        present += rhythm.Hours(sum_keys(count), sum_keys(badness), sum_keys(count * mean), variance)
        above, below = memory.usual_shift * residual.slope
        residual.excess = residual.excess - np.minimum(np.maximum(residual.excess, -below), above)
        is_ordinary = is_ordinary & (traffic_hours > rhythm.DAY)  # until then, the rhythm would pass for a swing
        widest = np.where(panel.is_amount, widest, variation.WIDEST_IN_TRAFFIC)
    deviation = np.sqrt(variance + (residual.slope * baseline.response * lesson.margins.swing) ** 2)
    residual *= is_ordinary
    memory.pending_variation += variation.compare_with_recent(
        residual, memory.recent, widest * deviation, lesson.is_blip
    )
