"""Cases, segments, tools and versions come and go. None of that may hide a drop, or hold an alert open."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from simulated_agent import DAY, START, TICK, WEEK, Installation, Suite
from simulated_traffic import USUAL, Crowd, has_a_nightly_batch, serve, steadily

from coalmine.alerts import tools
from coalmine.alerts.round_values import RoundValues

HEALTHY = Suite()


def show(agent, stream, keys, passed, **more):
    """Show the agent one round, and return the decision."""
    agent.ticks += 1
    return agent.observe(stream, RoundValues(START + agent.ticks * TICK, keys, {"pass_rate": passed * 1.0}, **more))


def list_pages(changes):
    return [change.kind for change in changes if change.kind != "shifted"]


@pytest.mark.parametrize("seed", range(4))
def test_one_case_that_was_not_edited_does_not_hide_a_drop_in_the_rest(seed):
    agent = Installation(seed, protect=["pass_rate"])
    agent.hashes = {f"case-{number}": "old" for number in range(30)}
    agent.run(HEALTHY, 60)
    agent.hashes = dict.fromkeys(agent.hashes, "new") | {"case-0": "old"}
    agent.run(HEALTHY, 4)
    assert agent.until(HEALTHY.thinned(0.2), "fired", ticks=10)[1] is not None


def test_cases_that_have_left_do_not_vouch_for_new_ones():
    agent = Installation(0, protect=["pass_rate"])
    agent.run(HEALTHY, 30)
    show(agent, "canary", ["new", "newer"], np.ones(2))
    assert agent.watches["canary"].detector.count_results_to_learn("pass_rate") == 19


def test_a_level_that_was_better_than_its_fall_when_it_was_accepted_becomes_the_baseline():
    agent, present = Installation(0, protect=["pass_rate"]), HEALTHY.thinned(0.12)
    for suite in (HEALTHY, HEALTHY.thinned(0.5), present):
        agent.run(suite, 60)
    agent.watches["canary"].accept("drift", "pass_rate")
    agent.run(present, 60)
    assert agent.watches["canary"].detector.get_baseline("pass_rate") == pytest.approx(0.81, abs=0.03)


@dataclass(frozen=True)
class Priced(Suite):
    prices: np.ndarray = field(default_factory=lambda: np.ones(30))

    def draw(self, rng, cases):
        return super().draw(rng, cases) | {"cost": self.prices[cases] * rng.lognormal(0, 0.2, len(cases))}


def test_cases_that_get_dearer_one_after_the_other_add_up_to_a_page():
    agent = Installation(0, protect=["cost"])
    agent.run(Priced(), DAY)
    steps = [list_pages(agent.run(Priced(prices=np.where(np.arange(30) < n, 4, 1)), 40)) for n in range(1, 5)]
    assert steps == [[], [], ["fired"], []]  # each adds a tenth of the first bill, and `min_change` is a fifth


def test_a_tool_that_has_always_failed_is_not_suspicious_for_ever():
    agent = Installation(0, protect=["tool_errors"], behaviour=False)
    reruns = [show(agent, "canary", ["a"], np.ones(1), outlines=[{"tool_errors.x": 1}]).rerun for _ in range(300)]
    assert (any(reruns), agent.watches["canary"].detector.suspicious) == (False, set())


def test_an_alert_stays_open_while_its_broken_segment_is_absent():
    agent = Installation(0, ["traffic"], protect=["pass_rate"])
    for tick in range(10 * DAY):
        office = 20 * (36 <= tick % DAY < 68)
        rates = np.array([0.95] * 300 + [0.95 * (tick < 8 * DAY)] * office)
        show(agent, "traffic", ["chat"] * 300 + ["office"] * office, agent.rng.random(len(rates)) < rates)
    assert list_pages(change for _, change in agent.changes) == ["fired"]


def test_the_alert_of_a_tool_that_was_removed_ends(monkeypatch):
    monkeypatch.setattr(tools, "GONE_AFTER", 20)
    agent = Installation(0, protect=["tool_errors"], behaviour=False)
    for outline in [{"tool_errors.x": 0}] * 30 + [{"tool_errors.x": 1}] * 10 + [{}] * 19:
        decision = show(agent, "canary", ["a", "b"], np.ones(2), outlines=[outline] * 2)
    assert [trouble.metric for trouble in decision.firing] == ["tool_errors.x"]
    assert show(agent, "canary", ["a", "b"], np.ones(2), outlines=[{}] * 2).firing == {}


@pytest.mark.parametrize(("fails", "rules"), [(0.05, []), (0.25, ["rollout"])])
def test_a_version_that_gets_all_traffic_is_held_to_the_level_of_the_older_ones(fails, rules):
    agent, new = Installation(0, ["traffic"], protect=["pass_rate"]), Crowd(1000, 0.25, version="second")
    serve(agent, steadily(Crowd(3000)), 4)
    assert [change.rule for change in serve(agent, steadily(Crowd(3000), new), DAY)] == ["rollout"]
    serve(agent, steadily(replace(new, fails=fails)), 2 * DAY)
    firing = show(agent, "traffic", [""], np.ones(1)).firing
    assert [trouble.rule for trouble in firing if trouble.rule == "rollout"] == rules


def test_a_trial_round_long_ago_does_not_use_up_the_time_to_see_traffics_rhythm():
    agent = Installation(0, ["traffic"])
    serve(agent, steadily(replace(USUAL, follows_the_day=False)), 1)
    agent.ticks = 2 * WEEK + 40
    assert list_pages(serve(agent, has_a_nightly_batch, 3 * DAY)) == []
