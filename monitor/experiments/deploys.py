"""Recording a deploy, and testing it against the baseline from before it.

The test's runs are canaries, so the watch sees them too. Each wave is a round whose id and cases follow from what is
stored, so a test that was cut short carries on where it stopped.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

import numpy as np

from coalmine.collectors.files.json_values import MAX_NAME, clean_text
from coalmine.core.errors import InputError, NotFound
from coalmine.core.run import AgentRun
from coalmine.core.words import format_dollars, quote
from coalmine.evals.experiments.deploy_ruling import DeployRun, DeployTest, Ruling, Wave
from coalmine.evals.spending.menu import Menu
from coalmine.monitor import budget, reserve
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.canaries.measuring import measure_round
from coalmine.monitor.canaries.menus import read_menu
from coalmine.monitor.canaries.round import name_canary_task
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.leases import hold_lease
from coalmine.store.alerting import deploys
from coalmine.store.alerting.deploys import Deploy
from coalmine.store.database import StoreUnavailable
from coalmine.store.runs import runs
from coalmine.store.sql import lock_agent

from .deploy_alerts import raise_regression, resolve_regressions
from .deploy_runs import is_of_version, name_wave

# While a server does not answer yet, or answers as another version, it is asked again after each of these pauses.
ROLLOUT_PAUSES = [timedelta(seconds=seconds) for seconds in (10, 20, 40, 80, 160)]


def record_deploy(monitor: Monitor, agent: str | None, commit: str | None, release: str | None) -> Deploy:
    """Store a deploy, whose test is then due. The same deploy, told again while its test runs, is stored once."""
    agent = monitor.config.resolve_agent(agent)
    commit, release = (clean_text(name or "").strip() or None for name in (commit, release))
    if not (commit or release):
        raise InputError("a deploy needs a commit or a release")
    if len(commit or "") > MAX_NAME or len(release or "") > MAX_NAME:
        raise InputError(f"a commit or a release has at most {MAX_NAME} characters")
    now = monitor.now()
    deploy = Deploy(id=uuid4().hex[:12], agent=agent, commit=commit, release=release, at=now, due_at=now)
    if not monitor.config.agents[agent].has_canaries:
        deploy = replace(deploy, verdict="unmeasured", reason=f"{agent} has no cases that Coalmine can run")
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        if (last := deploys.find_latest(tx, agent)) and last.verdict == "pending":
            if (last.commit, last.release) == (commit, release):
                return last
            reason = f"{quote(deploy.version)} was deployed before this test had ended"
            deploys.save(tx, replace(last, verdict="unmeasured", reason=reason))
        deploys.save(tx, deploy)
    return deploy


def read_deploy(monitor: Monitor, deploy_id: str) -> Deploy:
    """Return a deploy as it stands."""
    with monitor.store.read() as tx:
        if deploy := deploys.get(tx, deploy_id):
            return deploy
    raise NotFound(f"no deploy has the id {deploy_id!r}")


def run_due_test(monitor: Monitor, agent: str) -> None:
    """Carry on with the test of the agent's pending deploy, unless other canaries are running."""
    if not _find_due(monitor, agent):
        return
    with hold_lease(monitor.store, name_canary_task(agent)) as ours:
        while ours and not monitor.stopping.is_set() and (deploy := _find_due(monitor, agent)):
            _take_step(monitor, deploy)
    if ours:
        assess(monitor, agent)


def _take_step(monitor: Monitor, deploy: Deploy) -> None:
    """Carry a test one wave further. An error ends the test, since it would come again and cost again."""
    try:
        _Examination(monitor, deploy).take_step()
    except StoreUnavailable:
        raise
    except Exception as error:
        with monitor.store.write() as tx:
            lock_agent(tx, deploy.agent)
            if (stored := deploys.get(tx, deploy.id)) and stored.verdict == "pending":
                deploys.save(tx, replace(stored, verdict="unmeasured", reason=f"the test failed: {quote(str(error))}"))
        raise


def _find_due(monitor: Monitor, agent: str) -> Deploy | None:
    with monitor.store.read() as tx:
        deploy = deploys.find_latest(tx, agent)
    return deploy if deploy and deploy.verdict == "pending" and deploy.due_at <= monitor.now() else None


