"""Runs of an experiment, which must enter no baseline and no chart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

from coalmine.core.case import Case
from coalmine.core.run import AgentRun
from coalmine.monitor.canaries.agents import Variant, number_trials, run_trials
from coalmine.monitor.canaries.batches import store_own_runs
from coalmine.monitor.intake import pipeline
from coalmine.monitor.project.context import Monitor


class SideRuns:
    """The runs of one variant of an agent. They are stored as a round of re-runs, with the source `gate`."""

    def __init__(self, monitor: Monitor, agent: str, purpose: str, variant: Variant) -> None:
        monitor.graders.load(agent)  # a wrong setting is refused before a run is paid for
        self._monitor, self._agent, self._variant = monitor, agent, variant
        self._round_id = f"{purpose}-{uuid4().hex[:12]}"
        self._tries = Counter[str]()
        self.runs: list[AgentRun] = []

    def run(self, cases: Sequence[Case]) -> list[AgentRun]:
        """Run each case once, and return the graded runs."""
        monitor, trials = self._monitor, number_trials(cases, self._tries)
        made = run_trials(monitor, self._agent, trials, "gate", variant=self._variant)
        made = [replace(run, round_id=self._round_id, rerun=True) for run in made]
        graded = store_own_runs(monitor, self._agent, made, cases, pipeline.Own(monitor.now(), closes_at=monitor.now()))
        self.runs += graded
        return list(graded)
