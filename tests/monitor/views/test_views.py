"""What the pages show, against runs whose figures are known."""

from datetime import timedelta

import pytest
from clock import START
from past import CASES, HOUR, PROJECT, a_run, break_with_a_commit, live

from coalmine import Grade, ToolCall
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.judge import anchors
from coalmine.monitor.views import runs
from coalmine.monitor.views.cases import estimate_reliability, read_case_grid
from coalmine.monitor.views.cost import read_costs
from coalmine.monitor.views.incident import read_setting
from coalmine.monitor.views.incident_list import find_incident, list_incidents
from coalmine.monitor.views.judge import read_judging
from coalmine.monitor.views.now import read_overview
from coalmine.monitor.views.timeline import read_named_series, read_timeline
from coalmine.monitor.views.versions import compare_versions, list_versions
from coalmine.monitor.views.view import make_view
from coalmine.store.runs import search
from coalmine.store.runs.search import Wanted
from coalmine.store.sums import series


@pytest.fixture
def monitor(make_monitor, database):
    return make_monitor(**PROJECT, database=database)


def whole(monitor, source="canary"):
    return make_view(monitor, "travel", source, None)


def test_every_view_tells_the_same_story_of_a_bad_commit(monitor, clock):
    onset = break_with_a_commit(monitor, clock)
    view = whole(monitor)

    seen = read_overview(monitor, view)
    passing = seen.timeline.build_series("pass_rate")
    assert [point.estimate.value for point in passing.points] == [1] * 40 + [5 / 8] * 6
    assert (len(passing.stretches), passing.overall.n) == (1, 46 * 8)
    assert seen.timeline.marks == [(onset, "commit", "bbb2222")]
    assert (seen.agents[0].state, seen.last_round.passes) == ("firing", 5)
    assert seen.baselines["pass_rate"] > 0.95

    (incident,) = list_incidents(monitor)
    assert seen.timeline.incidents == [incident] == [find_incident(monitor, incident.alerts[-1].id)]
    broken = read_setting(monitor, incident.lead).cases
    assert sorted(case.case_key for case in broken) == CASES[:3]
    assert {(case.before.value, case.after.value, case.after.n) for case in broken} == {(1, 0, 6)}
    assert [runs.get_run(monitor, "travel", id).passed for id in (broken[0].good_run, broken[0].bad_run)] == [
        True,
        False,
    ]

    commits = [
        (it.name, it.totals.passes, it.totals.runs, it.incidents) for it in list_versions(monitor, view, "version")
    ]
    assert commits == [("aaa1111", 320, 320, []), ("bbb2222", 30, 48, [incident])]
    compared = compare_versions(monitor, view, "version", "aaa1111", "bbb2222")
    assert compared.differences["pass_rate"].change.value == pytest.approx(-3 / 8)
    assert [compared.differences[it].conclusion for it in ("pass_rate", "cost")] == ["worse", "no evidence of a change"]
    assert sorted(shift.case.case_key for shift in compared.shifts) == CASES[:3]

    kinds = [(case.case_key, case.state.kind, case.state.broken_since) for case in read_case_grid(monitor, view).cases]
    assert kinds == [(it, "broken", onset) for it in CASES[:3]] + [(it, "steady", None) for it in CASES[3:]]
    assert read_named_series(monitor, view, "truth").overall.value == pytest.approx(350 / 368)


def test_views_of_an_empty_store_know_nothing(monitor):
    view = whole(monitor)
    assert read_overview(monitor, view).timeline.build_series("pass_rate").overall.value is None
    assert (
        list_versions(monitor, view, "version") == read_case_grid(monitor, view).cases == list_incidents(monitor) == []
    )
    assert read_costs(monitor, view).per_passed_run.value is read_judging(monitor, view).raw.value is None
    assert runs.find(monitor, view, Wanted()) == ([], None)


