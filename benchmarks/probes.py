"""False notices and detection power of the probes, on a simulated endpoint.

    .venv/bin/python benchmarks/probes.py [quiet] [shares] [methods]

The endpoint adds noise to its logits, has two dissimilar replicas whose shares of the traffic swing from 20% to 80%
through the day, and rotates its fingerprints. Checks are hourly.
"""

import argparse
import sys
from datetime import UTC, datetime, timedelta
from math import sin, tau
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from endpoints import OTHER_MODEL, QUANTIZED, Simulated

from coalmine.collectors.probes.endpoint import Endpoint
from coalmine.collectors.probes.watch import Watch, check

START, DAY = datetime(2026, 1, 1, tzinfo=UTC), 24


class Probe:
    def __init__(self, **settings):
        self.provider, self.watch, self.hour, self.tokens = Simulated(**settings), Watch(), 0, 0

    def notices(self, hours):
        """The changes reported in so many scheduled checks."""
        found = 0
        for _ in range(hours):
            self.hour += 1
            self.provider.first_replica_share = 0.5 + 0.3 * sin(tau * self.hour / DAY)
            while True:
                endpoint = Endpoint(self.provider, "prod-model")
                self.watch, change = check(self.watch, endpoint, START + timedelta(hours=self.hour))
                self.tokens = endpoint.tokens
                found += change is not None
                if self.watch.settled:
                    break
        return found


def quiet():
    print("False notices, by logprobs, in 10 installations of 1,000 checks each")
    for noise in (0.1, 0.3):
        print(f"  noise {noise}: {sum(Probe(seed=seed, noise=noise).notices(1000) for seed in range(10))} in 10,000")


def shares(trials=40):
    print(f"Swaps of a share of the requests that are reported within a day, of {trials} (noise 0.1)")
    caught = {}
    for seed in range(trials):
        probe = Probe(seed=100 + seed)
        probe.notices(DAY)
        learned = probe.watch
        for name, size in (("another model", OTHER_MODEL), ("quantized", QUANTIZED)):
            for share in (0.05, 0.1, 0.15, 0.2, 0.3, 1.0):
                probe.watch, probe.provider.change, probe.provider.swapped_share = learned, size, share
                caught.setdefault(name, {}).setdefault(share, []).append(any(probe.notices(1) for _ in range(DAY)))
    for name, results in caught.items():
        print(f"  {name}: " + ", ".join(f"{share:.0%}: {sum(hits)}" for share, hits in results.items()))


def methods(installations=20, hours=50):
    print(f"Without logprobs: false notices in {installations * hours:,} checks, and swaps reported at the next check")
    other_model = {"change": OTHER_MODEL}
    endpoints = {
        "noisy, two replicas": ({}, other_model),
        "noisy, one replica": ({"replicas_apart": 0}, other_model),
        "deterministic": ({"noise": 0, "replicas_apart": 0}, other_model),
        "reasoning, then half as much": ({"reasoning_tokens": 300}, {"reasoning_tokens": 150}),
    }
    for name, (settings, swap) in endpoints.items():
        false = caught = 0
        for seed in range(installations):
            probe = Probe(seed=200 + seed, logprobs=False, **settings)
            false += probe.notices(hours)
            method, tokens = probe.watch.plan.method, probe.tokens
            vars(probe.provider).update(swap)
            caught += probe.notices(1)
        print(f"  {name}: {method}, {tokens:,} tokens a check; {false} false; {caught} of {installations} caught")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quiet, shares, methods)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    for part in parser.parse_args().parts or parts:
        parts[part]()
