"""Running part of a canary round, in this process: try the cases, grade, judge and store the runs."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from ..evals.fingerprint import fingerprint
from ..evals.run import AgentRun
from ..store import runs as stored_runs
from ..store.database import StoreUnavailable
from . import budget
from .agents import run_trials
from .context import Monitor
from .ingest import keep, prepared
from .judging import judge_stored

log = logging.getLogger(__name__)

STORE_PATIENCE = 120  # seconds for which finished runs, which have been paid for, wait for the database


@dataclass(frozen=True)
class Batch:
    agent: str
    round_id: str
    trials: Sequence[tuple[str, int]]  # task id and trial number
    rerun: bool
    closes_at: datetime  # when the round is assessed as it stands, should whoever runs it die

    def run_id(self, task_id: str, trial: int) -> str:
        """The same wherever and however often the trial is run, so that it is stored once."""
        return fingerprint([self.agent, self.round_id, task_id, trial])


def unfinished(monitor: Monitor, batch: Batch) -> Batch:
    """The trials that have no stored run."""
    with monitor.store.read() as tx:
        done = stored_runs.known(tx, batch.agent, [batch.run_id(*trial) for trial in batch.trials])
    return replace(batch, trials=[trial for trial in batch.trials if batch.run_id(*trial) not in done])


def run_batch(monitor: Monitor, batch: Batch, advance: Callable[[int], None] = lambda steps: None) -> None:
    cases = {case.task_id: case for case in monitor.cases(batch.agent)}
    trials = [(cases[task_id], trial) for task_id, trial in unfinished(monitor, batch).trials if task_id in cases]
    stop = _Stop(monitor)

    def on_run(run: AgentRun) -> None:
        stop.spend(run.cost_usd)
        advance(1)

    runs = [
        replace(run, id=batch.run_id(str(run.task_id), run.trial), round_id=batch.round_id, rerun=batch.rerun)
        for run in run_trials(monitor, batch.agent, trials, "canary", on_run, stop)
    ]
    if monitor.stopping.is_set():  # the next start takes up what is missing
        runs = [run for run in runs if run.status != "skipped"]
    runs = prepared(monitor, batch.agent, runs)
    _patiently(monitor, lambda: keep(monitor, runs, lambda _: batch.closes_at, "own"))
    judge_stored(monitor, batch.agent, runs, "canary_judge")


def _patiently(monitor: Monitor, write: Callable[[], object]) -> None:
    deadline = time.monotonic() + STORE_PATIENCE
    while True:
        try:
            write()
            return
        except StoreUnavailable as error:
            if time.monotonic() > deadline or monitor.stopping.wait(2):
                raise
            log.warning("waiting for the database", extra={"cause": str(error)})


class _Stop(threading.Event):
    """Set at shutdown, or once these runs have cost what was left of the day's budget."""

    def __init__(self, monitor: Monitor) -> None:
        super().__init__()
        self.stopping = monitor.stopping
        cap = monitor.config.daily_budget_usd
        self.left = float("inf") if cap is None else cap - (budget.outlook(monitor).today_usd or 0.0)

    def spend(self, usd: float | None) -> None:
        self.left -= usd or 0.0

    def is_set(self) -> bool:
        return self.stopping.is_set() or round(self.left, 9) <= 0
