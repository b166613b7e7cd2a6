from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from coalmine.monitor.config import parse_config
from coalmine.monitor.scheduling.scheduled_tasks import spread_first_looks

NOW = datetime(2026, 3, 2, 9, 7, 1, tzinfo=UTC)


def spread(folder, agents, schedule, kind="canary"):
    config = parse_config({"agents": {f"a{number}": {"schedule": schedule} for number in range(agents)}}, folder)
    schedules = [config.resolve_schedule(agent) for agent in config.agents]
    return schedules, spread_first_looks(kind, schedules, NOW)


def test_a_few_agents_begin_at_once(tmp_path):
    assert spread(tmp_path, 5, "15m")[1] == [timedelta()] * 5


@pytest.mark.parametrize("schedule", ["5m", "15m", "24h"])
def test_a_fleet_catches_up_one_by_one_and_misses_no_time_of_its_own(tmp_path, schedule):
    schedules, delays = spread(tmp_path, 100, schedule)
    assert all(NOW + delay <= each.find_next_slot(NOW) for each, delay in zip(schedules, delays, strict=True))
    assert max(delays) <= timedelta(minutes=5)
    assert sum(delay < timedelta(minutes=1) for delay in delays) <= 25
    assert sum(later == earlier for earlier, later in pairwise(sorted(delays))) <= 5


def test_a_fleets_anchors_catch_up_over_an_hour(tmp_path):
    delays = spread(tmp_path, 100, "24h", "judge")[1]
    assert timedelta(minutes=40) < max(delays) <= timedelta(hours=1)
    assert sum(delay < timedelta(minutes=5) for delay in delays) <= 15
