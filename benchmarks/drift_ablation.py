"""What each mechanism of the detector earns: one simulated trial, with it and without it.

    python benchmarks/drift_ablation.py [--seeds 10] [--only NAME]

A mechanism is switched off by replacing one of its constants or functions. Every figure is a seeded count.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from itertools import product
from unittest.mock import patch

import numpy as np
from drift import DROPS, fork
from drift_healthy import HEALTHY, blips, count_alerts, print_row
from simulated_agent import DAY, PASS_RATES, WEEK, Installation, Suite
from simulated_traffic import HABITS, USUAL, Crowd, serve, steadily

from coalmine.alerts import parties, watch
from coalmine.alerts.drift import (
    bank,
    baseline,
    conclusions,
    detector,
    gauges,
    learning,
    margins,
    recovery,
    rhythm,
    variation,
)
from coalmine.monitor.config import AgentConfig

FORKS = 8  # simulations of a drop that share one healthy history
LONGEST = 3 * DAY  # a drop that has not paged by then counts as this late


def time_drop(changed, healthy=HEALTHY, history=3 * DAY, metric="pass_rate", **settings):
    """Return a trial of the mean number of scheduled rounds until a drop pages. `changed` may depend on the tick."""

    def wait(agent):
        for ticks in range(1, LONGEST):
            if "fired" in (change.kind for change in agent.run(changed(ticks) if callable(changed) else changed, 1)):
                return ticks
        return LONGEST

    def try_once(seed):
        agent = Installation([seed, 10], **{"protect": [metric]} | settings)
        agent.run(healthy, history)
        return np.mean([wait(fork(agent, seed, number)) for number in range(FORKS)])

    return lambda seeds: f"{np.mean([try_once(seed) for seed in range(seeds)]):.1f} rounds"


def time_traffic(*crowds, metric):
    """Return the same for traffic that becomes these crowds after eight days."""

    def try_once(seed):
        agent = Installation([seed, 11], ["traffic"], protect=[metric], behaviour=False)
        serve(agent, steadily(USUAL), 8 * DAY)
        return next((ticks for ticks in range(1, LONGEST) if serve(agent, steadily(*crowds), 1)), LONGEST)

    return lambda seeds: f"{np.mean([try_once(seed) for seed in range(seeds)]):.1f} rounds"


def count_pages(scenario, ticks, lives=1, metric="pass_rate"):
    """Return a trial of the false pages of new installations whose canaries are `scenario(agent)`."""

    def live(seed):
        agent = Installation([seed, 12], protect=[metric] if metric else ["pass_rate", "cost"])
        for _ in range(ticks):
            agent.tick(scenario(agent))
        return agent

    return lambda seeds: f"{count_alerts(map(live, range(seeds * lives)), 'fired')} false pages"


def count_flapping_pages(seeds):
    """Return the pages for one fault that lasts two days, in which every fourth round fails."""
    agents = [Installation([seed, 16], protect=["pass_rate"]) for seed in range(seeds)]
    for agent, tick in product(agents, range(4 * DAY)):
        agent.tick(DOWN if tick >= 2 * DAY and tick % 4 == 0 else HEALTHY)
    return f"{count_alerts(agents, 'fired', 'worsened') / seeds:.1f} pages"


def count_traffic_pages(habit, weeks, *metrics):
    def live(seed):
        agent = Installation([seed, 13], ["traffic"], protect=metrics, behaviour=False)
        serve(agent, HABITS.get(habit, habit), weeks * WEEK)
        return agent

    return lambda seeds: f"{count_alerts(map(live, range(seeds // 2)), 'fired')} false pages"


def time_drop_with_commit(changed, history):
    """Return a trial like `time_drop`, for new installations whose first commit brings the drop."""

    def try_once(seed):
        agent = Installation([seed, 14], protect=["pass_rate"], reruns=False)
        agent.run(HEALTHY, history)
        agent.version = "second"
        return min(agent.until(changed, "fired", ticks=LONGEST)[0], LONGEST)

    return lambda seeds: f"{np.mean([try_once(seed) for seed in range(seeds * FORKS)]):.1f} rounds"


def measure_suspicion(seeds):
    """Return the share of rounds in which a healthy agent with 20 tools is under suspicion, in its second week."""
    habit, suspicious = steadily(*(Crowd(300, tool=f"tool-{number}") for number in range(20))), []
    for seed in range(seeds // 2):
        agent = Installation([seed, 15], ["traffic"], behaviour=False)
        for _ in range(2 * WEEK):
            serve(agent, habit, 1)
            suspicious += [bool(agent.watches["traffic"].detector.suspicious)] * (agent.ticks > WEEK)
    return f"{np.mean(suspicious):.1%} of rounds"


def wander_widely(agent):
    """The log odds of all cases drift together, with a deviation of 0.4, over about half a day."""
    agent.offset = 0.98 * getattr(agent, "offset", 0) + 0.4 * np.sqrt(1 - 0.98**2) * agent.rng.standard_normal()
    return Suite(np.full(30, 1 / (1 + np.exp(agent.offset - 1))))


def have_slow_spells(agent):
    """Latency swings through the day, and is three times as high for four hours in every four days."""
    return Suite(latency=np.exp(0.3 * np.sin(agent.ticks / 15)) * (3 if agent.ticks % (4 * DAY) >= 4 * DAY - 16 else 1))


def have_long_bad_sessions(tick):
    """Short sessions seldom fail. Every ten days, one without an id lasts three rounds and fails 60% of its runs."""
    bad = Crowd(8 * DAY, 0.6, follows_the_day=False)
    return [Crowd(fails=0.02, turns=5), *[bad] * (tick % (10 * DAY) >= 10 * DAY - 3)]


def deploy_early(agent):
    agent.version = "second" if agent.ticks >= 6 else "first"
    return HEALTHY


def break_cheaply(agent):
    """For a day, half of the runs fail, and cost is halved. The true page for that is not counted."""
    agent.changes = [each for each in agent.changes if each[1].metric == "cost"]
    is_broken = DAY <= agent.ticks < 2 * DAY
    agent.version = f"version {(agent.ticks >= DAY) + (agent.ticks >= 2 * DAY)}"
    return Suite(PASS_RATES / 2, cost=0.5) if is_broken else HEALTHY


def drop_bets(*names):
    """Return the changes that give these bets' weight to the others."""
    kept = np.array([weight * (name not in names) for name, weight in bank.WEIGHTS.items()])
    return [(bank, "_WEIGHTS", (kept * (1 - bank.SOLO_WEIGHT) / kept.sum()).reshape(-1, 1, 1, 1))]


