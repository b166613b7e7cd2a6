"""Taking in the run records that were posted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from coalmine.core.errors import InputError
from coalmine.core.run import AgentRun
from coalmine.monitor.project.context import Monitor
from coalmine.store.runs.runs import Late
from coalmine.store.traffic import flow, unassessed

from . import pipeline, refusals, routing
from .environments import note_environments
from .feedback import is_feedback
from .scores import place_feedback


@dataclass
class Receipt:
    """What became of the runs of one request or import."""

    stored: int = 0
    duplicates: int = 0  # and feedback for runs that were there
    waiting: int = 0  # feedback for runs that are still to come
    refused: list[str] = field(default_factory=list)  # the cause, for each

    def add(self, ready: pipeline.ReadyRuns, stored: pipeline.Stored) -> None:
        """Count a batch that has been stored."""
        self.stored += len(stored.new)
        self.waiting += stored.waiting
        self.refused += stored.refused
        taken = len(ready.runs) + len(ready.feedback) - len(stored.refused)
        self.duplicates += taken - len(stored.new) - stored.waiting


def ingest(monitor: Monitor, runs: Iterable[AgentRun], unreadable: Sequence[str] = ()) -> Receipt:
    """Store live runs and feedback. `unreadable` has the cause for each record beside them that could not be read.

    They are on disk when this returns, or when the caller's own transaction ends.
    """
    config, unreadable = monitor.config, list(unreadable)
    by_agent: dict[str, list[AgentRun]] = defaultdict(list)
    strangers, unplaced = [], []
    elsewhere: list[str] = []  # the cause, for each run of an environment that no agent takes
    roaming: dict[str, Late] = {}  # feedback that does not say which environment its run is in
    for run in runs:
        if run.id is None and is_feedback(run):
            unreadable.append("feedback needs the `id` of its run")
            continue
        if is_feedback(run) and not run.environment and len(routing.list_takers(config, run.agent)) > 1:
            roaming[str(run.id)] = roaming.get(str(run.id), Late()).combine(Late(scores=run.scores, label=run.label))
            continue
        try:
            by_agent[routing.route_record(config, run)].append(run)
        except InputError as error:
            if routing.name_stray(config, run.agent, run.environment) == (run.agent or ""):
                strangers.append(run.agent or "")
            else:
                elsewhere.append(str(error))
            unplaced.append(f"run {run.id}: {error}" if run.id else str(error))
    receipt = Receipt(refused=[*unreadable, *unplaced])
    arrival = pipeline.Live(monitor.now())
    batches = [pipeline.prepare(monitor, agent, by_agent[agent], arrival) for agent in sorted(by_agent)]
    sender = config.only_agent or ""
    with monitor.store.write() as tx:
        waiting = place_feedback(monitor, tx, roaming)  # first, since it takes every agent's lock in order
        receipt.waiting, receipt.duplicates = len(waiting), len(roaming) - len(waiting)
        for ready in batches:
            receipt.add(ready, pipeline.store(monitor, ready))
        for ready in batches:  # the lock on alerts comes after those of the agents
            note_environments(monitor, tx, ready.agent, ready.runs)
        flow.count(tx, sender, dropped=len(unreadable) + len(unplaced))
        unassessed.count(tx, "", "unknown_agent", len(unplaced))
        unassessed.count(tx, sender, "unreadable", len(unreadable))
        refusals.report_unknown_agents(monitor, tx, strangers)
        if elsewhere:
            refusals.report_unwanted_environment(monitor, tx, elsewhere[-1])
        if unreadable:
            refusals.report_refusal(monitor, tx, sender, unreadable[-1])
    return receipt
