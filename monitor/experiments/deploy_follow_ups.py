"""What later canaries show of a deploy whose own test could not decide. It costs no runs.

Only runs of its own version make a deploy `ok`. Runs of later deploys can show that it did no lasting harm, but one of
them may have repaired it, so they change only its reason. Nothing here pages: hours after a deploy, a drop may have any
cause, and the watch sees the same runs.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from coalmine.core.run import AgentRun
from coalmine.core.words import format_count
from coalmine.evals.experiments.deploy_ruling import MOST_RUNS, DeployRun, DeployTest, Ruling
from coalmine.evals.spending.menu import Menu
from coalmine.monitor.canaries.menus import read_menu
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import deploys
from coalmine.store.alerting.deploys import Deploy
from coalmine.store.runs import case_history
from coalmine.store.sql import lock_agent

from .deploy_alerts import check_recoveries, resolve_regressions
from .deploy_runs import follows_failure, is_of_version

FOLLOWED_FOR = timedelta(days=3)


def follow_deploys(monitor: Monitor) -> None:
    """Settle the `unmeasured` deploys on which enough canaries have run, and end the pages of those that recovered."""
    for agent, settings in monitor.config.agents.items():
        if settings.has_canaries:
            _follow_agent(monitor, agent)
    check_recoveries(monitor)


def _follow_agent(monitor: Monitor, agent: str) -> None:
    now = monitor.now()
    with monitor.store.read() as tx:
        recent = deploys.list_between(tx, agent, now - FOLLOWED_FOR, now)
    waiting = [place for place, each in enumerate(recent) if each.verdict == "unmeasured" and each.due_at <= now]
    # The oldest has the most runs behind it, so most of those after it would be read for nothing.
    for place in waiting:
        if not _follow(monitor, recent[place], recent[place + 1 :]):
            if place < waiting[-1]:
                _follow(monitor, recent[waiting[-1]], recent[waiting[-1] + 1 :])
            break


def _follow(monitor: Monitor, deploy: Deploy, later: Sequence[Deploy]) -> bool:
    """Store what the runs since a deploy show. Return False if that is not clear yet."""
    menu = read_menu(monitor, deploy.agent, deploy.at)
    with monitor.store.read() as tx:
        since = case_history.list_first(tx, deploy.agent, deploy.at, max(MOST_RUNS, 3 * len(menu.task_ids)))
    during = (run for run in since if not (later and run.started_at and run.started_at >= later[0].at))
    own = [run for run in during if is_of_version(run, deploy)]
    ruling, whose = _rule(menu, own), "the canaries since then"
    if ruling.verdict == "ok":
        _save(monitor, replace(deploy, verdict="ok", reason=f"with {whose}, {ruling.reason}", runs=len(own)))
        return True
    if ruling.verdict == "pending" and later:
        pooled = [run for run in since if any(is_of_version(run, each) for each in (deploy, *later))]
        ruling, whose = _rule(menu, pooled), f"{whose}, with {format_count(len(later), 'later deploy')},"
    if ruling.verdict == "pending":
        return False
    finding = {"ok": "show no lasting harm", "regression": "do worse"}.get(ruling.verdict)
    lack = deploy.reason.partition("; ")[0]  # without the figures of its own test
    reason = f"{lack}; {whose} {finding}: {ruling.reason}" if finding else deploy.reason
    _save(monitor, replace(deploy, reason=reason))
    return True


def _rule(menu: Menu, runs: Iterable[AgentRun]) -> Ruling:
    return DeployTest(menu, [DeployRun(run.case_key, run.passed, follows_failure(run)) for run in runs]).rule()


def _save(monitor: Monitor, deploy: Deploy) -> None:
    """Store a deploy, which is then never due again while it is recent."""
    with monitor.store.write() as tx:
        lock_agent(tx, deploy.agent)
        deploys.save(tx, replace(deploy, due_at=deploy.at + 2 * FOLLOWED_FOR))
        if deploy.verdict == "ok" and (latest := deploys.find_latest(tx, deploy.agent)) and latest.id == deploy.id:
            resolve_regressions(monitor, tx, deploy.agent)