def keep_own_means(count, own_mean, dispersion):
    return (count * own_mean + baseline.PRIOR) / (count + baseline.PRIOR), 0 * own_mean


def keep_own_clumping(memory, panel, is_traffic):
    return memory.variation.estimate_clumping(has_long_tail=~panel.is_amount)


STEADY, FLAKY = Suite(np.full(80, 0.995)), Suite(np.linspace(0.3, 0.95, 30))
FORTY, DOWN = Suite(np.full(40, 0.99)), Suite(0 * PASS_RATES)

# The mechanism, the changes that switch it off, the trial in words, and the trial.
ROWS = [
    (
        "Careful bets",
        drop_bets("careful 0.03", "careful 0.08", "careful 0.2"),
        "3 points",
        time_drop(DROPS["3 points"][0]),
    ),
    ("Bets on odds", drop_bets("odds 0.5", "odds 1.5"), "3 points, by odds", time_drop(DROPS["3 points, by odds"][0])),
    ("The bold bet", drop_bets("bold"), "40 points on flaky cases", time_drop(FLAKY.thinned(0.4), FLAKY)),
    (
        "The bet on flapping",
        drop_bets("flapping"),
        "One round in four fails",
        time_drop(lambda tick: DOWN if tick % 4 == 1 else HEALTHY),
    ),
    (
        "Waiting for calm after flapping",
        [(recovery, "CALM_SECONDS", 1)],
        "That goes on for two days",
        count_flapping_pages,
    ),
    (
        "Bets on one case",
        [(bank, "SOLO_WEIGHT", 1e-9), *drop_bets("following")],
        "One case",
        time_drop(DROPS["one case"][0]),
    ),
    ("The following bet", drop_bets("following"), "Three cases", time_drop(DROPS["three cases"][0])),
    (
        "Pooled baselines",
        [(baseline, "_pool", keep_own_means)],
        "3 points on 80 steady cases, after 10 rounds",
        time_drop(STEADY.thinned(0.03), STEADY, 10),
    ),
    (
        "Holding back a streak",
        [(learning, "STREAK", np.inf)],
        "One case of 40, after 25 rounds",
        time_drop(FORTY.with_cases(0, 0), FORTY, 25),
    ),
    (
        "Holding back while evidence rises",
        [(learning, "FIRST_DOUBT", np.inf)],
        "8 points, after 10 rounds",
        time_drop(DROPS["8 points"][0], history=10),
    ),
    (
        "Holding back sooner after a rare change",
        [(learning, "AGE_AFTER_NEWS", 1.0)],
        "8 points with the first commit, after 6 rounds",
        time_drop_with_commit(DROPS["8 points"][0], 6),
    ),
    (
        "The price of that",
        [(learning, "AGE_AFTER_NEWS", 1.0)],
        "The first day of 200 installations, with a harmless commit after 6 rounds",
        count_pages(deploy_early, DAY, lives=20),
    ),
    (
        "Magnifying steady amounts",
        [(baseline, "MOST_ZOOM", 1.0)],
        "A steady cost rises by 30%",
        time_drop(Suite(cost=1.3, cost_spread=0.1), Suite(cost_spread=0.1), metric="cost"),
    ),
    (
        "The mean cost",
        [(gauges, "LONGEST_TAIL", 1e9)],
        "5% of traffic costs 21 times as much",
        time_traffic(replace(USUAL, a_day=570), Crowd(30, cost=21), metric="cost"),
    ),
    (
        "Comparing live versions",
        [(watch.Watch, "_check_rollouts", lambda *_: [])],
        "A version that fails 20% gets a quarter of traffic",
        time_traffic(replace(USUAL, a_day=450), Crowd(150, 0.2, version="second"), metric="pass_rate"),
    ),
    ("Re-runs", [(watch, "MOST_RERUNS", 0)], "3 points", time_drop(DROPS["3 points"][0])),
    (
        "Early re-runs for one case",
        [(detector, "SOLO_BOOST", 1.0)],
        "One case",
        time_drop(DROPS["one case"][0], protect=AgentConfig().protect),
    ),
    (
        "Sharing out suspicion",
        [(gauges, "compare_shares", lambda shares, pages: 1 + 0 * shares)],
        "A healthy agent with 20 tools is suspect",
        measure_suspicion,
    ),
    (
        "Doubt about the baseline",
        [(baseline, "DOUBT", 0.0), (baseline, "FEWEST_BAD", 1e-9)],
        "The first day of 100 installations",
        count_pages(lambda _: HEALTHY, DAY, lives=10),
    ),
    (
        "Doubt about one case",
        [(baseline, "OWN_DOUBT", 0.0)],
        "The first day of 100 installations with three very flaky cases",
        count_pages(lambda _: Suite(np.array([0.999] * 27 + [0.6, 0.5, 0.4])), DAY, lives=10),
    ),
    ("Forgiving a blip", [(bank, "BLIP_RATE", 1e-30)], "Blips, for a week", count_pages(blips, WEEK)),
    (
        "Swing",
        [(margins, "SWINGS", 0.0)],
        "Flaky cases wander together, for two weeks",
        count_pages(wander_widely, 2 * WEEK),
    ),
    (
        "Patience with latency",
        [(margins, "SPELL_FROM_SWING", np.inf)],
        "Slow spells, for two weeks",
        count_pages(have_slow_spells, 2 * WEEK, metric="latency"),
    ),
    (
        "Ignoring a broken agent's cost",
        [(learning, "find_misleading", lambda _, panel: panel.pages & False)],
        "A fault that halves the cost is repaired",
        count_pages(break_cheaply, 3 * DAY, metric=None),
    ),
    (
        "Clumping",
        [(variation.Variation, "estimate_clumping", lambda self, has_long_tail: 1 + 0 * self.rounds)],
        "Sessions, for four weeks",
        count_traffic_pages("sessions", 4, "pass_rate"),
    ),
    (
        "Taking clumping from cost",
        [(margins, "find_clumping", keep_own_clumping)],
        "Every ten days a long session goes badly, for four weeks",
        count_traffic_pages(have_long_bad_sessions, 4, "pass_rate", "cost"),
    ),
    (
        "One user counts for little",
        [(parties.Parties, "weigh", lambda _, each: np.ones(len(each)))],
        "An angry user, for two weeks",
        count_traffic_pages("an angry user", 2, "pass_rate"),
    ),
    (
        "Traffic's rhythm",
        [(rhythm, "SURE", np.inf)],
        "A nightly batch, for three weeks",
        count_traffic_pages("a nightly batch", 3, "pass_rate", "cost"),
    ),
    (
        "Leeway in traffic's first week",
        [(margins, "UNSEEN_LEEWAY", ((rhythm.WEEK, 0.0),))],
        "Heavy weekends, for two weeks",
        count_traffic_pages("heavy weekends", 2, "cost"),
    ),
    (
        "Waiting before an improvement is adopted",
        [(conclusions, "LONGEST_HOLIDAY", timedelta(0))],
        "A holiday in four weeks",
        count_traffic_pages("holidays", 4, "pass_rate", "cost"),
    ),
]


def main(seeds, only):
    print_row("Mechanism", "Trial", "With it", "Without it")
    for mechanism, changes, words, trial in ROWS:
        if only in mechanism:
            with ExitStack() as stack, np.errstate(invalid="ignore"):
                for change in changes:
                    stack.enter_context(patch.object(*change))
                without = trial(seeds)
            print_row(mechanism, words, trial(seeds), without)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10, help="half as many for false pages on traffic")
    parser.add_argument("--only", default="", help="the mechanisms whose name holds this")
    main(**vars(parser.parse_args()))
