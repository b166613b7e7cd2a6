from datetime import timedelta

import pytest

from coalmine.monitor.budget import LINES, Day, allows, check_budget, compute_outlook
from coalmine.store.alerting import alerts
from coalmine.store.sums import spending


@pytest.fixture
def midnight(clock):
    clock.time = clock.time.replace(hour=0)


def spend(monitor, usd, purpose="agent", origin="own", times=1):
    with monitor.store.write() as tx:
        spending.add(tx, [spending.Charge("travel", purpose, monitor.now(), usd, origin)] * times)


def notices(monitor):
    with monitor.store.read() as tx:
        return sorted((alert.subject, alert.severity, alert.state) for alert in alerts.list_alerts(tx))


@pytest.mark.parametrize("elapsed", [0, 0.5, 0.999])
def test_judge_sampling_stops_first_and_canaries_last(elapsed):
    def stops_at(purpose):
        return next(cents for cents in range(101) if not Day(1, elapsed, cents / 100, 0).allows(purpose))

    assert stops_at("traffic_judge") < stops_at("canary_judge") < stops_at("probe") < stops_at("canary")
    assert stops_at("canary") <= stops_at("trial") == 100


def test_the_cap_is_not_missed_by_a_rounding_error():
    assert not Day(1, 0.9, sum([0.1] * 10), 0).allows("trial")


def test_greedy_sampling_is_spread_over_the_day_and_costs_no_canary_round(make_monitor, clock, midnight):
    monitor = make_monitor(daily_budget_usd=48)
    sampled = []
    for _ in range(24):
        assert allows(monitor, "canary")
        spend(monitor, 0.5)
        sampled.append(0)
        while allows(monitor, "traffic_judge"):
            spend(monitor, 0.5, "judge")
            sampled[-1] += 1
        check_budget(monitor)
        clock.advance(hours=1)

    assert set(sampled[1:]) == {2}
    assert notices(monitor) == [("pace", "notice", "firing")]
    clock.advance(days=1)
    check_budget(monitor)
    assert notices(monitor) == [("pace", "notice", "resolved")]


def test_canaries_that_cost_twice_the_budget_are_thinned_and_still_run_in_the_evening(make_monitor, clock, midnight):
    monitor = make_monitor(daily_budget_usd=12)
    ran = []
    for hour in range(24):
        if allows(monitor, "canary"):
            spend(monitor, 1)
            ran.append(hour)
        clock.advance(hours=1)

    assert len(ran) == 12
    assert ran[-1] >= 21
    assert ("canaries", "notice", "firing") in notices(monitor)


def test_sampling_leaves_the_money_for_a_round_that_runs_late_in_the_day(make_monitor, clock):
    monitor = make_monitor(daily_budget_usd=10)
    spend(monitor, 7)
    clock.advance(days=1, hours=14)
    spend(monitor, 2, "judge")
    assert allows(monitor, "traffic_judge")
    spend(monitor, 1, "judge")
    assert not allows(monitor, "traffic_judge")


def test_the_cap_holds_across_processes_until_the_next_utc_day(make_monitor, database, clock):
    server, worker = (make_monitor(database=database, daily_budget_usd=5) for _ in range(2))
    spend(worker, 2)
    spend(worker, 3, "probe")

    assert not any(allows(monitor, purpose) for monitor in (server, worker) for purpose in LINES)
    clock.time = clock.time.replace(hour=23, minute=59)
    check_budget(server)
    assert notices(server) == [("cap", "notice", "firing")]

    clock.advance(minutes=1)
    check_budget(server)
    assert all(allows(server, purpose) for purpose in LINES)
    assert notices(server) == [("cap", "notice", "resolved")]


def test_raising_or_removing_the_budget_ends_the_stop(make_monitor):
    for budget in [{"daily_budget_usd": 1000}, {}]:
        tight = make_monitor(daily_budget_usd=1)
        spend(tight, 1)
        check_budget(tight)
        assert ("cap", "notice", "firing") in notices(tight)
        generous = make_monitor(**budget)
        check_budget(generous)
        assert allows(generous, "canary")
        assert ("cap", "notice", "firing") not in notices(generous)


def test_traffic_and_imported_history_are_not_our_spending(make_monitor):
    monitor = make_monitor(daily_budget_usd=1)
    spend(monitor, 100, origin="traffic")
    spend(monitor, 100, origin="imported")
    assert allows(monitor, "traffic_judge")
    assert (compute_outlook(monitor).today_usd, compute_outlook(monitor).projected_monthly_usd) == (0, None)


def test_the_month_is_projected_from_the_last_week(make_monitor, clock):
    monitor = make_monitor(daily_budget_usd=50)
    for usd in [9] * 3 * 4 + [0.5] * 8 * 4:
        spend(monitor, usd)
        clock.advance(hours=6)
    assert compute_outlook(monitor).projected_monthly_usd == pytest.approx(60)
    assert str(compute_outlook(monitor)).startswith(
        "Spent today (UTC): $0.50 (budget $50.00). Projected for 30 days: $60.00"
    )


def test_one_round_of_a_daily_schedule_stands_for_a_day(make_monitor, clock):
    monitor = make_monitor(agents={"travel": {"command": ["true"], "schedule": "1d"}})
    spend(monitor, 2)
    clock.time += timedelta(minutes=5)
    assert compute_outlook(monitor).projected_monthly_usd == pytest.approx(60)


def test_a_rarely_scheduled_agent_does_not_thin_out_the_others_spending(make_monitor, clock):
    agents = {"travel": {"command": ["true"], "schedule": "1h"}, "audit": {"command": ["true"], "schedule": "30d"}}
    monitor = make_monitor(agents=agents)
    with monitor.store.write() as tx:
        spending.add(tx, [spending.Charge("audit", "agent", clock.time - timedelta(days=10), 5)])
    for _ in range(48):
        spend(monitor, 1)
        clock.advance(hours=1)
    assert compute_outlook(monitor).projected_monthly_usd == pytest.approx(720 + 5)


def test_unpriced_calls_are_unknown_and_not_zero(make_monitor):
    monitor = make_monitor(daily_budget_usd=50)
    spend(monitor, None, times=3)
    assert (compute_outlook(monitor).today_usd, compute_outlook(monitor).projected_monthly_usd) == (None, None)
    assert str(compute_outlook(monitor)).count("unknown") == 2

    spend(monitor, 0.004, "judge")
    assert (compute_outlook(monitor).today_usd, compute_outlook(monitor).unpriced_today) == (0.004, 3)
    assert "$0.004" in str(compute_outlook(monitor))
    assert str(compute_outlook(monitor)).endswith("not counted: 3.")
