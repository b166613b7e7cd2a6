"""An agent's watches as the config describes them, their saved state, and the numbers that they are fed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from coalmine.alerts.alert import Alert, Rule
from coalmine.alerts.drift.arrays import Array
from coalmine.alerts.round_values import RoundValues
from coalmine.alerts.rules.limits import Limit
from coalmine.alerts.watch import Stream, Watch, WatchState, upgrade_first_state
from coalmine.core.grade import JUDGE_REVIEW
from coalmine.core.metrics import BEHAVIOURS, METRICS, Metric, find_metric
from coalmine.core.run import AgentRun
from coalmine.monitor.config import AgentConfig
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.runs.inbox import THE_RUN


class Accepted(NamedTuple):
    """What a person accepted, as `Watch.accept` takes it."""

    after: float  # the time of the stream's last round by then
    stream: Stream
    rule: Rule
    name: str
    since: datetime | None = None
    until: datetime | None = None
    keys: tuple[str, ...] = ()


@dataclass
class Progress:
    """How far an agent's rounds have been assessed. Times are Unix times of rounds."""

    revision: int = 0  # rises with every change to the watches, so that work on an older state is thrown away
    last: dict[Stream, float] = field(default_factory=dict)  # each stream's last round; they share the false pages
    rerun: list[str] = field(default_factory=list)  # what the last canary round asked for
    look_again_at: float | None = None  # the time for a canary round ahead of the schedule, if the last asked for one
    doubt: float = 0.0  # these two are as in the `Decision` on the last canary round
    suspects: list[str] = field(default_factory=list)
    scheduled_at: float | None = None  # the last canary round that was no re-run
    gap: float | None = None  # the seconds between that round and the one before it
    usually_late: dict[Stream, int] = field(default_factory=dict)  # the late values between the last two rounds
    late_since_round: dict[Stream, int] = field(default_factory=dict)  # and those since the last one
    figures: dict[str, dict[str, tuple[float, int]]] = field(default_factory=dict)  # latest sums, by source and metric
    imported_runs: int = 0
    accepted: list[Accepted] = field(default_factory=list)
    replay_until: float | None = None  # set while history is being assessed again
    kept: list[str] = field(default_factory=list)  # the alerts from before that replay that people know of


class LateRun(NamedTuple):
    """A run of which something came after its round was assessed."""

    run: AgentRun
    metrics: Collection[str]  # what came: THE_RUN, or the metrics that it has gained since

    def brings(self, metric: Metric) -> bool:
        """Say whether the run's value of this metric is among what came."""
        return metric.name in self.metrics or (THE_RUN in self.metrics and not metric.late)


PROGRESS = Checkpoint("assess {}", Progress)
WATCH_STATE = Checkpoint("watch {} {}", WatchState, [upgrade_first_state])  # by stream and agent


def read_progress(tx: Tx, agent: str) -> Progress:
    """Return how far the agent's rounds have been assessed."""
    return PROGRESS.get(tx, agent) or Progress()


def save(tx: Tx, agent: str, progress: Progress, watches: Sequence[Watch] = ()) -> None:
    """Store the progress under a new revision, and with it the state of these watches."""
    progress.revision += 1
    PROGRESS.put(tx, agent, value=progress)
    for watch in watches:
        WATCH_STATE.put(tx, watch.stream, agent, value=watch.dump_state())


def load(tx: Tx, agent: str, settings: AgentConfig, stream: Stream) -> Watch:
    """Return the watch on one of the agent's streams, as it was last saved."""
    return make_watch(settings, stream, WATCH_STATE.get(tx, stream, agent))


