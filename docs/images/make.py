"""Takes the README's screenshots from the demo. Needs Chromium, and the packages that `make test` installs.

.venv/bin/python docs/images/make.py [DEMO OPTIONS]
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

HERE, WIDTH = Path(__file__).parent, 1360
DRAWN = """() => document.querySelector('[data-test-script-state=notRunning]')
    && !document.querySelector('[data-testid=stSkeleton]')
    && [...document.querySelectorAll('[data-testid=stPlotlyChart]')].every(chart => chart.querySelector('.main-svg'))"""


def take(page, name, last):
    """Down to the end of the `last` element."""
    page.locator(last).last.wait_for()
    page.wait_for_function(DRAWN)
    page.mouse.move(0, 0)
    page.wait_for_timeout(1000)  # for the fonts, and for the charts to find their size
    box = page.locator(last).last.bounding_box()
    page.screenshot(path=HERE / name, clip={"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 14})
    print(HERE / name)


def take_both(url):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 2000}, device_scale_factor=1.5)
        page.set_default_timeout(180_000)
        page.goto(url)
        page.locator(".js-plotly-plot").first.wait_for()
        page.get_by_text("The history is still being simulated").wait_for(state="detached")
        page.reload()
        take(page, "now.png", ".st-key-by-model_version")
        page.locator("a.incident").first.click()
        take(page, "incident.png", ".run")


if __name__ == "__main__":
    command = [sys.executable, "-m", "coalmine", "demo", "--port", "0", *sys.argv[1:]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            take_both(next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line))))
        finally:
            demo.terminate()
