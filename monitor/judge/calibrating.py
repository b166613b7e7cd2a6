"""Asking the judge now for its verdicts on labelled runs."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from coalmine.core.errors import CannotMeasure, InputError
from coalmine.core.grade import JUDGE
from coalmine.evals.judge.calibration import LabelledVerdict
from coalmine.monitor import budget
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import anchors
from coalmine.store.sums import trends

from .anchor_files import read_anchors
from .anchors import replace_file_anchors, thaw
from .ask import judge_runs
from .questions import find_question

RECENT = timedelta(days=7)
BATCH = 40  # runs that are judged between two checks of the budget


def list_judged_agents(monitor: Monitor, agent: str | None) -> list[str]:
    """Return the agents, or the one named, that have a judge. Raise InputError if there is none."""
    names = [monitor.config.resolve_agent(agent)] if agent else list(monitor.config.agents)
    if not (judged := [name for name in names if monitor.config.resolve_judge(name)]):
        raise InputError("there is no judge to calibrate: set judge.model in the config, or name a file of verdicts")
    return judged


def find_questions(monitor: Monitor, agent: str | None, criterion: str | None) -> dict[str, str]:
    """Return the question to calibrate, for each judged agent that has it. Raise InputError if none has."""
    judged = list_judged_agents(monitor, agent)
    questions = {}
    for name in judged:
        with suppress(InputError):
            questions[name] = find_question(monitor, name, criterion)
    return questions or {judged[0]: find_question(monitor, judged[0], criterion)}


def judge_labelled_runs(
    monitor: Monitor, agent: str, path: Path | None, advance: Callable[[int], None], question: str = JUDGE
) -> list[LabelledVerdict]:
    """Return the judge's verdict on each labelled run, beside its label.

    With a `path`, the runs are that file's, and no verdict is stored. Without one, they are the labelled anchors.
    """
    if path:
        frozen = read_anchors(monitor, agent, path, question)
    else:
        judge = monitor.config.resolve_judge(agent)
        in_file = read_anchors(monitor, agent, judge.anchors, question) if judge and judge.anchors else []
        with monitor.store.write() as tx:
            replace_file_anchors(tx, agent, in_file, question)
            records = anchors.read_records(tx, agent, question)
            frozen = [
                (anchor, records[anchor.id]) for anchor in anchors.list_anchors(tx, agent, question) if anchor.label
            ]
    grades = []
    for start in range(0, len(frozen), BATCH):
        if not budget.allows(monitor, "trial"):
            raise CannotMeasure("the daily budget is spent, so the judge was not asked")
        batch = frozen[start : start + BATCH]
        grades += judge_runs(monitor, agent, [thaw(record) for _, record in batch], question)
        advance(len(batch))
        if all(grade.outcome == "ungraded" for grade in grades):
            raise CannotMeasure(f"the judge gave no verdict: {grades[0].reason}")
    judged = [(anchor, grade) for (anchor, _), grade in zip(frozen, grades, strict=True)]
    if not path:
        with monitor.store.write() as tx:
            anchors.set_verdicts(tx, agent, {anchor.id: grade for anchor, grade in judged}, monitor.now(), question)
    return [
        LabelledVerdict(
            anchor.id, anchor.label == "pass", None if grade.score is None else grade.outcome == "pass", grade.reason
        )
        for anchor, grade in judged
    ]


def count_recent_verdicts(monitor: Monitor, agent: str, question: str = JUDGE) -> tuple[str, int, int] | None:
    """Return a source, and the judge's passes and verdicts on it in the last week.

    The source is traffic, or canaries if no traffic was judged.
    """
    since = monitor.now() - RECENT
    with monitor.store.read() as tx:
        for source in ("traffic", "canary"):
            scope = trends.Scope(agent, source, since)
            if question != JUDGE:
                for named in trends.sum_named(tx, scope, "grader"):
                    if named.name == question and named.tally.n:
                        return source, round(named.tally.hits), named.tally.n
            elif (totals := trends.sum_all(tx, scope)).judged:
                return source, totals.judge_passes, totals.judged
    return None
