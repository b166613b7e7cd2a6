"""What stands for the last round of an agent whose rounds hold only a few cases: the last run of each case."""

from collections.abc import Sequence
from dataclasses import replace

from coalmine.core.round_kinds import find_round_kind
from coalmine.core.run import AgentRun
from coalmine.evals.stats.totals import Totals
from coalmine.monitor.project.context import Monitor
from coalmine.store.database import Tx
from coalmine.store.runs import case_history
from coalmine.store.runs.rounds import Round


def list_last_cycle(monitor: Monitor, tx: Tx, latest: Round | None) -> list[AgentRun]:
    """Return each case's last run in turn, or nothing if the `latest` round is whole and can speak for itself."""
    if latest is None or latest.source != "canary" or find_round_kind(latest.id) is None:
        return []
    task_ids = {case.task_id for case in monitor.load_cases(latest.agent)}
    return case_history.list_last_cycle(tx, latest.agent, task_ids)


def widen_to_cycle(latest: Round, last_cycle: Sequence[AgentRun]) -> Round:
    """Return the latest round with the totals of the last cycle, if `list_last_cycle` found one."""
    return replace(latest, totals=Totals.sum(map(Totals.from_run, last_cycle))) if last_cycle else latest
