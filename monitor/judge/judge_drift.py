"""A judge round: the anchors are judged again, which calibrates the judge and shows whether it has changed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from coalmine.alerts.alert import Topic
from coalmine.alerts.drift.anchor_watch import METRIC, AnchorWatch, AnchorWatchState, Drift, upgrade_first_state
from coalmine.alerts.watch import spread_over_year
from coalmine.core.errors import InputError
from coalmine.core.grade import JUDGE, Grade
from coalmine.core.words import format_time, name_some, quote
from coalmine.evals.judge.calibration import Calibration, calibrate
from coalmine.monitor import budget
from coalmine.monitor.config import JudgeConfig
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.leases import hold_lease
from coalmine.store.alerting import alerts, anchors
from coalmine.store.alerting.anchors import Anchor, AnchorRound
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.sql import lock_agent

from .anchor_files import read_anchors
from .anchors import replace_file_anchors, thaw, top_up_sample
from .ask import judge_runs
from .health import MEMORY, JudgeMemory, list_labelled_verdicts, make_drift_topic, read_memory
from .questions import describe_question, hash_judge, list_questions, name_checkpoint

ANCHOR_WATCH_STATE = Checkpoint("anchor watch {}", AnchorWatchState, [upgrade_first_state])


@dataclass(frozen=True)
class Judged:
    """What came of an attempt to judge the anchors."""

    round: AnchorRound | None = None
    drift: Drift | None = None  # if this round found it
    error: str | None = None  # why the judge gave no verdict on an anchor
    skipped: str | None = None  # why nothing was judged
    busy: bool = False
    others: Mapping[str, "Judged"] = field(default_factory=dict)  # the same for each question beside the rubric

    def __str__(self) -> str:
        lines = [f"Verdicts{describe_question(question)}: {other}" for question, other in self.others.items()]
        return ". ".join([self._describe(), *lines])

    def _describe(self) -> str:
        if self.round is None:
            return f"no anchor was judged: {self.skipped or self.error}"
        agreement = self.round.calibration.agreement
        parts = [f"{self.round.kept} of {self.round.compared} anchors kept their usual verdict"]
        if agreement.value is not None:
            parts.append(f"agreement with people is {agreement.value:.1%} (n={agreement.n})")
        return "; ".join(filter(None, [*parts, self.drift.words if self.drift else None, self.error]))


def judge_anchors(
    monitor: Monitor,
    agent: str,
    *,
    asked_for: bool = False,
    advance: Callable[[int], None] = lambda steps: None,
    only: Collection[str] | None = None,
) -> Judged:
    """Run a judge round, unless another process is running one or the budget does not allow it.

    If a person `asked_for` it, only the budget's cap holds it back, and a broken anchors file raises InputError.
    The round covers every question that the judge is asked, or `only` these.
    """
    judge = monitor.config.resolve_judge(agent)
    if judge is None:
        return Judged(skipped=f"{agent} has no judge")
    with hold_lease(monitor.store, f"judging anchors {agent}") as ours:
        if not ours:
            return Judged(skipped="another process is judging them", busy=True)
        _load_anchor_file(monitor, agent, judge, asked_for)
        done = {}
        for question in list_questions(monitor, agent):
            if only is not None and question not in only:
                continue
            if budget.allows(monitor, "trial" if asked_for else "anchors"):
                done[question] = _run_round(monitor, agent, judge, question, advance)
            else:
                done[question] = Judged(skipped="the daily budget does not allow it")
        _resolve_dropped_questions(monitor, agent)
        return replace(done.pop(JUDGE, Judged(skipped="only other questions were asked")), others=done)


def accept(monitor: Monitor, tx: Tx, agent: str, subject: str = "") -> None:
    """Accept the judge as it is now, so that its usual verdicts are learned again. `subject` is that of the notice."""
    ANCHOR_WATCH_STATE.remove(tx, name_checkpoint(agent, subject or JUDGE))


def _resolve_dropped_questions(monitor: Monitor, agent: str) -> None:
    """End the notices about criteria that the project no longer has, since no round would ever end them."""
    asked = list_questions(monitor, agent)
    with monitor.store.write() as tx:
        for alert in alerts.list_alerts(tx, agent, firing=True):
            if alert.metric == METRIC and (alert.subject or JUDGE) not in asked:
                transitions.resolve(monitor, tx, alert.topic)
                accept(monitor, tx, agent, alert.subject)


def _load_anchor_file(monitor: Monitor, agent: str, judge: JudgeConfig, asked_for: bool) -> None:
    """Store the anchors of the config's file. If it is broken, keep the last good ones and raise a notice."""
    topic = Topic(agent, "monitor", "anchors")
    try:
        frozen = {
            question: read_anchors(monitor, agent, judge.anchors, question) if judge.anchors else []
            for question in (JUDGE, *judge.named_criteria)
        }
    except InputError as error:
        if asked_for:
            raise
        with monitor.store.write() as tx:
            summary = f"{agent}: the anchors file cannot be read, so the last good anchors are judged"
            transitions.fire(monitor, tx, topic, summary, details=(str(error),))
    else:
        with monitor.store.write() as tx:
            for question, own in frozen.items():
                replace_file_anchors(tx, agent, own, question)
            transitions.resolve(monitor, tx, topic)


