"""The settings of one agent."""

import re
import shlex
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, create_model, field_validator, model_validator

from coalmine.core.durations import parse_duration
from coalmine.core.grade import JUDGE_PREFIX
from coalmine.core.metrics import METRICS, SCORE_PREFIX, find_metric
from coalmine.core.units import MILLISECONDS
from coalmine.evals.grader_names import name_own_metric
from coalmine.evals.graders.table import GRADERS

from .grader_sections import GraderSections
from .params import Params
from .schedule import Schedule
from .values import (
    Duration,
    File,
    JudgeConfig,
    Names,
    Section,
    Share,
    Url,
    When,
    parse_share,
    suggest_spelling,
)

KINDS = ("python", "http", "command", "model")
SHELL_WORDS = frozenset({"|", "||", "&&", ";", "<", ">", ">>", "2>&1"})


def _parse_off(value: Any) -> Any:
    """Return False for a word that switches something off, and any other value as it is."""
    return {"false": False, "no": False, "off": False}.get(value.lower(), value) if isinstance(value, str) else value


class ModelAgentConfig(Section):
    name: str
    """A litellm model name."""
    api_base: Url | None = None
    """The endpoint, if it is not the provider's own."""
    api_key: SecretStr | None = None
    """The key, if it is not in the provider's usual environment variable."""
    system: str | None = None
    """The system prompt."""
    tools: File | None = None
    """A YAML file of tools and their fixed results."""
    temperature: float | None = Field(default=None, ge=0)
    """The model's temperature. By default, the provider decides."""
    max_tokens: int = Field(default=2048, ge=1)
    """The most tokens for one reply, reasoning included."""
    params: Params = Field(default_factory=dict, repr=False)
    """More [arguments for the provider](providers.md#parameters), such as `reasoning_effort`."""


class TrafficConfig(Section):
    sample: Share = 0.1
    """The share of production runs that the judge sees."""
    settle: Duration = timedelta(seconds=60)
    """How long to wait for more spans of a trace with no root span, and for more runs of a round."""
    max_calls: int | None = Field(default=None, ge=0)
    """The most tool calls that `path` allows a run whose case sets no limit."""
    max_segments: int = Field(default=20, ge=1, le=200)
    """Segments beyond this many are counted together."""
    service: str | None = Field(default=None, min_length=1)
    """The `service.name` of its traces, or the `agent` of its records. By default, the agent's own name."""
    environment: str | None = Field(default=None, min_length=1)
    """Take only the runs of this environment, such as `production`."""
    thin_after: Duration | None = None
    """The age, of 14 days or more, at which production runs are deleted and only their sums stay. By default, never."""

    @field_validator("thin_after")
    @classmethod
    def _keep_two_weeks(cls, age: timedelta | None) -> timedelta | None:
        if age is not None and age < timedelta(days=14):
            raise ValueError("must be at least 14d, since baselines and causes are worked out from recent runs")
        return age


def _make_min_change_keys() -> dict[str, Any]:
    rise = Annotated[float, Field(ge=0), BeforeValidator(parse_share)]
    return {
        name: (rise, Field(metric.min_change, description=f"Smaller relative rises in {name} never page."))
        for name, metric in METRICS.items()
        if metric.min_change
    }


if TYPE_CHECKING:
    MinChange = Section
else:
    MinChange = create_model("MinChange", __base__=Section, **_make_min_change_keys())


