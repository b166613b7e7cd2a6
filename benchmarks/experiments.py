"""How often a deploy's test and `confirm` are right, on simulated agents. Every trial draws a baseline of its own.

Usage: experiments.py deploys|confirm|served [TRIALS], or experiments.py often [USD] for ten deploys a day.
`served` and `often` go through the real scheduled tasks and store.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from budget import open_site

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

from budgeted_agent import SUITES, World, list_pages, thin
from clock import Clock

from coalmine.evals.experiments.bisection import OutOfRuns, bisect
from coalmine.evals.experiments.deploy_ruling import DeployRun, DeployTest
from coalmine.evals.gate.pass_counts import PassCount
from coalmine.evals.spending.menu import Menu, TrackRecord
from coalmine.monitor.experiments.confirm import MOST_RUNS
from coalmine.monitor.experiments.deploys import read_deploy, record_deploy, run_due_test
from coalmine.monitor.views.status import read_status

COMMITS = [f"c{number}" for number in range(9)]  # the last good one, and eight more


def break_one(rates, rng):
    return rates * (np.arange(len(rates)) != rng.choice((rates >= 0.5).nonzero()[0]))


CHANGES = {
    "harmless": lambda rates, rng: rates,
    "8 points": lambda rates, rng: thin(rates, 0.08),
    "one case": break_one,
}


def show(name, results):
    shares = Counter(verdict for verdict, _ in results)
    verdicts = ", ".join(f"{verdict} {count / len(results):.1%}" for verdict, count in sorted(shares.items()))
    runs = [count for _, count in results]
    soon = np.mean([verdict == "regression" and count <= 150 for verdict, count in results])
    verdicts += f"; regression within 150 runs {soon:.1%}" if "regression" in shares else ""
    print(f"{name}: {verdicts}; {np.mean(runs):.0f} runs, at most {max(runs)} (n={len(results)})", flush=True)


def rule_on_deploy(before, after, known, rng):
    menu = Menu(
        [TrackRecord(str(n), PassCount(int(rng.binomial(known, p)), known), 0.05) for n, p in enumerate(before)]
    )
    made = []
    while (ruling := (test := DeployTest(menu, made)).rule()).verdict == "pending":
        wave = test.plan_wave(rng)
        made += [DeployRun(case, bool(rng.random() < after[int(case)]), wave.is_retry) for case in wave.task_ids]
    return ruling.verdict, len(made)


def measure_deploys(trials):
    rng = np.random.default_rng(0)
    for suite, known in (("steady", 100), ("steady", 60), ("steady", 20), ("flat", 60), ("wide", 60)):
        for name, change in CHANGES.items():
            rates, count = SUITES[suite], trials * (2 if name == "harmless" else 1)
            results = [rule_on_deploy(rates, change(rates, rng), known, rng) for _ in range(count)]
            show(f"{suite}, baseline of {known}, {name}", results)


def measure_served(trials):
    healthy = World(Clock(), SUITES["steady"])
    with open_site("budget", healthy) as history:
        healthy.import_history(history, 60)
        for name, change in CHANGES.items():
            results = []
            for seed in range(trials):
                world = World(Clock(healthy.clock()), healthy.rates, seed)
                world.rates = change(world.rates, world.rng)
                with open_site("budget", world, history) as monitor:
                    deploy = record_deploy(monitor, "travel", None, "v2")
                    run_due_test(monitor, "travel")
                    results.append((read_deploy(monitor, deploy.id).verdict, len(world.calls)))
            show(name, results)


def deploy_often(usd, days=7):
    """Make ten harmless deploys a day, at this canary budget."""
    healthy = World(Clock(), SUITES["steady"])
    with open_site("budget", healthy, canary_budget_usd=usd) as monitor:
        healthy.import_history(monitor, 60)
        made, at_once, reserves = [], Counter(), []
        for number in range(10 * days):
            made.append(record_deploy(monitor, "travel", None, f"v{number}"))
            run_due_test(monitor, "travel")
            at_once[read_deploy(monitor, made[-1].id).verdict] += 1
            healthy.serve(monitor, 10 - (number % 5 < 2))
            reserves.append(read_status(monitor).agents[0].reserve_usd)
        ended = [read_deploy(monitor, deploy.id) for deploy in made]
        at_last = Counter("no lasting harm" if "no lasting harm" in each.reason else each.verdict for each in ended)
        spent, later = sum(usd for *_, usd in healthy.calls), reserves[len(reserves) // 2 :]
        print(f"ten deploys a day for {days} days at ${usd}: at once {dict(at_once)}, in the end {dict(at_last)}")
        print(f"${spent:.2f} spent, {len(list_pages(monitor))} pages")
        print(f"the reserve after each: {np.round(reserves[:8], 2)}, later ${min(later):.2f} to ${max(later):.2f}")


def confirm(rng, rate_of, bad_rate):
    """`rate_of` gives the pass rate from a commit's number and the runs so far."""
    made = 0

    def try_commit(commit, count):
        nonlocal made
        if made + count > MOST_RUNS:
            raise OutOfRuns
        made += count
        return PassCount(int(rng.binomial(count, rate_of(COMMITS.index(commit), made))), count)

    return bisect(COMMITS, rng.binomial(60, 0.9) / 60, rng.binomial(8, bad_rate) / 8, try_commit), made


def measure_confirm(trials):
    rng = np.random.default_rng(0)
    for bad in (0.0, 0.2, 0.5):
        results = []
        for first_bad in rng.integers(1, 9, trials):
            proof, runs = confirm(rng, lambda commit, _, at=first_bad, bad=bad: bad if commit >= at else 0.9, bad)
            named = "right" if proof.commit == COMMITS[first_bad] else "WRONG commit"
            results.append((named if proof.commit else proof.result, runs))
        show(f"a commit takes the cases from 0.9 to {bad}", results)
    faults = {
        "lasts": lambda at: lambda _, runs: 0.0,
        "halves the passes": lambda at: lambda _, runs: 0.45,
        "ends midway": lambda at: lambda _, runs: 0.0 if runs < at else 0.9,
        "returns midway": lambda at: lambda _, runs: 0.9 if runs < at else 0.0,
        "comes and goes": lambda at: lambda _, runs: 0.9 * ((runs + 7 * at) // (2 + at // 2) % 2),
    }
    for name, fault in faults.items():
        proofs = [confirm(rng, fault(int(rng.integers(1, 40))), 0.1) for _ in range(trials)]
        show(f"an outside fault that {name}", [(proof.result, runs) for proof, runs in proofs])


if __name__ == "__main__":
    work = {"deploys": (measure_deploys, 1000), "confirm": (measure_confirm, 4000), "served": (measure_served, 30)}
    work["often"] = (deploy_often, 10)
    measure, default = work[sys.argv[1]]
    measure(int(sys.argv[2]) if sys.argv[2:] else default)
