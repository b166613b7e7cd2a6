from datetime import timedelta

import pytest
from budgeted_agent import AGENT, World, list_cases, list_pages
from rough_plans import plan_roughly

from coalmine.core.errors import InputError
from coalmine.monitor.alerting.stale import check_staleness
from coalmine.monitor.canaries.gate import run_gate, save_baseline
from coalmine.monitor.canaries.plan import make_plan, read_summary, refresh_summary, summarise
from coalmine.monitor.canaries.round import run_round
from coalmine.monitor.views.gauges import GaugeReader
from coalmine.monitor.views.status import read_status
from coalmine.store.sums import trends


@pytest.fixture
def site(make_monitor, clock):
    def make(rates, history=20, keys=None, **settings):
        world = World(clock, rates)
        agents = {"travel": AGENT | {"canary_budget_usd": 10} | settings}
        monitor = make_monitor({"golden.yaml": list_cases(len(rates))}, world, agents=agents, **keys or {})
        world.import_history(monitor, history)
        return monitor, world

    return make


def test_charts_metrics_status_and_floors_are_not_biased_by_the_chosen_cases(site, database, clock):
    monitor, world = site([1.0] * 4 + [0.0] * 4, keys={"database": database}, floors={"pass_rate": 0.4})
    start = clock()
    world.serve(monitor, 36)
    assert sum(number < 4 for _, number, _ in world.calls) > 2 / 3 * len(world.calls)
    with monitor.store.read() as tx:
        charted = trends.sum_all(tx, trends.Scope("travel", "canary", start))
    gauges = GaugeReader(monitor).read()
    counted = gauges.get_counts("runs")
    assert abs(2 * charted.passes - charted.decided) <= 4
    assert counted["travel", "canary", "ok"] == charted.decided
    assert gauges.rounds[0].totals.estimate("pass_rate").value == 0.5
    assert len(gauges.case_scores) == 8
    [agent] = read_status(monitor).agents
    assert (agent.state, agent.sources[0].metrics[0].last, agent.sources[0].metrics[0].n) == ("healthy", 0.5, 8)
    assert list_pages(monitor) == []


def test_an_outage_pages_at_the_second_tick_and_resolves(site):
    monitor, world = site([1.0] * 20)
    world.serve(monitor, 2)
    world.is_down = True
    world.serve(monitor, 1)
    assert list_pages(monitor) == []
    world.serve(monitor, 1)
    assert [page.lead.rule for page in list_pages(monitor)] == ["outage"]
    world.is_down = False
    world.serve(monitor, 4)
    assert [page.state for page in list_pages(monitor)] == ["resolved"]


def test_a_case_that_breaks_is_found_by_bursts_though_it_seldom_has_its_turn(site):
    monitor, world = site([1.0] * 20)
    world.rates[5] = 0
    world.serve(monitor, 96, until=lambda: list_pages(monitor))
    assert list_pages(monitor)[0].lead.cases == ("case-5",)


def test_a_floor_goes_by_whole_cycles(site):
    monitor, world = site([1.0] * 2 + [0.0] * 2, history=0, floors={"pass_rate": 0.9})
    world.serve(monitor, 20, until=lambda: list_pages(monitor))
    assert [(page.lead.rule, page.lead.n >= 8) for page in list_pages(monitor)] == [("floor", True)]


def test_a_changed_model_has_every_case_run_once(site):
    monitor, world = site([1.0] * 30)
    world.serve(monitor, 4)
    world.served_model, world.calls = "simulated-2", []
    world.serve(monitor, 10)
    assert {number for _, number, _ in world.calls} == set(range(30))
    assert len(world.calls) < 30 + 10 * 2


def test_runs_that_cost_more_than_expected_are_paid_back_and_saving_up_is_not_stale(site, clock):
    monitor, world = site([1.0] * 10)
    world.usd = 1.0
    for _ in range(24):
        world.serve(monitor, 1)
        assert read_status(monitor).agents[0].state == "healthy"
    assert sum(usd for *_, usd in world.calls) <= 4
    clock.advance(hours=2)
    assert read_status(monitor).agents[0].state == "stale"


