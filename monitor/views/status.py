"""Health at a glance, for the command, the API and the dashboard."""

from dataclasses import asdict, dataclass
from datetime import datetime
from math import ceil
from typing import Any, Literal

from coalmine.alerts.alert import Alert
from coalmine.alerts.drift.detector import Detector
from coalmine.alerts.incident import Incident
from coalmine.core import words
from coalmine.core.metrics import find_metric
from coalmine.monitor import budget, reserve
from coalmine.monitor.alerting import stale, watches
from coalmine.monitor.canaries.menus import read_menu
from coalmine.monitor.canaries.plan import read_summary
from coalmine.monitor.judge.health import JudgeHealth, read_judge_health
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.providers.probes import ProbeStatus, read_probe_statuses
from coalmine.store.alerting import alerts
from coalmine.store.database import Tx
from coalmine.store.runs import activity, case_history, rounds
from coalmine.store.traffic.flow import Flow, read_flow

from .cycles import list_last_cycle

State = Literal["healthy", "learning", "suspect", "firing", "stale"]
MetricState = Literal["healthy", "learning", "suspicious", "firing", "no data", "not protected"]


@dataclass(frozen=True)
class MetricStatus:
    """The state of one watched metric."""

    metric: str
    state: MetricState
    last: float | None  # the mean of the last round that had a value
    n: int
    baseline: float | None


@dataclass(frozen=True)
class SourceStatus:
    """The state of an agent's canaries, or of its traffic."""

    source: str
    last_run_at: datetime | None
    stale: bool
    to_learn: int  # for canaries the rounds, and for traffic the runs, until most cases are watched
    metrics: list[MetricStatus]


@dataclass(frozen=True)
class AgentStatus:
    """The state of one agent."""

    name: str
    state: State
    note: str  # why it is in that state, and what to do
    sources: list[SourceStatus]
    judge: JudgeHealth | None
    traffic: Flow | None
    plan: str | None = None  # how soon a drop would page, if that has been worked out
    reserve_usd: float | None = None  # of its canary budget

    def to_json(self) -> dict[str, Any]:
        """Return the status as plain values and datetimes."""
        return vars(self) | {
            "sources": [asdict(source) for source in self.sources],
            "judge": self.judge and self.judge.to_json(),
            "traffic": self.traffic and self.traffic._asdict(),
        }


@dataclass(frozen=True)
class InstallationStatus:
    """The state of all agents, the budget and the probes at one time."""

    at: datetime
    agents: list[AgentStatus]
    incidents: list[Incident]  # the open ones
    budget: budget.Outlook
    probes: list[ProbeStatus]

    def to_json(self) -> dict[str, Any]:
        """Return the status as plain values and datetimes."""
        return {
            "at": self.at,
            "agents": [agent.to_json() for agent in self.agents],
            "alerts": [alert.to_json() for incident in self.incidents for alert in incident.firing],
            "budget": asdict(self.budget),
            "probes": [probe.model_dump(mode="json") for probe in self.probes],
        }


def read_status(monitor: Monitor) -> InstallationStatus:
    """Return the state of the whole installation now."""
    with monitor.store.read() as tx:
        incidents = alerts.list_incidents(tx, firing=True)
    firing = [alert for incident in incidents for alert in incident.firing]
    agents = [
        _read_agent_status(monitor, name, [each for each in firing if each.agent == name])
        for name in monitor.config.agents
    ]
    return InstallationStatus(
        monitor.now(), agents, incidents, budget.compute_outlook(monitor), read_probe_statuses(monitor)
    )


def read_baselines(tx: Tx, agent: str, source: str) -> dict[str, float]:
    """Return the baseline of each protected metric that has had data."""
    found: dict[str, float | None] = {}
    streams = {"canary": ["canary"], "traffic": ["traffic", "verdicts"]}
    for stream in streams.get(source, []):
        if state := watches.WATCH_STATE.get(tx, stream, agent):
            detector = Detector(find_metric, state.detector, is_traffic=source == "traffic")
            found |= {metric.name: detector.get_baseline(metric.name) for metric in detector.metrics}
    return {name: value for name, value in found.items() if value is not None}


