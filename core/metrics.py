"""The table of metrics. Alerts, sums, comparisons, charts and the config all read it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .grade import CRITERIA, JUDGE, JUDGE_PREFIX, NOT_DETERMINISTIC
from .outline import TOOL_ERRORS, TOOL_PREFIX
from .run import AgentRun
from .units import CALLS, CHARACTERS, DOLLARS, MILLISECONDS, POINTS, SHARE, TOKENS, Unit
from .words import quote

SCORE_PREFIX = "scores."  # of the metrics that stand for a sender's own scores
BEHAVIOUR, TOOL_MIX = "behaviour", "tool_mix"
BEHAVIOUR_PREFIX, TOOL_USE_PREFIX = f"{BEHAVIOUR}.", f"{TOOL_MIX}."
GRADE_PREFIX = "grades."  # of the metric for a user's grader that has the name of a built-in metric


class FromField(NamedTuple):
    """A value that is an attribute of the run, and a column of the `runs` table under the same name."""

    name: str
    equals: str | None = None  # if given, the value is 1 where the attribute equals this, and else 0

    def read(self, run: AgentRun) -> float | None:
        """Return the run's value, or None if the attribute is unknown."""
        value: float | str | None = getattr(run, self.name)
        if value is None:
            return None
        return float(value if self.equals is None else value == self.equals)


class FromGrade(NamedTuple):
    """A value that is the score of one of the run's grades."""

    grader: str

    def read(self, run: AgentRun) -> float | None:
        """Return the grade's score, or None if the run has none."""
        return run.grades[self.grader].score if self.grader in run.grades else None


class FromScore(NamedTuple):
    """A value that is one of the scores that the run's sender gave it."""

    name: str

    def read(self, run: AgentRun) -> float | None:
        """Return the sender's score, or None if the run has none."""
        return run.scores.get(self.name)


class FromOutline(NamedTuple):
    """A value that is a figure in the run's outline."""

    name: str

    def read(self, run: AgentRun) -> float | None:
        """Return the figure, or None if the run lacks it."""
        return (run.outline or {}).get(self.name)


class FromToolUse(NamedTuple):
    """A value that is 1 if a run called a tool, and 0 if it finished without."""

    tool: str

    def read(self, run: AgentRun) -> float | None:
        """Return 1 or 0, or None if the run's calls are not known."""
        outline = run.outline or {}
        return float(TOOL_PREFIX + self.tool in outline) if "tool_calls" in outline else None


class Sums(NamedTuple):
    """The columns in which rounds and roll-ups sum a metric. New ones need a migration."""

    n: str  # the runs that have a value
    total: str
    squares: str | None = None  # an amount needs them for its interval
    read: Callable[[AgentRun], float | None] | None = None  # what is summed, if that is not the run's value


@dataclass(frozen=True)
class Metric:
    """A figure that each run may have, and that can be watched, summed and charted."""

    name: str
    label: str
    unit: Unit
    source: FromField | FromGrade | FromScore | FromOutline | FromToolUse
    sums: Sums | None = None  # None: it can be protected, but it is in no roll-up, comparison or report
    lower_is_better: bool = False
    protected: bool = False  # whether `protect` holds it by default
    min_change: float = 0.0  # for an amount, the relative rise that is still not worth a page
    late: bool = False  # whether traffic gets it some time after the run itself
    of_all_grades: bool = False  # whether it is made of the run's deterministic grades
    of_failures: bool = False  # whether it gets worse when runs fail
    adds_up: bool = False  # whether its total matters, so that a few huge values are as bad as many large ones
    wanders: bool = False  # whether it swings for hours even when all is well
    is_behaviour: bool = False  # it is neither good nor bad, so a change either way is a notice

    @property
    def topic(self) -> tuple[str, str]:
        """The `metric` and the `subject` of an alert about it."""
        if isinstance(self.source, FromToolUse):
            return BEHAVIOUR, TOOL_MIX
        family, _, subject = self.name.partition(".")
        return (family, subject) if isinstance(self.source, FromOutline) else (self.name, "")

    @property
    def family(self) -> str:
        """What it has in common with the same metric of other tools. For all other metrics, it is the name."""
        return self.topic[self.is_behaviour]

    @property
    def grader(self) -> str | None:
        """The grader whose score the metric is, if it is one."""
        return self.source.grader if isinstance(self.source, FromGrade) else None

    @property
    def is_senders_score(self) -> bool:
        """Whether the metric is a score that the sender of the runs gives them."""
        return isinstance(self.source, FromScore)

    @property
    def is_graded_finely(self) -> bool:
        """Whether values lie anywhere on a scale, so that a run is not simply good or bad."""
        return self.unit.is_amount or self.is_senders_score

    def read(self, run: AgentRun) -> float | None:
        """Return the run's value, or None if it is unknown. A skipped run has none."""
        return None if run.status == "skipped" else self.source.read(run)

    def depends_on(self, grader: str) -> bool:
        """Say whether a change to this grader can move the metric."""
        return self.grader == grader or (self.of_all_grades and grader not in NOT_DETERMINISTIC)

    def format(self, value: float) -> str:
        """Write a value with its unit."""
        return self.unit.format(value)


def _read_verdict(run: AgentRun) -> float | None:
    """Return 1 for the judge's pass and 0 for its fail. An imported verdict may have a score between the two."""
    return {"pass": 1, "fail": 0}.get(run.grades[JUDGE].outcome) if JUDGE in run.grades else None


