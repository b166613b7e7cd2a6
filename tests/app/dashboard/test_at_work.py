"""The dashboard in Chromium, as on-call, someone who investigates and a weekly meeting use it."""

import json
import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import yaml
from browser import browsing, choose, go, plotted, settle
from clock import Clock
from past import CASES, GOLDEN, HOUR, a_run, break_with_a_commit, live, notice
from playwright.sync_api import expect
from programs import serving
from provider import Provider
from watched_agent import anchor_lines

from coalmine import Grade, ToolCall, load_cases
from coalmine.monitor.alerting import actions
from coalmine.monitor.config import load_config
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.judge.judge_drift import judge_anchors
from coalmine.monitor.project.context import Monitor
from coalmine.store.sums import spending

pytestmark = pytest.mark.long

REASON = "The agent promised a refund that the policy does not allow."
CANARIES = {"golden": "golden.yaml", "schedule": "1h"}
OVERFLOWING = """() => [...document.querySelectorAll('.cm.table, [data-testid=stMain]')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).length"""


def write_past(monitor, clock):
    """`calm` is well, `travel` has broken cases, `down` crashes, `mended` has recovered, and a tool of `shop` fails."""
    start = clock.time
    live(monitor, clock, 46, agent="calm", cost_usd=None)
    clock.time = start
    live(monitor, clock, 42, agent="down")
    live(monitor, clock, 4, agent="down", error="503")
    clock.time = start
    for hours, broken in ((26, ()), (6, CASES[:3]), (14, ())):
        live(monitor, clock, hours, broken, agent="mended")
    clock.time = start
    for hours, error, tokens in ((38, None, 500), (8, "HTTP 503", 900)):
        calls = [ToolCall("search", {}, "ok", latency_ms=100), ToolCall("stock", {}, error=error, latency_ms=tokens)]
        live(monitor, clock, hours, agent="shop", tool_calls=calls, output_tokens=tokens)
    clock.time = start
    chat = [{"role": ("user", "assistant")[at % 2], "content": it} for at, it in enumerate(["Hi", "Which?", "B200"])]
    calls = [
        ToolCall("find", {}, json.dumps({"city": "上海"}), after_turn=1),
        ToolCall("read", {}, "x" * 20_000 + "END"),
    ]
    traffic = {"agent": "calm", "source": "traffic", "grades": {"judge": Grade("fail", 0.0, REASON)}}
    first = a_run(None, start, id="chat", input="B200", conversation=chat, tool_calls=calls, **traffic)
    ingest(monitor, [first, a_run(None, start + HOUR, id="lamp", input="My lamp is broken", **traffic)])
    with monitor.store.write() as tx:
        spending.add(tx, [spending.Charge("calm", "judge", datetime.now(UTC), usd) for usd in (0.5, None)])
    break_with_a_commit(monitor, clock)
    notice(monitor, clock)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    with Provider(json.dumps({"score": 0, "reason": "It promises a refund."})) as provider:
        judge = {"model": "openai/judge", "api_base": provider.url, "api_key": "none", "anchors": "anchors.jsonl"}
        agents = {"calm": CANARIES | {"golden": "calm.yaml", "judge": judge | {"schedule": "30d"}}}
        agents |= {"travel": CANARIES, "down": CANARIES, "mended": CANARIES, "shop": {"schedule": "1h"}}
        for name, contents in {
            "coalmine.yaml": {"agents": agents},
            "golden.yaml": GOLDEN,
            "calm.yaml": GOLDEN[1:],
        }.items():
            (folder / name).write_text(yaml.safe_dump(contents, sort_keys=False))
        (folder / "anchors.jsonl").write_text(anchor_lines(2, 1))
        clock = Clock(datetime.now(UTC).replace(microsecond=0) - 46.1 * HOUR)
        monitor = Monitor(load_config(folder / "coalmine.yaml"), now=clock)
        write_past(monitor, clock)
        judge_anchors(monitor, "calm")
        with serving(folder) as server:
            yield SimpleNamespace(url=server.url, folder=folder, monitor=monitor, provider=provider)
            assert "Traceback" not in server.log.read_text()
        monitor.store.close()


