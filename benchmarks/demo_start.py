"""How long `coalmine demo` takes from its start until Chromium shows a chart.

.venv/bin/python benchmarks/demo_start.py
"""

import shutil
import subprocess
import sys
import time

import psutil
from playwright.sync_api import sync_playwright


def measure():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        page.set_default_timeout(600_000)
        started = time.perf_counter()
        command = [sys.executable, "-m", "coalmine", "demo", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
            try:
                [address] = [word for word in demo.stdout.readline().split() if word.startswith("http")]
                history_seconds = time.perf_counter() - started
                page.goto(address)
                page.locator(".js-plotly-plot").first.wait_for()
                return {
                    "history_seconds": history_seconds,
                    "on_screen_seconds": time.perf_counter() - started,
                    "cpu_seconds": sum(psutil.Process(demo.pid).cpu_times()[:2]),
                }
            finally:
                demo.terminate()


if __name__ == "__main__":
    result = measure()
    print(f"history:   {result['history_seconds']:.1f} s")
    print(f"on screen: {result['on_screen_seconds']:.1f} s, for {result['cpu_seconds']:.1f} s of the demo's CPU time")
