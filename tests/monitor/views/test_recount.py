"""Every figure of the views and the report against a plain recount, over random histories, ranges and time zones."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import combinations
from math import ceil
from random import Random
from statistics import fmean
from zoneinfo import ZoneInfo

import pytest

from coalmine import AgentRun, Grade, ToolCall
from coalmine.app.display.cells import format_clock
from coalmine.app.report.document import build_document
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.views import runs
from coalmine.monitor.views.cases import estimate_reliability, read_case_grid
from coalmine.monitor.views.cost import read_costs
from coalmine.monitor.views.failures import read_trends
from coalmine.monitor.views.judge import read_judging
from coalmine.monitor.views.now import read_overview
from coalmine.monitor.views.timeline import read_named_series, read_outline_series
from coalmine.monitor.views.versions import compare_versions
from coalmine.monitor.views.view import make_view
from coalmine.store.runs import runs as stored_runs
from coalmine.store.runs.search import Wanted
from coalmine.store.sums import spending

HOUR, WEEK = timedelta(hours=1), timedelta(days=7)
NOW = datetime(2026, 4, 6, 13, 37, tzinfo=UTC)  # clocks in Europe and Australia changed in the ten days before
ZONES = ["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/St_Johns", "Australia/Lord_Howe"]
SPANS = [HOUR, 6 * HOUR, 24 * HOUR, 72 * HOUR, WEEK, 2 * WEEK, None]
VALUES = {
    "pass_rate": lambda run: run.passed,
    "score": lambda run: run.score,
    "judge": lambda run: read_verdict(run, "judge"),
    "cost": lambda run: run.cost_usd,
    "latency": lambda run: run.latency_ms,
    "timeouts": lambda run: run.status == "timeout",
    "errors": lambda run: run.status == "error",
}
LABELS = ["Pass rate", "Score", "Judge score", "Cost per run", "Latency", "Timeout rate", "Error rate"]


def read_verdict(run, grader):
    return {"pass": 1, "fail": 0}.get(run.grades[grader].outcome) if grader in run.grades else None


def make_history(dice):
    """Bursts of runs, so that a range often ends in the middle of an hour or a round that has some."""

    def make_grade():
        outcome = dice.choices(["pass", "fail", "ungraded"], [7, 2, 1])[0]
        return Grade(outcome, {"pass": 1.0, "fail": 0.0}.get(outcome), dice.choice(["too slow", "wrong flight"]))

    made = []
    for burst in range(45):
        start = NOW - timedelta(seconds=dice.randrange(3000, dice.choice([2, 17, 17]) * 86_400))
        source = dice.choice(["canary", "traffic"])
        in_round = {"round_id": f"r{burst}", "rerun": dice.random() < 0.15} if source == "canary" else {}
        for _ in range(dice.randrange(1, 22)):
            tools = dice.choices(["search", "book", "pay"], k=dice.randrange(4))
            run = AgentRun(
                tool_calls=[
                    ToolCall(it, {}, "ok", dice.choice([None, None, "503"]), dice.choice([None, 80])) for it in tools
                ],
                final_answer="x" * dice.randrange(1, 50),
                id=f"run-{len(made)}",
                agent="travel",
                source=source,
                started_at=start + timedelta(seconds=dice.randrange(2400)),
                status=dice.choices(["ok", "error", "timeout", "skipped"], [16, 1, 1, 1])[0],
                commit=dice.choice(["aaa", "bbb", None]),
                release=dice.choice([None, None, "v2"]),
                served_model=dice.choice(["small", "large"]),
                cost_usd=dice.choice([None, dice.uniform(0.01, 0.2), dice.uniform(0.01, 0.2)]),
                latency_ms=dice.choice([None, dice.uniform(50, 9000), dice.uniform(50, 9000)]),
                user_id=dice.choice([None, *"abcdefg"]),
                grades={name: make_grade() for name in ("checked", "judge") if dice.random() < 0.85},
                **{"task_id" if source == "canary" else "segment": f"key-{dice.randrange(4)}"},
                **in_round,
            )
            made.append(run)
    return made


@pytest.fixture(params=[1, 2])
def world(request, make_monitor, database, clock):
    """The runs arrive out of order, some twice, and some before their verdicts."""
    dice, clock.time = Random(f"{request.param} {database[:6]}"), NOW
    monitor = make_monitor(database=database, redact=False)
    made = make_history(dice)
    late = {run.id: run.grades["judge"] for run in made if "judge" in run.grades and dice.random() < 0.3}
    sent = [
        replace(run, grades={name: it for name, it in run.grades.items() if name != "judge" or run.id not in late})
        for run in made + made[::7]
    ]
    dice.shuffle(sent)
    ingest(monitor, sent)
    times = (NOW - dice.random() * 2 * WEEK for _ in range(60))
    charges = [spending.Charge("travel", "judge", at, dice.choice([None, 0.25, 0.5])) for at in times]
    with monitor.store.write() as tx:
        stored_runs.amend_all(tx, "travel", {id: stored_runs.Late({"judge": it}) for id, it in late.items()}, NOW)
        spending.add(tx, charges)
    stored = [run for source in ("canary", "traffic") for run in stored_runs.scan(monitor.store, "travel", source)]
    assert len(stored) == len(made)
    return monitor, dice, stored, charges


def select(stored, source, since, until):
    inside = (run for run in stored if run.source == source and since <= run.started_at < until)
    return [run for run in inside if not run.rerun and run.status != "skipped"]


def recount(some, read):
    values = [value for value in map(read, some) if value is not None]
    return pytest.approx((fmean(values) if values else None, len(values)))


def group(some, key):
    groups = defaultdict(list)
    for run in some:
        groups[key(run)].append(run)
    return groups


def figure(estimate):
    return estimate.value, estimate.n


def start_of(at, step):
    return datetime.fromtimestamp(at.timestamp() // step * step, UTC)


def has_failed(run):
    return run.passed is False or read_verdict(run, "judge") == 0


def test_every_view_gives_what_a_recount_gives(world):
    monitor, dice, stored, _ = world
    for span in SPANS:
        near = dice.choice(stored)
        until = dice.choice([None, near.started_at, near.started_at + timedelta(seconds=dice.randrange(600))])
        view = make_view(monitor, "travel", near.source, span, until)
        assert span is None or view.since > view.until - span - HOUR
        some = select(stored, view.source, view.since, view.until)
        for check in (check_now, check_versions, check_cases, check_costs, check_failures, check_judge):
            check(monitor, view, some)
        check_list(monitor, view, stored)


def check_now(monitor, view, some):
    seen = read_overview(monitor, view)
    for metric, read in VALUES.items():
        series = seen.timeline.build_series(metric)
        assert figure(series.overall) == recount(some, read)
        assert sum(point.estimate.n for point in series.points) == series.overall.n
        if view.until - view.since > 50 * HOUR:  # shorter views have a point for some rounds, and rounds may overlap
            for point in series.points:
                inside = [run for run in some if point.first_at <= run.started_at <= point.last_at]
                assert figure(point.estimate) == recount(inside, read)
    for label, key in {"version": lambda run: run.version or "", "model_version": lambda run: run.served_model}.items():
        shown = {it.name: it.totals for it in seen.versions[label] if it.totals.runs}
        assert shown.keys() == group(some, key).keys()
        for name, own in group(some, key).items():
            assert [figure(shown[name].estimate(it)) for it in VALUES] == [recount(own, it) for it in VALUES.values()]
    lengths = read_outline_series(monitor, view, "behaviour.answer_length")
    assert figure(lengths.overall) == recount(some, lambda run: run.outline.get("answer_length"))


def recount_like_for_like(before, after, read):
    """The mean of the cases' differences, with Cochran's weights."""
    old, new = (
        group([run for run in side if read(run) is not None], lambda run: run.case_key) for side in (before, after)
    )
    shared = sorted(old.keys() & new.keys())
    changes = [fmean(map(read, new[key])) - fmean(map(read, old[key])) for key in shared]
    weights = [1 / (1 / len(old[key]) + 1 / len(new[key])) for key in shared]
    return pytest.approx(fmean(changes, weights), abs=1e-9) if shared else None


def check_versions(monitor, view, some):
    old, new = ([run for run in some if run.version == name] for name in ("aaa", "bbb v2"))
    compared = compare_versions(monitor, view, "version", "aaa", "bbb v2")
    for metric, read in VALUES.items():
        assert compared.differences[metric].change.value == recount_like_for_like(old, new, read)
        if (plain := compared.plain[metric]).change.n:
            assert (plain.before, plain.runs_before) == recount(old, read)
            assert (plain.after, plain.runs_after) == recount(new, read)


def check_cases(monitor, view, some):
    grid = read_case_grid(monitor, view)
    decided = [run for run in some if run.passed is not None]
    cells = group(decided, lambda run: (run.case_key, start_of(run.started_at, grid.step).timestamp()))
    assert {(case.case_key, start): it for case in grid.cases for start, it in case.periods.items()} == {
        key: (sum(run.passed for run in own), len(own)) for key, own in cells.items()
    }
    assert {start for _, start in cells} <= set(grid.starts)
    for found in (each for each in estimate_reliability(monitor, view, grid) if each.k <= 2):
        results = [[run.passed for run in own] for own in group(decided, lambda run: run.case_key).values()]
        draws = [list(combinations(own, found.k)) for own in results if len(own) >= found.k]
        assert figure(found.any_pass) == recount(draws, lambda own: fmean(map(any, own)))
        assert figure(found.all_pass) == recount(draws, lambda own: fmean(map(all, own)))


def check_costs(monitor, view, some):
    seen = read_costs(monitor, view)
    latencies = sorted(run.latency_ms for run in some if run.latency_ms is not None)
    for share, series in seen.percentiles.items():
        exact = pytest.approx(latencies[ceil(share / 100 * len(latencies)) - 1], rel=0.05) if latencies else None
        assert figure(series.overall) == (exact, len(latencies))
    costs, passes = ([it for it in map(VALUES[name], some) if it is not None] for name in ("cost", "pass_rate"))
    assert seen.per_passed_run.value == (pytest.approx(fmean(costs) / fmean(passes)) if costs and any(passes) else None)
    calls = group((call for run in some for call in run.tool_calls), lambda call: call.name)
    assert {it.name: (figure(it.tally.rate), figure(it.tally.latency)) for it in seen.tools} == {
        name: (recount(own, lambda call: bool(call.error)), recount(own, lambda call: call.latency_ms))
        for name, own in calls.items()
    }
    assert {it.model_version: figure(it.totals.estimate("cost")) for it in seen.models if it.totals.runs} == {
        name: recount(own, VALUES["cost"]) for name, own in group(some, lambda run: run.served_model).items()
    }
    for start, own in group(some, lambda run: start_of(run.started_at, seen.splits.step)).items():
        for split, read in (
            (seen.splits.cost_by_model, VALUES["cost"]),
            (seen.splits.latency_by_model, VALUES["latency"]),
        ):
            known = [run for run in own if read(run) is not None]
            parts = {
                name: sum(map(read, it)) / len(known) for name, it in group(known, lambda run: run.served_model).items()
            }
            assert {name: it[start] for name, it in split.items() if start in it} == pytest.approx(parts)
        made = Counter(call.name for run in own for call in run.tool_calls)
        shown = {name: it[start] * len(own) for name, it in seen.splits.calls_by_tool.items() if start in it}
        assert shown == pytest.approx(dict(made))
        spent = sum(call.latency_ms or 0 for run in own for call in run.tool_calls) / len(own)
        assert sum(it.get(start, 0) for it in seen.splits.latency_by_tool.values()) == pytest.approx(spent)


def check_failures(monitor, view, some):
    seen, failed = read_trends(monitor, view), list(filter(has_failed, some))
    assert (seen.listed.failed, seen.runs) == (len(failed), len(some))
    assert seen.users[:2] == (len({run.user_id for run in failed} - {None}), sum(not run.user_id for run in failed))
    assert [sum(seen.counts[kind.id]) for kind in seen.listed.kinds] == [kind.count for kind in seen.listed.kinds]
    for place, start in enumerate(seen.starts):
        end = seen.starts[place + 1] if seen.starts[place + 1 :] else view.until
        assert sum(it[place] for it in seen.counts.values()) == sum(start <= run.started_at < end for run in failed)


def check_judge(monitor, view, some):
    seen, judged = read_judging(monitor, view), [run for run in some if "judge" in run.grades]
    assert figure(seen.raw) == recount(some, VALUES["judge"])
    assert figure(seen.ungraded) == recount(judged, lambda run: run.grades["judge"].outcome == "ungraded")
    own = read_named_series(monitor, view, "checked")
    assert figure(own.overall) == recount(some, lambda run: read_verdict(run, "checked"))


def check_list(monitor, view, stored):
    listed, place = runs.find(monitor, view, Wanted("failed"))
    while place:
        more, place = runs.find(monitor, view, Wanted("failed"), place)
        listed += more
    inside = [run for run in stored if run.source == view.source and view.since <= run.started_at < view.until]
    assert sorted(run.id for run in listed) == sorted(run.id for run in inside if run.passed is False)


def test_the_report_gives_what_a_recount_gives_in_any_time_zone(world):
    monitor, dice, stored, charges = world
    for zone in map(ZoneInfo, ZONES):
        until = dice.choice([run.started_at for run in stored if run.started_at > NOW - WEEK]).astimezone(zone)
        report = build_document(monitor, zone, until)
        since = start_of(until.astimezone(UTC) - WEEK, 3600)
        assert f"{format_clock(since, zone)} to {format_clock(until, zone)}" in report.period
        sections = {section.title: {table.name: table.rows for table in section.tables} for section in report.sections}
        for source in ("canary", "traffic"):
            before, after = select(stored, source, since - WEEK, since), select(stored, source, since, until)
            check_section(sections[f"travel: {source}"], before, after)
            assert any(f"travel {source}: " in line and f"in {len(after)} runs" in line for line in report.brief)
        [[_, *shown]] = [
            row for row in sections["The judge and spending"]["Coalmine's own spending"] if row[0].text == "Judge"
        ]
        for cell, (start, end) in zip(shown, [(since - WEEK, since), (since, start_of(until, 3600))], strict=True):
            prices = [charge.usd for charge in charges if start <= charge.at < end]
            assert cell.exported == {"": sum(filter(None, prices)), " unpriced calls": prices.count(None)}


def check_section(tables, before, after):
    def read_cell(cell):
        return cell.exported[""], cell.exported[" n"]

    rows = tables["What changed (99% intervals)"]
    assert [row[0].text for row in rows] == LABELS
    for (_, old, new, change, _, like_for_like), read in zip(rows, VALUES.values(), strict=True):
        assert (read_cell(old), read_cell(new)) == (recount(before, read), recount(after, read))
        assert change.exported[""] == pytest.approx(new.exported[""] - old.exported[""], abs=1e-9)
        assert like_for_like.exported[""] == recount_like_for_like(before, after, read)
    [(name, kinds)] = [(name, rows) for name, rows in tables.items() if name.endswith("inds of failure")]
    unlisted = sum(map(has_failed, after)) - sum(row[3].exported[""] for row in kinds)
    assert unlisted > 0 if "largest" in name else unlisted == 0
    assert {(row[2].exported[" n"], row[3].exported[" n"]) for row in kinds} == {(len(before), len(after))}
    for _, commit, passing, *_ in tables["Best and worst commits"]:
        assert read_cell(passing) == recount([run for run in after if run.version == commit.text], VALUES["pass_rate"])
    for case, _, passing, failures in (
        row for name, rows in tables.items() if name.startswith(("Newly", "Flaky")) for row in rows
    ):
        own = [run for run in after if run.case_key == case.text]
        assert read_cell(passing) == recount(own, VALUES["pass_rate"])
        assert failures.exported[""] == sum(run.passed is False for run in own)
