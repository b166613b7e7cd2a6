"""Every page in the odd states that the demo never shows, with no browser."""

import html
import re
from dataclasses import replace

import pytest
from budgeted_agent import AGENT, World, list_cases, list_pages
from past import CASES, HOUR, PROJECT, a_run, live, notice
from planted import AGENTS, TITLES, plant
from receivers import an_alert
from streamlit.testing.v1 import AppTest

from coalmine.alerts.confirmation import CommitRuns, Confirmation
from coalmine.alerts.incident import Incident
from coalmine.app.dashboard.frame import PAGES
from coalmine.core.grade import make_pass
from coalmine.monitor.alerting.actions import list_alerts
from coalmine.monitor.alerting.experiments import CONFIRMATION
from coalmine.monitor.canaries.plan import IN_SUMMARY, make_plan
from coalmine.monitor.experiments.deploys import record_deploy, run_due_test
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.intake.retention import prune
from coalmine.monitor.views.failures import list_failures
from coalmine.store.alerting import alerts


@pytest.fixture(autouse=True)
def _no_search_for_components(monkeypatch):
    """Each AppTest would read the metadata of every installed package, and the dashboard uses no component."""
    monkeypatch.setattr("streamlit.components.v2.manifest_scanner.scan_component_manifests", list)


def script(page, monitor):
    page(monitor)


def open_page(monitor, path, **query):
    app = AppTest.from_function(script, args=(PAGES[path][1], monitor), default_timeout=120)
    app.query_params.update(query)
    return app.run()


def words_on(app):
    assert not app.exception, app.exception[0].stack_trace
    markup = " ".join(element.proto.body for element in app.get("html"))
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())


NOTHING_KNOWN = dict.fromkeys(["task_id", "input", "commit", "served_model", "latency_ms", "cost_usd", "final_answer"])
BARE = NOTHING_KNOWN | {"source": "traffic", "tool_calls": (), "grades": {}}


@pytest.mark.parametrize(
    ("changes", "age", "expected"),
    [
        (None, 0, {"now": "travel has no runs yet", "incident": "No incidents so far", "report": "no runs in either"}),
        ({}, 0, {"now": "100% 20.7% to 100%, n = 1", "versions": "Comparing needs two", "cases": "Too few runs 1"}),
        (BARE, 1, {"cost": "Cost per run unknown", "runs": "Newest first", "judge": "has no judge"}),
        (
            {"status": "skipped", "grades": {}},
            1,
            {"cost": "Every run was skipped", "cases": "No canary run was graded"},
        ),
        ({}, 1000, {"now": "stale", "runs": "No canary runs in this time range"}),
    ],
    ids=["no run", "one run", "a bare run", "a skipped run", "an old run"],
)
def test_every_page_opens_on_little_data(make_monitor, clock, changes, age, expected):
    monitor = make_monitor(**PROJECT)
    if changes is not None:
        ingest(monitor, [a_run("case-0", clock.time, **changes)])
    clock.advance(hours=age, seconds=1)
    shown = {path: words_on(open_page(monitor, path)) for path in PAGES}
    for path, words in expected.items():
        assert words in shown[path]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"rule": "floor", "metric": "score", "before": 0.9, "after": 0.5}, "Score 0.500"),
        ({"rule": "drift", "metric": "cost", "before": 0.01, "after": 0.05}, "$0.0100 → $0.0500"),
        ({"rule": "drift", "metric": "truth", "cases": ("case-0", "deleted")}, "Cases that broke"),
        ({"rule": "drift", "metric": "scores.thumbs", "source": "traffic"}, "No traffic runs around the onset"),
        ({"rule": "outage", "metric": "errors", "cause": "outage"}, "Likeliest cause An outage"),
        ({"metric": "stale"}, "Since 2 Mar 12:00 UTC"),
        ({"metric": "judge_agreement", "source": "judge", "severity": "notice"}, "notice"),
        ({"metric": "budget", "source": "monitor", "agent": "", "details": ("Spent it all",)}, "Spent it all"),
        ({"rule": "drift", "agent": "removed"}, "pass rate fell"),
    ],
)
def test_every_kind_of_alert_has_a_page(make_monitor, clock, changes, expected):
    monitor = make_monitor(**PROJECT)
    live(monitor, clock, 3)
    alert = an_alert(onset_at=clock.time, fired_at=clock.time + HOUR, **changes)
    live(monitor, clock, 3, broken=CASES[:1], cost_usd=0.05)
    for each in (alert, replace(alert, resolved_at=clock.time)):
        with monitor.store.write() as tx:
            alerts.save_incident(tx, Incident(id=each.incident_id, alerts=(each,)))
        app = open_page(monitor, "incident", id=alert.incident_id)
        assert expected in words_on(app)
        assert ("Acknowledge" in [button.label for button in app.button]) == (each is alert)


