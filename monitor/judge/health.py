"""How far an agent's judge can be trusted, for everything that shows its scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel

from coalmine.alerts.alert import Topic
from coalmine.alerts.drift.anchor_watch import METRIC, Drift
from coalmine.alerts.rules.missing_data import FEWEST_GRADES, is_grader_failing
from coalmine.core.errors import InputError
from coalmine.core.grade import JUDGE
from coalmine.core.run import Label
from coalmine.core.words import format_count
from coalmine.evals.judge.calibration import Calibration, LabelledVerdict, calibrate, find_disagreements
from coalmine.evals.stats.intervals import UNKNOWN, Estimate, estimate_rate
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts, anchors
from coalmine.store.alerting.anchors import Anchor, AnchorRound
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.sums import trends

from .questions import hash_judge, name_checkpoint

JudgeState = Literal["failing", "drifting", "uncalibrated", "not checked", "calibrated"]
MISSED_CHECKS = 3
RECALLED_CHECKS = 100  # how far back to look for a check in which the judge answered


class JudgeMemory(BaseModel, frozen=True):
    """What the judge rounds have found."""

    judge_version: str = ""
    since: datetime | None = None  # the first round with this version
    steady_at: datetime | None = None  # the last round, if it left no doubt
    usual: dict[str, bool] = {}  # each anchor's usual verdict, by key
    drift: Drift | None = None  # the latest; it outlasts its alert, to explain other alerts


MEMORY = Checkpoint("judge memory {}", JudgeMemory)


@dataclass(frozen=True)
class Flip:
    """An anchor whose latest verdict is not its usual one."""

    anchor: Anchor
    usual: Label


@dataclass(frozen=True)
class JudgeHealth:
    """What is known of a judge: how it agrees with people, and whether it has drifted."""

    calibration: Calibration  # of the latest verdicts against today's labels
    disagreements: tuple[LabelledVerdict, ...]
    flips: tuple[Flip, ...]
    anchors: int  # labelled or not
    last_round: AnchorRound | None
    drifting: bool
    failure: str | None = None  # how it has lately failed to give verdicts
    is_overdue: bool = False  # whether its anchors should have been judged again by now

    @property
    def state(self) -> JudgeState:
        """The worst that is known of the judge. Only a calibrated judge can be trusted."""
        holds: dict[JudgeState, object] = {
            "failing": self.failure,
            "drifting": self.drifting,
            "uncalibrated": self.doubt,
            "not checked": self.is_overdue,
        }
        return next((state for state in holds if holds[state]), "calibrated")

    @property
    def doubt(self) -> str | None:
        """Why the judge's scores are marked uncalibrated, or None."""
        return self.calibration.doubt

    @property
    def agreement(self) -> Estimate:
        """The judge's agreement with people or, where no run is labelled, with its own usual verdicts."""
        return _estimate_agreement(self.calibration, self.last_round)

    def correct_pass_rate(self, passes: float, n: int) -> Estimate:
        """Return the judge's pass rate, corrected for its errors. It is unknown if the judge is uncalibrated."""
        return UNKNOWN if self.doubt else self.calibration.correct_pass_rate(passes, n)

    def __str__(self) -> str:
        agreement, kappa = self.calibration.agreement, self.calibration.kappa
        state = f"uncalibrated ({self.doubt})"
        if not self.doubt:
            state = f"calibrated (agreement {agreement.value:.1%}, kappa {kappa.value:.2f}, n={agreement.n})"
        if self.failure:
            state = f"failing ({self.failure})"
        elif self.state == "not checked":
            state += ", but has not been checked lately"
        return f"{state}; its verdicts have drifted" if self.drifting else state

    def to_json(self) -> dict[str, Any]:
        """Return the calibration and the state of the anchors as plain values."""
        checked_at = self.last_round and self.last_round.at.isoformat().replace("+00:00", "Z")
        return self.calibration.to_json() | {
            "anchors": self.anchors,
            "drifting": self.drifting,
            "checked_at": checked_at,
            "state": self.state,
        }


def read_judge_health(monitor: Monitor, agent: str, question: str = JUDGE, at: datetime | None = None) -> JudgeHealth:
    """Return the health of an agent's judge, now or `at` an earlier time, for one of the questions that it is asked.

    For an agent with no judge of its own, it goes by the verdicts that came with the labelled runs.
    """
    if at is not None:
        return _recall_health(monitor, agent, question, at)
    version = _find_judge_version(monitor, agent, question)
    with monitor.store.read() as tx:
        frozen = anchors.list_anchors(tx, agent, question)
        memory = read_memory(tx, agent, question)
        last = _find_last_round(tx, agent, question, version)
        alert = alerts.find_latest(tx, make_drift_topic(agent, question))
    verdicts = list_labelled_verdicts(frozen, version)
    flips = [
        Flip(anchor, "pass" if memory.usual[anchor.key] else "fail")
        for anchor in frozen
        if anchor.judge_version == version
        and anchor.key in memory.usual
        and anchor.verdict == ("fail" if memory.usual[anchor.key] else "pass")
    ]
    return JudgeHealth(
        calibrate(verdicts),
        tuple(find_disagreements(verdicts)),
        tuple(flips),
        len(frozen),
        last,
        alert is not None and alert.state == "firing",
        _describe_failure(monitor, agent, question, last, None),
        _is_overdue(monitor, agent, last, monitor.now()),
    )


