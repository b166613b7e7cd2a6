"""The one way into the store, for every run.

`prepare` passes each run through the stages that need no write lock, and `store` through the rest, in one transaction:

    correct_clock ─ assign_source ─ assign_round ─ price ─ grade ─ redact
    refuse_thinned ─ cap_segments ─ cap_grade_names ─ store ─ inbox ─ join_feedback ─ freeze_labelled ─
    queue for the judge
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple
from uuid import uuid4

from coalmine.core.case import Case
from coalmine.core.pseudonyms import find_pseudonyms
from coalmine.core.run import AgentRun
from coalmine.evals.graders.table import GRADERS
from coalmine.evals.grading import grade_run
from coalmine.monitor.config import AgentConfig
from coalmine.monitor.judge import traffic_judge
from coalmine.monitor.judge.anchors import freeze_labelled
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.graders import list_configured_versions
from coalmine.monitor.project.redaction import make_redactor
from coalmine.store.database import Tx
from coalmine.store.runs import inbox
from coalmine.store.runs import runs as stored_runs
from coalmine.store.runs.retention import find_thinned_until
from coalmine.store.sql import lock_agent
from coalmine.store.sums.spending import Spender
from coalmine.store.traffic import flow, unassessed

from .feedback import is_feedback, join_feedback
from .grade_names import cap_grade_names
from .segments import cap_segments

CLOCK_SKEW = timedelta(minutes=5)
# Imported rounds are held open, so that a running `serve` does not assess half a history. The import closes them.
IMPORT_LASTS = timedelta(days=1)
# All agents' traffic rounds end together. They close one by one, or assessing them would hold up the intake.
CLOSE_APART, LATEST_CLOSE = timedelta(seconds=0.6), timedelta(minutes=1)


@dataclass(frozen=True)
class Live:
    """The runs were sent to us as they happened, as records or as traces."""

    at: datetime


@dataclass(frozen=True)
class Imported:
    """The runs are recorded history."""

    at: datetime  # when the import began


@dataclass(frozen=True)
class Own:
    """Coalmine started the runs itself, as canaries or for the gate."""

    at: datetime
    closes_at: datetime  # when their round is assessed as it stands, if nobody closes it sooner
    is_charged: bool = False  # whether their cost was recorded as each of them ended


Arrival = Live | Imported | Own


@dataclass(frozen=True)
class ReadyRuns:
    """One agent's runs after `prepare`. They are fit to be stored, or shown to a judge."""

    agent: str
    arrival: Arrival
    runs: Sequence[AgentRun]
    feedback: Sequence[AgentRun]  # the records that only give scores or a label to a run
    graders: Mapping[str, str]  # the versions of the graders that the config has added or set options for


class Stored(NamedTuple):
    """What `store` made of a batch. The records that are in no field were for runs that it had already."""

    new: list[AgentRun]
    waiting: int  # records of feedback whose run is still to come
    refused: list[str]  # the cause, for each run from a time that has been thinned


def prepare(monitor: Monitor, agent: str, runs: Iterable[AgentRun], arrival: Arrival) -> ReadyRuns:
    """Place, price, grade and redact runs. Graders may be slow, so call it outside a transaction."""
    stages = _Stages(monitor, agent, arrival)
    records = list(runs)
    # An agent's own reply is a run whatever it holds.
    feedback = [] if isinstance(arrival, Own) else list(filter(is_feedback, records))
    runs = filterfalse(is_feedback, records) if feedback else records
    # Graded before they are redacted, so that graders see the real values.
    order = (stages.correct_clock, stages.assign_source, stages.assign_round, stages.price, stages.grade, stages.redact)
    for stage in order:
        runs = map(stage, runs)
    return ReadyRuns(agent, arrival, list(runs), feedback, list_configured_versions(stages.graders))


def store(monitor: Monitor, ready: ReadyRuns) -> Stored:
    """Store prepared runs and their feedback. Inside a caller's transaction, it is part of that."""
    agent, arrival, settings = ready.agent, ready.arrival, monitor.config.agents[ready.agent]
    is_live, place = not isinstance(arrival, Imported), monitor.config.find_place(agent)
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        now = monitor.now()
        runs, refused = _refuse_thinned(tx, agent, ready.runs)
        runs = cap_segments(tx, agent, runs, settings.traffic.max_segments)
        runs = cap_grade_names(tx, agent, runs, [*GRADERS, *ready.graders])
        new = stored_runs.add(
            tx, runs, lambda run: _choose_closing_time(run, arrival, settings, place, now), _name_spender(arrival)
        )
        if is_live:
            inbox.add_runs(tx, agent, new, ready.graders, now)
            _count(tx, agent, new, arrival)
            flow.count(tx, agent, dropped=len(refused))
            unassessed.count(tx, agent, "thinned", len(refused))
        stored_now = set(map(id, new))
        others = [*(run for run in runs if id(run) not in stored_now), *ready.feedback]
        labelled, waiting = join_feedback(tx, agent, new, others, now, is_live=is_live)
        freeze_labelled(monitor, tx, [*new, *labelled])
        if isinstance(arrival, Live):
            traffic_judge.enqueue(monitor, tx, agent, new)
    return Stored(new, sum(record.id in waiting for record in ready.feedback), refused)


