"""How often a commit that is blamed is the culprit, where half of the drops have no visible cause.

    python benchmarks/drift_blame.py [--drops 500] [--deploys 4]

The simulated agent's rounds go through the product's own watch and cause. Every figure is a seeded count.
"""

import argparse
from collections import Counter, defaultdict

from drift import DROPS, fork
from drift_healthy import HEALTHY, print_row
from simulated_agent import DAY, Installation

from coalmine.alerts.cause.explanation import find_likeliest_cause
from coalmine.alerts.cause.scene import AgentVersion, Scene, SeenRound
from coalmine.monitor.alerting.courses import LOOKBACK

SIZES = ("8 points", "3 points", "one case", "three cases")
DROPS_A_HISTORY = 10  # that branch off one healthy installation, some hours apart


class Team(Installation):
    """An installation whose team deploys at random times, and that remembers its rounds."""

    def __init__(self, seed, deploys):
        super().__init__(seed, protect=["pass_rate", "timeouts", "errors"])
        self.deploys, self.seen = deploys, History()

    def deploy(self):
        self.version = f"{self.rng.integers(16**7):07x}"

    def tick(self, suite):
        super().tick(suite)
        if self.rng.random() < self.deploys / DAY:
            self.deploy()

    def observe(self, stream, readings):
        results = {key: (1, value) for key, value in zip(readings.keys, readings.values["pass_rate"], strict=True)}
        versions = Counter({AgentVersion(self.version, None): len(results)})
        self.seen.append(SeenRound(readings.at, readings.at, len(results), 0, results, versions))
        return super().observe(stream, readings)

    def explain(self, suite):
        """Return the explanation in the page for this drop, if there is a page."""
        began = len(self.seen)
        rounds, change = self.until(suite, "fired", "pass_rate")
        if change is None:
            return None
        seen = self.seen[: began + rounds]
        seen = seen[max(sum(each.first_at < change.onset_at for each in seen) - LOOKBACK, 0) :]
        times = {"onset_at": change.onset_at, "fired_at": seen[-1].last_at}
        return find_likeliest_cause(Scene(metric="pass_rate", rounds=seen, source="canary", **times))


class History(list):
    def __deepcopy__(self, memo):
        return History(self)  # past rounds never change


def main(drops, deploys):
    counts, pairs = defaultdict(Counter), defaultdict(Counter)
    for number in range(drops):
        if number % DROPS_A_HISTORY == 0:
            team = Team([number, 9], deploys)
            team.run(HEALTHY, 3 * DAY)
        team.run(HEALTHY, 20)
        for index, size in enumerate(SIZES):
            for is_commit in (True, False):
                broken = fork(team, number, index, is_commit, reruns=number % 2 == 0)
                if is_commit:
                    broken.deploy()
                culprit = broken.version if is_commit else None
                why = broken.explain(DROPS[size][0])
                if why and why.suspect:
                    counts[size]["right" if why.suspect == culprit else "another" if is_commit else "innocent"] += 1
                elif why and why.cause == "commit":
                    pairs[size][bool(culprit) and culprit in why.headline] += 1
    named = ("Bad commits named", "Another named", "Named with no visible cause", "Named ones that are right")
    print_row("Drop", *named, "Pairs that hold the culprit")
    for size, it in counts.items():
        shares = (f"{it[kind]} of {drops}" for kind in ("right", "another", "innocent"))
        print_row(size, *shares, f"{it['right'] / it.total():.0%}", f"{pairs[size][True]} of {pairs[size].total()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--drops", type=int, default=500, help="of each size and kind; half of them with no re-runs")
    parser.add_argument("--deploys", type=float, default=4, help="harmless ones a day")
    main(**vars(parser.parse_args()))