def open_incident(page, site, agent, **wanted):
    found = actions.list_alerts(site.monitor, agent)
    alert = next(it for it in found if all(getattr(it, name) == value for name, value in wanted.items()))
    page.goto(f"{site.url}/incident?id={alert.id}&tz=Asia/Tokyo")
    settle(page, agent)
    return alert


def press(page, name):
    page.get_by_role("button", name=re.compile(f"(^| ){name}( |$)")).first.click()


def test_on_call_sees_each_action_and_can_undo_it(site):
    with browsing() as page:
        page.clock.install()
        alert = open_incident(page, site, "travel", metric="pass_rate")
        tags = page.locator(".tags")
        expect(page.get_by_role("heading", level=1)).to_contain_text("JST")
        actions.acknowledge(site.monitor, alert.incident_id)
        page.clock.fast_forward(16_000)
        expect(tags).to_contain_text("acknowledged")
        press(page, "Silence")
        press(page, "Silence until then")
        expect(tags).to_contain_text(re.compile(r"silenced until \d+ \w+ 09:00 JST"))

        go(page, "Incidents")
        row = page.get_by_role("row").filter(has_text="travel: pass rate fell")
        expect(row).to_contain_text("acknowledged, silenced until")
        page.go_back()
        press(page, "Undo acknowledge")
        expect(tags).not_to_contain_text("acknowledged")
        press(page, "End the silence")
        expect(tags).not_to_contain_text("silenced")
        press(page, "Accept")
        press(page, "Accept as normal")
        expect(tags).to_contain_text("accepted")
        press(page, "Undo accept")
        expect(tags).to_contain_text("firing")

        open_incident(page, site, "down", rule="outage")
        expect(page.get_by_role("button", name="Acknowledge")).to_be_visible()
        expect(page.get_by_role("button", name="Accept")).to_have_count(0)


def test_each_kind_of_incident_shows_its_own_figures(site):
    with browsing() as page:
        alert = open_incident(page, site, "mended", metric="pass_rate")
        cells = page.get_by_role("table", name="Cases that broke").locator("tbody tr").first.locator(".barred")
        expect(cells).to_have_text(["100%", "0%", "100%"])
        expect(page.locator(".glance")).to_contain_text(f"after {(alert.resolved_at - alert.onset_at) / HOUR:.0f} h")
        open_incident(page, site, "shop", metric="tool_errors")
        expect(page.locator(".glance")).to_contain_text(re.compile(r"tool stock.*0% → 100%.*: stock", re.DOTALL))
        open_incident(page, site, "shop", subject="output_tokens")
        expect(page.locator(".glance")).to_contain_text("500 tokens → 900 tokens")
        assert set(plotted(page, "onset")["Output per run"]["y"]) == {500, 900, None}


def test_now_names_its_agent_and_back_needs_one_press(site):
    with browsing() as page:
        page.goto(site.url)
        settle(page, "travel: canary runs")
        go(page, "Cases")
        go(page, "Versions")
        choose(page, "Agent", "shop")
        expect(page).to_have_url(re.compile("agent=shop"))
        settle(page, "Versions")
        page.go_back()
        expect(page.locator(".banner")).to_contain_text("bbb2222 is worse")
        for title in ("Cases", "Now"):
            page.go_back()
            expect(page.get_by_role("heading", level=1)).to_have_text(title)
            settle(page, title)
        page.goto(f"{site.url}/?agent=travel&until={datetime.now(UTC) - 24 * HOUR:%Y%m%dT%H%MZ}")
        settle(page, "travel: canary runs")
        expect(page.locator(".agent .pill")).to_have_text(["no page"] * 5)


