"""Chromium on the dashboard. No name resolves in it, so a fault cannot reach beyond this machine."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright
from programs import PATIENCE, program

SETTLED = """() => document.querySelector('[data-test-script-state=notRunning]')
    && !document.querySelector('[data-testid=stSkeleton], [data-stale=true]')
    && [...document.querySelectorAll('[data-testid=stPlotlyChart]')].every(chart => chart.querySelector('.main-svg'))"""


@contextmanager
def browsing(**options):
    """A page, which lists every address that it asks for in `page.requested`."""
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=flags) as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 1000}, **options)
        page.set_default_timeout(1000 * PATIENCE)
        expect.set_options(timeout=1000 * PATIENCE)
        page.requested = []
        page.context.on("request", lambda request: page.requested.append(request.url))
        yield page


def settle(page, heading):
    """Wait until the page with this heading is drawn to its end, and without a fault."""
    expect(page.get_by_role("heading", name=heading).or_(page.get_by_test_id("stException")).first).to_be_visible()
    page.wait_for_function(SETTLED)
    assert page.get_by_test_id("stException").count() == 0


def go(page, title):
    """By the navigation, which is far quicker than loading the page anew."""
    page.get_by_test_id("stTopNavLink").get_by_text(title, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    settle(page, title)


def choose(page, label, option):
    box = page.get_by_role("combobox", name=label)
    box.click()
    box.fill(option)  # scrolling to the box may have closed its list
    page.get_by_role("option", name=option).click()


def plotted(page, key):
    """The traces that Plotly has drawn in a chart, by name."""
    traces = page.wait_for_function(f"document.querySelector('.st-key-{key} .js-plotly-plot')?.data").json_value()
    return {trace.get("name"): trace for trace in traces}


def download(page, button):
    with page.expect_download() as started:
        button.click()
    return started.value.path().read_text("utf-8-sig")