def make_watch(settings: AgentConfig, stream: Stream, state: WatchState | None = None) -> Watch:
    """Return a watch on the protected metrics and the limits that belong to one stream."""
    source = "canary" if stream == "canary" else "traffic"
    min_change = dict(settings.min_change)
    limits = [
        *(Limit("floor", name, bound) for name, bound in settings.floors.items()),
        *(Limit("ceiling", name, bound) for name, bound in settings.ceilings.items()),
        *([Limit("runaway", "cost", settings.max_run_cost_usd)] if settings.max_run_cost_usd else []),
    ]
    names = [name for name in dict.fromkeys(settings.protect) if choose_stream(source, name) == stream]
    return Watch(
        stream,
        [replace(find_metric(name), min_change=min_change.get(name, 0.0)) for name in names],
        [limit for limit in limits if choose_stream(source, limit.metric) == stream],
        state,
        behaviour=settings.behaviour and stream != "verdicts",
        has_budget=settings.canary_budget_usd is not None,
    )


def list_watched_metrics(settings: AgentConfig) -> list[str]:
    """Return the metrics that are protected or have a limit."""
    capped = ["cost"] if settings.max_run_cost_usd else []
    return list(dict.fromkeys([*settings.protect, *settings.floors, *settings.ceilings, *capped]))


def choose_stream(source: str, metric: str) -> Stream:
    """Return the stream in which a metric of this source is watched. Traffic's late metrics have their own."""
    if source == "canary":
        return "canary"
    return "verdicts" if find_metric(metric).late else "traffic"


def is_watched_by(alert: Alert, stream: Stream) -> bool:
    """Say whether it is this stream's watch that decides when the alert resolves."""
    if is_from_deploy(alert):
        return False
    return alert.rule not in ("check", "improvement") and choose_stream(alert.source, alert.metric) == stream


def is_from_deploy(alert: Alert) -> bool:
    """Say whether a deploy's test raised the alert. A watch finds a bad rollout only in traffic."""
    return (alert.source, alert.rule) == ("canary", "rollout")


def list_cases_broken_by_deploy(alert: Alert) -> tuple[str, ...]:
    """Return the cases that failed every run of a deploy's test. An alert about the whole suite has none."""
    return alert.cases if is_from_deploy(alert) and alert.after == 0 else ()


def collect_values(
    at: datetime,
    own: Sequence[AgentRun],
    late: Sequence[LateRun],
    configured: Sequence[Mapping[str, str]],
    settings: AgentConfig,
    rerun: bool,
) -> RoundValues:
    """Return the numbers that a watch needs of a round's own runs, and of what came late from earlier rounds."""

    def read(metric: Metric) -> Array:
        late_values = (metric.read(each.run) if each.brings(metric) else None for each in late)
        return np.array([*map(metric.read, own), *late_values], float)

    grades = [grade for run in own for grade in run.grades.items()]
    grades += [grade for each in late for grade in each.run.grades.items() if each.brings(find_metric(grade[0]))]
    graded = ((name, grade.version) for name, grade in grades if grade.outcome != "ungraded" and name != JUDGE_REVIEW)
    names = {name for versions in configured for name in versions}
    in_config = ((name, versions.get(name, "")) for versions in configured for name in names)
    every = [*own, *(each.run for each in late)]
    outlines = [run.outline for run in own] + [each.run.outline if THE_RUN in each.metrics else None for each in late]
    return RoundValues(
        at,
        [run.case_key for run in every],
        {name: read(find_metric(name)) for name in {*METRICS, *BEHAVIOURS, *list_watched_metrics(settings)}},
        rerun,
        {run.case_key: run.case_hash for run in own if run.case_hash and run.source == "canary"},
        _join_versions(graded),
        _join_versions(in_config) if configured else None,
        len(late),
        parties=[run.user_id or run.session_id for run in every],
        versions=[run.version for run in every],
        models=[run.served_model for run in every],
        outlines=[outline or {} for outline in outlines],
    )


def _join_versions(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Give each name one version. A round in which it changed gets a version of its own, made of both."""
    versions = defaultdict(set)
    for name, version in pairs:
        versions[name].add(version)
    return {name: " ".join(sorted(each)) for name, each in versions.items()}