def _run_round(
    monitor: Monitor, agent: str, judge: JudgeConfig, question: str, advance: Callable[[int], None]
) -> Judged:
    now, version, checkpoint = monitor.now(), hash_judge(judge, question), name_checkpoint(agent, question)
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        top_up_sample(monitor, tx, agent, version, question)
        frozen = {anchor.key: anchor for anchor in anchors.list_anchors(tx, agent, question)}
        records = anchors.read_records(tx, agent, question)
        memory = read_memory(tx, agent, question)
        if memory.judge_version != version:  # the user's own choice of another model or rubric is no drift
            memory = JudgeMemory(judge_version=version)
            ANCHOR_WATCH_STATE.remove(tx, checkpoint)
        saved = ANCHOR_WATCH_STATE.get(tx, checkpoint)
    if not frozen:
        return Judged(skipped="there are no labelled runs, and no judged runs to use as anchors")
    watch = AnchorWatch(saved)
    first_grades: dict[str, Grade] = {}  # by anchor id; the watch may ask about an anchor again

    def ask(keys: Sequence[str]) -> list[bool | None]:
        if first_grades and (monitor.stopping.is_set() or not budget.allows(monitor, "trial")):
            return [None] * len(keys)
        grades = judge_runs(monitor, agent, [thaw(records[frozen[key].id]) for key in keys], question)
        advance(len(keys))
        for key, grade in zip(keys, grades, strict=True):
            first_grades.setdefault(frozen[key].id, grade)
        return [None if grade.outcome == "ungraded" else grade.outcome == "pass" for grade in grades]

    allowance = spread_over_year(monitor.config.false_pages_per_year, judge.schedule.interval)
    earlier = _collect_earlier_verdicts(frozen, version) if memory.since is None else {}
    drift = watch.take_round(now, list(frozen), ask, allowance, earlier)
    error = next((grade.reason for grade in first_grades.values() if grade.outcome == "ungraded"), None)
    if all(grade.outcome == "ungraded" for grade in first_grades.values()):
        if first_grades:  # the judge's health must show that this check failed
            with monitor.store.write() as tx:
                failed = AnchorRound(now, version, Calibration(ungraded=len(first_grades)), compared=0, kept=0)
                anchors.add_round(tx, agent, failed, question)
        return Judged(error=error)
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        anchors.set_verdicts(tx, agent, first_grades, now, question)
        judged = anchors.list_anchors(tx, agent, question)
        round = _sum_up_round(judged, watch.usual, version, now)
        if ANCHOR_WATCH_STATE.get(tx, checkpoint) == saved:  # else a person has accepted the judge meanwhile
            ANCHOR_WATCH_STATE.put(tx, checkpoint, value=watch.dump_state())
            _report_drift(monitor, tx, agent, question, watch, drift, judged, round)
        anchors.add_round(tx, agent, round, question)
        changes: dict[str, Any] = {"since": memory.since or now, "usual": watch.usual, "drift": drift or memory.drift}
        memory = memory.model_copy(update=changes | {"steady_at": now if watch.steady else None})
        MEMORY.put(tx, checkpoint, value=memory)
    return Judged(round, drift, error)


def _collect_earlier_verdicts(frozen: Mapping[str, Anchor], version: str) -> dict[str, tuple[bool, datetime]]:
    """Return what this same judge said of the anchors when they were ordinary runs, and when."""
    return {
        key: (anchor.verdict == "pass", anchor.judged_at)
        for key, anchor in frozen.items()
        if anchor.judged_at and anchor.judge_version == version and anchor.verdict in ("pass", "fail")
    }


def _sum_up_round(judged: Sequence[Anchor], usual: Mapping[str, bool], version: str, now: datetime) -> AnchorRound:
    kept = [
        usual[anchor.key] == (anchor.verdict == "pass")
        for anchor in judged
        if anchor.key in usual and anchor.verdict != "ungraded"
    ]
    return AnchorRound(now, version, calibrate(list_labelled_verdicts(judged, version)), len(kept), sum(kept))


def _report_drift(
    monitor: Monitor,
    tx: Tx,
    agent: str,
    question: str,
    watch: AnchorWatch,
    drift: Drift | None,
    judged: Sequence[Anchor],
    round: AnchorRound,
) -> None:
    """Raise a notice about a drift that this round found, or resolve the notice if the drift is over."""
    topic = make_drift_topic(agent, question)
    if drift is None:
        if not watch.firing:
            transitions.resolve(monitor, tx, topic)
        return
    flipped = [anchor for anchor in judged if anchor.key in (*drift.now_fail, *drift.now_pass)]
    details = [
        f"It was last seen unchanged at {format_time(drift.last_unchanged_at)}.",
        "The anchors are frozen, so this is the judge and not the agent. Its scores before and after do not compare.",
    ]
    earlier = anchors.list_rounds(
        tx, agent, until=drift.last_unchanged_at + timedelta(microseconds=1), limit=1, question=question
    )
    before = earlier[0].calibration.agreement if earlier else None
    after = round.calibration.agreement
    if before and before.value is not None and after.value is not None:
        details.append(f"Agreement with people went from {before.value:.0%} to {after.value:.0%} (n={after.n}).")
    if flipped:
        details.append(f"Anchors: {name_some([anchor.id for anchor in flipped])}")
        example = flipped[0]
        verb = "fails" if example.key in drift.now_fail else "passes"
        details.append(f"For example, it now {verb} {quote(example.id)}: {quote(example.reason)}")
    about = f" ({describe_question(question).strip()})" if topic.subject else ""
    summary = f"{agent}{about}: {drift.words}, first seen at {format_time(drift.first_seen_at)}"
    cases = list(dict.fromkeys(anchor.task_id or anchor.id for anchor in flipped))
    transitions.fire(
        monitor, tx, topic, summary, details=details, cases=cases, cause="judge", onset_at=drift.first_seen_at
    )
