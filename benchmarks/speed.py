"""Runs the speed and memory benchmarks one after another, and prints each figure. Keep the machine quiet.

Name some, as in `speed.py truth_speed round_speed`, to run only those.
"""

import multiprocessing
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

import psutil

ALL = (
    "truth_speed",
    "round_speed",
    "worker_speed",
    "start_speed",
    "ingest_speed",
    "import_speed",
    "page_speed",
    "month_memory",
    "judge_speed",
    "fleet",
    "demo_start",
)


def measure(name):
    return import_module(name).measure()


def show(figures, indent="  "):
    for name, value in figures.items():
        if isinstance(value, dict):
            print(f"{indent}{name}")
            show(value, indent + "  ")
        else:
            print(f"{indent}{name:36} {value:12,.{0 if value >= 100 else 3}f}", flush=True)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ALL):
        sys.exit(f"there is no benchmark {min(unknown)}; the choices are {', '.join(ALL)}")
    memory = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}, Python {platform.python_version()}")
    for name in sys.argv[1:] or ALL:
        print(name, flush=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # so that none inherits memory
            show(fresh.submit(measure, name).result())
