"""Old traffic is thinned to its sums, and nothing that is shown or imported afterwards goes wrong."""

from datetime import timedelta

import pytest
from past import HOUR, a_run
from traffic import counts, stored

from coalmine.core.errors import InputError
from coalmine.monitor.alerting.actions import list_alerts
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.commands.history import import_runs
from coalmine.monitor.intake import retention
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.views.failures import describe_failures, list_failures, read_trends
from coalmine.monitor.views.timeline import read_timeline
from coalmine.monitor.views.view import find_thinned_until, make_view
from coalmine.store.runs import runs as stored_runs

DAY = timedelta(days=1)
AGENTS = {"travel": {"schedule": "2h", "traffic": {"thin_after": "14d"}}}


def make_traffic(start, hours, **changes):
    times = [start + hour * HOUR + timedelta(minutes=number) for hour in range(hours) for number in range(10)]
    return [a_run(None, at, source="traffic", user_id=f"user-{at.minute}", **changes) for at in times]


@pytest.fixture
def history(clock):
    """An outage 30 days ago, a canary of that time, and two good hours yesterday."""
    start = (clock() - 30 * DAY).replace(minute=0, second=0, microsecond=0)
    outage = make_traffic(start + 12 * HOUR, 4, status="error", error="HTTP 500")
    old = [*make_traffic(start, 12), *outage, *make_traffic(start + 16 * HOUR, 6)]
    return old, [a_run("case-0", start), *make_traffic(start + 29 * DAY, 2)]


def test_old_traffic_goes_and_its_figures_and_alerts_stay(make_monitor, database, history, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 100)
    monitor, (old, kept) = make_monitor(agents=AGENTS, database=database), history
    import_runs(monitor, old + kept)

    def read_figures():
        views = [make_view(monitor, "travel", "traffic", *span) for span in ([None], [3 * HOUR, old[140].started_at])]
        trends = read_trends(monitor, views[0])
        totals = [[round(it, 6) for it in read_timeline(monitor, view).totals] for view in views]
        return views, totals, trends.runs, trends.counts, list_alerts(monitor)

    before = read_figures()
    assert [alert.metric for alert in before[-1]]
    retention.prune(monitor)
    assert [run.id for run in stored(monitor)] == [run.id for run in kept[1:]]
    assert len(list(stored_runs.scan(monitor.store, "travel", "canary"))) == 1
    assert read_figures() == before
    whole = before[0][0]
    assert find_thinned_until(monitor, whole) == old[-1].started_at
    assert find_thinned_until(monitor, make_view(monitor, "travel", "traffic", 7 * DAY)) is None
    assert read_trends(monitor, whole).users.is_partial
    [kind] = describe_failures(list_failures(monitor, "travel", "traffic", None))["kinds"]
    assert (kind["count"], kind["run_id"]) == (40, None)

    # The same file again, with history that makes every round be assessed again.
    receipt = import_runs(monitor, old + kept + make_traffic(monitor.now() - 5 * DAY, 1))
    assert (receipt.stored, receipt.duplicates, len(receipt.refused)) == (10, len(kept), len(old))
    assert "has been thinned" in receipt.refused[0]
    assert len(ingest(monitor, old).refused) == counts(monitor).dropped == len(old)
    assert read_trends(monitor, whole).runs == before[2] + 10
    assert list_alerts(monitor) == before[-1]


def test_a_run_is_not_thinned_before_it_is_assessed(make_monitor, clock, history):
    monitor, (old, _) = make_monitor(agents=AGENTS), history
    for some in (old[:19], old[19:20]):  # the second is late
        ingest(monitor, some)
        retention.prune(monitor)
        assert len(stored(monitor)) == len(some)
        clock.advance(minutes=2)
        assess(monitor, "travel")
        retention.prune(monitor)
        assert stored(monitor) == []


def test_nothing_is_thinned_unless_it_is_asked_for(make_monitor, history):
    monitor = make_monitor()
    import_runs(monitor, history[0])
    retention.prune(monitor)
    assert len(stored(monitor)) == len(history[0])
    with pytest.raises(InputError, match="at least 14d"):
        make_monitor(agents={"travel": {"traffic": {"thin_after": "1d"}}})
