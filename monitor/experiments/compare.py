"""`coalmine compare`: two agents, or one agent with two models, on the same cases."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from statistics import fmean
from typing import Any, NamedTuple

from coalmine.collectors.agents.marks import MODEL_VARIABLE
from coalmine.core.case import Case
from coalmine.core.errors import CannotMeasure, InputError
from coalmine.core.run import AgentRun
from coalmine.core.words import format_count, format_dollars, format_time
from coalmine.evals.experiments.contrast import MOST_CYCLES, Z_OF_MANY_LOOKS, Contrast, contrast
from coalmine.evals.spending.menu import ASSUMED_USD
from coalmine.evals.stats.intervals import Z
from coalmine.evals.stats.totals import Totals
from coalmine.monitor import budget
from coalmine.monitor.canaries.agents import Variant, was_never_reached
from coalmine.monitor.canaries.menus import read_menu
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.providers.model_changes import strip_route
from coalmine.store.sums import trends
from coalmine.store.sums.trends import Group, Scope

from .side_runs import SideRuns


class Contender(NamedTuple):
    """One side of a comparison."""

    agent: str
    model: str | None = None  # in the place of the agent's own

    def __str__(self) -> str:
        return f"{self.agent} with {self.model}" if self.model else self.agent


@dataclass(frozen=True)
class Contest:
    """A comparison of side B with side A, and how it was made."""

    a: Contender
    b: Contender
    contrast: Contrast
    notes: Sequence[str]
    spent_usd: float | None = 0.0  # None if no run had a known price

    def to_json(self) -> dict[str, Any]:
        """Return the comparison as plain values."""
        found = self.contrast
        shifts = {
            name: [{"task_id": each.case, "a": each.before, "b": each.after} for each in cases]
            for name, cases in (("lost", found.lost), ("gained", found.gained))
        }
        gaps = {metric: asdict(gap) for metric, gap in found.gaps.items()}
        sides = {"a": self.a._asdict(), "b": self.b._asdict(), "cases": found.shared}
        return {"verdict": found.verdict, **sides, **gaps, **shifts, "spent_usd": self.spent_usd, "notes": self.notes}


def compare_stored(monitor: Monitor, a: Contender, b: Contender, since: datetime | None) -> Contest:
    """Compare the two sides' stored canary runs. If they ran at the same time, only that time counts."""
    if b.model:
        a, b = _name_stored_models(monitor, a.agent, b.model, since)
    spans = [_sum_stored(monitor, side, Scope(side.agent, "canary", since)) for side in (a, b)]
    for side, groups in zip((a, b), spans, strict=True):
        if not groups:
            raise CannotMeasure(f"{side} has no stored canary runs{f' since {format_time(since)}' if since else ''}")
    start = max(min(group.first_at for group in groups) for groups in spans)
    end = min(max(group.last_at for group in groups) for groups in spans)
    note = "These are stored runs from different times, so something else may have changed in between."
    if start < end:
        together = [_sum_stored(monitor, side, Scope(side.agent, "canary", start, end)) for side in (a, b)]
        if all(map(_has_most_cases, together, spans)):
            spans = together
            note = f"These are the stored runs from {format_time(start)} to {format_time(end)}, when both sides ran."
    editions = set.intersection(*({(group.case_key, group.case_hash) for group in groups} for groups in spans))
    same_cases = [[group for group in groups if (group.case_key, group.case_hash) in editions] for groups in spans]
    if not editions:
        raise CannotMeasure(f"the stored runs of {a} and {b} have no case in common")
    first, second = (_add_up((group.case_key or "", group.totals) for group in groups) for groups in same_cases)
    others = len({group.case_key for groups in spans for group in groups}) - len(first)
    return Contest(a, b, contrast(first, second, Z), [note, *_note_unshared(others)])


def compare_now(
    monitor: Monitor, a: Contender, b: Contender, most_usd: float, advance: Callable[[int], None]
) -> Contest:
    """Run both sides, case by case, until the answer is clear or the next runs would cost more than is left."""
    if b.model and monitor.config.agents[b.agent].kind == "http":
        raise InputError("an `http` agent chooses its own model; serve the candidate as a second agent, and name both")
    of_b = {case.hash: case for case in monitor.load_cases(b.agent)}
    pairs = [(case, of_b[case.hash]) for case in monitor.load_cases(a.agent) if case.hash in of_b]
    if not pairs:
        raise InputError(f"{a.agent} and {b.agent} have no case in common; give them the same `golden` file")
    duel = _Duel(monitor, a, b, most_usd, advance)
    ending = f"It stopped after {MOST_CYCLES} runs of each case."
    try:
        for _ in range(MOST_CYCLES):
            duel.run_cycle(pairs)
            found = duel.weigh()
            may_be_worse = found.verdict == "same" and len(found.lost) > len(found.gained)
            if duel.has_ignored_model or not (found.verdict == "unsure" or may_be_worse):
                ending = ""
                break
    except _Stopped as stop:
        ending = str(stop)
    if not any(run.status != "skipped" for run in duel.sides[1].runs):
        raise CannotMeasure(ending)
    found = duel.weigh()
    others = len(monitor.load_cases(a.agent)) + len(monitor.load_cases(b.agent)) - 2 * len(pairs)
    notes = [ending, *_note_unshared(others), *duel.list_notes()]
    if untried := len(pairs) - found.shared:
        notes.append(f"{format_count(untried, 'case')} did not run.")
    if duel.has_ignored_model or (untried and found.verdict != "worse"):
        found = replace(found, verdict="unsure")
    return Contest(a, b, found, list(filter(None, notes)), duel.spent_usd)


