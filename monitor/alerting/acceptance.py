"""What accepting an alert does to the watch that raised it, and how that is taken back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from coalmine.alerts.alert import Alert
from coalmine.alerts.incident import ON_RUNS
from coalmine.core.errors import InputError
from coalmine.core.grade import JUDGE
from coalmine.monitor.judge import judge_drift
from coalmine.monitor.judge.health import read_memory
from coalmine.monitor.judge.questions import name_checkpoint
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx

from . import watches


@dataclass(frozen=True)
class EarlierWatch:
    """A watch as it was just before one of its alerts was accepted."""

    state: Any  # the stored JSON, which has a version of its own
    firing: list[str]  # the ids of the watch's alerts that were firing
    accepts: int  # how many of the watch's alerts had been accepted before
    judge_version: str  # for a notice of the judge's drift


EARLIER_WATCH = Checkpoint("before accepting {}", EarlierWatch)  # by the alert's id


def explain_refusal(monitor: Monitor, alert: Alert) -> str | None:
    """Say why a firing alert cannot be accepted, or return None if it can."""
    if alert.agent and alert.agent not in monitor.config.agents:
        return None  # nothing else would ever end it
    if alert.rule == "outage":
        return "an outage cannot become normal; acknowledge or silence it, and it resolves when the runs pass again"
    if alert.rule in ON_RUNS or alert.metric == "judge_agreement":
        return None
    return f"alert {alert.id} ({alert.metric}) has no baseline to change; acknowledge or silence it"


def relearn(monitor: Monitor, tx: Tx, accepted: Sequence[Alert]) -> None:
    """Make the watches that raised these alerts learn the present level, and keep their earlier state."""
    for alert in accepted:
        if refusal := explain_refusal(monitor, alert):
            raise InputError(refusal)
    watched = [alert for alert in accepted if alert.agent in monitor.config.agents]
    for alert in watched:
        checkpoint, parts = _find_checkpoint(alert)
        state = checkpoint.get(tx, *parts)
        stream = watches.choose_stream(alert.source, alert.metric)
        earlier = EarlierWatch(
            state=state and checkpoint.dump(state),
            firing=_list_firing_ids(tx, alert),
            accepts=sum(each.stream == stream for each in watches.read_progress(tx, alert.agent).accepted),
            judge_version=_read_version(tx, alert),
        )
        EARLIER_WATCH.put(tx, alert.id, value=earlier)
    for alert in watched:
        if alert.rule in ON_RUNS:
            _accept_in_watch(monitor, tx, alert)
        else:
            judge_drift.accept(monitor, tx, alert.agent, alert.subject)


def restore(monitor: Monitor, tx: Tx, accepted: Sequence[Alert]) -> None:
    """Give the watches of these accepted alerts their earlier state, in which the alerts are firing.

    A watch and its alerts must agree. So this is refused if another of its alerts has begun or ended since.
    """
    watched = [alert for alert in accepted if alert.agent in monitor.config.agents]
    # The earliest state of each watch is restored last, and it must cover all that is to fire again.
    for alert in sorted(watched, key=lambda alert: alert.accepted_at or alert.fired_at, reverse=True):
        earlier = EARLIER_WATCH.get(tx, alert.id)
        if earlier is None:
            raise InputError(f"alert {alert.id} was accepted by an earlier release, which did not keep its baseline")
        since = [each for each in watched if each.id in earlier.firing]
        is_same = {*_list_firing_ids(tx, alert), *(each.id for each in since)} == set(earlier.firing)
        progress = watches.read_progress(tx, alert.agent)
        if not is_same or earlier.judge_version != _read_version(tx, alert) or progress.replay_until is not None:
            raise InputError(
                f"the accept of alert {alert.id} can no longer be undone, because another alert of {alert.agent} has "
                "begun or ended since, its judge was changed, or its history is being assessed again"
            )
        checkpoint, parts = _find_checkpoint(alert)
        if earlier.state is not None:
            checkpoint.put(tx, *parts, value=checkpoint.load(earlier.state))
        EARLIER_WATCH.remove(tx, alert.id)
        if alert.rule in ON_RUNS:
            # The restored watch knows of no accept since, so a replay of history must not repeat any.
            stream = watches.choose_stream(alert.source, alert.metric)
            own = [each for each in progress.accepted if each.stream == stream]
            progress.accepted = [each for each in progress.accepted if each.stream != stream] + own[: earlier.accepts]
            watches.save(tx, alert.agent, progress)


def _accept_in_watch(monitor: Monitor, tx: Tx, alert: Alert) -> None:
    stream, name = watches.choose_stream(alert.source, alert.metric), _name_in_watch(alert)
    watch = watches.load(tx, alert.agent, monitor.config.agents[alert.agent], stream)
    progress = watches.read_progress(tx, alert.agent)
    # Another fault in the same metric has an alert of its own, which stays open.
    others = [each.fired_at for each in alerts.list_alerts(tx, alert.agent, firing=True) if each.topic == alert.topic]
    since = alert.fired_at if min(others) < alert.fired_at else None
    until = min((at for at in others if at > alert.fired_at), default=None)
    what = alert.rule, name, since, until, watches.list_cases_broken_by_deploy(alert)
    watch.accept(*what)
    progress.accepted.append(watches.Accepted(progress.last.get(stream, 0), stream, *what))
    watches.save(tx, alert.agent, progress, [watch])


def _name_in_watch(alert: Alert) -> str:
    return alert.subject if alert.rule == "rollout" else alert.series


def _find_checkpoint(alert: Alert) -> tuple[Checkpoint[Any], tuple[str, ...]]:
    """Return where the state of the watch that raised an alert is stored."""
    if alert.rule in ON_RUNS:
        return watches.WATCH_STATE, (watches.choose_stream(alert.source, alert.metric), alert.agent)
    return judge_drift.ANCHOR_WATCH_STATE, (name_checkpoint(alert.agent, alert.subject or JUDGE),)


def _list_firing_ids(tx: Tx, alert: Alert) -> list[str]:
    """Return the ids of the firing alerts that come from the same watch as this one."""
    firing = alerts.list_alerts(tx, alert.agent, firing=True)
    if alert.rule not in ON_RUNS:
        return [each.id for each in firing if each.topic == alert.topic]
    return [each.id for each in firing if each.rule in ON_RUNS and _find_checkpoint(each) == _find_checkpoint(alert)]


def _read_version(tx: Tx, alert: Alert) -> str:
    return "" if alert.rule in ON_RUNS else read_memory(tx, alert.agent, alert.subject or JUDGE).judge_version