@pytest.mark.parametrize("every", [HOUR, HOUR / 12, 24 * HOUR])
def test_a_pause_is_a_gap_at_any_pace(make_monitor, database, clock, every):
    agents = {"travel": {"golden": "golden.yaml", "schedule": f"{every.total_seconds():.0f}s"}}
    monitor = make_monitor(PROJECT["files"], agents=agents, database=database)
    live(monitor, clock, 8, cases=CASES[:1], every=every)
    clock.time += 4 * every
    live(monitor, clock, 8, cases=CASES[:1], every=every)
    assert list(map(len, read_timeline(monitor, whole(monitor)).build_series("pass_rate").stretches)) == [8, 8]


def test_traffic_and_reruns_stay_out_of_the_canaries_figures(monitor, clock):
    live(monitor, clock, 2)
    traffic = a_run(None, START, source="traffic", status="timeout")
    ingest(monitor, [traffic, a_run("case-0", START, good=False, id="again", rerun=True, round_id="again")])
    canary, production = (read_timeline(monitor, whole(monitor, it)).totals for it in ("canary", "traffic"))
    assert (canary.runs, canary.passes, canary.timeouts, production.runs, production.timeouts) == (16, 16, 0, 1, 1)


def test_thin_traffic_is_drawn_in_longer_periods(monitor, clock):
    live(monitor, clock, 90, cases=[None], source="traffic")
    assert [period.totals.runs for period in read_timeline(monitor, whole(monitor, "traffic")).periods] == [3] * 30


def test_versions_come_in_order_of_first_appearance_and_a_return_is_marked(monitor, clock):
    for commit in ("zzz", "aaa", "zzz"):
        live(monitor, clock, 1, commit=commit, served_model=f"model-{commit}")
    view = whole(monitor)
    assert [(it.name, it.totals.runs) for it in list_versions(monitor, view, "version")] == [("zzz", 16), ("aaa", 8)]
    assert [it.name for it in list_versions(monitor, view, "model_version")] == ["model-zzz", "model-aaa"]
    assert [mark.name for mark in read_timeline(monitor, view).marks] == ["aaa", "zzz", "model-aaa", "model-zzz"]


def test_a_commit_is_not_blamed_for_a_model_that_changed_under_it(monitor, clock):
    live(monitor, clock, 5)
    live(monitor, clock, 5, commit="bbb2222")
    view = whole(monitor)
    assert compare_versions(monitor, view, "version", "aaa1111", "bbb2222").like_for_like is None
    live(monitor, clock, 5, broken=CASES[:4], commit="bbb2222", served_model="model-2")
    commits = compare_versions(monitor, whole(monitor), "version", "aaa1111", "bbb2222")
    models = compare_versions(monitor, whole(monitor), "model_version", "model-1", "model-2")
    assert commits.differences["pass_rate"].conclusion == models.like_for_like.conclusion == "worse"
    assert (commits.like_for_like.conclusion, commits.like_for_like.runs_after) == ("no evidence of a change", 40)


def test_a_range_leaves_out_what_lies_before_and_after(monitor, clock):
    live(monitor, clock, 80, cases=CASES[:1])
    view = make_view(monitor, "travel", "canary", timedelta(days=2), START + 60.5 * HOUR)
    assert read_timeline(monitor, view).totals.runs == list_versions(monitor, view, "version")[0].totals.runs == 49


def test_an_unknown_cost_is_neither_free_nor_drawn(monitor, clock):
    live(monitor, clock, 2, broken=CASES[:4])
    live(monitor, clock, 1, broken=CASES[:4], cost_usd=None)
    slow = [ToolCall("book", error="sold out", latency_ms=50)]
    live(monitor, clock, 1, cases=CASES[:2], latency_ms=9000, tool_calls=slow)
    seen = read_costs(monitor, whole(monitor))
    assert list(map(len, seen.timeline.build_series("cost").stretches)) == [2, 1]
    assert seen.per_passed_run.value == pytest.approx(0.01 * 26 / 12)
    assert [seen.percentiles[it].overall.value for it in (50, 99)] == pytest.approx([1000, 9000], rel=0.05)
    assert [(it.name, it.tally.n, it.tally.hits) for it in seen.tools] == [("book", 26, 2), ("search", 24, 0)]