class _Stopped(Exception):
    """No more runs can be made. The message says why."""


class _Duel:
    """The runs of both sides so far."""

    def __init__(
        self, monitor: Monitor, a: Contender, b: Contender, most_usd: float, advance: Callable[[int], None]
    ) -> None:
        self._monitor, self._contenders, self._most_usd, self._advance = monitor, (a, b), most_usd, advance
        self.sides = [SideRuns(monitor, side.agent, "compare", Variant(model=side.model)) for side in (a, b)]
        self._usual_usd = [fmean(read_menu(monitor, side.agent).prices.values()) for side in (a, b)]
        self._at_a_time = min(monitor.config.agents[side.agent].concurrency for side in (a, b))

    def run_cycle(self, pairs: Sequence[tuple[Case, Case]]) -> None:
        """Run each case on both sides, a few at a time, so that both meet the same outside world."""
        while pairs:
            count = self._count_affordable()
            some, pairs = pairs[:count], pairs[count:]
            for side, contender, cases in zip(self.sides, self._contenders, zip(*some, strict=True), strict=True):
                side.run(cases)
                if all(map(was_never_reached, side.runs)):
                    raise CannotMeasure(f"{contender} was never reached: {side.runs[0].error}")
                self._advance(len(cases))

    def weigh(self) -> Contrast:
        """Compare the runs so far. The cases have side A's task ids."""
        names = {run.case_hash: run.case_key for run in self.sides[0].runs}
        first, second = (
            _add_up((names[run.case_hash], Totals.from_run(run)) for run in side.runs) for side in self.sides
        )
        return contrast(first, second, Z_OF_MANY_LOOKS)

    @property
    def spent_usd(self) -> float | None:
        """What the runs with a known price have cost."""
        costs = [run.cost_usd for side in self.sides for run in side.runs if run.cost_usd is not None]
        return sum(costs) if costs else None

    @property
    def has_ignored_model(self) -> bool:
        """Whether a candidate model was asked for, and both sides say that they used the same one."""
        first, second = (_list_models(side.runs) for side in self.sides)
        return bool(self._contenders[1].model and first and first == second)

    def list_notes(self) -> list[str]:
        """Return what the reader must know in order to trust the figures."""
        every = [run for side in self.sides for run in side.runs]
        notes = []
        if self.has_ignored_model:
            notes.append(f"Both sides used the same model. A Python or command agent has to read {MODEL_VARIABLE}.")
        elif self._contenders[1].model and not _list_models(self.sides[1].runs):
            notes.append(f"The runs name no model, so nothing shows that the agent read {MODEL_VARIABLE}.")
        if ungraded := sum(run.passed is None for run in every):
            notes.append(f"{format_count(ungraded, 'run')} could not be graded.")
        if self.spent_usd is None:
            notes.append(f"No run had a known price, so each counted as {format_dollars(ASSUMED_USD)} for the limit.")
        return notes

    def _count_affordable(self) -> int:
        """Return how many cases both sides may run next. At first it is one, since a new model's price is unknown."""
        if self._monitor.stopping.is_set():
            raise _Stopped("It was stopped.")
        if not budget.allows(self._monitor, "trial"):
            raise _Stopped("Today's budget (daily_budget_usd) is spent.")
        spent = price = 0.0
        for side, usual in zip(self.sides, self._usual_usd, strict=True):
            known = [run.cost_usd for run in side.runs if run.cost_usd is not None]
            price += (each := fmean(known) if known else usual)
            spent += each * len(side.runs)
        count = int(round((self._most_usd - spent) / price, 9)) if price else self._at_a_time
        if count < 1:
            raise _Stopped(f"It stopped at the limit of {format_dollars(self._most_usd)}; --max-cost raises it.")
        return min(count, self._at_a_time if self.sides[0].runs else 1)


def _name_stored_models(
    monitor: Monitor, agent: str, model: str, since: datetime | None
) -> tuple[Contender, Contender]:
    """Return the sides for a stored model: the latest other model version, and the one that is meant."""
    with monitor.store.read() as tx:
        groups = trends.sum_groups(tx, Scope(agent, "canary", since), ("model_version",))
    names = [group.model_version for group in sorted(groups, key=lambda it: it.last_at) if group.model_version]
    wanted = next((name for name in (model, strip_route(model)) if name in names), None)
    if wanted is None or len(names) < 2:
        seen = ", ".join(names) or "none"
        raise CannotMeasure(f"{agent} needs stored runs of {model} and of another model; the stored models are: {seen}")
    return Contender(agent, [name for name in names if name != wanted][-1]), Contender(agent, wanted)


def _sum_stored(monitor: Monitor, side: Contender, scope: Scope) -> list[Group]:
    only = {"model_version": side.model} if side.model else {}
    with monitor.store.read() as tx:
        return trends.sum_groups(tx, scope, ("case_key", "case_hash"), step=None, reruns=False, **only)


def _has_most_cases(some: Sequence[Group], every: Sequence[Group]) -> bool:
    return 2 * len(some) > len(every)


def _add_up(parts: Iterable[tuple[str, Totals]]) -> Mapping[str, Totals]:
    by_case = defaultdict(list)
    for task_id, totals in parts:
        by_case[task_id].append(totals)
    return {task_id: Totals.sum(each) for task_id, each in by_case.items()}


def _list_models(runs: Iterable[AgentRun]) -> set[tuple[str | None, str | None]]:
    return {(run.requested_model, run.served_model) for run in runs if run.status == "ok"} - {(None, None)}


def _note_unshared(count: int) -> list[str]:
    return [f"Left out: {format_count(count, 'case')} that the two sides do not share."] if count else []
