"""The weekly report: what it says, its two formats, its command and its schedule."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from markdown_it import MarkdownIt
from past import (
    CASES,
    HOUR,
    PROJECT,
    a_run,
    break_with_a_commit,
    hostile_project,
    hostile_text,
    live,
    live_hostile,
    notice,
)
from programs import coalmine
from receivers import Receiver

from coalmine import AgentRun, Grade
from coalmine.alerts.alert import Topic
from coalmine.app.report.document import build_document
from coalmine.app.report.markdown import to_markdown
from coalmine.app.report.page import to_html
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.notify import transitions
from coalmine.monitor.notify.delivery import deliver
from coalmine.monitor.views.week_in_brief import send_report
from coalmine.store.sums import spending

EVERY_6H = {"files": PROJECT["files"], "agents": {"travel": {"golden": "golden.yaml", "schedule": "6h"}}}


def rows(report, name):
    (table,) = [table for section in report.sections for table in section.tables if table.name.startswith(name)]
    return [[cell.text for cell in row] for row in table.rows]


def test_the_report_tells_a_change_from_noise_and_names_its_cause(make_monitor, database, clock):
    monitor = make_monitor(**EVERY_6H, database=database, public_url="https://coalmine.example.com")
    live(monitor, clock, 28, every=6 * HOUR)
    for _ in range(4):
        live(monitor, clock, 4, every=6 * HOUR)
        live(monitor, clock, 1, every=6 * HOUR, broken=CASES[-1:])
    live(monitor, clock, 8, every=6 * HOUR, broken=CASES[:3], commit="bbb2222")
    notice(monitor, clock)
    report = build_document(monitor, ZoneInfo("Europe/Berlin"))

    assert report.period == "2026: 9 Mar 10:00 CET to 16 Mar 10:02 CET, against the seven days before"
    assert report.brief[0].startswith("travel canary: pass rate is worse (100% to 87.5%)")
    assert report.brief[1:4] == [
        "Newly failing in travel canary: case-0, case-1, case-2.",
        "New failure in travel canary: book: called with wrong arguments, in 28 of 224 runs, "
        "after 0 of 224 the week before.",
        "1 incident paged (1 commit); 1 still open.",
    ]
    compared = {row[0]: row[1:] for row in rows(report, "What changed")}
    assert compared["Pass rate"] == ["100%", "87.5%", "−12.5 points", "worse", "−12.5 points"]
    assert compared["Cost per run"][3] == "no evidence of a change"
    assert [row[:2] for row in rows(report, "Best and worst")] == [["Best", "aaa1111"], ["Worst", "bbb2222"]]
    assert [row[0] for row in rows(report, "Flaky")] == ["case-7"]
    assert [(row[0], row[2], row[4]) for row in rows(report, "Incidents")] == [("firing", "commit", "2 days so far")]

    page = to_html(report)
    assert page.count("<svg") == 1
    assert {it.partition("?")[0] for it in re.findall(r'(?:src|href)="(.*?)"', page)} == {
        "https://coalmine.example.com/incident"
    }
    assert "| Pass rate | 100% (n = 224) | 87.5% (n = 224) | −12.5 points (" in to_markdown(report)


def test_a_week_without_a_week_before_and_a_judge_that_drifted(make_monitor, clock):
    monitor = make_monitor(PROJECT["files"], agents=PROJECT["agents"] | {"idle": {}}, simulated=True)
    live(monitor, clock, 2, cost_usd=None)
    with monitor.store.write() as tx:
        transitions.fire(monitor, tx, Topic("travel", "judge", "judge_agreement"), "The judge changed its mind")
    report = build_document(monitor, UTC)
    assert report.brief == [
        "travel canary: 16 runs, and nothing to compare them with.",
        "idle: no runs in either week.",
        "Nobody was paged.",
        "The judge of travel drifted around 2 Mar 11:00 UTC, which moves its scores.",
    ]
    assert ["Cost per run", "unknown"] in rows(report, "This week")
    assert all("Simulated data" in write(report) for write in (to_html, to_markdown))


def test_hostile_text_stays_text_in_markdown(make_monitor, clock):
    text = hostile_text("http://127.0.0.1:9/x") + " *b* # h"
    monitor = make_monitor(**hostile_project(text), redact=False)
    live_hostile(monitor, clock, text)
    blocks = MarkdownIt("commonmark").enable("table").parse(to_markdown(build_document(monitor, UTC)))
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text"}
    assert "html_block" not in {block.type for block in blocks}
    assert f"{text}0" in [token.content for token in inline]


def test_the_command_writes_html_or_markdown(make_monitor, clock, tmp_path):
    clock.time = datetime.now(UTC) - 3 * HOUR
    live(make_monitor(**PROJECT, timezone="Asia/Tokyo"), clock, 2)
    printed = coalmine(tmp_path, "report")
    assert (printed.returncode, printed.stdout.splitlines()[0]) == (0, "# Coalmine weekly report")
    assert "JST" in printed.stdout
    assert "travel canary: 16 runs" in printed.stdout
    assert "travel canary: 8 runs" in coalmine(tmp_path, "report", "--until", "150m").stdout
    assert "must end in the past" in coalmine(tmp_path, "report", "--until", f"{clock.time + 9 * HOUR:%FT%R}").stderr
    for name, start in (("out/week.html", "<!doctype html>"), ("WEEK.MD", "# Coalmine")):
        assert coalmine(tmp_path, "report", "--out", name).returncode == 0
        assert (tmp_path / name).read_text("utf-8").lstrip().startswith(start)
    for name, cause in (("week.pdf", "must end in .html or .md"), ("golden.yaml/week.md", "cannot be written")):
        refused = coalmine(tmp_path, "report", "--out", name)
        assert (refused.returncode, cause in refused.stderr) == (2, True)


@pytest.mark.parametrize("weeks", [1, 3])
def test_the_report_is_sent_once_when_its_time_comes(make_monitor, database, clock, weeks):
    with Receiver() as hook, Receiver() as pager:
        notify = [{"webhook": hook.url}, {"webhook": pager.url, "name": "pager", "severities": ["page"]}]
        keys = {"database": database, "notify": notify, "report": {"schedule": "0 9 * * mon"}}
        monitor = make_monitor(**PROJECT, **keys)
        live(monitor, clock, 2)
        send_report(monitor)
        deliver(monitor)
        assert hook.received == []

        clock.advance(weeks=weeks)
        for each in (monitor, monitor, make_monitor(**PROJECT, **keys)):
            send_report(each)
            deliver(each)
    assert (len(hook.received), pager.received) == (1, [])
    sent, day = str(hook.received[0]), 2 + 7 * weeks
    assert f"Weekly report to {day} Mar 09:00 UTC" in sent
    assert f"/report?until=202603{day:02}T090000Z" in sent
    assert ("travel canary: 16 runs" if weeks == 1 else "travel: no runs in either week") in sent


def serve_week(monitor, clock, **segments):
    """Each segment is given as its runs, how many of them pass, and other fields."""
    made = []
    for name, (count, passes, fields) in segments.items():
        for number in range(count):
            at = clock.time + (number + 1) * 160 * HOUR / count
            is_good = (number * passes) % count < passes  # spread evenly
            grades = {"checked": Grade("pass", 1.0, "") if is_good else Grade("fail", 0.0, "wrong")}
            run = AgentRun(final_answer="Done.", started_at=at, source="traffic", segment=name, grades=grades)
            made.append(replace(run, **fields) if "cost_usd" in fields or not is_good else run)
    clock.advance(weeks=1)
    ingest(monitor, made)


def test_a_change_of_mix_is_given_plainly_and_then_explained(make_monitor, clock):
    monitor = make_monitor()
    cheap, dear = {"cost_usd": 0.01}, {"cost_usd": 0.1}
    serve_week(monitor, clock, faq=(400, 380, cheap), refunds=(100, 50, dear))
    serve_week(monitor, clock, faq=(100, 95, cheap), refunds=(400, 200, dear))
    report = build_document(monitor, UTC)
    assert report.brief[0] == (
        "travel traffic: pass rate is worse (86% to 59%); score is worse (0.930 to 0.795); cost per run is worse "
        "($0.0280 to $0.0820), in 500 runs. A different mix of segments explains most of the change in pass rate, "
        "score and cost per run. For the same mix of segments: no change beyond noise."
    )
    assert rows(report, "What changed")[0] == ["Pass rate", "86%", "59%", "−27.0 points", "worse", "+0.0 points"]
    assert rows(report, "The mix") == [
        ["faq", "400", "100", "95%", "95%", "$0.0100"],
        ["refunds", "100", "400", "50%", "50%", "$0.100"],
    ]
    assert rows(report, "Newly failing") == []


def test_a_new_segment_that_fails_is_counted_and_named(make_monitor, clock):
    monitor = make_monitor()
    serve_week(monitor, clock, faq=(100, 100, {}))
    serve_week(monitor, clock, faq=(100, 100, {}), uploads=(100, 40, {"status": "timeout"}))
    report = build_document(monitor, UTC)
    assert "pass rate is worse (100% to 70%)" in report.brief[0]
    assert "timeout rate is worse (0% to 30%)" in report.brief[0]
    assert report.brief[1] == "Newly failing in travel traffic: uploads."


def test_an_earlier_week_is_as_it_ended_and_in_one_time_zone(make_monitor, clock):
    monitor = make_monitor(**PROJECT)
    break_with_a_commit(monitor, clock)
    ingest(monitor, [a_run("case-0", clock.time - HOUR, id="again", rerun=True, round_id="again")])
    with monitor.store.write() as tx:
        spending.add(tx, [spending.Charge("travel", "judge", clock.time - 2 * HOUR, usd) for usd in (2, None)])
    until = clock.time
    clock.advance(minutes=5)
    live(monitor, clock, 20, commit="ccc3333")
    notice(monitor, clock)
    report = build_document(monitor, ZoneInfo("Asia/Tokyo"), until)
    [(state, summary, _, began, lasted)] = rows(report, "Incidents")
    assert (state, began, lasted, began in summary) == ("firing", "4 Mar 10:00 JST", "6 h so far", True)
    assert "UTC" not in to_markdown(report)
    assert report.brief[-2].startswith("Monitoring cost $2.00 plus 1 call with no known price")
    assert report.brief[-1].startswith("The figures on runs leave out 1 re-run")


def test_an_incident_of_an_earlier_week_is_not_counted_as_new(make_monitor, clock):
    monitor = make_monitor(**PROJECT)
    break_with_a_commit(monitor, clock)
    clock.advance(days=8)
    assert "No new incident paged. Still open from earlier weeks: 1." in build_document(monitor, UTC).brief