def test_trouble_in_traffic_is_shown_on_the_canaries_that_share_it(make_monitor, clock):
    monitor = make_monitor(**PROJECT)
    live(monitor, clock, 3)
    first = an_alert(rule="drift", source="traffic", onset_at=clock.time, fired_at=clock.time, summary="traffic fell")
    with monitor.store.write() as tx:
        alerts.save_incident(
            tx,
            Incident(
                id=first.incident_id,
                alerts=(first, replace(first, id="a2", source="canary", fired_at=clock.time + HOUR, summary="too")),
            ),
        )
    live(monitor, clock, 3, broken=CASES[:1])
    whole, own = (words_on(open_page(monitor, "incident", id=id)) for id in ("i1", "a1"))
    assert "firing traffic fell Since" in whole
    assert ("Cases that broke" in whole, "differs" in whole, "Cases that broke" in own) == (True, True, False)


def test_a_commit_is_not_blamed_for_the_model(make_monitor, clock):
    monitor = make_monitor(**PROJECT)
    live(monitor, clock, 5)
    live(monitor, clock, 5, broken=CASES[:4], commit="b" * 40, served_model="model-2")
    app = open_page(monitor, "versions", a="long-gone")
    shown = words_on(app)
    assert "“Before” is not in this view" in app.toast[0].value
    assert "bbbbbbb is worse than aaa1111, but the model version changed too" in shown
    assert "never ran with the same model version" in shown


def test_older_runs_are_a_click_away(make_monitor, clock):
    monitor = make_monitor(**PROJECT)
    live(monitor, clock, 7)
    app = open_page(monitor, "runs")
    assert words_on(app).count("Book case") == 50
    next(button for button in app.button if button.label == "Older").click().run()
    assert words_on(app).count("Book case") == 6


def test_a_pinned_link_shows_the_past(make_monitor, clock):
    monitor = make_monitor(**PROJECT)
    live(monitor, clock, 2)
    live(monitor, clock, 2, broken=CASES)
    assert "whole range 100% 80.6% to 100%, n = 16" in words_on(open_page(monitor, "now", until="20260302T1030Z"))


def test_a_refresh_without_news_draws_no_chart_anew(make_monitor, clock):
    monitor = make_monitor(**PROJECT)
    live(monitor, clock, 30)
    drawn = []
    for _ in range(2):
        clock.advance(seconds=15)
        drawn.append([chart.proto.spec for chart in open_page(monitor, "now").get("plotly_chart")])
    assert (len(drawn[0]), drawn[0]) == (6, drawn[1])


def test_failures_lead_to_their_runs_sessions_and_a_draft_case(make_monitor, clock):
    monitor = make_monitor(agents=AGENTS)
    plant(monitor, clock)
    page = open_page(monitor, "failures", range="1h")
    words = words_on(page)
    assert "Failed runs 283" in words
    assert "Kinds 4 4 new" in words
    assert "Users touched 40" in words
    assert sorted(TITLES, key=words.index) == TITLES
    next(button for button in page.button if button.label == "Promote to a case").click().run()
    assert "task_id:" in page.code[0].value
    [listed] = list_failures(monitor, None, None, None)
    assert words_on(open_page(monitor, "runs", kind=listed.kinds[3].id)).count("called the forbidden tool") == 11
    assert words_on(open_page(monitor, "runs", user="customer-39")).count("Book a flight") == 6
    assert words_on(open_page(monitor, "runs", session="chat-12-0")).count("User Book a flight") == 3
    assert "Users touched 40" in words_on(open_page(monitor, "incident", id=list_alerts(monitor)[0].id))


