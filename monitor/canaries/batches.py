"""Running part of a canary round, in this process: try the cases, grade, judge and store the runs."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from math import inf

from coalmine.core.case import Case
from coalmine.core.fingerprint import fingerprint
from coalmine.core.run import AgentRun
from coalmine.monitor import budget
from coalmine.monitor.intake import pipeline
from coalmine.monitor.judge.ask import judge_stored
from coalmine.monitor.judge.case_criteria import decide_criteria
from coalmine.monitor.project.context import Monitor
from coalmine.store.database import StoreUnavailable
from coalmine.store.runs import runs as stored_runs
from coalmine.store.sums import spending

from .agents import run_trials
from .writer import RunWriter

log = logging.getLogger(__name__)

STORE_PATIENCE = 120  # seconds for which finished runs, which have been paid for, wait for the database


@dataclass(frozen=True)
class TrialBatch:
    """Some or all of the trials of one canary round."""

    agent: str
    round_id: str
    trials: Sequence[tuple[str, int]]  # task id and trial number
    rerun: bool
    closes_at: datetime  # when the round is assessed as it stands, if the process that runs it dies
    most_usd: float | None = None  # the rest is skipped if its runs cost more, which is all that a canary budget has

    def make_run_id(self, task_id: str, trial: int) -> str:
        """Return the id of a trial's run. It is the same wherever and however often it runs, so it is stored once."""
        return fingerprint([self.agent, self.round_id, task_id, trial])


def find_unfinished(monitor: Monitor, batch: TrialBatch) -> TrialBatch:
    """Return the batch with only the trials that have no stored run."""
    with monitor.store.read() as tx:
        done = stored_runs.find_known_ids(tx, batch.agent, [batch.make_run_id(*trial) for trial in batch.trials])
    return replace(batch, trials=[trial for trial in batch.trials if batch.make_run_id(*trial) not in done])


def run_batch(monitor: Monitor, batch: TrialBatch, advance: Callable[[int], None] = lambda steps: None) -> None:
    """Run the batch's unfinished trials, store each run as it ends, and then have the runs judged."""
    cases = {case.task_id: case for case in monitor.load_cases(batch.agent)}
    trials = [(cases[task_id], trial) for task_id, trial in find_unfinished(monitor, batch).trials if task_id in cases]
    spent = _BatchSpending(monitor, batch.most_usd)
    stored: list[AgentRun] = []

    def store(runs: Sequence[AgentRun]) -> None:
        arrival = pipeline.Own(monitor.now(), batch.closes_at, spent.has_budget)
        stored.extend(store_own_runs(monitor, batch.agent, runs, cases.values(), arrival))

    def note_run(run: AgentRun) -> None:
        # At shutdown a skipped trial is not stored, so that the next start runs it.
        if run.status != "skipped" or not monitor.stopping.is_set():
            run_id = batch.make_run_id(str(run.task_id), run.trial)
            writer.add(run.replace(id=run_id, round_id=batch.round_id, rerun=batch.rerun))
        spent.charge(run)
        advance(1)

    with RunWriter(store) as writer:
        run_trials(monitor, batch.agent, trials, "canary", note_run, spent)
    judge_stored(monitor, batch.agent, stored, "canary_judge")


def store_own_runs(
    monitor: Monitor, agent: str, runs: Sequence[AgentRun], cases: Iterable[Case], arrival: pipeline.Own
) -> Sequence[AgentRun]:
    """Grade runs that have been paid for, decide their criteria, store them even after a wait, and return them."""
    ready = pipeline.prepare(monitor, agent, runs, arrival)
    ready = replace(ready, runs=decide_criteria(monitor, agent, ready.runs, cases))
    _write_patiently(monitor, lambda: pipeline.store(monitor, ready))
    return ready.runs


def _write_patiently(monitor: Monitor, write: Callable[[], object]) -> None:
    """Call `write`, and try again for a while if the database is unavailable."""
    deadline = time.monotonic() + STORE_PATIENCE
    while True:
        try:
            write()
            return
        except StoreUnavailable as error:
            if time.monotonic() > deadline or monitor.stopping.wait(2):
                raise
            log.warning("waiting for the database", extra={"cause": str(error)})


class _BatchSpending:
    """What a batch has spent, and the signal that stops its trials.

    Under a budget each run is charged as it ends, so that rounds elsewhere see it, and a killed round is paid for.
    """

    def __init__(self, monitor: Monitor, most_usd: float | None) -> None:
        self.monitor = monitor
        self._usd_left = inf if most_usd is None else most_usd
        self.has_budget = monitor.config.daily_budget_usd is not None
        self._is_spent = not budget.allows(monitor, "trial")

    def charge(self, run: AgentRun) -> None:
        """Record a run's cost at once, if there is a budget."""
        self._usd_left -= run.cost_usd or 0
        if self.has_budget:
            _write_patiently(self.monitor, lambda: self._charge(run))

    def is_set(self) -> bool:
        """Say whether to stop, because a budget is spent or Coalmine is shutting down."""
        return self._is_spent or round(self._usd_left, 9) < 0 or self.monitor.stopping.is_set()

    def _charge(self, run: AgentRun) -> None:
        with self.monitor.store.write() as tx:
            spending.charge_runs(tx, [run], "own")
            if not budget.allows(self.monitor, "trial"):
                self._is_spent = True