_TABLE = (
    Metric(
        "pass_rate",
        "pass rate",
        SHARE,
        FromField("passed"),
        Sums("decided", "passes"),
        protected=True,
        of_all_grades=True,
        of_failures=True,
    ),
    Metric(
        "score",
        "score",
        POINTS,
        FromField("score"),
        Sums("scored", "score_sum"),
        of_all_grades=True,
        of_failures=True,
    ),
    Metric(
        "judge",
        "judge score",
        SHARE,
        FromGrade(JUDGE),
        Sums("judged", "judge_passes", read=_read_verdict),
        protected=True,
        late=True,
    ),
    Metric(
        "cost",
        "cost per run",
        DOLLARS,
        FromField("cost_usd"),
        Sums("costed", "cost_sum", "cost_squares"),
        lower_is_better=True,
        protected=True,
        min_change=0.2,
        adds_up=True,
    ),
    Metric(
        "latency",
        "latency",
        MILLISECONDS,
        FromField("latency_ms"),
        Sums("timed", "latency_sum", "latency_squares"),
        lower_is_better=True,
        protected=True,
        min_change=0.5,
        wanders=True,
    ),
    Metric(
        "timeouts",
        "timeout rate",
        SHARE,
        FromField("status", equals="timeout"),
        Sums("runs", "timeouts"),
        lower_is_better=True,
        protected=True,
        of_failures=True,
    ),
    Metric(
        "errors",
        "error rate",
        SHARE,
        FromField("status", equals="error"),
        Sums("runs", "errors"),
        lower_is_better=True,
        protected=True,
        of_failures=True,
    ),
    # Where it is protected, each tool's own rate is watched.
    Metric(TOOL_ERRORS, "tool error rate", SHARE, FromOutline(TOOL_ERRORS), lower_is_better=True, protected=True),
)
METRICS = {metric.name: metric for metric in _TABLE}
ROLLED_UP = {metric.name: metric.sums for metric in _TABLE if metric.sums}
_LATE = [metric for metric in _TABLE if metric.late]

# It is measured on anchors and not on runs, so it cannot be protected or summed.
JUDGE_AGREEMENT = Metric("judge_agreement", "judge agreement", SHARE, FromGrade("judge_agreement"))


def _make_behaviour(name: str, label: str, unit: Unit, source: FromOutline | FromToolUse) -> Metric:
    # The bets need a margin to gain in good time, so these give notices from about 10%, and from odds of about 1.5.
    min_change = 0.04 if unit.is_amount else 0.25
    return Metric(name, label, unit, source, lower_is_better=True, min_change=min_change, is_behaviour=True)


BEHAVIOURS = {
    BEHAVIOUR_PREFIX + name: _make_behaviour(BEHAVIOUR_PREFIX + name, label, unit, FromOutline(name))
    for name, label, unit in (
        ("output_tokens", "output per run", TOKENS),
        ("reasoning_tokens", "reasoning per run", TOKENS),
        ("tool_calls", "tool use per run", CALLS),
        ("answer_length", "answer length", CHARACTERS),
        ("refusals", "refusal rate", SHARE),
    )
}


def find_metric(name: str) -> Metric:
    """Return the metric of this name: from the tables, or else the one for a tool, a sender's score or a grader."""
    if known := METRICS.get(name) or BEHAVIOURS.get(name):
        return known
    if name.startswith(TOOL_PREFIX):
        label = f"error rate of the tool {quote(name.removeprefix(TOOL_PREFIX))}"
        return Metric(name, label, SHARE, FromOutline(name), lower_is_better=True)
    if name.startswith(TOOL_USE_PREFIX):
        tool = name.removeprefix(TOOL_USE_PREFIX)
        return _make_behaviour(name, f"share of runs that call {quote(tool)}", SHARE, FromToolUse(tool))
    if name == JUDGE_AGREEMENT.name:
        return JUDGE_AGREEMENT
    if name.startswith(SCORE_PREFIX):
        score = name.removeprefix(SCORE_PREFIX)
        return Metric(name, f"{score} score", POINTS, FromScore(score), late=True)
    if name.startswith(JUDGE_PREFIX):
        return Metric(name, f"{name.removeprefix(JUDGE_PREFIX)} criterion", SHARE, FromGrade(name), late=True)
    grader = name.removeprefix(GRADE_PREFIX)
    return Metric(name, f"{grader} grade", SHARE, FromGrade(grader))


def name_series(metric: str, subject: str) -> str:
    """Return the name of the metric that an alert is about. The number of calls stands for the mix of tools."""
    if metric not in (TOOL_ERRORS, BEHAVIOUR) or not subject:
        return metric
    return f"{metric}.{'tool_calls' if (metric, subject) == (BEHAVIOUR, TOOL_MIX) else subject}"


def list_gains(before: AgentRun, after: AgentRun) -> list[str]:
    """Return the metrics in which a stored run has a new value: a verdict, a score, or what its criteria decided."""
    known = read_late_values(before)
    changed = [name for name, value in read_late_values(after).items() if known.get(name) != value]
    graded = (find_metric(CRITERIA), *(metric for metric in _TABLE if metric.of_all_grades))
    return changed + [each.name for each in graded if each.read(before) is None and each.read(after) is not None]


def read_late_values(run: AgentRun) -> dict[str, float]:
    """Return the run's values of the metrics that may come after the run itself: its verdict and its scores."""
    values = {SCORE_PREFIX + name: score for name, score in run.scores.items()}
    for metric in (*_LATE, *(find_metric(name) for name in run.grades if name.startswith(JUDGE_PREFIX))):
        if (value := metric.source.read(run)) is not None:
            values[metric.name] = value
    return values