class AgentKeys(Section):
    python: str | None = Field(default=None, pattern=r"^[^:]+:[\w.]+$")
    """A function to call, as `module:name`."""
    http: Url | None = Field(default=None, repr=False)
    """A URL to POST each case to."""
    command: list[str] | None = Field(default=None, min_length=1)
    """A program to run, with its arguments."""
    model: ModelAgentConfig | None = None
    """A model and a prompt, which Coalmine runs with its own tool loop."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Extra headers for an `http` agent."""
    env: dict[str, SecretStr] = Field(default_factory=dict)
    """Extra environment variables for a `python` or `command` agent."""
    golden: str | None = None
    """The cases: a file, or `module:NAME` for a Python list."""
    schedule: When = Schedule(timedelta(minutes=15))
    """A duration or a crontab line: when canaries run, and how traffic is grouped into rounds."""
    canary_budget_usd: float | None = Field(default=None, gt=0, le=1e9)
    """What canaries may cost in a day. Coalmine then [chooses which cases run](canary-budget.md), and when."""
    confirm: bool = False
    """Whether to try the broken cases on earlier commits after a page, to [prove the cause](confirm.md)."""
    trials: int = Field(default=1, ge=1, le=1000)
    """How often each case runs in a round."""
    timeout: Duration = timedelta(seconds=60)
    """The time limit for one run or, in a conversation, for each turn."""
    concurrency: int = Field(default=8, ge=1, le=1000)
    """How many runs each process makes at the same time."""
    commit: str | None = Field(default=None, max_length=200)
    """The commit, for runs that name none. The default is the agent's git checkout."""
    release: str | None = Field(default=None, max_length=200)
    """A version from outside git, for runs that name none."""
    repository: Url | None = None
    """The repository's web address, for links that compare two commits."""
    graders: Names = Field(default_factory=list)
    """Your own graders, as `module:name`."""
    grader_timeout: Duration = timedelta(seconds=30)
    """The time limit for one call of your own grader. After it, the run is ungraded."""
    repeatable: Names = Field(default_factory=list)
    """Tools that may be called twice with the same arguments."""
    read_only: Names = Field(default_factory=list)
    """Tools that change nothing, such as `get_*`. Their calls may repeat, and the default `max_calls` ignores them."""
    judge: Annotated[JudgeConfig | Literal[False] | None, BeforeValidator(_parse_off)] = None
    """Keys of the top-level `judge` to change for this agent, or `false` for no judge."""
    traffic: TrafficConfig = TrafficConfig()
    """How production runs are handled."""
    protect: Names = Field(default_factory=lambda: [name for name, metric in METRICS.items() if metric.protected])
    """The metrics that are watched for drift. Also `score`, a grader's name, `scores.NAME` and `judge.NAME`."""
    behaviour: bool = True
    """Whether to send a notice when tokens, tool calls, answer length or refusals change."""
    min_change: MinChange = MinChange()
    """The smallest relative rises that may page."""
    floors: dict[str, Share] = Field(default_factory=dict)
    """The lowest mean that a round may have. Two rounds in a row under a floor raise a page."""
    ceilings: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """The highest mean that a round may have: USD for `cost`, a duration for `latency`, or a share for a rate."""
    max_run_cost_usd: float | None = Field(default=None, gt=0)
    """One run that costs more than this raises a page."""


class AgentConfig(GraderSections, AgentKeys):
    """An agent's own keys, and a section for each built-in grader that has options."""

    @property
    def has_canaries(self) -> bool:
        """Say whether there are cases, and a way to run them."""
        return bool(self.kind and self.golden)

    @property
    def kind(self) -> str | None:
        """Which of the four kinds this agent is, or None if it is known only from imports and traffic."""
        return next((kind for kind in KINDS if getattr(self, kind) is not None), None)

    @field_validator("command", mode="before")
    @classmethod
    def _split_command(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        words = shlex.split(value)
        if SHELL_WORDS.intersection(words) or re.match(r"\s*\w+=", value):
            raise ValueError("no shell runs the command; set variables under `env`, or write it as [sh, -c, '...']")
        return words

    @field_validator("ceilings", mode="before")
    @classmethod
    def _parse_ceilings(cls, limits: Any) -> Any:
        if not isinstance(limits, dict):
            return limits
        return {name: _parse_ceiling(str(name), limit) for name, limit in limits.items()}

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kinds = [kind for kind in KINDS if getattr(self, kind) is not None]
        if len(kinds) > 1:
            raise ValueError(f"an agent must have only one kind, but this one has {' and '.join(kinds)}")
        if self.headers and not self.http:
            raise ValueError("headers are for an `http` agent")
        if self.env and not (self.python or self.command):
            raise ValueError("env is for a `python` or `command` agent")
        if self.confirm and not (self.python or self.command):
            raise ValueError("confirm is for a `python` or `command` agent")
        return self

    @model_validator(mode="after")
    def _check_metric_names(self) -> Self:
        own = {reference.rpartition(":")[2]: name_own_metric(reference) for reference in self.graders}
        # Where the user wrote the name of their own grader, they mean that grader.
        if "protect" in self.model_fields_set:
            self.protect[:] = [own.get(name, name) for name in self.protect]
        for name in [name for name in self.floors if own.get(name, name) != name]:
            self.floors[own[name]] = self.floors.pop(name)
        lower = [name for name, metric in METRICS.items() if metric.lower_is_better]
        higher = [name for name in (*METRICS, *GRADERS, *own.values()) if name not in lower]
        for key, known in (("protect", higher + lower), ("floors", higher), ("ceilings", lower)):
            for name in getattr(self, key):
                if name not in known and not (name.startswith((SCORE_PREFIX, JUDGE_PREFIX)) and key != "ceilings"):
                    raise ValueError(f"{key} cannot name {name!r}; {suggest_spelling(name, known)}")
        for name, ceiling in self.ceilings.items():
            if ceiling > 1 and not METRICS[name].unit.is_amount:
                raise ValueError(f"ceilings.{name} is a share, such as 0.05 or 5%")
        return self


def _parse_ceiling(metric: str, limit: Any) -> Any:
    if find_metric(metric).unit is MILLISECONDS:
        return parse_duration(limit).total_seconds() * 1000
    return parse_share(limit)
