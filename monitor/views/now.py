"""How things stand."""

from dataclasses import dataclass

from ...evals.totals import Totals
from ...store import rounds
from ..context import Monitor
from ..status import Status, baselines, status
from .judge import agreement_series
from .timeline import Series, Timeline, timeline
from .view import View


@dataclass(frozen=True)
class Overview:
    status: Status
    timeline: Timeline
    last_round: Totals
    baselines: dict[str, float]
    agreement: Series


def overview(monitor: Monitor, view: View) -> Overview:
    with monitor.store.read() as tx:
        normal = baselines(tx, view.agent, view.source)
        last = rounds.latest(tx, view.agent, view.source, view.until)
    totals = last.totals if last else Totals()
    return Overview(status(monitor), timeline(monitor, view), totals, normal, agreement_series(monitor, view))
