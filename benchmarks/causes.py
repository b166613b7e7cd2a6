"""Seeded, simulated incidents through the whole monitor: store, detector, re-runs, probes, anchors and cause.

    .venv/bin/python benchmarks/causes.py [--incidents 240] [--seed 0]

An agent has 30 canary cases every 15 minutes and 60 traffic runs a round in three segments, a judge with 50
anchors, and an hourly probe. Four harmless commits land a day and a harmless model change a month. Only the agent's
runs and the models' replies are simulated. Each incident branches off one healthy installation, which lives on for up
to an hour between two.
"""

import argparse
import json
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import cycle, product
from pathlib import Path
from uuid import uuid4

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from endpoints import QUANTIZED, Simulated

from coalmine.collectors.model_calls import ModelReply
from coalmine.core.grade import make_fail, make_pass
from coalmine.core.run import AgentRun
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.config import parse_config
from coalmine.monitor.judge.ask import hash_judge
from coalmine.monitor.judge.judge_drift import judge_anchors
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.providers.probes import check_probe
from coalmine.store.alerting import alerts
from coalmine.store.runs import runs

KINDS = {
    "bad commit": "commit",
    "named model change": "provider",
    "silent model change": "provider",
    "judge change": "judge",
    "outage": "outage",
    "traffic shift": "traffic",
}
DROPS = ("8 points", "3 points", "one case", "three cases")
ANSWERS = ("commit", "provider", "judge", "outage", "traffic", "unknown", "no alert")
RATES = [0.995] * 20 + [0.98] * 5 + [0.9, 0.85, 0.8, 0.6, 0.0]
MEAN = sum(RATES) / len(RATES)
TOPICS = [f"topic{first}{second}" for first, second in product("abcdefg", "abcde")]
SMALL_TALK = ["".join(letters) for letters in product("bdgklmprst", "aeiou", "bdgklmprst")]
ROUND, DAY = timedelta(minutes=15), 96
HISTORY, PATIENCE = 3 * DAY, 2 * DAY * ROUND
TRAFFIC, ANCHORS, TIMEOUTS, JUDGE_NOISE, PROBES_MISS = 60, 50, 0.002, 0.01, 0.1
CONFIG = {
    "agents": {"agent": {}},
    "judge": {"model": "judge", "anchors": "anchors.jsonl"},
    "probes": [{"model": "prod-model"}],
}


class World:
    def __init__(self, folder, seed, provider, tick=0, commit="0000000"):
        self.folder, self.seed, self.provider, self.tick, self.commit = folder, seed, provider, tick, commit
        self.random, self.now = random.Random(seed), self.start_of(tick)
        self.provider.random.bit_generator.advance(self.random.getrandbits(64))
        self.broken, self.harsh, self.failing = ([0.0] * len(RATES) for _ in range(3))  # shares of good runs lost
        self.extra_traffic = (0.0, [], 1.0)  # its share, its kinds and its pass rate
        self.monitor = Monitor(parse_config(CONFIG, folder), now=lambda: self.now, complete=self.complete)
        self.judge_version = hash_judge(self.monitor.config.judge)

    def branch(self, folder, seed):
        """A copy that lives on by itself."""
        self.monitor.store.close()
        return World(shutil.copytree(self.folder, folder), seed, replace(self.provider), self.tick, self.commit)

    def deploy(self):
        self.commit = f"{self.random.getrandbits(28):07x}"

    @staticmethod
    def start_of(tick):
        return datetime(2026, 1, 1, tzinfo=UTC) + tick * ROUND

    def complete(self, request):
        if request.model != "judge":
            return self.provider(request)
        outcome, case, item = re.search(r"(good|bad) answer (\d+) (\d+)", request.messages[0]["content"]).groups()
        # Anchors are judged by several threads, so each verdict has a generator of its own.
        self.asked[item] += 1
        noise = random.Random(f"{self.seed} {self.now} {item} {self.asked[item]}")
        verdict = self.verdict(outcome == "good", int(case), random.Random(f"{self.seed} {item}"), noise)
        return ModelReply(json.dumps({"reason": "simulated", "score": int(verdict)}))

    def verdict(self, good, case, item, noise):
        """A changed judge fails some good runs, always the same ones. Any judge errs now and then."""
        return (good and item.random() >= self.harsh[case]) != (noise.random() < JUDGE_NOISE)

    def request(self, case):
        """Eight words of noise and, four times in five, one that tells the kind of request."""
        return " ".join([*self.random.choices(SMALL_TALK, k=8), *[TOPICS[case]] * (self.random.random() < 0.8)])

    def run(self, source, round_id, case, rate, rerun=False, segment=None):
        draw, known = self.random.random, case < len(RATES)
        down = draw() < TIMEOUTS + (self.failing[case] if known else 0)
        good = draw() < rate * (1 - (self.broken[case] if known else 0))
        grades = {"truth": make_pass("simulated") if good else make_fail("simulated")}
        if source == "canary" and not down:
            judged = make_pass if self.verdict(good, case, self.random, self.random) else make_fail
            grades["judge"] = judged("simulated", self.judge_version)
        return AgentRun(
            TOPICS[case] if source == "canary" else None,
            id=uuid4().hex,
            agent="agent",
            source=source,
            round_id=round_id,
            rerun=rerun,
            segment=segment,
            started_at=self.now + (draw() * ROUND if source == "traffic" else timedelta()),
            input=self.request(case),
            status="timeout" if down else "ok",
            commit=self.commit,
            requested_model="prod-model",
            served_model=None if down else self.provider.served_model,
            system_fingerprint=None if down else f"fp_{self.tick // 30 + self.random.randrange(5)}",
            grades=grades,
        )

    def visit(self):
        """A shift brings its requests to every segment, so the segments' shares do not give it away."""
        (share, kinds, hard), usual = self.extra_traffic, self.random.randrange(len(RATES))
        case, rate = (self.random.choice(kinds), hard) if self.random.random() < share else (usual, RATES[usual])
        return self.run("traffic", str(self.tick), case, rate, segment=f"segment {usual // 10}")

    def store(self, batch, closes_at):
        with self.monitor.store.write() as tx:
            runs.add(tx, batch, lambda _: closes_at)

    def live(self, until=lambda: False):
        """One schedule interval, cut short if `until` holds after an assessment."""
        self.now, self.asked = self.start_of(self.tick), Counter()
        if self.random.random() < 4 / DAY:
            self.deploy()
        if self.random.random() < 1 / (30 * DAY):
            self.provider.served_model += "-b"
        if self.tick % 4 == 0:
            check_probe(self.monitor, self.monitor.config.probes[0])
        if self.tick % 24 == 0:
            judge_anchors(self.monitor, "agent")
        traffic = [self.visit() for _ in range(TRAFFIC)]
        cases, rerun = range(len(RATES)), 0
        while cases:
            self.now += timedelta(seconds=30)
            self.store([self.run("canary", f"{self.tick}.{rerun}", c, RATES[c], rerun > 0) for c in cases], self.now)
            cases, rerun = [TOPICS.index(task) for task in assess(self.monitor, "agent")], rerun + 1
            if until():
                return
        self.tick += 1
        self.store(traffic, self.start_of(self.tick))

    def strike(self, kind, drop):
        points = {"8 points": 0.08, "3 points": 0.03}.get(drop)
        lost = [points / MEAN if points else 0.0] * len(RATES)
        if drop == "one case":
            lost[self.random.randrange(20)] = 1.0
        elif drop == "three cases":
            for case in self.random.sample(range(20, 25), 3):
                lost[case] = 1 - 0.6 / 0.98
        if kind == "judge change":
            self.harsh = lost
        elif kind == "outage":
            self.failing = lost
        elif kind == "traffic shift":  # more of a hard kind of request, or new kinds
            new = {"one case": (1 / 30, [30], 0.0), "three cases": (3 / 30, [30, 31, 32], 0.6)}
            self.extra_traffic = new.get(drop) or (points / (MEAN - 0.6), [RATES.index(0.6)], 0.6)
        else:
            self.broken = lost
            if kind == "bad commit":
                self.deploy()
            self.provider.served_model += "-c" * (kind == "named model change")
            if kind == "named model change" or (kind == "silent model change" and self.random.random() >= PROBES_MISS):
                self.provider.change = QUANTIZED

    def incident(self, since):
        """The first incident on the agent's runs."""
        with self.monitor.store.read() as tx:
            found = reversed(alerts.list_incidents(tx, "agent", since=since))
        return next((it for it in found if it.explanation and it.fired_at >= since - ROUND), None)


