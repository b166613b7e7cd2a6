"""Giving a run its deterministic grades."""

from collections.abc import Callable, Mapping

from coalmine.core.case import Case, CaseLike, as_case, make_empty_case
from coalmine.core.grade import NOTHING_TO_CHECK, Grade, make_ungraded
from coalmine.core.run import AgentRun

from .unseen import withhold_blind_grades

GradeRun = Callable[[AgentRun, Case], Grade]
Graders = Mapping[str, GradeRun]


def grade_run(run: AgentRun, case: CaseLike, graders: Graders) -> AgentRun:
    """Return the run with a grade from each grader that has something to check, and with its case's hash.

    Grades that it came with are kept. A skipped run, and one made for another version of the case, get no new ones.
    """
    case = None if case is None else as_case(case)
    if run.case_hash and (case is None or run.case_hash != case.hash):
        return run.replace(as_sent=None)
    grades: dict[str, Grade] = {}
    if run.status != "skipped":
        subject = case or (Case(run.task_id, run.input) if run.task_id else make_empty_case(run.input))
        for name, grader in graders.items():
            if name in run.grades:
                continue
            grade = try_grader(grader, run, subject)
            if grade is not NOTHING_TO_CHECK and grade != NOTHING_TO_CHECK:  # comparing is slow, and seldom needed
                grades[name] = grade
        grades = withhold_blind_grades(run, subject, grades, graders)
    return run.replace(grades={**run.grades, **grades}, case_hash=case.hash if case else None, as_sent=None)


def try_grader(grader: GradeRun, run: AgentRun, case: Case) -> Grade:
    """Call a grader. If it crashes, the run is ungraded."""
    try:
        return grader(run, case)
    except (Exception, SystemExit) as error:  # the grader's fault is not the agent's
        return make_ungraded(f"the grader crashed: {type(error).__name__}: {error}")
