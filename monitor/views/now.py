"""The overview on the dashboard page Now."""

from dataclasses import dataclass
from datetime import datetime

from coalmine.alerts.incident import Incident
from coalmine.evals.stats.totals import Totals
from coalmine.monitor.judge.health import JudgeHealth, read_judge_health
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts
from coalmine.store.runs import rounds

from .cycles import list_last_cycle, widen_to_cycle
from .incident_list import list_incidents, list_silenced_incidents
from .judge import read_agreement_series
from .status import AgentStatus, read_baselines, read_status
from .timeline import Series, Timeline, read_timeline
from .versions import Version, VersionKind, list_all_versions
from .view import View


@dataclass(frozen=True)
class AgentCard:
    """One agent's state, with the reason."""

    name: str
    state: str
    note: str
    last_runs: dict[str, datetime]  # by source
    plan: str | None = None  # how soon a drop would page


@dataclass(frozen=True)
class Overview:
    """The figures of the dashboard page Now. Those of a pinned view are as they were at its end."""

    at: datetime
    agents: list[AgentCard]
    incidents: list[Incident]  # the open ones
    silenced: list[Incident]  # resolved, with a silence that a new alert would take over
    judge: JudgeHealth | None
    timeline: Timeline
    last_round: Totals
    baselines: dict[str, float]
    agreement: Series
    versions: dict[VersionKind, list[Version]]


def read_overview(monitor: Monitor, view: View) -> Overview:
    """Return the state of all agents, and the view's metrics, baselines and versions."""
    with monitor.store.read() as tx:
        normal = {} if view.is_pinned else read_baselines(tx, view.agent, view.source)  # earlier ones are not kept
        last = rounds.find_latest(tx, view.agent, view.source, view.until)
        if last and not view.is_pinned:
            last = widen_to_cycle(last, list_last_cycle(monitor, tx, last))
    if view.is_pinned:
        incidents = [each for each in list_incidents(monitor, view.until, view.until) if each.firing]
        cards = [_recall_agent(name, incidents) for name in monitor.config.agents]
    else:
        status = read_status(monitor)
        incidents, cards = status.incidents, list(map(_make_card, status.agents))
    has_judge = monitor.config.resolve_judge(view.agent) is not None
    return Overview(
        at=view.until,
        agents=cards,
        incidents=incidents,
        silenced=[] if view.is_pinned else list_silenced_incidents(monitor),
        judge=read_judge_health(monitor, view.agent, at=view.pinned_at) if has_judge else None,
        timeline=read_timeline(monitor, view),
        last_round=last.totals if last else Totals(),
        baselines=normal,
        agreement=read_agreement_series(monitor, view),
        versions=list_all_versions(monitor, view),
    )


def choose_first_agent(monitor: Monitor) -> str:
    """Return the agent to show to a reader who has chosen none: one that is paging, or else the first."""
    with monitor.store.read() as tx:
        paging = {alert.agent for alert in alerts.list_alerts(tx, firing=True) if alert.severity == "page"}
    return min(monitor.config.agents, key=lambda name: name not in paging)


def _make_card(status: AgentStatus) -> AgentCard:
    last_runs = {each.source: each.last_run_at for each in status.sources if each.last_run_at}
    return AgentCard(status.name, status.state, status.note, last_runs, status.plan)


def _recall_agent(name: str, incidents: list[Incident]) -> AgentCard:
    """Return what is known of an agent at an earlier time. Only alerts are kept, so it is never called healthy."""
    pages = [alert for each in incidents for alert in each.firing if (alert.agent, alert.severity) == (name, "page")]
    if pages:
        return AgentCard(name, "stale" if all(alert.metric == "stale" for alert in pages) else "firing", "", {})
    return AgentCard(name, "no page", "No page was firing at that time.", {})
