"""False pages of the product's own alerting, on simulated agents that are healthy.

    python benchmarks/drift_healthy.py [DATA] [--years 2] [--installations 12] [--only NAME]

Every figure is a seeded count. DATA is the public data's folder, for τ-bench's trials and providers' latencies.
"""

import argparse
import gzip
import json
import sys
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np

from coalmine.alerts.round_values import RoundValues

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
from simulated_agent import DAY, PASS_RATES, START, TICK, WEEK, YEAR, Installation, Suite
from simulated_traffic import HABITS, serve

HEALTHY = Suite()
LONGEST_GAP = 8 * 3600  # in the recorded latencies; a longer one is cut out


def wave(agent):
    return np.sin(2 * np.pi * (agent.ticks / DAY + agent.phase))


def blips(agent):
    """One tick in a hundred, with its re-runs, loses 10% to 100% of its passes: to errors, or to wrong answers."""
    if agent.rng.random() >= 0.01:
        return HEALTHY
    lost = agent.rng.uniform(0.1, 1)
    return Suite(PASS_RATES * (1 - lost), errors=lost if agent.rng.random() < 0.5 else HEALTHY.errors)


def wander(agent):
    """The log odds of all cases drift together: AR(1) with a deviation of 0.15 and a coefficient of 0.99."""
    agent.offset = 0.99 * getattr(agent, "offset", 0) + 0.15 * np.sqrt(1 - 0.99**2) * agent.rng.standard_normal()
    return Suite(PASS_RATES / (PASS_RATES + np.exp(agent.offset) * (1 - PASS_RATES)))


def daily_edits(agent):
    if agent.ticks % DAY == 0:
        case = agent.rng.integers(30)
        agent.hashes[f"case-{case}"] = str(agent.ticks)
        agent.suite = getattr(agent, "suite", HEALTHY).with_cases(case, agent.rng.choice(PASS_RATES))
    return agent.suite


def with_traffic(segmented):
    """400 to 1,600 runs a round by the time of day, which also moves latency by 20% and the mix of three segments."""

    def scenario(agent):
        now = wave(agent)
        counts = agent.rng.poisson((1000 + 600 * now) * np.array([0.5 + 0.15 * now, 0.3, 0.2 - 0.15 * now]))
        values = Suite(np.array([0.97, 0.9, 0.7]), latency=1 + 0.2 * now).draw(agent.rng, np.arange(3).repeat(counts))
        keys = [key for name, count in zip("abc", counts, strict=True) for key in [name * segmented] * count]
        values["judge"][agent.rng.random(len(keys)) >= 0.1] = np.nan
        for stream in ("traffic", "verdicts"):
            agent.observe(stream, RoundValues(START + agent.ticks * TICK, keys, values))
        return HEALTHY

    return scenario


def read_taubench(data):
    """Drawing one of a task's four trials is a draw at its rate among them."""
    trials = defaultdict(list)
    for line in (data / "agent_runs" / "taubench_airline_grades.jsonl").read_text().splitlines():
        trials[json.loads(line)["task_id"]].append(json.loads(line)["outcome_ok"])
    return Suite(np.array([np.mean(each) for each in trials.values()]), timeouts=0)


def read_latencies(data):
    """Each hosted model's latency at every tick. A recorded value holds until the next."""
    recorded = defaultdict(list)
    with gzip.open(data / "history" / "provider_latency.jsonl.gz", "rt") as lines:
        for each in map(json.loads, lines):
            recorded[each["model"]].append((datetime.fromisoformat(each["at"]).timestamp(), each["seconds"]))
    for times, seconds in (np.transpose(sorted(each)) for each in recorded.values()):
        held = np.diff(times).clip(max=LONGEST_GAP) / TICK.total_seconds()
        yield seconds[:-1].repeat(held.round().astype(int))


def list_canary_scenarios(data):
    scenarios = {
        "plain": lambda agent: HEALTHY,
        "blips": blips,
        "20% missing": lambda agent: Suite(missing=0.2),
        "daily case edits": daily_edits,
        "latency ±20% daily": lambda agent: Suite(latency=1 + 0.2 * wave(agent)),
        "wander": wander,
    }
    if data:
        taubench = read_taubench(data)
        scenarios["τ-bench resampled"] = lambda agent: taubench
    return scenarios | {"with traffic": with_traffic(True), "with traffic, no segments": with_traffic(False)}


def live(name, scenario, number, ticks):
    streams = ("canary", "traffic", "verdicts") if "with traffic" in name else ("canary",)
    agent = Installation([number, ticks, *name.encode()], streams)
    agent.phase = agent.rng.random()
    for _ in range(ticks):
        agent.tick(scenario(agent))
    return agent


def live_on_traffic(name, habit, number, ticks):
    """The installation begins at any time of the week."""
    agent = Installation([number, ticks, *name.encode()], ["traffic"])
    agent.ticks = int(agent.rng.integers(WEEK))
    serve(agent, habit, ticks)
    return agent


def live_with_latency(latencies, number):
    levels = iter(latencies)
    return live("latency", lambda agent: Suite(latency=next(levels)), number, len(latencies))


def count_alerts(agents, *kinds):
    """Alerts that fire in one round are one."""
    return sum(len({rounds for rounds, change in agent.changes if change.kind in kinds}) for agent in agents)


def report(name, old, years, new):
    scheduled = sum(it.ticks * len(it.watches["canary"].dump_state().suite) for it in old if "canary" in it.watches)
    extra = f"{sum(agent.calls for agent in old) / scheduled - 1:.1%}" if scheduled else ""
    early = f"{sum(count_alerts([agent], 'fired') > 0 for agent in new)} of {len(new)}"
    pages, notices = count_alerts(old, "fired", "worsened"), count_alerts(old, "improved", "shifted")
    print_row(name, f"{years:.2g}", pages, notices, extra, early)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(data, years, installations, only):
    print_row("Healthy agent", "Years", "False pages", "Notices", "Extra calls", "Paged in the first two weeks")
    plans = [(name, live, each) for name, each in list_canary_scenarios(data).items()]
    plans += [(f"traffic: {name}", live_on_traffic, each) for name, each in HABITS.items()]
    for name, run, scenario in plans:
        if only in name:
            fewer = 3 if "traffic" in name else 1  # these take several times as long
            old = [run(name, scenario, number, YEAR) for number in range(-(-years // fewer))]
            new = [run(name, scenario, number, 2 * WEEK) for number in range(installations // fewer)]
            report(name, old, len(old), new)
    if data and only in "providers' latency":
        series = list(read_latencies(data))
        old = [live_with_latency(each, number) for number, each in enumerate(series * years)]
        starts = [(each, start) for each in series for start in range(0, len(each) - 2 * WEEK, 2 * WEEK)]
        new = [live_with_latency(each[start : start + 2 * WEEK], start) for each, start in starts]
        report("providers' latency", old, years * sum(map(len, series)) / YEAR, new)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument(
        "--years", type=int, default=2, help="of each scenario; a third of it with traffic, and at least one"
    )
    parser.add_argument("--installations", type=int, default=12, help="new ones; a third of them with traffic")
    parser.add_argument("--only", default="", help="the scenarios whose name holds this")
    main(**vars(parser.parse_args()))
