"""Checking the configured probes, and acting on what they find."""

import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import cycle

from pydantic import BaseModel

from coalmine.alerts.alert import Topic
from coalmine.collectors.model_calls import ModelError
from coalmine.collectors.probes.checking import FULL_BASELINE, EndpointChange, ProbeMemory, check_endpoint
from coalmine.collectors.probes.endpoint import Endpoint
from coalmine.collectors.probes.reading import Method
from coalmine.core.fingerprint import fingerprint
from coalmine.core.words import format_count, format_time
from coalmine.monitor import budget
from coalmine.monitor.config import Config, ProbeConfig
from coalmine.monitor.config.params import identify_params
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.leases import hold_lease
from coalmine.store.alerting import alerts
from coalmine.store.alerting import model_changes as stored_changes
from coalmine.store.alerting.model_changes import ModelChange
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.runs import model_versions, runs
from coalmine.store.sql import lock_agent
from coalmine.store.sums import spending

from . import model_changes

log = logging.getLogger(__name__)

MOST_CHECKS_AT_ONCE = 5  # one that finds a change, one that confirms it, and the start of the next baseline
FAILURES_WORTH_A_NOTICE = 3
METHODS: dict[Method, str] = {
    "logprobs": "logprobs",
    "borders": "border prompts",
    "completions": "short completions",
    "lengths": "answer and reasoning lengths",
}


class ProbeStatus(BaseModel, frozen=True):
    """What the checks of one probe have found so far."""

    model: str
    agents: tuple[str, ...] = ()
    method: Method | None = None
    served_model: str | None = None  # None where the route hides it
    baseline_checks: int = 0
    watched_since: datetime | None = None  # when the present baseline was begun
    checked_at: datetime | None = None
    unchanged_at: datetime | None = None  # the last check that was compared with a baseline and matched it
    changed_at: datetime | None = None
    tokens_per_check: int | None = None
    usd_per_day: float | None = None
    failures: int = 0  # of checks, in a row
    error: str | None = None
    asks_puzzles: bool = False  # beside the method's own prompts

    def __str__(self) -> str:
        if self.error:
            return f"{self.model}: {format_count(self.failures, 'check')} in a row failed: {self.error}"
        if self.method is None or self.checked_at is None:
            return f"{self.model}: not checked yet"
        price = "unknown cost" if self.usd_per_day is None else f"${self.usd_per_day:.2g} a day"
        tokens = f"{self.tokens_per_check:,} tokens a check, " if self.tokens_per_check else ""
        state = f"last changed {format_time(self.changed_at)}" if self.changed_at else "no change found"
        if self.baseline_checks < FULL_BASELINE:
            state += f", baseline {self.baseline_checks} of {FULL_BASELINE}"
        method = METHODS[self.method] + (" and reasoning lengths" if self.asks_puzzles else "")
        return (
            f"{self.model}: {state}, checked {format_time(self.checked_at)} by {method} "
            f"({tokens}{price}); served model {self.served_model or 'unknown'}"
        )


MEMORY = Checkpoint("probe {}", ProbeMemory)
STATUS = Checkpoint("status of probe {}", ProbeStatus)


@dataclass(frozen=True)
class Probed:
    """What came of an attempt to check a probe."""

    status: ProbeStatus
    need_a_round: tuple[str, ...] = ()  # the agents whose model has just changed
    skipped: str | None = None  # why nothing was checked
    busy: bool = False


def name_probe(probe: ProbeConfig) -> str:
    """Return the name that a probe's lease, task and notice are known by."""
    return f"probe {_hash_endpoint(probe)}"


def _hash_endpoint(probe: ProbeConfig) -> str:
    return fingerprint([probe.model, probe.api_base, *identify_params(probe.params)])


def make_endpoint(monitor: Monitor, probe: ProbeConfig) -> Endpoint:
    """Return the endpoint that a probe questions."""
    key = probe.api_key.get_secret_value() if probe.api_key else None
    return Endpoint(monitor.complete, probe.model, probe.api_base, key, probe.params)


def list_probe_agents(config: Config, probe: ProbeConfig) -> tuple[str, ...]:
    """Return the agents that use the probed model."""
    return tuple(sorted(probe.agents or config.agents))


def list_probes(config: Config, agent: str | None) -> list[ProbeConfig]:
    """Return the probes of one agent's models, or all probes."""
    return [probe for probe in config.probes if agent is None or agent in list_probe_agents(config, probe)]


def read_probe_statuses(monitor: Monitor, agent: str | None = None) -> list[ProbeStatus]:
    """Return the status of each probe that `list_probes` gives, in the same order."""
    with monitor.store.read() as tx:
        return [_read_status(monitor, tx, probe) for probe in list_probes(monitor.config, agent)]


def check_probe(monitor: Monitor, probe: ProbeConfig, *, asked_for: bool = False) -> Probed:
    """Check the endpoint, and again at once to confirm a change or to start a baseline. Raises no ModelError.

    What a person `asked_for` is held back only by the budget's cap, not by its pacing.
    """
    name = name_probe(probe)
    with hold_lease(monitor.store, f"checking {name}") as ours:
        with monitor.store.read() as tx:
            memory = MEMORY.get(tx, _hash_endpoint(probe)) or ProbeMemory()
            status = _read_status(monitor, tx, probe)
        if not ours:
            return Probed(status, skipped="another process is checking it", busy=True)
        if not budget.allows(monitor, "trial" if asked_for else "probe"):
            return Probed(status, skipped="the daily budget does not allow it")
        changed: tuple[str, ...] = ()
        for _ in range(MOST_CHECKS_AT_ONCE):
            memory, status, affected = _check_once(monitor, probe, memory, status)
            changed += affected
            if memory.settled or status.error or monitor.stopping.is_set() or not budget.allows(monitor, "trial"):
                break
    return Probed(status, tuple(agent for agent in dict.fromkeys(changed) if monitor.config.agents[agent].kind))


