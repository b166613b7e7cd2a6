"""The Prometheus metrics. They are read from the store, so they survive restarts; an unknown value is left out."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from coalmine.monitor.views.gauges import Gauges
from coalmine.store.sums.counters import split_grade_name

Samples = Iterable[tuple[tuple[str, ...], float | None]]


class Metrics(Collector):
    """The collector from which /metrics is written."""

    def __init__(self, gauges: Gauges, healthy: bool | None = None) -> None:
        self.gauges = gauges
        self.healthy = healthy

    def collect(self) -> Iterator[Metric]:
        """Yield every metric."""
        yield from _collect_last_rounds(self.gauges)
        yield from _collect_counts(self.gauges)
        yield from _collect_own_health(self.gauges)
        yield _make_gauge("healthy", "1 while /healthz answers 200.", "", [((), self.healthy)])


def _collect_last_rounds(gauges: Gauges) -> Iterator[Metric]:
    def make_round_gauge(name: str, meaning: str, values: Iterable[float | None]) -> Metric:
        keys = [(round.agent, round.source) for round in gauges.rounds]
        return _make_gauge(name, meaning, "agent source", zip(keys, values, strict=True))

    totals = [round.totals for round in gauges.rounds]
    yield make_round_gauge("score", "Mean score in the last round.", (each.estimate("score").value for each in totals))
    yield make_round_gauge(
        "pass_rate", "Pass rate in the last round.", (each.estimate("pass_rate").value for each in totals)
    )
    yield make_round_gauge("round_runs", "Runs in the last round.", (each.runs for each in totals))
    yield make_round_gauge(
        "last_round_timestamp_seconds",
        "When the last round's last run ended.",
        (round.ended_at.timestamp() for round in gauges.rounds),
    )
    yield make_round_gauge(
        "round_duration_seconds",
        "From the last round's first run to its last.",
        ((round.ended_at - round.started_at).total_seconds() for round in gauges.rounds),
    )
    yield _make_gauge(
        "case_score", "A case's mean score in the last canary round.", "agent task_id", gauges.case_scores.items()
    )
    yield _make_gauge(
        "agent_info", "The newest run's versions.", "agent commit served_model", ((key, 1) for key in gauges.versions)
    )
    yield _make_gauge(
        "judge_agreement",
        "Share of anchors on which the judge agreed at its last check.",
        "agent",
        (((agent,), share) for agent, share in gauges.judge_agreement.items()),
    )
    yield _make_gauge("alert_firing", "1 while an alert fires.", "agent source metric severity", gauges.alerts.items())


def _collect_counts(gauges: Gauges) -> Iterator[Metric]:
    runs = gauges.get_counts("runs")
    grades = gauges.get_counts("grades")  # each is named "OUTCOME GRADER"
    costs = gauges.get_counts("cost")
    yield _make_counter("runs", "Runs by how they ended.", "agent source status", runs.items())
    yield _make_counter(
        "grades",
        "Grades by outcome.",
        "agent source grader outcome",
        (
            ((agent, source, *reversed(split_grade_name(name))), count)
            for (agent, source, name), count in grades.items()
        ),
    )
    yield _make_counter(
        "cost_usd",
        "Spending whose price is known.",
        "agent purpose",
        (((agent, purpose), usd) for (agent, _, purpose), usd in costs.items()),
    )
    yield _make_counter(
        "traffic",
        "Production runs and spans, by what became of them.",
        "agent stage",
        (((agent, stage), count) for (agent, _, stage), count in gauges.get_counts("flow").items()),
    )
    yield _make_counter(
        "unassessed",
        "Data that arrived but was not assessed, by reason.",
        "agent reason",
        (((agent, reason), count) for (agent, _, reason), count in gauges.get_counts("unassessed").items()),
    )
    durations = HistogramMetricFamily(
        "coalmine_run_duration_seconds", "How long runs took.", labels=["agent", "source"]
    )
    for labels, (buckets, seconds) in gauges.durations.items():
        bounds = ["+Inf" if bound == float("inf") else str(bound) for bound in buckets]
        durations.add_metric(labels, list(zip(bounds, accumulate(buckets.values()), strict=True)), seconds)
    yield durations


def _collect_own_health(gauges: Gauges) -> Iterator[Metric]:
    def count_by_name(kind: str) -> Samples:
        return (((name,), count) for (_, _, name), count in gauges.get_counts(kind).items())

    yield _make_gauge(
        "queue_depth", "Work that is waiting.", "queue", (((name,), n) for name, n in gauges.queues.items())
    )
    yield _make_gauge(
        "outbox_messages", "Messages not yet sent.", "channel", (((name,), n) for name, n in gauges.outbox.items())
    )
    yield _make_counter(
        "delivery_failures", "Failed attempts to send a message.", "channel", count_by_name("delivery_failures")
    )
    yield _make_counter(
        "task_failures", "Scheduled work that ended in an internal error.", "task", count_by_name("task_failures")
    )


def _make_gauge(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    return _add_samples(GaugeMetricFamily(f"coalmine_{name}", meaning, labels=labels.split()), samples)


def _make_counter(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    return _add_samples(CounterMetricFamily(f"coalmine_{name}", meaning, labels=labels.split()), samples)


def _add_samples(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples:
        if value is not None:
            family.add_metric(labels, value)
    return family