@lru_cache(maxsize=1024)  # formatting a time is slow, and many runs share a slot
def name_round(slot: datetime) -> str:
    """Return the id of the round that is scheduled for this time."""
    return f"{slot:%Y-%m-%dT%H:%M:%SZ}"


class _Stages:
    """The stages of `prepare`, with the settings that they read once for a batch."""

    def __init__(self, monitor: Monitor, agent: str, arrival: Arrival) -> None:
        self._agent = agent
        self._arrival = arrival
        self._schedule = monitor.config.agents[agent].schedule
        self._prices = monitor.prices
        self.graders = monitor.graders.load(agent)
        self._redactor = make_redactor(monitor)
        self._cases = {case.task_id: case for case in monitor.load_cases(agent)}

    def correct_clock(self, run: AgentRun) -> AgentRun:
        """Start a live run now if it claims to start in the future, since its sender's clock is then wrong."""
        now = self._arrival.at
        if not isinstance(self._arrival, Live) or run.started_at is None or run.started_at <= now + CLOCK_SKEW:
            return run
        return run.replace(started_at=now, metadata={**run.metadata, "claimed_started_at": run.started_at.isoformat()})

    def assign_source(self, run: AgentRun) -> AgentRun:
        """Treat a run with no source as traffic, unless it is imported and names one of the agent's cases."""
        if run.source:
            return run
        is_canary = isinstance(self._arrival, Imported) and run.task_id in self._cases
        return run.replace(source="canary" if is_canary else "traffic")

    def assign_round(self, run: AgentRun) -> AgentRun:
        """Fill in what identifies a run in the store: its agent, id, start and round."""
        started_at = run.started_at or self._arrival.at
        round_id = run.round_id or name_round(self._schedule.find_slot(started_at))
        return run.replace(agent=self._agent, id=run.id or uuid4().hex, started_at=started_at, round_id=round_id)

    def price(self, run: AgentRun) -> AgentRun:
        """Work out the cost from the tokens, unless the run states its own."""
        return self._prices.add_cost(run)

    def grade(self, run: AgentRun) -> AgentRun:
        """Add the deterministic grades. A run that came redacted is compared with its case redacted likewise."""
        case, redactor = self._cases.get(run.task_id or ""), self._redactor
        if case and redactor and run.case_hash in (None, case.hash) and _was_redacted(run, case):
            run = grade_run(redactor.redact_run(run).replace(case_hash=None), redactor.redact_case(case), self.graders)
            return run.replace(case_hash=case.hash)
        return grade_run(run, case, self.graders)

    def redact(self, run: AgentRun) -> AgentRun:
        """Replace what is sensitive with pseudonyms."""
        return self._redactor.redact_run(run) if self._redactor else run


def _was_redacted(run: AgentRun, case: Case) -> bool:
    """Say whether the run holds pseudonyms, as one from a trace or an export does. Those of its case do not count."""
    said = [run.final_answer, *(run.list_messages("assistant") if case.expect_said else ())]
    found = find_pseudonyms([*said, [[call.args, call.result] for call in run.tool_calls]])
    return bool(found and found - find_pseudonyms(case.to_dict()))


def _refuse_thinned(tx: Tx, agent: str, runs: Sequence[AgentRun]) -> tuple[Sequence[AgentRun], list[str]]:
    """Return the runs to store, and a cause for each other. In a thinned time, no id is left to tell a repeat by."""
    if not (until := find_thinned_until(tx, agent, "traffic")):
        return runs, []

    def is_old(run: AgentRun) -> bool:
        return run.source == "traffic" and (run.started_at or until) <= until

    cause = f"traffic up to {until:%Y-%m-%d} has been thinned, and its sums may hold this run already"
    return list(filterfalse(is_old, runs)), [f"run {run.id}: {cause}" for run in filter(is_old, runs)]


def _count(tx: Tx, agent: str, new: Sequence[AgentRun], arrival: Arrival) -> None:
    """Count the traffic that was received, and the runs that can say nothing of the pass rate."""
    if isinstance(arrival, Live):
        traffic = [run for run in new if run.source == "traffic"]
        flow.count(tx, agent, received=len(traffic), graded=sum(run.passed is not None for run in traffic))
    undecided = [run for run in new if run.source != "gate" and run.passed is None]
    skipped = sum(run.status == "skipped" for run in undecided)
    unassessed.count(tx, agent, "skipped", skipped)
    unassessed.count(tx, agent, "ungraded", len(undecided) - skipped)


def _choose_closing_time(run: AgentRun, arrival: Arrival, settings: AgentConfig, place: int, now: datetime) -> datetime:
    """Return the time from which no more runs are expected in this run's round. The first agent's `place` is 0."""
    if isinstance(arrival, Own):
        return arrival.closes_at
    if isinstance(arrival, Imported):
        return arrival.at + IMPORT_LASTS
    ends_at = max(now, settings.schedule.find_next_slot(run.started_at or now))
    return ends_at + settings.traffic.settle + CLOSE_APART * place % LATEST_CLOSE


def _name_spender(arrival: Arrival) -> Spender:
    """Return whose spending the cost of these runs is recorded as."""
    if isinstance(arrival, Own):
        return "charged" if arrival.is_charged else "own"
    return "imported" if isinstance(arrival, Imported) else "traffic"