def _check_once(
    monitor: Monitor, probe: ProbeConfig, before: ProbeMemory, status: ProbeStatus
) -> tuple[ProbeMemory, ProbeStatus, tuple[str, ...]]:
    """Check the endpoint and store the result. Return the new memory and status, and the agents with a new change."""
    endpoint, now = make_endpoint(monitor, probe), monitor.now()
    after, change = before, None
    try:
        after, change = check_endpoint(before, endpoint, now)
    except ModelError as error:
        log.warning("a probe failed", extra={"model": probe.model, "cause": str(error)})
        status = status.model_copy(update={"failures": status.failures + 1, "error": str(error)})
    else:
        status = _update_status(status, probe, endpoint, before, after, change, now)
    with monitor.store.write() as tx:
        for agent in status.agents if change else ():
            lock_agent(tx, agent)
        affected = tuple(
            agent for agent in status.agents if change and _record_change(monitor, tx, agent, status, change)
        )
        payers = zip(cycle(status.agents), endpoint.replies)
        spending.add(tx, [spending.Charge(agent, "probe", now, reply.cost_usd) for agent, reply in payers])
        MEMORY.put(tx, _hash_endpoint(probe), value=after)
        STATUS.put(tx, _hash_endpoint(probe), value=status)
        _report_failures(monitor, tx, probe, status)
    return after, status, affected


def _update_status(
    status: ProbeStatus,
    probe: ProbeConfig,
    endpoint: Endpoint,
    before: ProbeMemory,
    after: ProbeMemory,
    change: EndpointChange | None,
    now: datetime,
) -> ProbeStatus:
    """Return the status after a check that worked."""
    changes: dict[str, object] = {
        "served_model": endpoint.replies[-1].served_model,
        "baseline_checks": len(after.baseline),
        "checked_at": now,
        "failures": 0,
        "error": None,
    }
    if len(after.baseline) == 1:
        changes["watched_since"] = now
    if after.plan:
        changes["method"] = after.plan.method
        changes["asks_puzzles"] = bool(after.plan.puzzles)
    if before.plan and before.plan.puzzles is not None:  # the first check also pays for making the plan
        cost = endpoint.cost_usd
        changes["tokens_per_check"] = endpoint.tokens or None
        changes["usd_per_day"] = None if cost is None else cost * probe.schedule.per_day
    if before.watching and after.watching and after.settled:
        changes["unchanged_at"] = now
    if change:
        changes |= {"changed_at": change.first_seen_at, "unchanged_at": None}
    return status.model_copy(update=changes)


def _record_change(monitor: Monitor, tx: Tx, agent: str, status: ProbeStatus, found: EndpointChange) -> bool:
    """Record a change for one agent, and say whether it was new. Under the same name, it begins a model version."""
    name = model_changes.strip_route(status.model)
    unchanged_at, seen_at = found.last_unchanged_at, found.first_seen_at
    if found.renamed:
        change = model_changes.describe_renaming(agent, name, *found.renamed, unchanged_at, seen_at)
        return model_changes.record(monitor, tx, change, at=monitor.now())
    words = f"{name} answers probes differently under the same name"
    change = ModelChange(agent=agent, model=name, last_unchanged_at=unchanged_at, first_seen_at=seen_at, words=words)
    if not model_changes.record(monitor, tx, change, at=monitor.now(), findings=found.findings):
        return False
    # The agent's runs may give the model another name than the probe was told, or none.
    recent = [
        run for source in ("canary", "traffic") for run in runs.list_newest(tx, agent, source, 20) if run.status == "ok"
    ]
    alike = [run for run in recent if model_changes.strip_route(run.requested_model or name) == name]
    for served in {run.served_model for run in alike} | {status.served_model}:
        version = f"{served or name}, since {_format_day(tx, change)}"
        model_versions.begin(tx, agent, served, change.first_seen_at, version)
    return True


def _format_day(tx: Tx, change: ModelChange) -> str:
    """Return the day of a change, with the time if the day alone would not tell two versions apart."""
    since = change.first_seen_at.astimezone(UTC)
    midnight = since.replace(hour=0, minute=0, second=0, microsecond=0)
    twice = len(stored_changes.list_between(tx, change.agent, midnight, midnight + timedelta(days=1))) > 1
    return format_time(since) if twice else f"{since.day} {since:%b}"


def _read_status(monitor: Monitor, tx: Tx, probe: ProbeConfig) -> ProbeStatus:
    saved = STATUS.get(tx, _hash_endpoint(probe)) or ProbeStatus(model=probe.model)
    return saved.model_copy(update={"model": probe.model, "agents": list_probe_agents(monitor.config, probe)})


def _report_failures(monitor: Monitor, tx: Tx, probe: ProbeConfig, status: ProbeStatus) -> None:
    topic = Topic("", "probe", "stale", name_probe(probe))
    if status.failures >= FAILURES_WORTH_A_NOTICE:
        summary = f"The probe of {probe.model} keeps failing, so a change of that model would not be noticed"
        transitions.fire(monitor, tx, topic, summary, details=(str(status),))
    elif not status.failures:
        transitions.resolve(monitor, tx, topic)
    # A failing probe is often mended by new params or a new address, and then it has another name.
    names = {name_probe(each) for each in monitor.config.probes}
    for alert in alerts.list_alerts(tx, firing=True):
        if (alert.source, alert.metric) == (topic.source, topic.metric) and alert.subject not in names:
            transitions.resolve(monitor, tx, replace(topic, subject=alert.subject))
