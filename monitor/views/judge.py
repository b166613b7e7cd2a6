"""The judge: how it agrees with people over time, and what its scores are worth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from coalmine.alerts.alert import Alert
from coalmine.alerts.incident import Incident
from coalmine.core.grade import JUDGE
from coalmine.core.run import AgentRun
from coalmine.evals.stats.intervals import UNKNOWN, Estimate, estimate_rate
from coalmine.evals.stats.totals import Tally
from coalmine.monitor.judge.anchors import thaw
from coalmine.monitor.judge.health import Flip, JudgeHealth, make_drift_topic, read_judge_health, read_memory
from coalmine.monitor.judge.questions import list_questions
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import anchors
from coalmine.store.alerting.anchors import Anchor, AnchorRound
from coalmine.store.sums import trends

from .incident_list import list_incidents
from .timeline import Point, Series, make_series, read_named_series
from .view import View


@dataclass(frozen=True)
class Judging:
    """The figures of the dashboard page on the judge."""

    health: JudgeHealth
    agreement: Series
    kappa: Series
    raw: Estimate  # the judge's pass rate on the view's runs
    corrected: Estimate
    ungraded: Estimate
    checks: int  # in the view
    unsteady_checks: int  # those in which an anchor did not get its usual verdict
    drifts: list[Incident]  # that were open at some time in the view


def read_judging(monitor: Monitor, view: View, question: str = JUDGE) -> Judging:
    """Return the judge's health on a question, its agreement over time, and its pass rate on the view's runs."""
    health = read_judge_health(monitor, view.agent, question, view.pinned_at)
    topic = make_drift_topic(view.agent, question)
    incidents = list_incidents(monitor, view.since, view.pinned_at, view.agent)
    rounds = _list_rounds(monitor, view, question)
    with monitor.store.read() as tx:
        if question == JUDGE:
            totals = trends.sum_all(tx, view.scope)
            tally, raw = Tally(totals.judged, totals.judge_passes, totals.judge_ungraded), totals.estimate(JUDGE)
        else:
            tallies = {named.name: named.tally for named in trends.sum_named(tx, view.scope, "grader")}
            tally = tallies.get(question, Tally())
            raw = tally.rate
    return Judging(
        health,
        _make_round_series(monitor, view, "judge_agreement", rounds, _estimate_agreement),
        _make_round_series(monitor, view, "kappa", rounds, lambda round: round.calibration.kappa),
        raw,
        health.correct_pass_rate(tally.hits, tally.n),
        estimate_rate(tally.missing, tally.n + tally.missing),
        len(rounds),
        sum(round.kept < round.compared for round in rounds),
        [incident for incident in incidents if any(alert.topic == topic for alert in incident.alerts)],
    )


def list_drifted_anchors(monitor: Monitor, notice: Alert) -> list[Flip]:
    """Return the anchors that flipped in the drift that a notice tells of. Only those of the latest drift are kept."""
    question = notice.subject or JUDGE
    with monitor.store.read() as tx:
        drift = read_memory(tx, notice.agent, question).drift
        frozen = anchors.list_anchors(tx, notice.agent, question)
    if drift is None or not notice.onset_at <= drift.first_seen_at <= (notice.resolved_at or drift.first_seen_at):
        return []
    flipped = (anchor for anchor in frozen if anchor.key in (*drift.now_fail, *drift.now_pass))
    return [Flip(anchor, "pass" if anchor.key in drift.now_fail else "fail") for anchor in flipped]


def read_anchor(monitor: Monitor, agent: str, question: str, id: str) -> tuple[Anchor, AgentRun] | None:
    """Return an anchor and its frozen run, as the judge is shown it, or None if there is no such anchor."""
    with monitor.store.read() as tx:
        anchor = next((each for each in anchors.list_anchors(tx, agent, question) if each.id == id), None)
        record = anchors.read_records(tx, agent, question).get(id) if anchor else None
    return (anchor, thaw(record)[0]) if anchor and record is not None else None


def read_criteria_series(monitor: Monitor, view: View) -> list[Series]:
    """Return the pass rate over time for each of the judge's questions beside its rubric."""
    questions = list_questions(monitor, view.agent)
    return [read_named_series(monitor, view, question) for question in questions if question != JUDGE]


def read_agreement_series(monitor: Monitor, view: View, question: str = JUDGE) -> Series:
    """Return the judge's agreement in each judge round.

    Its `overall` is the last round's, since the same anchors judged again are no new sample.
    """
    rounds = _list_rounds(monitor, view, question)
    return _make_round_series(monitor, view, "judge_agreement", rounds, _estimate_agreement)


def _list_rounds(monitor: Monitor, view: View, question: str) -> list[AnchorRound]:
    with monitor.store.read() as tx:
        return anchors.list_rounds(tx, view.agent, view.since, view.until, question=question)


def _estimate_agreement(round: AnchorRound) -> Estimate:
    return round.calibration.agreement if round.calibration.n else estimate_rate(round.kept, round.compared)


def _make_round_series(
    monitor: Monitor, view: View, metric: str, rounds: Sequence[AnchorRound], read: Callable[[AnchorRound], Estimate]
) -> Series:
    judge = monitor.config.resolve_judge(view.agent)
    points = [Point(round.at, round.at, read(round)) for round in rounds]
    gap = 1.5 * judge.schedule.interval if judge else timedelta()
    return make_series(metric, points, gap, points[-1].estimate if points else UNKNOWN)
