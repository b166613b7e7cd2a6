"""Running some cases as one canary round, until it is closed and ready to be assessed."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from math import ceil
from uuid import uuid4

from coalmine.monitor.intake.pipeline import name_round
from coalmine.monitor.judge.ask import judge_stored
from coalmine.monitor.judge.case_criteria import decide_stored_criteria
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.trial_length import find_longest_trial
from coalmine.store.runs import rounds, runs
from coalmine.store.runs.rounds import Round

from .batches import TrialBatch
from .dispatch import run_anywhere

log = logging.getLogger(__name__)

SLACK = timedelta(minutes=10)  # for start-up, the judge and a queue of other rounds


def measure_round(
    monitor: Monitor,
    agent: str,
    round_id: str,
    task_ids: Sequence[str],
    *,
    rerun: bool = False,
    most_usd: float | None = None,
    advance: Callable[[int], None] = lambda steps: None,
) -> list[Round]:
    """Run these cases as one round. Return it in a list, which is empty if no case was run, or at shutdown."""
    settings = monitor.config.agents[agent]
    trials, seen = [], Counter[str]()
    for task_id in task_ids:
        trials.append((task_id, seen[task_id]))
        seen[task_id] += 1
    at_the_latest = (
        monitor.now() + find_longest_trial(monitor, agent) * ceil(len(trials) / settings.concurrency) + SLACK
    )
    run_anywhere(monitor, TrialBatch(agent, round_id, trials, rerun, at_the_latest, most_usd), advance)
    _judge_the_rest(monitor, agent, round_id)
    if monitor.stopping.is_set():
        return []
    with monitor.store.write() as tx:
        rounds.close(tx, agent, "canary", round_id, monitor.now())
        round = rounds.get(tx, agent, "canary", round_id)
    if round is None:
        return []
    counts = {"runs": round.totals.runs, "passed": round.totals.passes, "skipped": round.totals.skipped}
    log.info("re-run" if rerun else "round", extra={"agent": agent, "round": round_id, **counts})
    return [round]


def _judge_the_rest(monitor: Monitor, agent: str, round_id: str) -> None:
    """Have the runs judged that a process stored and then could not judge, because it was stopped or killed."""
    if monitor.config.resolve_judge(agent):
        with monitor.store.read() as tx:
            stored = runs.list_of_round(tx, agent, "canary", round_id, contents=True)
        decide_stored_criteria(monitor, agent, stored)
        judge_stored(monitor, agent, stored, "canary_judge")


def make_round_id(monitor: Monitor) -> str:
    """Return a new id for a round that has no scheduled time."""
    return f"{name_round(monitor.now())}-{uuid4().hex[:6]}"
