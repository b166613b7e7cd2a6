"""The current values that are exported as metrics, read in one go."""

from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from coalmine.core.run import Status
from coalmine.monitor.judge.health import read_judge_agreements
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.workers import count_waiting_jobs
from coalmine.store.alerting import alerts, outbox
from coalmine.store.database import Tx
from coalmine.store.runs import early_feedback, inbox, rounds, runs
from coalmine.store.runs.rounds import Round
from coalmine.store.sums import counters, series
from coalmine.store.traffic import judge_queue, traces, unassessed

from .cycles import list_last_cycle, widen_to_cycle

_QUEUES = {"traces": traces, "judge": judge_queue, "inbox": inbox, "feedback": early_feedback}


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


class _Details(NamedTuple):
    """What /metrics shows of one agent from its single runs."""

    basis: tuple[Round, Round]  # its last closed round and its newest, when the runs were read
    round: Round
    case_scores: dict[str, float]
    commit: str
    model: str


class GaugeReader:
    """Reads the gauges again and again. An agent's runs are read only when its latest rounds have changed."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._details: dict[str, _Details] = {}

    def read(self) -> Gauges:
        """Return the current values for /metrics."""
        monitor, agents = self._monitor, list(self._monitor.config.agents)
        with monitor.store.read() as tx:
            found = Gauges(_read_counters(tx, monitor))
            newest = rounds.index_latest(tx, agents)
            shown = newest | rounds.index_latest(tx, agents, monitor.now())  # an open round only if none has closed
            for agent in agents:
                if keys := [key for key in ((agent, "canary"), (agent, "traffic")) if key in newest]:
                    details = self._read_details(tx, shown[keys[0]], newest[keys[0]])
                    found.rounds += [details.round, *(shown[key] for key in keys[1:])]
                    found.case_scores |= {(agent, task_id): score for task_id, score in details.case_scores.items()}
                    found.versions.append((agent, details.commit, details.model))
            for alert in alerts.list_alerts(tx, firing=True):
                found.alerts[alert.agent, alert.source, alert.metric, alert.severity] = 1
            found.outbox = {channel.name: 0 for channel in monitor.config.notify} | outbox.count_waiting(tx)
            found.queues = {name: queue.count_waiting(tx, *agents) for name, queue in _QUEUES.items()}
        found.judge_agreement = read_judge_agreements(monitor)
        found.queues |= count_waiting_jobs(monitor)
        return found

    def _read_details(self, tx: Tx, shown: Round, newest: Round) -> _Details:
        """Return the details of an agent's canaries or, if it has none, of its traffic."""
        agent, basis = shown.agent, (shown, newest)
        if agent not in self._details or self._details[agent].basis != basis:
            last_cycle = list_last_cycle(self._monitor, tx, shown)
            scores = {run.case_key: run.score for run in last_cycle if run.score is not None}
            if shown.source == "canary" and not scores:
                scores = series.average_case_scores(tx, agent, shown.id)
            commit, model = (name or "unknown" for name in runs.find_newest_versions(tx, agent, shown.source))
            self._details[agent] = _Details(basis, widen_to_cycle(shown, last_cycle), scores, commit, model)
        return self._details[agent]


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
