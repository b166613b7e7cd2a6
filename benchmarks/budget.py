"""Hours to a page at $10 a day and $0.05 a run, through the real scheduled tasks, store and watch.

The agent and the clock are simulated. Each history has 60 imported rounds and half a day of live canaries.
Usage: budget.py pages [TRIALS] [SUITE ...], or budget.py plans [HISTORIES] [SUITE ...] for what `plan` expects
"""

import gc
import json
import shutil
import sys
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

from budgeted_agent import AGENT, SUITES, World, list_cases, list_pages, thin
from clock import Clock

from coalmine.monitor.canaries.plan import make_plan
from coalmine.monitor.config import parse_config
from coalmine.monitor.project.context import Monitor

POLICIES = {"budget": {"canary_budget_usd": 10}, "whole rounds": {"schedule": "216m"}}  # 200 runs a day
TRIALS_OF_A_HISTORY, HORIZON_HOURS = 4, 7 * 24


@contextmanager
def open_site(policy, world, earlier=None, **settings):
    """Yield a monitor on a new database, or on a copy of an earlier monitor's."""
    with TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as name:
        folder = Path(name)
        if earlier:
            earlier.store.close()
            shutil.copytree(earlier.config.folder, folder, dirs_exist_ok=True)
        (folder / "golden.yaml").write_text(json.dumps(list_cases(len(world.rates))))
        config = parse_config({"agents": {"travel": AGENT | POLICIES[policy] | settings}}, folder)
        monitor = Monitor(config, now=world.clock, complete=world)
        yield monitor
        monitor.store.close()


@contextmanager
def open_history(suite, policy, seed):
    healthy = World(Clock(), SUITES[suite], seed)
    with open_site(policy, healthy) as history:
        healthy.import_history(history, 60)
        healthy.serve(history, 48)
        yield history, healthy


class Trial:
    """A copy of a history, on which a harm begins at a random time before the next tick."""

    def __init__(self, stack, policy, history, healthy, harm, seed):
        self.world = world = World(Clock(healthy.clock()), healthy.rates, seed)
        self.monitor = stack.enter_context(open_site(policy, world, history))
        self.known, self.hours, self.has_paged = len(list_pages(self.monitor)), 0.0, False
        next_tick = world.clock().replace(second=0, microsecond=0) + timedelta(minutes=15 - world.clock().minute % 15)
        self.began = next_tick - timedelta(minutes=15 * world.rng.random())
        world.is_down = harm == "outage"
        if harm == "8_points":
            world.rates = thin(world.rates, 0.08)
        elif harm == "one_case":
            world.rates[world.rng.choice((world.rates >= 0.5).nonzero()[0])] = 0

    def go_on(self):
        self.world.serve(self.monitor, 4, until=self.check)

    def check(self):
        self.hours = (self.world.clock() - self.began) / timedelta(hours=1)
        self.has_paged = len(list_pages(self.monitor)) > self.known
        return self.has_paged


def race(name, trials, wanted):
    """Carry the trials on side by side until so many have paged. On a flaky suite the slowest would take weeks."""
    while True:
        quickest = sorted(trials, key=lambda trial: trial.hours)[:wanted]
        behind = next((trial for trial in quickest if not trial.has_paged), None)
        if behind is None or behind.hours > HORIZON_HOURS:
            break
        behind.go_on()
        if behind.has_paged:
            print(f"{name}: a page after {behind.hours:.2f} h", file=sys.stderr, flush=True)
    hours = [trial.hours if trial.has_paged else float("inf") for trial in quickest]
    hours += [float("inf")] * (len(trials) - wanted)
    worst = f", worst {hours[-1]:.2f}" if wanted == len(trials) else ""
    spent = median(sum(usd for *_, usd in trial.world.calls) for trial in trials)
    figures = f"median {median(hours):.2f} h, first quartile {hours[len(hours) // 4]:.2f}{worst}"
    print(f"{name}: {figures}; ${spent:.2f} spent by then (n={len(trials)})", flush=True)


def measure_pages(suite, policy, count):
    trials = {"8_points": [], "outage": [], "one_case": []}
    with ExitStack() as stack:
        for number in range(count // TRIALS_OF_A_HISTORY):
            with open_history(suite, policy, number) as (history, healthy):
                for place in range(TRIALS_OF_A_HISTORY):
                    # So that the harm meets each part of the schedule. Ticks between whole rounds take no time.
                    healthy.serve(history, 1 + int(healthy.rng.integers(4 if policy == "budget" else 15)))
                    for harm in ["8_points", "outage", "one_case"][: 3 - place % 2]:
                        seed = [number, place, list(trials).index(harm)]
                        trials[harm].append(Trial(stack, policy, history, healthy, harm, seed))
            print(f"{suite}, {policy}: history {number + 1} is ready", file=sys.stderr, flush=True)
        for harm, each in trials.items():
            race(f"{suite}, {policy}, {harm}", each, len(each) if harm == "outage" else len(each) // 2 + 1)


def measure_plans(suite, policy, histories):
    for number in range(histories):
        with open_history(suite, policy, number) as (history, _):
            began = time.process_time()
            hours = make_plan(history, "travel").hours_to_page
            print(f"{suite}, {policy}: {hours} in {time.process_time() - began:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    gc.set_threshold(50_000)  # as the command does
    measure, default = {"pages": (measure_pages, 32), "plans": (measure_plans, 2)}[sys.argv[1]]
    for name in sys.argv[3:] or SUITES:
        for way in POLICIES:
            measure(name, way, int(sys.argv[2]) if sys.argv[2:] else default)
