"""The current values that are exported as metrics, read in one go."""

from dataclasses import dataclass, field
from typing import get_args

from coalmine.core.run import Status
from coalmine.monitor.canaries.dispatch import count_waiting_jobs
from coalmine.monitor.judge.health import read_judge_agreements
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts, outbox
from coalmine.store.database import Tx
from coalmine.store.runs import early_feedback, inbox, rounds, runs
from coalmine.store.runs.rounds import Round
from coalmine.store.sums import counters, series
from coalmine.store.traffic import judge_queue, traces, unassessed

from .passes import list_last_pass, widen_to_pass


@dataclass
class Gauges:
    """The values that /metrics exports."""

    counters: dict[counters.CounterKey, float]
    rounds: list[Round] = field(default_factory=list)
    case_scores: dict[tuple[str, str], float] = field(default_factory=dict)
    versions: list[tuple[str, str, str]] = field(default_factory=list)  # agent, commit, served model
    judge_agreement: dict[str, float] = field(default_factory=dict)
    alerts: dict[tuple[str, str, str, str], int] = field(default_factory=dict)
    queues: dict[str, int] = field(default_factory=dict)
    outbox: dict[str, int] = field(default_factory=dict)

    def get_counts(self, kind: str) -> dict[tuple[str, str, str], float]:
        """Return the counters of one kind, by agent, source and name."""
        return {(key.agent, key.source, key.name): value for key, value in self.counters.items() if key.kind == kind}

    @property
    def durations(self) -> dict[tuple[str, str], tuple[dict[float, float], float]]:
        """For each agent and source, the runs in each bucket by its upper bound, and their total seconds."""
        found = self.get_counts("duration")
        return {
            (agent, source): (
                {bound: found.get((agent, source, str(bound)), 0) for bound in counters.DURATION_BOUNDS},
                total,
            )
            for (agent, source, name), total in found.items()
            if name == "sum"
        }


def read_gauges(monitor: Monitor) -> Gauges:
    """Return the current values for /metrics."""
    with monitor.store.read() as tx:
        found = Gauges(_read_counters(tx, monitor))
        for agent in monitor.config.agents:
            _read_agent(tx, monitor, agent, found)
        for alert in alerts.list_alerts(tx, firing=True):
            found.alerts[alert.agent, alert.source, alert.metric, alert.severity] = 1
        found.outbox = {channel.name: 0 for channel in monitor.config.notify} | outbox.count_waiting(tx)
        for name, queue in (("traces", traces), ("judge", judge_queue), ("inbox", inbox), ("feedback", early_feedback)):
            found.queues[name] = sum(queue.count_waiting(tx, agent) for agent in monitor.config.agents)
    found.judge_agreement = read_judge_agreements(monitor)
    found.queues |= count_waiting_jobs(monitor)
    return found


def _read_counters(tx: Tx, monitor: Monitor) -> dict[counters.CounterKey, float]:
    """Return the counters, with zeros for those related to them that have not counted yet.

    Prometheus sees no increase in a series that first appears at 1.
    """
    counted = counters.read(tx)
    zeros = [counters.CounterKey("", "", "delivery_failures", channel.name) for channel in monitor.config.notify]
    agents = ("", *monitor.config.agents)
    zeros += [counters.CounterKey(agent, "", unassessed.KIND, why) for agent in agents for why in unassessed.REASONS]
    for key in counted:
        if key.kind == "runs":
            zeros += [key._replace(name=status) for status in get_args(Status)]
        elif key.kind == "grades":
            _, grader = counters.split_grade_name(key.name)
            names = [counters.join_grade_name(outcome, grader) for outcome in ("pass", "fail", "ungraded")]
            zeros += [key._replace(name=name) for name in names]
    return dict.fromkeys(zeros, 0.0) | counted


def _read_agent(tx: Tx, monitor: Monitor, agent: str, found: Gauges) -> None:
    """Add an agent's latest rounds, case scores and version to `found`."""
    last = {
        source: round
        for source in ("canary", "traffic")
        if (round := rounds.find_latest(tx, agent, source, monitor.now()) or rounds.find_latest(tx, agent, source))
    }
    found.rounds += [widen_to_pass(monitor, tx, round) for round in last.values()]
    if "canary" in last:
        last_pass = {
            run.case_key: run.score for run in list_last_pass(monitor, tx, last["canary"]) if run.score is not None
        }
        scores = last_pass or series.average_case_scores(tx, agent, last["canary"].id)
        found.case_scores |= {(agent, task_id): score for task_id, score in scores.items()}
    if last:
        newest = runs.list_newest(tx, agent, next(iter(last)), 20)  # a failed run may not know its model
        commit = next((run.commit for run in newest if run.commit), "unknown")
        model = next((run.served_model for run in newest if run.served_model), "unknown")
        found.versions.append((agent, commit, model))