class _Examination:
    """A pending deploy, with the runs of its complete waves."""

    def __init__(self, monitor: Monitor, deploy: Deploy) -> None:
        self._monitor, self._deploy, self._agent = monitor, deploy, deploy.agent
        self._menu: Menu = read_menu(monitor, deploy.agent, deploy.at)
        self._is_server = bool(monitor.config.agents[deploy.agent].http)
        self._runs: list[AgentRun] = []
        self._missed: str | None = None  # why the last wave did not meet the new version, if it did not
        self._misses = 0  # such waves
        self._results: list[DeployRun] = []
        for number in range(deploy.waves):
            for is_retry in (False, True):
                self._note(self._read_wave(number, is_retry), is_retry)

    def take_step(self) -> None:
        """Run the next wave if one is needed and there is money for it, and store how the test then stands."""
        deploy = self._deploy
        test = DeployTest(self._menu, self._results)
        if (ruling := test.rule()).verdict != "pending":
            self._save(ruling)
            return
        wave = test.plan_wave(np.random.default_rng([deploy.waves, int(deploy.at.timestamp())]))
        if self._is_server and (self._missed or not self._results):
            wave = Wave(wave.task_ids[:1], wave.is_retry)  # one run is enough to see whether it has arrived
        elif wave.is_first_tries and len(self._results) == 1:  # that run is in no chart, so its case runs again
            wave = wave._replace(task_ids=self._menu.list_by_worth())
        if lack := self._pay(wave):
            self._save(test.rule(stopped_by=lack))
        else:
            self._run(wave)

    def _run(self, wave: Wave) -> None:
        monitor, deploy = self._monitor, self._deploy
        round_id = name_wave(deploy, deploy.waves, wave.is_retry)
        spare = reserve.read_spare_usd(monitor, self._agent)
        most_usd = None if spare is None else spare + self._menu.price(wave.task_ids)
        earlier = self._read_wave(deploy.waves, wave.is_retry)
        measure_round(monitor, self._agent, round_id, wave.task_ids, rerun=not wave.is_first_tries, most_usd=most_usd)
        made = self._read_wave(deploy.waves, wave.is_retry)
        reserve.settle(monitor, self._agent, self._menu.prices, made[len(earlier) :])
        if not monitor.stopping.is_set():
            self._note(made, wave.is_retry)
            self._deploy = replace(deploy, waves=deploy.waves + 1)
            self._save(self._rule_after(made))

    def _rule_after(self, made: Sequence[AgentRun]) -> Ruling:
        """Return the ruling after a wave. If it did not meet the new version, the next wave is put off."""
        test = DeployTest(self._menu, self._results)
        if all(run.status == "skipped" for run in made):
            return test.rule(stopped_by="its runs were skipped, as when a budget is spent or a rate limit is reached")
        if self._missed is None:
            return test.rule()
        if not self._is_server or self._misses > len(ROLLOUT_PAUSES):
            return test.rule(stopped_by=self._missed)
        self._deploy = replace(self._deploy, due_at=self._monitor.now() + ROLLOUT_PAUSES[self._misses - 1])
        ruling = test.rule()
        return ruling._replace(reason=self._missed) if ruling.verdict == "pending" else ruling

    def _pay(self, wave: Wave) -> str | None:
        """Take the price of a wave's missing runs from the reserve. Return why that is not possible, if it is not."""
        if not budget.allows(self._monitor, "trial"):
            return "today's budget (daily_budget_usd) is spent"
        made = (run.case_key for run in self._read_wave(self._deploy.waves, wave.is_retry))
        usd = max(self._menu.price(wave.task_ids) - sum(self._menu.prices.get(task_id, 0) for task_id in made), 0)
        if reserve.withdraw(self._monitor, self._agent, usd):
            return None
        spare = format_dollars(reserve.read_spare_usd(self._monitor, self._agent) or 0)
        cost = f"{'cost' if self._menu.is_priced else 'have no known cost and count as'} {format_dollars(usd)}"
        return f"the next runs {cost}, and the reserve of canary_budget_usd can spare {spare}"

    def _save(self, ruling: Ruling) -> None:
        """Store a ruling and its page together, unless a later deploy has taken this one's place."""
        monitor, made = self._monitor, sum(run.status != "skipped" for run in self._runs)
        deploy = replace(self._deploy, verdict=ruling.verdict, reason=ruling.reason, runs=made)
        with monitor.store.write() as tx:
            lock_agent(tx, self._agent)
            if (stored := deploys.get(tx, deploy.id)) and stored.verdict != "pending":
                deploy = replace(stored, runs=made)
            elif ruling.verdict == "regression":
                failed = (run.id for run in self._runs if run.passed is False and run.case_key in ruling.cases[:1])
                deploy = raise_regression(monitor, tx, deploy, ruling, next(failed, None))
            elif ruling.verdict == "ok":
                resolve_regressions(monitor, tx, self._agent)
            deploys.save(tx, deploy)

    def _note(self, made: Sequence[AgentRun], is_retry: bool) -> None:
        """Take in a wave's runs. Only those that met the new version count."""
        if not made:
            return
        self._runs += made
        tried = [(run, self._explain_miss(run)) for run in made if run.status != "skipped"]
        self._results += [DeployRun(run.case_key, run.passed, is_retry) for run, miss in tried if not miss]
        self._missed = next((miss for _, miss in tried if miss), None)
        self._misses += bool(self._missed)

    def _explain_miss(self, run: AgentRun) -> str | None:
        """Say why a run did not meet the new version, if it did not. A server that never comes up has failed."""
        if not is_of_version(run, self._deploy):
            return f"the agent answers as {quote(run.version or '')}, and not as {quote(self._deploy.version)}"
        may_be_starting = self._is_server and not self._results and self._misses < len(ROLLOUT_PAUSES)
        return "the agent does not answer yet" if may_be_starting and run.status == "error" else None

    def _read_wave(self, number: int, is_retry: bool) -> list[AgentRun]:
        round_id = name_wave(self._deploy, number, is_retry)
        with self._monitor.store.read() as tx:
            return runs.list_of_round(tx, self._agent, "canary", round_id)