def _read_agent_status(monitor: Monitor, name: str, firing: list[Alert]) -> AgentStatus:
    settings = monitor.config.agents[name]
    with monitor.store.read() as tx:
        expected = ["canary"] if settings.has_canaries else []
        sources = [
            _read_source_status(monitor, tx, name, source, firing)
            for source in ("canary", "traffic")
            if source in expected or rounds.find_latest(tx, name, source)
        ]
        remarks = [_mention_critical_failures(monitor, tx, name), _mention_open_traffic(monitor, tx, name, sources)]
        counts = read_flow(tx, name)
        allowed = reserve.make_budget(settings) if expected else None
        kept = reserve.read_account(tx, name, allowed, monitor.now()).purse.reserve if allowed else None
    state, note = _decide_state(monitor, name, sources, firing)
    note = " ".join(filter(None, [note, *(remarks if state != "firing" else ())]))
    judge = read_judge_health(monitor, name) if monitor.config.resolve_judge(name) else None
    return AgentStatus(
        name, state, note, sources, judge, counts if any(counts) else None, read_summary(monitor, name), kept
    )


def _decide_state(monitor: Monitor, name: str, sources: list[SourceStatus], firing: list[Alert]) -> tuple[State, str]:
    """Return an agent's state, which is the most serious that applies, and a note on all that apply."""
    pages = tuple(alert for alert in firing if alert.severity == "page" and alert.metric != "stale")
    notes: list[tuple[State, str]] = [("firing", Incident(id="", alerts=pages).summary + ".")] if pages else []
    for each in sources:
        if each.stale:
            since = f" since {words.format_time(each.last_run_at)}" if each.last_run_at else ""
            notes.append(("stale", f"No {each.source} run{since}."))
    for each in sources:
        if worse := [metric for metric in each.metrics if metric.state == "suspicious"]:
            notes.append(("suspect", _describe_suspicion(each.source, worse[0])))
    for each in sources:
        if each.to_learn and each.source == "canary":
            notes.append(
                ("learning", f"{_describe_learning(monitor, name, each.to_learn)} An outage can already page.")
            )
        elif each.to_learn:
            left = words.format_count(each.to_learn, "run")
            notes.append(
                ("learning", f"Still learning the traffic's baseline, {left} to go. An outage can already page.")
            )
    if not sources:
        notes.append(("learning", "No runs yet. Send traffic, import history, or give the agent cases to run."))
    state: State = notes[0][0] if notes else "healthy"
    return state, " ".join(note for _, note in notes)


def _mention_critical_failures(monitor: Monitor, tx: Tx, agent: str) -> str:
    """Name the critical cases that failed their last run. One failure pages nobody, but it must not go unsaid."""
    cases = monitor.load_cases(agent)
    critical = {case.task_id for case in cases if case.critical}
    last_runs = case_history.list_last_cycle(tx, agent, {case.task_id for case in cases}) if critical else []
    failed = sorted(str(run.task_id) for run in last_runs if run.task_id in critical and run.passed is False)
    names = ", ".join(map(words.quote, failed[: words.MOST_NAMED]))
    return f"{words.format_count(len(failed), 'critical case')} failed the last time: {names}." if failed else ""


def _mention_open_traffic(monitor: Monitor, tx: Tx, agent: str, sources: list[SourceStatus]) -> str:
    """Say why traffic that has arrived shows no figures yet."""
    is_blank = any(each.source == "traffic" and not any(metric.n for metric in each.metrics) for each in sources)
    latest = rounds.find_latest(tx, agent, "traffic") if is_blank else None
    if latest is None or latest.closes_at <= monitor.now():
        return ""
    runs, closes = words.format_count(latest.totals.runs, "run"), words.format_time(latest.closes_at)
    return f"The traffic's open round has {runs}, which will count when it closes at {closes}."


