"""`coalmine serve`, used as people use it."""

import csv
import io
import re
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml
from browser import browsing, choose, download, go, plotted, settle
from clock import Clock
from past import CASES, HOUR, PROJECT, a_run, break_with_a_commit, hostile_project, hostile_text, live_hostile
from playwright.sync_api import expect
from programs import free_port, serving, wait_for
from receivers import Receiver

from coalmine import load_cases
from coalmine.evals.stats.intervals import estimate_rate
from coalmine.monitor.alerting.actions import list_alerts
from coalmine.monitor.config import load_config
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.project.context import Monitor
from coalmine.store.runs import runs

pytestmark = pytest.mark.long

BY_AGENT = ("Versions", "Cases", "Runs", "Judge", "Cost and speed")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("project"), free_port()
    with Receiver() as pager, Receiver() as trap:
        text = hostile_text(trap.url)
        hostile, url = hostile_project(text), f"http://127.0.0.1:{port}"
        agents = PROJECT["agents"] | hostile["agents"] | {"new": {}, "stopped": {"schedule": "1h"}}
        config = {"agents": agents, "public_url": url, "redact": False, "notify": [{"webhook": pager.url}]}
        for name, contents in {"coalmine.yaml": config, **PROJECT["files"], **hostile["files"]}.items():
            (folder / name).write_text(yaml.safe_dump(contents, sort_keys=False))
        start = datetime.now(UTC).replace(microsecond=0) - 46.1 * HOUR  # charts show whole seconds
        monitor = Monitor(load_config(folder / "coalmine.yaml"), now=(clock := Clock(start)))
        break_with_a_commit(monitor, clock)
        clock.time = start
        live_hostile(monitor, clock, text)
        ingest(monitor, [a_run("case-0", start, agent="stopped")])
        with serving(folder, port) as server:
            yield SimpleNamespace(url=url, folder=folder, monitor=monitor, pager=pager, trap=trap, text=text)
            assert "Traceback" not in server.log.read_text()
        monitor.store.close()


def link_in_the_page(site, agent):
    def links():
        sent = (each for each in site.pager.received if each["commonLabels"].get("agent") == agent)
        return [each["externalURL"] for each in sent if each["commonLabels"]["severity"] == "page"]

    return wait_for(links, "a page")[0]


def stored(site, run_id):
    with site.monitor.store.read() as tx:
        return runs.get(tx, "travel", run_id)


def assert_stayed_home(page, site):
    assert [url for url in page.requested if not url.startswith((f"{site.url}/", "blob:", "data:"))] == []


def test_from_an_alerts_link_to_the_failing_run_and_a_label(site):
    with browsing() as page:
        page.goto(link_in_the_page(site, "travel"))
        settle(page, "travel: pass rate fell")
        expect(page.locator(".glance")).to_contain_text(re.compile(r"62\.5%.*Our own change.*bbb2222", re.DOTALL))
        assert plotted(page, "onset")["Pass rate"]["y"][-8:] == [1, *[5 / 8] * 6, None]
        expect(page.get_by_role("table", name="Cases that broke").get_by_role("link")).to_have_count(3)
        expect(page.locator(".run mark")).to_have_text(['flight: "AA123"', 'flight: "XX999"'])

        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator(".tags")).to_contain_text("acknowledged")
        page.get_by_role("button", name="Silence").click()
        page.get_by_role("button", name="4 hours").click()
        expect(page.locator(".tags")).to_contain_text("silenced")
        assert all(it.acknowledged_at and it.silenced_until for it in list_alerts(site.monitor, "travel", firing=True))

        page.get_by_role("link", name="Open this run").last.click()
        settle(page, "Label")
        run_id = re.search(r"run=([\w-]+)", page.url)[1]
        assert (stored(site, run_id).passed, stored(site, run_id).label) == (False, None)
        assert "the judge disliked it" not in page.content()
        page.get_by_role("button", name="Fail").click()
        expect(page.locator(".run")).to_contain_text("the judge disliked it")
        assert stored(site, run_id).label == "fail"
        page.get_by_role("button", name="Promote to a case").click()
        expect(page.get_by_text("already has a case")).to_be_visible()
        assert_stayed_home(page, site)


