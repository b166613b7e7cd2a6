"""Many simulated histories at $10 a day, through the product's own choice of cases and its watch, without a store.

Usage: budget_healthy.py false-pages [DAYS OF EACH SUITE], or budget_healthy.py drops [TRIALS]
"""

import sys
from datetime import timedelta
from math import inf
from pathlib import Path
from statistics import median

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

from budgeted_agent import SUITES, thin

from coalmine.evals.gate.pass_counts import PassCount
from coalmine.evals.spending.menu import Menu, TrackRecord
from coalmine.monitor.canaries.rehearsal import Rehearsal
from coalmine.monitor.config import AgentConfig

BUDGET, WHOLE = AgentConfig(canary_budget_usd=10), AgentConfig(schedule="216m")
HALF_HOPELESS = np.array([0.98] * 15 + [0.0] * 15)
DAYS_OF_A_HISTORY = 45


def begin(rates, settings, seed, known=60):
    """Return an installation whose baseline has its own luck, and whose cases are chosen by that luck."""
    rng = np.random.default_rng([seed, known])
    records = [TrackRecord(f"c{n}", PassCount(rng.binomial(known, rate), known), 0.05) for n, rate in enumerate(rates)]
    site = Rehearsal(settings, Menu(records), 1, ["canary"], seed)
    site.rates = rates
    return site


def count_false_pages(days):
    for name, rates in (SUITES | {"half never pass": HALF_HOPELESS}).items():
        pages, weeks = 0, []
        for seed in range(days // DAYS_OF_A_HISTORY):
            site, spent = begin(rates, BUDGET, seed, known=20), [0.0]
            for _ in range(DAYS_OF_A_HISTORY * 96):
                site.take_step()
                spent.append(site.spent_usd)
            pages += len(site.pages)
            weeks += list(np.array(spent[673:]) - spent[:-673])
        cost = f"a week cost ${np.mean(weeks):.2f}, and at most ${max(weeks):.2f}"
        print(f"{name}: {pages} false pages in {days - days % DAYS_OF_A_HISTORY} days; {cost}", flush=True)


def time_drop(rates, after, settings, seed):
    site = begin(rates, settings, seed)
    for _ in range(24 if settings is BUDGET else 2):
        site.take_step()
    began = site.do_harm("3_points", (seed * 0.618) % 1)
    site.rates = after
    while not site.pages and site.now - began < timedelta(days=5):
        site.take_step()
    return (site.pages[0] - began) / timedelta(hours=1) if site.pages else inf


def time_drops(trials):
    wide = SUITES["wide"]
    drops = {name: (rates, thin(rates, 0.08)) for name, rates in SUITES.items()}
    drops["wide, only its weaker half falls"] = wide, wide - 0.16 * (np.arange(30) < 15)
    for name, (rates, after) in drops.items():
        hours = [median(time_drop(rates, after, way, seed) for seed in range(trials)) for way in (BUDGET, WHOLE)]
        print(f"{name}: {hours[0]:.1f} h under the budget, {hours[1]:.1f} h with whole rounds", flush=True)


if __name__ == "__main__":
    work, default = {"false-pages": (count_false_pages, 360), "drops": (time_drops, 101)}[sys.argv[1]]
    work(int(sys.argv[2]) if sys.argv[2:] else default)