def _describe_learning(monitor: Monitor, agent: str, rounds_left: int) -> str:
    """Say how much is left to learn, and what it costs to hurry that."""
    settings, left = monitor.config.agents[agent], f"{words.format_count(rounds_left, 'round')} to go"
    if not settings.has_canaries:
        return f"Still learning the baseline, {left}."
    menu = read_menu(monitor, agent)
    usd = menu.price(menu.task_ids) * settings.trials * rounds_left
    if allowed := reserve.make_budget(settings):
        ticks = max(usd / allowed.compute_income(allowed.interval), rounds_left)
        left += f", or about {words.format_duration(ticks * allowed.interval)} within its budget"
    price = f"for about {words.format_dollars(usd)}" if menu.is_priced else "at a cost that is not known yet"
    if menu.is_priced and (cap := monitor.config.daily_budget_usd) is not None and usd > cap / 2:
        return f"Still learning the baseline, {left}. Running them now would cost about {words.format_dollars(usd)}."
    command = f"coalmine run --agent {agent} --rounds {rounds_left}"
    return f"Still learning the baseline, {left}; run them now with `{command}`, {price}."


def _describe_suspicion(source: str, status: MetricStatus) -> str:
    metric = find_metric(status.metric)
    last = f"{metric.format(status.last or 0)} in the last round (n = {status.n:,})"
    usual = "" if status.baseline is None else f", against a baseline of {metric.format(status.baseline)}"
    return f"The {source} {metric.label} looks worse, but it is too early to be sure: {last}{usual}."


def _read_source_status(monitor: Monitor, tx: Tx, agent: str, source: str, firing: list[Alert]) -> SourceStatus:
    settings, now = monitor.config.agents[agent], monitor.now()
    last = activity.find_last_run_time(tx, agent, source)
    own = {alert.metric for alert in firing if alert.source == source}
    if last is None:
        is_stale = False
    elif source == "canary":
        is_stale = now >= stale.compute_overdue_time(monitor, tx, agent, last)
    else:
        is_stale = now - last > stale.LONGEST_USUAL_QUIET or stale.has_traffic_stopped(tx, agent, settings, last, now)

    figures = watches.read_progress(tx, agent).figures.get(source, {})
    names = watches.list_watched_metrics(settings)
    if last_cycle := list_last_cycle(monitor, tx, rounds.find_latest(tx, agent, source, now)):
        values = watches.collect_values(now, last_cycle, (), (), settings, rerun=False)
        figures = figures | {name: sums for name in names if (sums := values.sum_values(name))[1]}
    streams = {watches.choose_stream(source, name) for name in names}
    detectors = {stream: watches.load(tx, agent, settings, stream).detector for stream in streams}
    metrics, left = [], {}
    for name in names:
        detector = detectors[watches.choose_stream(source, name)]
        protected = name in settings.protect
        total, n = figures.get(name, (0.0, 0))
        own_names = [each.name for each in detector.metrics if each.family == name] or [name]  # one for each tool
        needs = min(map(detector.count_results_to_learn, own_names)) if protected else 0
        conditions: dict[MetricState, object] = {
            "firing": name in own,
            "no data": not n,
            "not protected": not protected,
            "suspicious": detector.suspicious.intersection(own_names),
            "learning": needs,
            "healthy": True,
        }
        state = next(state for state, holds in conditions.items() if holds)
        baseline = detector.get_baseline(name) if protected else None
        metrics.append(MetricStatus(name, state, total / n if n else None, n, baseline))
        if protected and (n or not figures):
            left[name] = needs
    # The pass rate decides: the judge's sample, or a score that few runs have, may take much longer.
    to_learn = left.get("pass_rate", min(left.values(), default=0))
    to_learn = ceil(to_learn / settings.trials) if source == "canary" else to_learn
    return SourceStatus(source, last, is_stale or "stale" in own, to_learn, metrics)
