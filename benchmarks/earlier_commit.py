"""Measures this tree and an earlier commit by turns, so that a busy spell of the machine slows both."""

import compileall
import os
import statistics
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIRST_RELEASE = "02a96d8"


def compile_package(package=ROOT):
    """As installing does."""
    for tier in package.glob("*/__init__.py"):
        compileall.compile_dir(tier.parent, quiet=1)


@contextmanager
def export(commit):
    """Yields the environments in which `python -m coalmine` is this tree and that commit, by name."""
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours", "coalmine"), Path(folder, "theirs", "coalmine")
        ours.parent.mkdir()
        ours.symlink_to(ROOT)
        theirs.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=theirs, check=True)
        compile_package(ours)
        compile_package(theirs)
        yield {
            "this tree": os.environ | {"PYTHONPATH": str(ours.parent)},
            commit: os.environ | {"PYTHONPATH": str(theirs.parent)},
        }


def alternate(once, environments, repeats):
    """Returns each side's median of the figures from `once(environment)`, and the median ratios of their speeds."""
    turns = [{side: once(environment) for side, environment in environments.items()} for _ in range(repeats)]
    ours, theirs = environments
    names = turns[0][ours]
    medians = {
        side: {name: statistics.median(turn[side][name] for turn in turns) for name in names} for side in environments
    }
    ratios = {
        name: statistics.median(turn[ours][name] / turn[theirs][name] for turn in turns)
        for name in names
        if name.endswith("_second")
    }
    return medians | {"times as fast": ratios}
