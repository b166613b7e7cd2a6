"""What follows when a gauge's evidence is enough: a fall opens, or a new level is adopted. And how a fall ends."""

from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np

from coalmine.alerts.change import Change

from . import bank, recovery
from .arrays import BETTER, WORSE, Array, Mask, divide
from .baseline import average_values, measure_dispersion
from .damage import WELL_WITHIN, Damage
from .gauges import Panel, Tally
from .memory import DetectorState, Memory

# A better level with no new version behind it may be a holiday. If it were adopted, the return to normal would page.
LONGEST_HOLIDAY = timedelta(days=21)
NEWS_WITHIN = 3  # rounds before an improvement's estimated onset
LEAST_SHIFT = 0.08  # as measured, so that a true shift of 10% is seldom missed
LEAST_DISPERSION = 0.02  # values that never varied would otherwise prove anything with one result
# Outside this range of the typical badness, an amount has moved so far that its scale no longer tells values apart.
USEFUL_BADNESS = (0.05, 0.9)


class Conclusions:
    """The steps that change a detector's memory when something is certain. They are rare, and take one gauge each."""

    def __init__(self, memory: Memory, panel: Panel, state: DetectorState) -> None:
        self._memory, self._panel, self._state = memory, panel, state

    def conclude(
        self, direction: int, row: int, limit: Array, at: datetime, changed_at: datetime | None
    ) -> list[Change]:
        """Act on a gauge whose evidence has reached the threshold. `limit` is 0 for the keys that are not watched.

        `changed_at` is when a version that could explain an improvement came.
        """
        if not self._memory.suite_bets.evidence[:, direction, row].any():
            return []  # another gauge on its metric has just settled it
        if not self._panel.pages[row]:
            return self._tell_shift(direction, row, limit)
        if narrow := self._find_narrow_rise(direction, row, limit):
            self._memory.forget(self._list_siblings(row), narrow)  # they learn their new level
            self._memory.clear_evidence(row)
            return []
        if direction == WORSE:
            return self.open_fall(row, limit, at)
        since = self._memory.better_since
        since[row] = since[row] or at.timestamp()
        has_lasted = at.timestamp() - since[row, 0] >= LONGEST_HOLIDAY.total_seconds()
        earliest = self._find_time(self._count_rounds_since_onset(BETTER, row) + NEWS_WITHIN)
        is_explained = changed_at is not None and earliest <= changed_at
        return [self._adopt("improved", BETTER, row, limit)] if has_lasted or is_explained else []

    def _find_narrow_rise(self, direction: int, row: int, limit: Array) -> list[int]:
        """Return the keys that moved by themselves, if they leave an amount's mean within its `min_change`."""
        change = self._describe("fired", direction, row, limit)
        has_risen = (change.after or 0) > (change.before or 0)
        is_large = has_risen == (direction == WORSE) and change.is_larger_than(
            self._panel.gauges[row].metric.min_change
        )
        if is_large or not self._panel.is_amount[row]:
            return []
        evidence = self._memory.solo_bets.evidence[:, direction, row].sum(axis=0)
        return [int(column) for column in np.flatnonzero(evidence >= 1)] if len(evidence) > 1 else []

    def _tell_shift(self, direction: int, row: int, limit: Array) -> list[Change]:
        """Adopt a new behaviour, if it differs enough. Otherwise keep the old baseline, so that small steps add up."""
        if not self._describe("shifted", direction, row, limit).is_larger_than(LEAST_SHIFT):
            self._memory.clear_evidence(row)
            return []
        return [self._adopt("shifted", direction, row, limit)]

    def open_fall(self, row: int, limit: Array, at: datetime) -> list[Change]:
        """Put the old baseline aside. A further fall is measured from this fall's own level."""
        memory, falls = self._memory, self._memory.falls
        told_at = falls.fired_at[:, self._list_siblings(row)].max()
        change = self._describe("worsened" if told_at else "fired", WORSE, row, limit)
        damage, held = self._get_damage(WORSE, row, limit), memory.held[WORSE, row]
        moved = self._find_moved(damage, row)
        if (depth := int(memory.depth[row, 0])) < recovery.DEEPEST:
            fall = falls[depth, row]
            fall.fired_at[:], fall.limit[:] = at.timestamp(), recovery.relax(damage)
            # If the damage comes in rare huge values, a calm hour is no sign of recovery.
            fall.dispersion[:] = max(damage.dispersion, measure_dispersion(held).item() * (held.count > 1).any())
            fall.normal[:] = memory.learned[row] * moved
            fall.damage_count[:], fall.damage_badness[:] = damage.count, damage.badness
        memory.learned[row].replace(moved, held)
        memory.clear_evidence(row)
        is_told = told_at >= change.onset_at.timestamp()  # by another gauge on the same metric
        return [] if is_told else [change]

    def _adopt(self, kind: Literal["improved", "shifted"], direction: int, row: int, limit: Array) -> Change:
        """Make the results since the onset the baseline."""
        change = self._describe(kind, direction, row, limit)
        moved = self._find_moved(self._get_damage(direction, row, limit), row)
        for each in self._list_siblings(row):
            self._memory.learned[each].replace(moved, self._memory.held[direction, each])
            self._memory.clear_evidence(each, direction)  # a model that mends one case may break another
        self._rescale_if_lost(row)
        return change

    def accept(self, row: int, since: float, until: float) -> None:
        """Keep as the baseline the level of a gauge's falls that fired in this span, its end excluded.

        A gauge that has no fall starts again from the results that were held.
        """
        memory, falls = self._memory, self._memory.falls[:, row]
        if not memory.depth[row] and memory.held.count[WORSE, row].any():
            memory.learned[row] = memory.held[WORSE, row]
        times = falls.fired_at[:, 0]
        is_earlier, is_later = times < since, times >= until
        # The keys that fell again will never return to an earlier fall's limits, so that fall goes by its other keys.
        fell_again = np.zeros(len(self._state.keys), bool)
        for level in np.flatnonzero(~is_earlier & ~is_later):
            fell_again |= self._find_moved(falls[level].damage, row)
        falls.normal.clear(np.ix_(is_earlier, fell_again))
        falls.limit[np.ix_(is_earlier, fell_again)] = 0
        kept = falls[(is_earlier | is_later) & falls.limit.any(axis=-1)]
        falls.clear()
        falls[: len(kept.limit)] = kept
        memory.clear_evidence(row)
        if not memory.depth[row]:
            self._rescale_if_lost(row)

    def _rescale_if_lost(self, row: int) -> None:
        learned = self._memory.learned[row]
        badness = divide(learned.badness.sum(), learned.count.sum())
        if self._panel.gauges[row].scale == "typical" and not USEFUL_BADNESS[0] < badness < USEFUL_BADNESS[1]:
            self._memory.forget(self._list_siblings(row), list(range(len(learned.count))))

    def follow_recoveries(self, at: datetime, results: Tally) -> list[Change]:
        """Add a round to every open fall, and close those that are over."""
        memory, changes = self._memory, []
        for level, row, _ in zip(*np.nonzero(memory.falls.fired_at), strict=True):
            fall = memory.falls[level, row]
            clumping = memory.variation.estimate_clumping(has_long_tail=~self._panel.is_amount)
            trough = float(memory.usual_shift[BETTER, row, 0])
            own = results[row] * (memory.falls.normal_count[level + 1 :, row].sum(axis=0) == 0)  # not a later fall's
            if fall.fired_at[0] and recovery.advance(fall, own, float(clumping[row, 0]), trough):
                changes += self._close_falls(at, int(row), int(level))
        return changes

    def _close_falls(self, at: datetime, row: int, level: int) -> list[Change]:
        """End a fall and all later ones, and bring back the baseline from before it."""
        memory = self._memory
        memory.learned[row] = self.get_normal(row, level)
        memory.falls.clear((slice(level, None), row))
        memory.clear_evidence(row)
        is_over = not memory.depth[self._list_siblings(row)].any()
        return [Change("resolved", self._panel.gauges[row].metric.name, at)] if is_over else []

    def forget(self, at: datetime, row: int, columns: list[int]) -> list[Change]:
        """Start afresh on some keys of a gauge, and close the falls that no other key bears out."""
        memory = self._memory
        falls = [memory.falls[level, row] for level in range(int(memory.depth[row, 0]))]
        were_hurt = [bool(set(columns) & set(self._name_hurt(fall.damage)[0])) for fall in falls]
        held = memory.held[WORSE, row]
        was_blamed = (held.badness > held.count * divide(memory.learned.badness, memory.learned.count)[row])[columns]
        memory.forget([row], columns)
        if was_blamed.any() or not memory.learned.count[row].any():
            memory.suite_bets.clear((..., row, 0))  # one key's share cannot be taken out of the bets on all
            memory.suspicion[:, row] = memory.blips[row] = 0
        for level, (fall, was_hurt) in enumerate(zip(falls, were_hurt, strict=True)):
            rest = fall.damage
            if (was_hurt or not fall.limit.any()) and not rest.find_damaged() and rest.measure_excess() < WELL_WITHIN:
                return self._close_falls(at, row, level)
        return []

    def get_normal(self, row: int, level: int = 0) -> Tally:
        """Return a gauge's baseline as it was before one of its open falls, by default the first."""
        normal = self._memory.learned[row] * 1.0
        for each in reversed(range(level, recovery.DEEPEST)):
            before = self._memory.falls.normal[each, row]
            normal.replace(before.count > 0, before)
        return normal

    def get_recovery(self, rows: list[int]) -> tuple[float, tuple[str, ...]]:
        """Return how far the latest fall of these gauges has recovered, and the keys that it is confined to."""
        times = self._memory.falls.fired_at[:, rows, 0]
        level, place = np.unravel_index(times.argmax(), times.shape)
        fall = self._memory.falls[level, rows[place]]
        return float(fall.proof[0]) / recovery.PROOF, self._name_keys(fall.damage.find_confined())

    def _describe(
        self, kind: Literal["fired", "worsened", "improved", "shifted"], direction: int, row: int, limit: Array
    ) -> Change:
        """Return a gauge's change, with its onset, its levels before and after, and the keys that moved."""
        learned, held = self._memory.learned[row], self._memory.held[direction, row]
        damage = self._get_damage(direction, row, limit)
        columns, are_alone = self._name_hurt(damage)
        among = None
        if are_alone:
            then, now = (average_values(each, held.count * damage.mark(columns)) for each in (learned, held))
            among = None if then is None or now is None else (then, now)
        return Change(
            kind,
            self._panel.gauges[row].metric.name,
            self._find_time(self._count_rounds_since_onset(direction, row)),
            average_values(learned, held.count),
            average_values(held, held.count),
            round(held.count.sum()),
            self._name_keys(columns),
            "improvement" if kind == "improved" else "behaviour" if kind == "shifted" else "drift",
            among,
        )

    def _get_damage(self, direction: int, row: int, limit: Array) -> Damage:
        held = self._memory.held[direction, row]
        dispersion = max(measure_dispersion(self._memory.learned[row]).item(), LEAST_DISPERSION)
        return Damage(held.count, held.mirror().badness[direction], limit, dispersion).select(limit > 0)

    def _find_moved(self, damage: Damage, row: int) -> Mask:
        """Return the keys whose baseline no longer holds: those that a change is confined to, or else all."""
        confined = [] if self._panel.is_amount[row] else damage.find_confined()
        return damage.mark(confined) if confined else damage.limit > 0

    @staticmethod
    def _name_hurt(damage: Damage) -> tuple[list[int], bool]:
        """Return the keys to name, and whether they hold all of the change."""
        columns = damage.find_damaged()
        return (columns, True) if damage.is_held_by(columns) else (damage.find_dented(), False)

    def _name_keys(self, columns: list[int]) -> tuple[str, ...]:
        return tuple(self._state.keys[column] for column in columns)

    def _list_siblings(self, row: int) -> list[int]:
        """Return the rows of all gauges on this gauge's metric."""
        return self._panel.find_rows(self._panel.gauges[row].metric.name)

    def _count_rounds_since_onset(self, direction: int, row: int) -> int:
        place = (slice(None), direction, row)
        return bank.estimate_rounds_since_onset(self._memory.suite_bets[place], self._memory.solo_bets[place])

    def _find_time(self, rounds_ago: int) -> datetime:
        """Return the time of an earlier round, where the latest is 1, or of the earliest that is remembered."""
        return datetime.fromtimestamp(self._state.times[-min(rounds_ago, len(self._state.times))], UTC)