def test_a_production_run_is_found_and_promoted(site):
    request = "Fly me to Nuuk"
    ingest(site.monitor, [a_run(None, datetime.now(UTC), id="nuuk", source="traffic", input=request, error="no gate")])
    with browsing() as page:
        page.goto(f"{site.url}/runs?source=traffic&q=to+NUUK")
        page.get_by_role("table", name="Runs").get_by_role("link").click()
        page.get_by_role("button", name="Promote to a case").click()
        draft = page.get_by_label("The case, which you can edit")
        expect(draft).to_have_value(re.compile("fly-me-to-nuuk"))  # the box is drawn before its text
        draft.fill(draft.input_value().replace("fly-me-to-nuuk", "to-nuuk"))
        page.get_by_role("button", name="Add to the golden file").click()
        expect(page.get_by_text("Added to golden.yaml.")).to_be_visible()
    *old, new = load_cases(site.folder / "golden.yaml")
    assert ([case.task_id for case in old], new.task_id, new.input) == (CASES, "to-nuuk", request)


def test_plotted_values_are_the_stores_and_two_commits_are_compared(site):
    every = list(runs.scan(site.monitor.store, "travel", "canary"))
    rounds = [[run for run in every if run.round_id == id] for id in dict.fromkeys(run.round_id for run in every)]
    commits = [[run.passed for run in every if run.commit == commit] for commit in ("aaa1111", "bbb2222")]
    with browsing() as page:
        page.goto(f"{site.url}/?agent=travel&source=canary&range=3d&tz=Asia/Kolkata")
        settle(page, "By commit")
        scores = plotted(page, "scores")
        for name, value in (("Pass rate", lambda run: run.passed), ("Score", lambda run: run.score)):
            assert scores[name]["y"][:-1] == pytest.approx([sum(map(value, it)) / len(it) for it in rounds])
        in_kolkata = [f"{it[0].started_at + 5.5 * HOUR:%Y-%m-%d %H:%M:%S}" for it in rounds]
        assert (scores["Score"]["x"][:-1], scores["Commit"]["x"]) == (in_kolkata, [in_kolkata[40]])
        assert plotted(page, "cost")["Cost per run"]["y"][:-1] == pytest.approx([0.01] * len(rounds))
        assert plotted(page, "timeouts")["Timeout rate"]["y"][:-1] == [0] * len(rounds)

        go(page, "Versions")
        drawn, rates = plotted(page, "by-version")["Pass rate"], [estimate_rate(sum(it), len(it)) for it in commits]
        assert drawn["y"] == [it.value for it in rates]
        assert drawn["error_y"]["arrayminus"] == pytest.approx([it.value - it.low for it in rates])
        expect(page.locator(".banner")).to_contain_text("worse than aaa1111The pass rate went from 100% to 62.5%")
        table = list(csv.DictReader(io.StringIO(download(page, page.locator(".st-key-csv-commits button:visible")))))
        assert [(row["Commit"], float(row["Pass rate"]), int(row["Pass rate n"])) for row in table] == [
            ("bbb2222", 30 / 48, 48),
            ("aaa1111", 1, 320),
        ]
        choose(page, "Before", "bbb2222")
        expect(page.locator(".banner")).to_contain_text("No evidence of a change")
        choose(page, "After", "aaa1111")
        expect(page.locator(".banner")).to_contain_text("aaa1111 is better than bbb2222")
        for part in ("agent=travel", "source=canary", "range=3d", "tz=Asia%2FKolkata", "a=bbb2222", "b=aaa1111"):
            expect(page).to_have_url(re.compile(part))

        go(page, "Cases")
        (heat,) = plotted(page, "heat-map").values()
        assert [[it for it in row if it is not None] for row in heat["z"]] == [
            [run.passed for run in every if run.task_id == case] for case in CASES
        ]
        assert_stayed_home(page, site)


