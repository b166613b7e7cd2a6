"""How often the gate fails simulated builds, healthy and broken, and how many calls it makes.

Every build gets a baseline of its own, drawn from the healthy rates, so a baseline's own luck is measured too.
"""

import argparse
import random
from statistics import fmean

from coalmine.core.case import Case
from coalmine.core.grade import make_fail, make_pass
from coalmine.core.run import AgentRun
from coalmine.evals.gate.decision import decide_gate
from coalmine.evals.gate.pass_counts import TRIALS, PassCount

SUITE = [0.995] * 20 + [0.98] * 5 + [0.9, 0.85, 0.8, 0.6, 0.0]
FLAKY = [0.3 + 0.65 * i / 29 for i in range(30)]
RUNS = {True: AgentRun(grades={"truth": make_pass("")}), False: AgentRun(grades={"truth": make_fail("")})}


def lowered(rates, points):
    return [rate * (1 - points / 100 / fmean(rates)) for rate in rates]


# Each scenario: the rates behind the baseline (None for no baseline), and the rates in the build.
SCENARIOS = {
    "healthy": (SUITE, SUITE),
    "one case broke": (SUITE, [0.0, *SUITE[1:]]),
    "8-point drop": (SUITE, lowered(SUITE, 8)),
    "3-point drop": (SUITE, lowered(SUITE, 3)),
    "three cases from 0.98 to 0.6": (SUITE, [*SUITE[:20], 0.6, 0.6, 0.6, *SUITE[23:]]),
    "healthy, 30 cases at 0.9": ([0.9] * 30, [0.9] * 30),
    "8-point drop, 30 cases at 0.9": ([0.9] * 30, lowered([0.9] * 30, 8)),
    "healthy, 30 cases from 0.3 to 0.95": (FLAKY, FLAKY),
    "8-point drop, 30 cases from 0.3 to 0.95": (FLAKY, lowered(FLAKY, 8)),
    "healthy, 5 cases at 0.95": ([0.95] * 5, [0.95] * 5),
    "healthy, no baseline, without the case at 0": (None, SUITE[:-1]),
}


def simulate(before, now, builds, seed):
    """The share of builds that failed, and the mean calls as a number of passes over the suite."""
    chance = random.Random(seed).random
    cases = [Case(str(index), index) for index in range(len(now))]
    failed = calls = 0
    for _ in range(builds):
        baseline = {
            str(index): PassCount(sum(chance() < rate for _ in range(TRIALS)), TRIALS)
            for index, rate in enumerate(before or [])
        }
        verdict = decide_gate(cases, lambda chosen: [RUNS[chance() < now[case.input]] for case in chosen], baseline)
        failed += verdict.result != "pass"
        calls += len(verdict.runs)
    return failed / builds, calls / builds / len(cases)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args()
    print(f"| Simulated builds ({options.builds:,} each) | Failed | Calls, in passes |\n|---|---|---|")
    for name, (before, now) in SCENARIOS.items():
        failed, passes = simulate(before, now, options.builds, f"{options.seed} {name}")
        print(f"| {name} | {failed:.2%} | {passes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