def test_case_scores_are_one_rounds_means(monitor, clock):
    live(monitor, clock, 1, broken=CASES)
    live(monitor, clock, 1, cases=CASES[:2], round_id="last")
    live(monitor, clock, 1, cases=CASES[:1], round_id="last", status="timeout")
    live(monitor, clock, 1, cases=CASES[1:3], round_id="last", status="skipped")
    with monitor.store.read() as tx:
        assert series.average_case_scores(tx, "travel", "last") == {"case-0": 0.5, "case-1": 1}


def test_pass_at_k_and_pass_to_the_k(monitor, clock):
    live(monitor, clock, 2, cases=CASES[:2])
    live(monitor, clock, 2, cases=CASES[:2], broken=CASES[:1])
    view = whole(monitor)
    found = {
        it.k: (it.any_pass.value, it.all_pass.value)
        for it in estimate_reliability(monitor, view, read_case_grid(monitor, view))
    }
    assert found == {1: (0.75, 0.75), 2: pytest.approx((11 / 12, 7 / 12)), 3: (1, 0.5), 4: (1, 0.5)}


def test_the_judges_ungraded_runs_are_counted_apart(monitor, clock):
    live(monitor, clock, 1, cases=CASES[:1])
    live(monitor, clock, 1, cases=CASES[:3], grades={"judge": Grade("ungraded", None, "no JSON")})
    anchors.label(monitor, "travel", a_run("case-0", START).id, "fail")
    seen = read_judging(monitor, whole(monitor))
    assert (seen.raw.value, seen.raw.n, seen.ungraded.value, seen.corrected.value) == (1, 1, 0.75, None)
    assert seen.health.calibration.judge_only == 1


def test_runs_are_found_by_filters_words_and_id(monitor, clock):
    live(monitor, clock, 1, broken=CASES[:1])
    live(monitor, clock, 1, broken=CASES[:2], commit="bbb2222", release="v2")
    ingest(monitor, [a_run("case-5", clock.time, id="odd", final_answer='Straße 100% "sûr"\nyes', status="timeout")])
    clock.advance(minutes=1)
    view = whole(monitor)
    assert runs.read_filters(monitor, view) == runs.Filters(CASES, ["aaa1111", "bbb2222 v2"], ["model-1"])
    expected = {
        Wanted(): 17,
        Wanted("failed"): 4,
        Wanted("timeout"): 1,
        Wanted("judge failed"): 3,
        Wanted("failed", "case-0"): 2,
        Wanted("failed", version="bbb2222 v2"): 2,
        Wanted(version="never"): 0,
        Wanted(model_version="model-1"): 17,
        Wanted(text="xx999"): 3,
        Wanted(text='STRASSE 100% "SÛR"'): 1,
        Wanted(text="_%"): 0,
        Wanted(text="final_answer"): 0,
        Wanted(text="odd"): 1,
    }
    assert {wanted: len(runs.find(monitor, view, wanted).runs) for wanted in expected} == expected


def test_a_search_goes_on_where_it_stopped_and_meets_each_run_once(monitor, clock, monkeypatch):
    monkeypatch.setattr(search, "MOST_RUNS", 5)
    live(monitor, clock, 3, broken=CASES[::2])
    found, place = [], None
    while True:
        page, place = runs.find(monitor, whole(monitor), Wanted(text="XX999"), place)
        found += page
        if place is None:
            break
    assert len({run.id for run in found}) == len(found) == 12
    assert [run.started_at for run in found] == sorted((run.started_at for run in found), reverse=True)