def test_now_refreshes_in_place_and_is_never_green_without_news(site):
    with browsing() as page:
        page.clock.install()
        page.goto(f"{site.url}/?agent=travel&source=canary")
        settle(page, "By commit")
        stopped, frozen = page.locator(".agent", has_text="stopped"), page.locator(".frozen")
        expect(stopped).to_contain_text("stale")
        page.evaluate("document.getAnimations().forEach(each => each.finish())")  # as if a minute went by in silence
        expect(frozen).to_be_visible()

        main = page.get_by_test_id("stMain")
        main.evaluate("main => main.scrollTo(0, 300)")
        ingest(site.monitor, [a_run("case-0", datetime.now(UTC), agent="stopped")])
        page.clock.fast_forward(16_000)
        expect(stopped).not_to_contain_text("No canary run")
        expect(frozen).to_be_hidden()
        assert main.evaluate("main => main.scrollTop") > 200


def test_an_empty_page_says_what_to_do_and_a_damaged_link_still_opens(site):
    with browsing() as page:
        page.goto(f"{site.url}/?agent=new&source=nope&range=-1&tz=../../x&until=9999-99")
        settle(page, "new has no runs yet")
        expect(page.locator(".empty")).to_contain_text(f"curl {site.url}/api/v1/runs")
        for title in BY_AGENT:
            go(page, title)
            expect(page.locator(".empty")).to_contain_text("judge:" if title == "Judge" else "coalmine import")
        page.goto(f"{site.url}/incident?id=gone%00")
        settle(page, "All agents")
        expect(page.get_by_text("No incident has the id gone")).to_be_visible()


def test_hostile_text_stays_text_on_every_page_and_in_every_download(site):
    """With the content security policy off, which would hide a fault."""

    def examine(downloads=True):
        assert page.evaluate("window.hit") is None
        assert page.locator(f'[src^="{site.trap.url}"], [*|href^="{site.trap.url}"], [onerror]').count() == 0
        assert "=1+1<img src=" in page.get_by_test_id("stMain").inner_text()
        for button in page.get_by_role("button", name="CSV").all() if downloads else ():
            cells.extend(cell for row in csv.reader(io.StringIO(download(page, button))) for cell in row)

    cells = []
    with browsing(bypass_csp=True) as page:
        page.goto(f"{site.url}/?{urlencode({'agent': site.text, 'source': 'canary'})}")
        settle(page, "By commit")
        page.locator(".st-key-by-version .point").first.hover(force=True)
        expect(page.locator(".hovertext")).to_contain_text("<img src=")
        examine()
        for title in (*BY_AGENT, "Incidents", "Weekly report"):
            go(page, title)
            examine()
        report = download(page, page.get_by_role("button", name="HTML"))
        assert "<img" not in download(page, page.get_by_role("button", name="Markdown"))

        page.goto(link_in_the_page(site, site.text))
        settle(page, "A good run and a bad one")
        examine()
        page.get_by_role("button", name="Accept").click()
        page.get_by_role("button", name="Accept as normal").click()
        expect(page.locator(".tags")).to_contain_text("accepted")
        page.goto(f"{site.url}/runs?{urlencode({'agent': site.text, 'source': 'traffic', 'run': site.text})}")
        page.get_by_role("button", name="Promote to a case").click()
        expect(page.get_by_label("The case, which you can edit")).to_be_visible()
        examine()
        assert_stayed_home(page, site)

        page.goto("about:blank")
        page.requested.clear()
        page.set_content(report)
        assert site.text in page.locator("body").inner_text()
        assert (page.evaluate("window.hit"), page.requested) == (None, [])
        assert page.locator("script, img, iframe, link").count() == 0
    assert f"'{site.text}0" in cells
    assert [cell for cell in cells if cell.startswith("=")] == site.trap.requests == []
