"""From a broken agent, and from the report's schedule, to mocks of Slack and PagerDuty on loopback."""

import pytest
from apprise.plugins import pagerduty, slack
from pagers import ROUTING_KEY, WEBHOOK_PATH, PagerDuty, Slack
from past import PROJECT, break_with_a_commit, live, notice

from coalmine.monitor.alerting import actions
from coalmine.monitor.notify.delivery import deliver
from coalmine.monitor.views.week_in_brief import send_report

ADDRESS = "https://coalmine.example.com"


@pytest.fixture
def team(make_monitor, database, monkeypatch):
    with Slack() as chat, PagerDuty() as pager:
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", chat.url)
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"{pager.url}/v2/enqueue")
        notify = [
            {"apprise": f"https://hooks.slack.com/services{WEBHOOK_PATH}", "name": "chat"},
            {"apprise": f"pagerduty://{ROUTING_KEY}@unused", "name": "on-call", "severities": ["page"]},
        ]
        keys = {"notify": notify, "public_url": ADDRESS, "report": {"schedule": "0 9 * * mon"}}
        yield make_monitor(**PROJECT, **keys, database=database), chat, pager


def test_a_page_opens_and_closes_its_alert_also_when_an_accept_is_undone(team, clock):
    monitor, chat, pager = team
    break_with_a_commit(monitor, clock)
    deliver(monitor)
    id = actions.list_alerts(monitor, firing=True)[0].incident_id
    [post] = chat.posts
    for text in (post, pager.open[id]):
        assert "travel: pass rate fell from" in text
        assert f"{ADDRESS}/incident?id={id}" in text
    for act, is_open in ((actions.accept, False), (actions.undo, True)):
        act(monitor, id)
        deliver(monitor)
        assert (id in pager.open) is is_open
    live(monitor, clock, 16, commit="ccc3333")
    notice(monitor, clock)
    deliver(monitor)
    assert pager.open == {}
    assert [post.partition(":")[0] for post in chat.posts] == ["travel", "Accepted as normal", "Update", "Resolved"]


def test_the_scheduled_report_outlasts_slacks_rate_limit_and_pages_nobody(team, clock):
    monitor, chat, pager = team
    send_report(monitor)
    live(monitor, clock, 2)
    clock.advance(weeks=1)
    chat.busy = 1
    for _ in range(3):
        send_report(monitor)
        deliver(monitor)
        clock.advance(minutes=5)
    [post] = chat.posts
    assert post.startswith("Weekly report to 9 Mar 09:00 UTC\ntravel canary: 16 runs")
    assert f"{ADDRESS}/report?until=20260309T090000Z" in post
    assert (len(chat.requests), pager.requests) == (2, [])
