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

BUDGET = AgentConfig(canary_budget_usd=10)
HALF_HOPELESS = np.array([0.98] * 15 + [0.0] * 15)
DAYS_OF_A_HISTORY, HORIZON_DAYS = 45, 4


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


def time_drop(site, after, place, reserve=None):
    """Return the hours to a page. `reserve` is the money at the start, if it is not what the site has by then."""
    balance = site.purse.balance
    began = site.do_harm("3_points", place)
    site.rates, site.purse.balance = after, balance if reserve is None else reserve
    while not site.pages and site.now - began < timedelta(days=HORIZON_DAYS):
        site.take_step()
    return (site.pages[0] - began) / timedelta(hours=1) if site.pages else inf


def time_drops(trials):
    """Time drops that begin on the 5th to 8th day, when false alarms have had time to take from the reserve."""
    wide = SUITES["wide"]
    drops = {name: (rates, thin(rates, 0.08)) for name, rates in SUITES.items()}
    drops["wide, only its weaker half falls"] = wide, wide - 0.16 * (np.arange(30) < 15)
    for name, (rates, after) in drops.items():
        reserves, usual, drained = [], [], []
        for number in range(trials):
            if is_first := number % 4 == 0:
                healthy = begin(rates, BUDGET, number)
            for _ in range(96 * (4 if is_first else 1)):
                healthy.take_step()
            reserves.append(healthy.purse.balance)
            usual.append(time_drop(healthy.fork([number, 0], 1), after, number * 0.618 % 1))
            drained.append(time_drop(healthy.fork([number, 1], 1), after, number * 0.618 % 1, reserve=1.0))
        figures = f"{median(usual):.1f} h with a reserve of ${median(reserves):.2f}, {median(drained):.1f} h with $1"
        print(f"{name}: {figures} (n={trials})", flush=True)


if __name__ == "__main__":
    work, default = {"false-pages": (count_false_pages, 315), "drops": (time_drops, 24)}[sys.argv[1]]
    work(int(sys.argv[2]) if sys.argv[2:] else default)
