"""The simulated demo: its history plays while the dashboard already shows it, and then its world carries on."""

import logging
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from copy import copy
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from coalmine.monitor.intake.records import ingest
from coalmine.monitor.judge.traffic_judge import judge_traffic
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.scheduling.guard import run_guarded
from coalmine.monitor.scheduling.scheduler import Scheduler

from . import project
from .customers import serve_customers
from .history import Milestone, simulate_history
from .provider import serve_model
from .simulated_model import SimulatedModel
from .story import PRESENT, ROUND_HOURS

CUSTOMERS_EVERY = timedelta(seconds=20)
UNFINISHED = "history-unfinished"  # a file that is there for as long as the database holds only a part of the history

OnProgress = Callable[[], AbstractContextManager[Callable[[int], None]]]  # counts the hours of history


class Simulation:
    """The demo's monitor, and what happens to it. `history` is what remains to be simulated, if anything."""

    def __init__(self, folder: Path, api_base: str, history: Iterator[Milestone] | None, progress: OnProgress) -> None:
        self._folder, self._history, self._progress = folder, history, progress
        settings = project.build_simulated_settings(PRESENT, api_base, rounds="1m", probes="3h", anchors="24h")
        self._settings = settings | {"daily_budget_usd": 200}
        self._reached = next(history) if history else None  # so that the very first page has something to show
        self.monitor = Monitor(project.write_project(folder, self._settings), now=self._tell_time)

    @contextmanager
    def run(self, scheduler: Scheduler) -> Iterator[None]:
        """Play the history and then run the scheduler and the customers, in the background, until the block ends."""
        with ThreadPoolExecutor(1, "simulation") as pool:
            running = pool.submit(self._live, scheduler)
            running.add_done_callback(_stop_if_failed)
            try:
                yield
            finally:
                self.monitor.stopping.set()
        running.result()

    def _tell_time(self) -> datetime:
        reached = self._reached
        return reached.time if reached else datetime.now(UTC)

    def _live(self, scheduler: Scheduler) -> None:
        if self._history and not self._play(self._history):
            return
        serve_some = _prepare_customers(self.monitor)
        serve_some()  # at once, or the gap since the history's last customer would look like stale traffic
        with scheduler:
            while not self.monitor.stopping.wait(CUSTOMERS_EVERY.total_seconds()):
                run_guarded(self.monitor, "customers", serve_some)

    def _play(self, history: Iterator[Milestone]) -> bool:
        """Have the monitor's clock and config follow the history, and say whether that came to its end."""
        assert self._reached
        self.monitor.config = self._reached.config
        with self._progress() as advance, _log_only_errors():
            for reached in history:
                if self.monitor.stopping.is_set():
                    return False
                self._reached, self.monitor.config = reached, reached.config
                advance(ROUND_HOURS)
            self.monitor.config = project.write_project(self._folder, self._settings)
            self._reached = None
            (self._folder / UNFINISHED).unlink()
        return True


@contextmanager
def open_simulation(folder: Path, progress: OnProgress) -> Iterator[Simulation]:
    """Yield the folder's simulation while its provider runs. A folder without a whole history gets a new one."""
    is_new = (folder / UNFINISHED).exists() or not (folder / "coalmine.db").exists()
    if is_new:
        (folder / "coalmine.yaml").write_text(project.format_heading(is_simulated=True), encoding="utf-8")
        (folder / UNFINISHED).touch()
        for file in folder.glob("coalmine.db*"):
            file.unlink()
    with (
        serve_model(SimulatedModel(PRESENT, seed=datetime.now(UTC).isoformat())) as api_base,
        closing(simulate_history(folder, datetime.now(UTC), api_base)) as history,
    ):
        simulation = Simulation(folder, api_base, history if is_new else None, progress)
        with closing(simulation.monitor.store):
            yield simulation


def _stop_if_failed(running: Future[None]) -> None:
    if running.exception():
        signal.raise_signal(signal.SIGTERM)


@contextmanager
def _log_only_errors() -> Iterator[None]:
    """Keep two weeks of rounds and alerts out of the terminal."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _prepare_customers(monitor: Monitor) -> Callable[[], None]:
    """Return a function that serves two customers, takes their runs in and has traffic judged.

    They ask the simulated model directly, so that they need not wait for litellm's import.
    """
    direct = copy(monitor)
    dice = Random()
    direct.complete = SimulatedModel(PRESENT, seed=str(dice.random()))

    def serve() -> None:
        ingest(direct, serve_customers(direct, 2, timedelta(0), dice))
        judge_traffic(direct)

    return serve
