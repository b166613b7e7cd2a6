"""The start of the demo: a monitor with its history, and a simulated world that carries on."""

import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from copy import copy
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from coalmine.collectors.model_calls import ModelError, ModelRequest
from coalmine.core.errors import CannotMeasure, InputError
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.judge.traffic_judge import judge_traffic
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.scheduling.guard import run_guarded

from . import project
from .customers import serve_customers
from .history import simulate_history
from .provider import serve_model
from .simulated_model import SimulatedModel
from .story import PRESENT

CUSTOMERS_EVERY = timedelta(seconds=20)

OnProgress = Callable[[], AbstractContextManager[Callable[[int], None]]]  # counts the hours of history


@contextmanager
def open_folder(keep: Path | None, is_simulated: bool) -> Iterator[Path]:
    """Yield a temporary folder, or the one to keep, which must be empty or left by the same kind of demo."""
    if keep is None:
        with TemporaryDirectory(prefix="coalmine-demo-", ignore_cleanup_errors=True) as folder:
            yield Path(folder)
        return
    config = keep / "coalmine.yaml"
    heading = project.format_heading(is_simulated)
    try:
        keep.mkdir(parents=True, exist_ok=True)
        if any(keep.iterdir()) and not (config.exists() and config.read_bytes().startswith(heading.encode())):
            raise InputError(f"{keep} holds something other than this demo; name an empty or a new folder")
    except OSError as error:
        raise InputError(f"{keep}: {error.strerror}") from None
    yield keep.absolute()


@contextmanager
def run_simulation(folder: Path, progress: OnProgress) -> Iterator[Monitor]:
    """Yield the demo's monitor while the simulated provider and customers run. A new folder first gets a history."""
    with serve_model(SimulatedModel(PRESENT, seed=datetime.now(UTC).isoformat())) as api_base:
        if not (folder / "coalmine.db").exists():
            _make_history(folder, api_base, progress)
        settings = project.build_simulated_settings(PRESENT, api_base, rounds="1m", probes="3h", anchors="24h")
        monitor = Monitor(project.write_project(folder, settings | {"daily_budget_usd": 200}))
        serve_some = _prepare_customers(monitor)
        serve_some()  # at once, or the gap since the history's last customer would look like stale traffic
        production = threading.Thread(
            target=_serve_until_stopped, args=(monitor, serve_some), name="customers", daemon=True
        )
        production.start()
        with closing(monitor.store):
            try:
                yield monitor
            finally:
                monitor.stopping.set()
                production.join()


@contextmanager
def use_real_model(folder: Path, model: str, api_base: str | None) -> Iterator[Monitor]:
    """Yield a monitor for a real model, once one call has shown that the model answers.

    There is no history and there are no customers: a real model's runs are never mixed with simulated ones.
    """
    monitor = Monitor(project.write_project(folder, project.build_real_settings(model, api_base)))
    with closing(monitor.store):
        try:
            monitor.complete(ModelRequest(model, [{"role": "user", "content": "Hello"}], api_base, max_tokens=256))
        except ModelError as error:
            raise CannotMeasure(str(error)) from None
        yield monitor


def _make_history(folder: Path, api_base: str, progress: OnProgress) -> None:
    """Make the history in a temporary folder and then copy it, so that an interruption leaves no half of it."""
    with TemporaryDirectory(prefix="coalmine-demo-", ignore_cleanup_errors=True) as aside, progress() as advance:
        simulate_history(Path(aside), datetime.now(UTC), api_base, advance)
        shutil.copytree(aside, folder, dirs_exist_ok=True)


def _prepare_customers(monitor: Monitor) -> Callable[[], None]:
    """Return a function that serves two customers, takes their runs in and has traffic judged.

    They ask the simulated model directly, so that the first dashboard page need not wait for litellm's import.
    """
    direct = copy(monitor)
    dice = Random()
    direct.complete = SimulatedModel(PRESENT, seed=str(dice.random()))

    def serve() -> None:
        ingest(direct, serve_customers(direct, 2, timedelta(0), dice))
        judge_traffic(direct)

    return serve


def _serve_until_stopped(monitor: Monitor, serve_some: Callable[[], None]) -> None:
    while not monitor.stopping.wait(CUSTOMERS_EVERY.total_seconds()):
        run_guarded(monitor, "customers", serve_some)