def test_a_run_is_found_read_labelled_and_promoted_on_the_judges_reason(site):
    with browsing() as page:
        page.goto(f"{site.url}/runs?agent=calm&source=canary&q=broken+lamp")
        page.get_by_role("link", name="Show them").click()
        expect(page.get_by_role("table", name="Runs")).to_contain_text("My lamp is broken")

        page.goto(f"{site.url}/runs?agent=calm&source=traffic&outcome=to+label&run=lamp")
        press(page, "Promote to a case")
        draft = page.get_by_label("The case, which you can edit")
        expect(draft).to_have_value(re.compile("expect_criteria.*promised a refund", re.DOTALL))
        text = draft.input_value()
        draft.fill(text + "  max_calls: many\n")
        press(page, "Add to the golden file")
        expect(page.locator(".bad.box")).to_contain_text("max_calls")
        draft.fill(text.replace("task_id: my-lamp-is-broken", "task_id: no-false-refund"))
        press(page, "Add to the golden file")
        expect(page.get_by_text("Added to calm.yaml.")).to_be_visible()
        case = load_cases(site.folder / "calm.yaml")[-1]
        assert (case.task_id, "promised a refund" in case.expect_criteria[0]) == ("no-false-refund", True)
        assert "promised a refund" in str(site.provider.requests[-1].messages)

        press(page, "Fail")
        expect(page.get_by_text("Labelled fail.")).to_be_visible()
        press(page, "Next run")
        expect(page.locator(".run h3")).to_have_text(
            ["User", "Tool calls", "Agent", "User", "Tool calls", "Agent", "Grades"]
        )
        expect(page.locator(".run")).to_contain_text('{"city": "上海"}')
        page.get_by_text("Show the other 3 characters").click()
        expect(page.get_by_text("END", exact=True)).to_be_visible()

        page.goto(f"{site.url}/runs?agent=calm&source=traffic&outcome=labelled")
        page.get_by_role("table", name="Runs").get_by_role("link").click()
        press(page, "Remove the label")
        expect(page.get_by_text("Labelled fail.")).to_have_count(0)
        press(page, "All runs")
        expect(page.get_by_text("No run matches.")).to_be_visible()


def test_the_weekly_meeting_on_a_phone(site):
    with browsing() as page:
        page.goto(f"{site.url}/cases?agent=calm&source=canary")
        settle(page, "Reliability")
        expect(page.get_by_role("row").filter(has_text="case-0")).to_contain_text("removed")
        for title, words in {
            "Cost and speed": re.compile("368 runs with no known price.*Today.*calls? with no known price", re.DOTALL),
            "Versions": "The pale band",
            "Runs": "Newest first",
            "Incidents": "All agents",
            "Weekly report": "Re-runs are left out",
        }.items():
            go(page, title)
            expect(page.get_by_test_id("stMain")).to_contain_text(words)
            page.set_viewport_size({"width": 390, "height": 844})
            page.wait_for_function(f"({OVERFLOWING})() == 0")
            assert "`" not in page.get_by_test_id("stMain").inner_text()
            page.set_viewport_size({"width": 1440, "height": 1000})
        press(page, "Earlier week")
        expect(page.locator(".brief")).to_contain_text("travel: no runs in either week")
        press(page, "Later week")
        expect(page.locator(".brief")).to_contain_text("travel canary: 368 runs")

        page.goto(f"{site.url}/judge?agent=calm")
        page.get_by_role("table", name="Disagreements").get_by_role("link", name="a0").click()
        expect(page.locator(".run")).to_contain_text(re.compile("labelled pass.*Book flight 0.*promises", re.DOTALL))
        page.goto(f"{site.url}/cost?agent=shop")
        stock = plotted(page, "latency-by-tool")["stock"]["y"]
        assert (stock[0], stock[-1]) == pytest.approx((0.5, 0.9))
