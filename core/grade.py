"""One grader's outcome, score and reason for one run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

Outcome = Literal["pass", "fail", "ungraded"]

JUDGE = "judge"
# The judge's verdict on a run that was picked because it looked bad. It enters no rate.
JUDGE_REVIEW = "judge_review"
JUDGE_PREFIX = "judge."  # of the verdicts on the config's named criteria
# The verdict on a case's own criteria. The user wrote those as expectations, so it counts like any check.
CRITERIA = "criteria"


@lru_cache(maxsize=1024)
def is_opinion(name: str) -> bool:
    """Say whether a grade is one of the judge's that count neither in a run's score nor in whether it passed."""
    return name in (JUDGE, JUDGE_REVIEW) or name.startswith(JUDGE_PREFIX)


class _Opinions:
    """The names of the grades that are opinions."""

    def __contains__(self, name: str) -> bool:
        return is_opinion(name)


NOT_DETERMINISTIC = _Opinions()


@dataclass(frozen=True, slots=True)
class Grade:
    """One grader's result for one run. It unpacks as `score, reason`, and an ungraded run has no score."""

    outcome: Outcome
    score: float | None
    reason: str = ""
    version: str = ""  # changes when the grader or its settings do, so that statistics start afresh

    def __iter__(self) -> Iterator[Any]:
        return iter((self.score, self.reason))


def make_pass(reason: str, version: str = "") -> Grade:
    """Return a passing grade, with a score of 1."""
    return Grade("pass", 1.0, reason, version)


def make_fail(reason: str, version: str = "") -> Grade:
    """Return a failing grade, with a score of 0."""
    return Grade("fail", 0.0, reason, version)


def make_ungraded(reason: str, version: str = "") -> Grade:
    """Return the grade of a run that could not be graded. It is neither a pass nor a fail."""
    return Grade("ungraded", None, reason, version)


# What a grader returns when the case asks nothing of it. It is never recorded.
NOTHING_TO_CHECK = make_ungraded("nothing to check")
