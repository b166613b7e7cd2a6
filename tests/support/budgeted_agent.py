"""A simulated agent with known pass rates and prices, under the real scheduled tasks. Also used by the benchmarks."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from coalmine.collectors.model_calls import ModelError, ModelReply
from coalmine.core.run import AgentRun
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.intake import pipeline
from coalmine.monitor.scheduling.background_tasks import list_reaction_tasks
from coalmine.monitor.scheduling.scheduled_tasks import do_if_due, find_due_slot, list_scheduled_tasks
from coalmine.store.alerting import alerts
from coalmine.store.runs import rounds

SUITES = {
    "steady": np.array([0.995] * 20 + [0.98] * 5 + [0.9, 0.85, 0.8, 0.6, 0.001]),
    "flat": np.full(30, 0.9),
    "wide": np.linspace(0.3, 0.95, 30),
}
AGENT = {"model": {"name": "openai/simulated"}, "golden": "golden.yaml"}
TICK = timedelta(minutes=15)


def list_cases(count):
    return [{"task_id": f"case-{n}", "input": f"Book {n}", "success_contains": "booked"} for n in range(count)]


def thin(rates, points):
    return rates * (1 - points / rates.mean())


class World:
    """The provider behind the agent. Each call moves the clock on, as eight runs of 30 s at a time would."""

    def __init__(self, clock, rates, seed=0, usd=0.05):
        self.clock, self.rates, self.usd = clock, np.array(rates, float), usd
        self.rng = np.random.default_rng(seed)
        self.is_down, self.served_model, self.by_model = False, "simulated-1", {}
        self.calls = []  # the time, the case's number and the cost of each

    def __call__(self, request):
        number = int(request.messages[-1]["content"].split()[-1])
        self.clock.advance(seconds=30 / 8)
        self.calls.append((self.clock(), number, 0 if self.is_down else self.usd))
        if self.is_down:
            raise ModelError("unreachable", "connection refused")
        passed = self.rng.random() < self.by_model.get(request.model, self.rates)[number]
        served = request.model if request.model in self.by_model else self.served_model
        return ModelReply("Booked." if passed else "Sorry.", served_model=served, cost_usd=self.usd)

    def import_history(self, monitor, count, agent="travel"):
        """Store so many whole rounds, three hours apart, that end now."""
        run = AgentRun(source="canary", cost_usd=self.usd)
        history = [
            replace(
                run,
                task_id=f"case-{number}",
                final_answer="Booked." if self.rng.random() < rate else "Sorry.",
                started_at=self.clock() - timedelta(hours=3 * ago),
            )
            for ago in range(count, 0, -1)
            for number, rate in enumerate(self.rates)
        ]
        pipeline.store(monitor, pipeline.prepare(monitor, agent, history, pipeline.Imported(self.clock())))
        with monitor.store.write() as tx:
            rounds.close_imported(tx, agent, self.clock())
        assess(monitor, agent, notify=False)

    def serve(self, monitor, ticks, until=lambda: False):
        """Do what `serve` does for canaries at each quarter of an hour."""
        scheduled, reactions = list_scheduled_tasks(monitor), list_reaction_tasks(monitor)
        for _ in range(ticks):
            self.clock.time += TICK - timedelta(seconds=self.clock().timestamp() % TICK.total_seconds())
            for task in scheduled:
                if find_due_slot(monitor, task):
                    do_if_due(monitor, task)
            for task in reactions:
                task.work(monitor)
            if until():
                return


def list_pages(monitor):
    with monitor.store.read() as tx:
        return [incident for incident in alerts.list_incidents(tx) if incident.severity == "page"]
