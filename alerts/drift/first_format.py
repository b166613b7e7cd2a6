"""Reading a detector that the first release stored, so that an upgrade loses no baseline and repeats no page.

That release kept two arrays for each metric, with numbered layers. The numbers below never change.
"""

import base64
import zlib
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import numpy as np

from coalmine.core.metrics import find_metric

from . import bank, rhythm
from .arrays import WORSE, Array, Axes, arrange, divide, name_arrays, pack
from .baseline import estimate_baseline
from .conclusions import Conclusions
from .gauges import STEEPNESS, KeyTally, Panel, Reference, list_gauges
from .memory import DetectorState, Memory

# By layer, direction and key. Each tally is a count, a sum of values, and two sums of badness.
CASE_LAYERS = 38
LEARNED, PENDING, HELD, SOLO_EVIDENCE, SOLO_AGE = slice(0, 2), slice(4, 6), slice(8, 10), slice(12, 14), slice(14, 16)
REFERENCE_COUNT, REFERENCE = 17, slice(18, 38)
# By layer and direction.
METRIC_LAYERS = 23
EVIDENCE, AGE, SWING, FIRING = slice(0, 7), slice(7, 14), slice(15, 18), 20
SHAPE_HOURS = 170


def upgrade_detector(old: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of a `DetectorState` for that of the first release."""
    panel = Panel([gauge for name in old.get("metrics", {}) for gauge in list_gauges(find_metric(name))])
    axes = Axes([gauge.name for gauge in panel.gauges], old.get("keys", []))
    times = old.get("times", [])
    state = DetectorState(list(axes.gauges), list(axes.keys), "", old.get("began"), 0, times)
    state.hour = int(max(times, default=0) // 3600)
    memory = arrange(Memory, axes, {}, Axes([], []))
    firing = []
    for row, gauge in enumerate(panel.gauges):
        packed_cases, packed_each, _ = old["metrics"][gauge.metric.name]
        cases = _unpack(packed_cases, (CASE_LAYERS, 2, len(axes.keys)))[:, WORSE]
        each = _unpack(packed_each, (METRIC_LAYERS, 2))[:, WORSE]
        _convert_results(memory, panel, row, cases)
        _convert_evidence(memory, row, cases, each)
        if shape := old.get("shapes", {}).get(gauge.metric.name):
            _convert_daily_shape(memory, row, shape, state.hour)
        if each[FIRING]:
            firing.append(row)

    baseline = estimate_baseline(memory.learned, panel)
    limits = baseline.compute_limits(panel.least_leeway, np.ones(1))[WORSE] * (baseline.count > 0)
    for row in firing:
        Conclusions(memory, panel, state).open_fall(row, limits[row], datetime.fromtimestamp(max(times), UTC))
    state.arrays = pack(name_arrays(memory))
    return asdict(state)


def _convert_results(memory: Memory, panel: Panel, row: int, cases: Array) -> None:
    """Fill a gauge's tallies. Amounts and senders' scores were ranked, so their first values stand for all."""
    metric = panel.gauges[row].metric
    first, known = abs(cases[REFERENCE]), cases[REFERENCE_COUNT]
    is_filled = np.arange(len(first))[:, None] < known
    if metric.unit.is_amount:
        memory.reference[row] = Reference(known, np.sqrt(first).sum(axis=0))

    def convert(count: Array, total: Array) -> KeyTally:
        if not (metric.unit.is_amount or metric.is_senders_score):
            badness = total if metric.lower_is_better else count - total
            return KeyTally(count, badness, badness, total)
        values = first * divide(divide(total, count), divide(first.sum(axis=0), known))
        each = panel.measure_badness(values[:, None], memory.reference.usual)[:, row] * is_filled
        if not metric.unit.is_amount:  # scaled scores may pass 1, so the mean is taken from the sum
            mean = 1 - divide(total, count)
            spread = divide((each**2).sum(axis=0), known) - divide(each.sum(axis=0), known) ** 2
            return KeyTally(count, count * mean, count * np.minimum(mean**2 + spread, mean), total)
        # The first values say how the badness is spread, and no more results than those vouch for that.
        kept = np.minimum(count, known)
        badness, squares = (divide(it.sum(axis=0), known) * kept for it in (each, each**2))
        return KeyTally(kept, badness, squares, divide(total, count) * kept)

    memory.learned[row] = convert(*cases[LEARNED])
    memory.pending[row] = convert(*cases[PENDING])
    memory.held[WORSE, row] = convert(*cases[HELD])


def _convert_evidence(memory: Memory, row: int, cases: Array, each: Array) -> None:
    """Carry over the evidence of a drop, shared out among today's bets, and the swing that traffic had shown."""
    weights = np.array(list(bank.WEIGHTS.values())) / (1 - bank.SOLO_WEIGHT)
    memory.suite_bets.evidence[:, WORSE, row, 0] = weights * each[EVIDENCE].sum()
    memory.suite_bets.age[:, WORSE, row, 0] = weights * each[AGE].sum()
    memory.solo_bets[:, WORSE, row] = bank.SoloBets(cases[SOLO_EVIDENCE], cases[SOLO_AGE])
    variation = memory.variation
    variation.echo_slopes[0, row], variation.echo[0, row], variation.echo_squares[0, row] = each[SWING]


def _convert_daily_shape(memory: Memory, row: int, shape: dict[str, Any], hour: int) -> None:
    """Turn a week of hourly log ratios into the hours of the rhythm. It stands for the week before it too."""
    count, logs, _ = _unpack(shape["sums"], (3, SHAPE_HOURS))
    learned = memory.learned[row]
    usual = float(divide(learned.badness.sum(), learned.count.sum()))
    steepness = STEEPNESS if usual > 0.1 else 1  # the gauge on the mean has a small badness
    odds = usual / (1 - usual) * np.exp(steepness * divide(logs, count))
    variance = max(float(divide(learned.squares.sum(), learned.count.sum())) - usual**2, 0)
    ages = np.arange(rhythm.HOURS)[::-1] - (hour - shape["hour"])
    places = SHAPE_HOURS - 1 - np.where(ages < SHAPE_HOURS, ages, ages % rhythm.WEEK).clip(0)
    memory.hours[row] = rhythm.Hours(count, count * odds / (1 + odds), count * usual, count * variance)[places]


def _unpack(text: str, shape: tuple[int, ...]) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f8").reshape(shape)