def write_anchors(folder, draw):
    with (folder / "anchors.jsonl").open("w") as file:
        for item in range(ANCHORS):
            case = item * len(RATES) // ANCHORS
            good = draw.random() < RATES[case]
            answer = f"{'good' if good else 'bad'} answer {case} {item}"
            anchor = {"input": TOPICS[case], "final_answer": answer, "label": "pass" if good else "fail"}
            print(json.dumps(anchor), file=file)


def play(world, kind, drop):
    """The incident as it is first sent, or None, and the commit that ran at its onset."""
    world.strike(kind, drop)
    since, found = world.start_of(world.tick), []

    def look():
        if not found and (incident := world.incident(since)):
            found.append(incident)
        return found

    world.live(until=look)
    commit = world.commit
    while not found and world.start_of(world.tick) < since + PATIENCE:
        world.live(until=look)
    return next(iter(found), None), commit


def show(counts):
    print(f"| Planted | {' | '.join(ANSWERS)} |\n|---|{'--:|' * len(ANSWERS)}")
    for kind in KINDS:
        print(f"| {kind} | {' | '.join(str(counts[kind, answer]) for answer in ANSWERS)} |")
    total, right = counts.total(), sum(counts[pair] for pair in KINDS.items())
    wrong = total - right - sum(counts[kind, answer] for kind in KINDS for answer in ("unknown", "no alert"))
    print(f"\nRight: {right} of {total} ({right / total:.1%}). Wrong: {wrong} ({wrong / total:.1%}).")


def main(incidents, seed):
    counts, named, paged = Counter(), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        home, elsewhere = Path(scratch, "healthy"), Path(scratch, "incident")
        home.mkdir()
        write_anchors(home, random.Random(seed))
        healthy = World(home, seed, Simulated(seed=seed))
        for number, (drop, kind) in zip(range(incidents), cycle(product(DROPS, KINDS))):
            for _ in range(healthy.random.randint(1, 4) if number else HISTORY):
                healthy.live()
            world = healthy.branch(elsewhere, f"{seed} {number}")
            incident, commit = play(world, kind, drop)
            world.monitor.store.close()
            shutil.rmtree(elsewhere)
            answer = incident.cause if incident else "no alert"
            counts[kind, answer] += 1
            named += bool(incident and kind == "bad commit" and commit == incident.explanation.suspect)
            paged += bool(incident and kind == "judge change" and incident.severity == "page")
            note = incident.explanation if incident and answer != KINDS[kind] else ""
            print(f"{number}: {kind}, {drop}: {answer} {note}", file=sys.stderr)
    show(counts)
    print(f"Bad commits whose very commit is named: {named}. Judge changes that paged: {paged}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--incidents", type=int, default=240)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