def test_a_slow_conversation_is_not_stale(make_monitor, clock):
    world, cases = World(clock, [1.0]), [list_cases(1)[0] | {"next_turns": ["Book 0"] * 5}]
    agents = {"travel": AGENT | {"schedule": "1m", "timeout": "2m"}}
    monitor = make_monitor({"golden.yaml": cases}, world, agents=agents)
    run_round(monitor, "travel")
    minutes = 0
    while not list_pages(monitor) and minutes < 20:
        clock.advance(minutes=1)
        check_staleness(monitor)
        minutes += 1
    assert 12 < minutes < 17


def test_rounds_that_outlast_their_schedule_do_not_pile_up(make_monitor, clock):
    world = World(clock, [1.0] * 2)

    def take_half_an_hour(request):
        clock.advance(minutes=30)
        return world(request)

    monitor = make_monitor({"golden.yaml": list_cases(2)}, take_half_an_hour, agents={"travel": AGENT})
    world.serve(monitor, 3)
    assert len(world.calls) == 6


def test_monitoring_never_starves_the_gate_and_advice_names_its_price(site):
    monitor, _ = site([1.0] * 10, history=2, keys={"daily_budget_usd": 0.5})
    assert "would cost about $9.00" in read_status(monitor).agents[0].note
    run_round(monitor, "travel")
    assert run_gate(monitor, "travel").result == "pass"
    assert run_gate(monitor, "travel").result == "unmeasured"  # its own runs still have a limit


def test_a_gate_baseline_that_fits_no_case_is_refused_before_any_run(site, tmp_path):
    monitor, world = site([1.0] * 2)
    save_baseline(monitor, "travel", tmp_path / "baseline.json", 5)
    (tmp_path / "golden.yaml").write_text("[{task_id: other, input: Book 1, success_contains: other}]")
    world.calls.clear()
    with pytest.raises(InputError, match="fits none of the cases"):
        run_gate(monitor, "travel", baseline_file=tmp_path / "baseline.json")
    assert world.calls == []


def test_more_money_buys_an_earlier_page_and_the_summary_is_kept(site, clock):
    monitor, _ = site([1.0] * 19 + [0.0])
    harms = ("outage", "8_points")
    plan, richer = (make_plan(monitor, "travel", usd, harms, effort=0.2) for usd in (None, 100))
    assert (plan.usd_per_day, plan.untelling) == (10, ["case-19"])
    assert plan.hours_to_page["outage"] <= 0.5
    assert richer.hours_to_page["8_points"] < plan.hours_to_page["8_points"] < 12
    assert read_status(monitor).agents[0].plan == plan.summary
    clock.time += timedelta(days=3)
    assert read_summary(monitor, "travel") is None


def test_there_is_no_plan_without_runs(site):
    monitor, _ = site([1.0] * 3, history=0)
    assert make_plan(monitor, "travel").hours_to_page is None


def test_a_line_from_the_first_round_says_that_it_is_rough_and_does_not_outlive_the_learning(make_monitor, clock):
    world = World(clock, [1.0] * 4)
    monitor = make_monitor({"golden.yaml": list_cases(4)}, world, agents={"travel": AGENT})
    run_round(monitor, "travel")
    with plan_roughly():
        assert "rough guess" in summarise(monitor, "travel")
        world.import_history(monitor, 25)
        assert "rough guess" not in summarise(monitor, "travel")


def test_the_lines_of_plans_are_worked_out_one_agent_at_a_time(make_monitor, clock):
    world, names = World(clock, [0.95] * 4), ["new", "travel", "shop"]
    settings = AGENT | {"rules": {"forbid_tools": "refund"}, "schedule": "0 */6 * * *"}  # they must pickle
    monitor = make_monitor({"golden.yaml": list_cases(4)}, world, agents=dict.fromkeys(names, settings))
    for agent in names[1:]:
        run_round(monitor, agent, "first")
    known = []
    with plan_roughly():
        for _ in range(2):
            refresh_summary(monitor)
            known.append(sum(read_summary(monitor, agent) is not None for agent in names))
    assert known == [1, 2]
