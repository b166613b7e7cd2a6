"""Hours to a page at $10 a day and $0.05 a run, through the real scheduled tasks, store and watch.

The agent and the clock are simulated. Each history has 60 imported rounds and a day of live canaries.
Usage: budget.py pages [TRIALS] [SUITE ...], or budget.py plans [HISTORIES] [SUITE ...] for what `plan` expects
"""

import json
import shutil
import sys
import time
from contextlib import contextmanager
from datetime import timedelta
from math import inf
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
TRIALS_OF_A_HISTORY, HORIZON_DAYS = 4, 7


@contextmanager
def open_site(policy, world, earlier=None):
    """Yield a monitor on a new database, or on a copy of an earlier monitor's."""
    with TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as name:
        folder = Path(name)
        if earlier:
            earlier.store.close()
            shutil.copytree(earlier.config.folder, folder, dirs_exist_ok=True)
        (folder / "golden.yaml").write_text(json.dumps(list_cases(len(world.rates))))
        config = parse_config({"agents": {"travel": AGENT | POLICIES[policy]}}, folder)
        monitor = Monitor(config, now=world.clock, complete=world)
        yield monitor
        monitor.store.close()


def time_page(policy, history, healthy, harm, seed):
    """Return the hours from a harm, at a random time, to its page."""
    world = World(Clock(healthy.clock()), healthy.rates, seed)
    with open_site(policy, world, history) as monitor:
        known = len(list_pages(monitor))
        world.serve(monitor, 1 + int(world.rng.integers(15)))
        began = world.clock() + timedelta(minutes=15 - world.clock().minute % 15 - 14 * world.rng.random())
        world.is_down = harm == "outage"
        if harm == "8_points":
            world.rates = thin(world.rates, 0.08)
        elif harm == "one_case":
            world.rates[world.rng.choice((world.rates >= 0.5).nonzero()[0])] = 0
        world.serve(monitor, HORIZON_DAYS * 96, until=lambda: len(list_pages(monitor)) > known)
        return (world.clock() - began) / timedelta(hours=1) if len(list_pages(monitor)) > known else inf


@contextmanager
def open_history(suite, policy, seed):
    healthy = World(Clock(), SUITES[suite], seed)
    with open_site(policy, healthy) as history:
        healthy.import_history(history, 60)
        healthy.serve(history, 96)
        yield history, healthy


def measure_pages(suite, policy, trials):
    hours = {"8_points": [], "outage": [], "one_case": []}
    for number in range(trials // TRIALS_OF_A_HISTORY):
        with open_history(suite, policy, number) as (history, healthy):
            for trial in range(TRIALS_OF_A_HISTORY):
                for harm in ["8_points", "outage", *(["one_case"] if trial == 0 else [])]:
                    hours[harm].append(time_page(policy, history, healthy, harm, [number, trial]))
    for harm, each in hours.items():
        each.sort()
        quartiles = f"{each[len(each) // 4]:.2f} to {each[len(each) * 3 // 4]:.2f}"
        print(
            f"{suite}, {policy}, {harm}: median {median(each):.2f} h, quartiles {quartiles}, worst {each[-1]:.2f}, "
            f"{each.count(inf)} of {len(each)} not within {HORIZON_DAYS} days",
            flush=True,
        )


def measure_plans(suite, policy, histories):
    for number in range(histories):
        with open_history(suite, policy, number) as (history, _):
            began = time.process_time()
            hours = make_plan(history, "travel").hours_to_page
            print(f"{suite}, {policy}: {hours} in {time.process_time() - began:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    measure, default = {"pages": (measure_pages, 24), "plans": (measure_plans, 2)}[sys.argv[1]]
    for name in sys.argv[3:] or SUITES:
        for way in POLICIES:
            measure(name, way, int(sys.argv[2]) if sys.argv[2:] else default)