def test_a_named_criterion_has_a_chart_and_a_conversation_shows_its_speakers(make_monitor, clock):
    monitor = make_monitor(**PROJECT | {"judge": {"model": "judge", "criteria": {"polite": "It is polite."}}})
    texts = ["Hi", "<b>Which day?</b>", "Friday"]
    turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    grades = {"judge.polite": make_pass("so")}
    ingest(monitor, [a_run("case-0", clock.time, id="r", conversation=turns, retrieved=["Policy"], grades=grades)])
    clock.advance(seconds=1)
    page = open_page(monitor, "judge")
    assert "each one holds. judge.polite 100%" in words_on(page)
    [choice] = [box for box in page.selectbox if box.label.startswith("What the judge")]
    assert "--criterion polite" in words_on(choice.select("judge.polite").run())
    shown = words_on(open_page(monitor, "runs", run="r"))
    assert "Retrieved texts Policy User Hi Agent <b>Which day?</b> User Friday Tool calls search" in shown


def test_a_session_shows_each_turn_once_however_its_runs_divide_it(make_monitor, clock):
    monitor = make_monitor(**PROJECT)
    texts = ["Hi", "Which day?", "Friday", "Sure?", "Yes", "Really?", "Yes", "Booked."]
    turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    for end in (4, 6, 8):
        said = {"conversation": turns[:end], "input": "Hi", "final_answer": texts[end - 1], "tool_calls": []}
        ingest(monitor, [a_run("case-0", clock.time, id=f"r{end}", session_id="s", **said)])
        clock.advance(seconds=1)
    shown = words_on(open_page(monitor, "runs", session="s"))
    assert "User Hi Agent Which day? User Friday Agent Sure?" in shown
    assert [shown.count(text) for text in ("User Hi", "User Yes", "Agent Really?", "Agent Booked.")] == [1, 2, 1, 1]


def test_the_pages_show_a_deploy_the_plan_and_the_commits_that_were_tried(make_monitor, clock):
    world = World(clock, [1.0] * 12)
    monitor = make_monitor({"golden.yaml": list_cases(12)}, world, agents={"travel": AGENT})
    world.import_history(monitor, 25)
    world.serve(monitor, 4)
    world.rates[3] = 0
    record_deploy(monitor, None, None, "<b>v2")
    run_due_test(monitor, "travel")
    clock.advance(seconds=1)
    plan = make_plan(monitor, "travel", harms=IN_SUMMARY, effort=0.1).summary
    now = words_on(open_page(monitor, "now"))
    assert "regression <b>v2" in now
    assert plan.partition("`")[0] in now
    assert re.search(r"Pass rate, last round [^n]*n = 12", now)

    [page] = list_pages(monitor)
    with monitor.store.write() as tx:
        tried = (CommitRuns("aaa1111", 9, 10), CommitRuns("bbb2222", 0, 6))
        CONFIRMATION.put(tx, page.id, value=Confirmation("commit", "", trials=tried, spent_usd=0.8))
    assert re.search("aaa1111 90%.*n = 10 bbb2222 0%", words_on(open_page(monitor, "incident", id=page.id)))


def test_every_page_opens_on_thinned_traffic_and_says_that_it_is(make_monitor, clock):
    monitor = make_monitor(agents={"travel": {"schedule": "1h", "traffic": {"thin_after": "14d"}}})
    live(monitor, clock, 12, source="traffic")
    live(monitor, clock, 3, source="traffic", status="error", error="HTTP 500", commit="bbb2222")
    notice(monitor, clock)
    clock.advance(days=20)
    prune(monitor)
    shown = {path: words_on(open_page(monitor, path, range="all")) for path in PAGES}
    shown["incident"] = words_on(open_page(monitor, "incident", id=list_alerts(monitor)[0].id))
    for path in ("versions", "failures", "runs", "cost", "incident"):
        assert "has been thinned" in shown[path], path
    assert "HTTP 500" in shown["failures"]
    assert "No traffic runs in this time range" not in shown["runs"]
