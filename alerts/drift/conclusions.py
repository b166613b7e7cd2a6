"""What follows when a gauge's evidence is enough: a fall opens, or a new level is adopted. And how a fall ends."""

from datetime import UTC, datetime, timedelta
from math import log
from typing import Literal

import numpy as np

from coalmine.alerts.change import Change

from . import bank, recovery
from .arrays import BETTER, WORSE, Array, Mask, divide
from .baseline import average_values, measure_dispersion
from .damage import WELL_WITHIN, Damage
from .gauges import KeyTally, Panel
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
        if self._panel.is_amount[row] and self._forgive_narrow_step(direction, row, limit):
            return []
        if direction == WORSE:
            return self.open_fall(row, limit, at)
        since = self._memory.better_since
        since[row] = since[row] or at.timestamp()
        has_lasted = at.timestamp() - since[row, 0] >= LONGEST_HOLIDAY.total_seconds()
        earliest = self._find_time(self._count_rounds_since_onset(BETTER, row) + NEWS_WITHIN)
        is_explained = changed_at is not None and earliest <= changed_at
        is_repair = at.timestamp() - self._memory.accepted_at[row, 0] < LONGEST_HOLIDAY.total_seconds()
        return [self._adopt("improved", BETTER, row, limit)] if has_lasted or is_explained or is_repair else []

    def _forgive_narrow_step(self, direction: int, row: int, limit: Array) -> bool:
        """Let keys that moved by themselves learn their new level, if the mean stays within its `min_change`.

        Such steps add up, so that the keys cannot all get dearer one after the other. Say whether it was forgiven.
        """
        memory, siblings = self._memory, self._list_siblings(row)
        evidence = memory.solo_bets.evidence[:, direction, row].sum(axis=0)
        change = self._describe("fired", direction, row, limit)
        if len(evidence) < 2 or evidence.max() < 1 or not (change.before and change.after):
            return False
        step = log(change.after / change.before)
        if (memory.forgiven[row, 0] + step if direction == WORSE else -step) >= self._panel.least_leeway[row, 0]:
            memory.forgiven[siblings] = 0
            return False
        memory.forgiven[siblings] += step
        memory.forget(siblings, np.flatnonzero(evidence >= 1).tolist())
        memory.clear_evidence(row)
        return True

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
            fall.fired_at[:] = at.timestamp()
            fall.flaps[:] = bank.measure_flapping(memory.suite_bets, memory.solo_bets)[WORSE, row] > 0.5
            fall.limit[:] = recovery.relax(damage, self._panel.gauges[row].metric.min_change)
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
        memory.accepted_at[row], memory.forgiven[row] = max(self._state.times, default=0), 0
        if not memory.depth[row]:
            self._rescale_if_lost(row)

    def _rescale_if_lost(self, row: int) -> None:
        learned = self._memory.learned[row]
        badness = divide(learned.badness.sum(), learned.count.sum())
        if self._panel.gauges[row].scale == "typical" and not USEFUL_BADNESS[0] < badness < USEFUL_BADNESS[1]:
            self._memory.forget(self._list_siblings(row), list(range(len(learned.count))))

    def follow_recoveries(self, at: datetime, results: KeyTally, elapsed: float) -> list[Change]:
        """Add a round to every open fall, and close those that are over."""
        memory, changes = self._memory, []
        for level, row, _ in np.argwhere(memory.falls.fired_at)[::-1]:  # closing a fall moves the later ones down
            fall = memory.falls[level, row]
            clumping = memory.variation.estimate_clumping(has_long_tail=~self._panel.is_amount)
            trough = float(memory.usual_shift[BETTER, row, 0])
            own = results[row] * (memory.falls.normal_count[level + 1 :, row].sum(axis=0) == 0)  # not a later fall's
            if recovery.advance(fall, own, float(clumping[row, 0]), trough, elapsed):
                changes += self._close_fall(at, int(row), int(level))
        return changes

    def _close_fall(self, at: datetime, row: int, level: int) -> list[Change]:
        """End a fall, and bring back the baseline from before it. A key that fell again gets it when that fall ends."""
        memory, falls = self._memory, self._memory.falls[:, row]
        normal, is_waiting = falls[level].normal, falls.normal_count[level] > 0
        for later in range(level + 1, recovery.DEEPEST):
            fell_again = is_waiting & (falls.normal_count[later] > 0)
            falls[later].normal.replace(fell_again, normal)
            is_waiting &= ~fell_again
        memory.learned[row].replace(is_waiting, normal)
        falls[level:-1] = falls[level + 1 :]
        falls.clear(-1)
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
        changes = []
        for level in reversed(range(len(falls))):
            rest, may_be_over = falls[level].damage, were_hurt[level] or not falls[level].limit.any()
            if may_be_over and not rest.find_damaged() and rest.measure_excess() < WELL_WITHIN:
                changes += self._close_fall(at, row, level)
        return changes

    def get_normal(self, row: int) -> KeyTally:
        """Return a gauge's baseline as it was before its open falls."""
        normal = self._memory.learned[row] * 1.0
        for each in reversed(range(recovery.DEEPEST)):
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
