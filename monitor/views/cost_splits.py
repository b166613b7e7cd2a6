"""What each model and each tool adds to the average run over time, which shows what caused a rise."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from coalmine.monitor.project.context import Monitor
from coalmine.store.sums import trends

from .view import HOUR, View

MOST_PERIODS, MOST_PARTS = 56, 6

# By the name of a model or a tool, the largest first, and then by the period's start. None stands for all the others.
Split = dict[str | None, dict[datetime, float]]


@dataclass(frozen=True)
class Splits:
    """Four means of a run, each in parts that add up to it. A period in which a part is unknown has no entry."""

    step: int  # the seconds of a period
    cost_by_model: Split
    latency_by_model: Split
    calls_by_tool: Split
    latency_by_tool: Split


def read_splits(monitor: Monitor, view: View) -> Splits:
    """Return the cost and the latency of a run by model version, and its calls and their time by tool."""
    step = view.choose_step(MOST_PERIODS, HOUR)
    with monitor.store.read() as tx:
        models = trends.sum_groups(tx, view.scope, ("model_version",), step=step)
        tools = trends.sum_named(tx, view.scope, "tool", step=step)

    def count_runs(metric: str) -> Counter[datetime | None]:
        counts: Counter[datetime | None] = Counter()
        for model in models:
            counts[model.start] += model.totals.get_sums(metric)[0]
        return counts

    def split_by_model(metric: str) -> Split:
        sums = ((model, model.totals.get_sums(metric)) for model in models)
        return _divide(
            ((it.model_version or "", it.start, total) for it, (n, total, _) in sums if n), count_runs(metric)
        )

    runs = count_runs("errors")  # every run that counts has an error rate
    timed = [tool for tool in tools if tool.tally.missing < tool.tally.n]
    return Splits(
        step,
        split_by_model("cost"),
        split_by_model("latency"),
        _divide(((tool.name, tool.start, tool.tally.n) for tool in tools), runs),
        _divide(((tool.name, tool.start, tool.tally.total) for tool in timed), runs),
    )


def _divide(sums: Iterable[tuple[str, datetime | None, float]], runs: Mapping[datetime | None, int]) -> Split:
    """Divide each name's sum in each period by the runs of that period, and put the smallest parts together."""
    parts: dict[str, dict[datetime, float]] = defaultdict(dict)
    for name, start, total in sums:
        if start and runs[start]:
            parts[name][start] = total / runs[start]
    # By their peak, so that a part that has only just grown is not lost among the others.
    ranked = sorted(parts, key=lambda name: (-max(parts[name].values()), name))
    split: Split = {name: parts[name] for name in ranked[:MOST_PARTS]}
    for name in ranked[MOST_PARTS:]:
        others = split.setdefault(None, {})
        for start, value in parts[name].items():
            others[start] = others.get(start, 0.0) + value
    return split
