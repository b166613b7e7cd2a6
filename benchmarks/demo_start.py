"""How long `coalmine demo` takes from its start until Chromium shows a chart, and until it shows the whole history.

.venv/bin/python benchmarks/demo_start.py
"""

import shutil
import subprocess
import sys
import time

import psutil
from playwright.sync_api import sync_playwright


def measure_cpu(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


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
                address_seconds = time.perf_counter() - started
                page.goto(address)
                page.locator(".js-plotly-plot").first.wait_for()
                chart_seconds, chart_cpu_seconds = time.perf_counter() - started, measure_cpu(demo)
                page.get_by_text("The history is still being simulated").wait_for(state="detached")
                page.get_by_text("pass rate fell").first.wait_for()
                return {
                    "address_seconds": address_seconds,
                    "on_screen_seconds": chart_seconds,
                    "cpu_seconds": chart_cpu_seconds,
                    "history_seconds": time.perf_counter() - started,
                    "history_cpu_seconds": measure_cpu(demo),
                }
            finally:
                demo.terminate()


if __name__ == "__main__":
    result = measure()
    print(f"address:       {result['address_seconds']:.1f} s")
    print(
        f"first chart:   {result['on_screen_seconds']:.1f} s, for {result['cpu_seconds']:.1f} s of the demo's CPU time"
    )
    print(f"whole history: {result['history_seconds']:.1f} s, for {result['history_cpu_seconds']:.1f} s")