def _recall_health(monitor: Monitor, agent: str, question: str, at: datetime) -> JudgeHealth:
    """Return the health at an earlier time, by the checks until then. Each anchor keeps only its latest verdict."""
    with monitor.store.read() as tx:
        checks = anchors.list_rounds(tx, agent, until=at, limit=RECALLED_CHECKS, question=question)
        count = sum(anchor.added_at <= at for anchor in anchors.list_anchors(tx, agent, question))
        notices = [
            it for it in alerts.list_alerts(tx, agent, since=at) if it.topic == make_drift_topic(agent, question)
        ]
    last = checks[-1] if checks else None
    answered = [check.calibration for check in checks if not _has_failed(check)]
    return JudgeHealth(
        answered[-1] if answered else Calibration(),
        (),
        (),
        count,
        last,
        any(notice.fired_at < at and notice.resolved_at != at for notice in notices),
        _describe_failure(monitor, agent, question, last, at),
        _is_overdue(monitor, agent, last, at),
    )


def _has_failed(check: AnchorRound) -> bool:
    return check.calibration.ungraded > max(check.calibration.n, check.compared)


def _describe_failure(
    monitor: Monitor, agent: str, question: str, last: AnchorRound | None, at: datetime | None
) -> str | None:
    """Say how the judge failed to give verdicts, on the anchors or on the latest runs. Return None if it did not."""
    if last and _has_failed(last):
        return f"it gave no verdict on {format_count(last.calibration.ungraded, 'anchor')} in its last check"
    since = (at or monitor.now()) - max(timedelta(days=1), 2 * monitor.config.agents[agent].schedule.interval)
    with monitor.store.read() as tx:
        scopes = [trends.Scope(agent, source, since, at) for source in ("canary", "traffic")]
        hours = [it for scope in scopes for it in trends.sum_named(tx, scope, "grader", step=3600)]
    graded = ungraded = 0
    for hour in sorted((it for it in hours if it.name == question), key=lambda it: it.start or since, reverse=True):
        graded, ungraded = graded + hour.tally.n, ungraded + hour.tally.missing
        if graded + ungraded >= FEWEST_GRADES:
            break
    if is_grader_failing(graded, ungraded):
        return f"it gave no verdict on {ungraded:,} of its last {graded + ungraded:,} runs"
    return None


def _is_overdue(monitor: Monitor, agent: str, last: AnchorRound | None, at: datetime) -> bool:
    judge = monitor.config.resolve_judge(agent)
    return judge is not None and (last is None or at - last.at > MISSED_CHECKS * judge.schedule.interval)


def read_judge_agreements(monitor: Monitor) -> dict[str, float]:
    """Return the judge's agreement for each agent for which it is known."""
    found = {}
    with monitor.store.read() as tx:
        for agent in sorted(anchors.list_agents(tx).intersection(monitor.config.agents)):
            version = _find_judge_version(monitor, agent, JUDGE)
            calibration = calibrate(list_labelled_verdicts(anchors.list_anchors(tx, agent), version))
            found[agent] = _estimate_agreement(calibration, _find_last_round(tx, agent, JUDGE, version)).value
    return {agent: value for agent, value in found.items() if value is not None}


def _find_last_round(tx: Tx, agent: str, question: str, version: str | None) -> AnchorRound | None:
    """Return the last check of the anchors, if this version of the judge made it."""
    checks = anchors.list_rounds(tx, agent, limit=1, question=question)
    return next((check for check in checks if check.judge_version == version), None)


def _estimate_agreement(calibration: Calibration, last: AnchorRound | None) -> Estimate:
    if calibration.n:
        return calibration.agreement
    return estimate_rate(last.kept, last.compared) if last else UNKNOWN


def list_labelled_verdicts(frozen: Iterable[Anchor], judge_version: str | None) -> list[LabelledVerdict]:
    """Return the verdicts that this version of the judge gave on labelled anchors. None means any version."""
    return [
        LabelledVerdict(
            anchor.id, anchor.label == "pass", {"pass": True, "fail": False}.get(anchor.verdict), anchor.reason
        )
        for anchor in frozen
        if anchor.label and anchor.verdict and judge_version in (None, anchor.judge_version)
    ]


def read_memory(tx: Tx, agent: str, question: str = JUDGE) -> JudgeMemory:
    """Return what the agent's judge rounds have found so far."""
    return MEMORY.get(tx, name_checkpoint(agent, question)) or JudgeMemory()


def make_drift_topic(agent: str, question: str) -> Topic:
    """Return the topic of the notice that the judge has drifted on this question."""
    return Topic(agent, "judge", METRIC, "" if question == JUDGE else question)


def _find_judge_version(monitor: Monitor, agent: str, question: str) -> str | None:
    judge = monitor.config.resolve_judge(agent)
    try:
        return hash_judge(judge, question) if judge else None
    except InputError:  # the rubric is being edited; that must not take the metrics and the dashboard down
        return None
