"""The top level of the config."""

import os
import re
from datetime import timedelta
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, SecretStr, TypeAdapter, field_validator, model_validator

from coalmine.core.errors import InputError, NotFound
from coalmine.core.fingerprint import fingerprint
from coalmine.core.grade import JUDGE_PREFIX

from .agent import AgentConfig
from .params import Params
from .schedule import Schedule
from .values import Duration, JudgeConfig, Names, SecretUrl, Section, Url, When, suggest_spelling

CHANNEL_KINDS = ("webhook", "alertmanager", "apprise")


class ChannelConfig(Section):
    webhook: SecretUrl | None = None
    """A URL that takes JSON in Alertmanager's webhook shape."""
    alertmanager: SecretUrl | None = None
    """The base URL of an Alertmanager."""
    apprise: SecretStr | None = None
    """An Apprise URL: Slack, PagerDuty, e-mail and many more."""
    name: str = Field(default="", max_length=200)
    """What logs and pages call this channel. The default is its kind, numbered from the second on."""
    severities: list[Literal["page", "notice"]] = Field(default=["page", "notice"])
    """The severities of the alerts that this channel gets."""
    agents: Names | None = None
    """The agents whose alerts it gets. The default is all."""

    @property
    def kind(self) -> str:
        """The one of `CHANNEL_KINDS` that is set."""
        return next(kind for kind in CHANNEL_KINDS if getattr(self, kind) is not None)

    @property
    def url(self) -> str:
        """The channel's address, which is a secret."""
        secret: SecretStr = getattr(self, self.kind)
        return secret.get_secret_value()

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in CHANNEL_KINDS) != 1:
            raise ValueError("a channel has exactly one of webhook, alertmanager and apprise")
        return self


class ProbeConfig(Section):
    model: str
    """A litellm model name."""
    api_base: Url | None = None
    """The endpoint, if it is not the provider's own."""
    api_key: SecretStr | None = None
    """The key, if it is not in the provider's usual environment variable."""
    schedule: When = Schedule(timedelta(hours=1))
    """How often the endpoint is checked."""
    agents: Names | None = None
    """The agents that use this model. The default is all."""
    params: Params = Field(default_factory=dict, repr=False)
    """More [arguments for the provider](providers.md#parameters), such as `reasoning_effort`."""


class Price(Section):
    input: float = Field(ge=0)
    """USD for a million input tokens."""
    output: float = Field(ge=0)
    """USD for a million output tokens."""
    cached_input: float | None = Field(default=None, ge=0)
    """USD for a million cached input tokens. The default is the input price."""
    cache_write: float | None = Field(default=None, ge=0)
    """USD for a million input tokens that are written to the cache. The default is the input price."""


class RedactConfig(Section):
    patterns: Names = Field(default_factory=list)
    """Regular expressions to redact, in addition to the built-in ones."""

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is no regular expression: {error}") from None
        return patterns


class ReportConfig(Section):
    schedule: When
    """When the weekly report is sent to the channels that take notices, such as `0 9 * * mon`."""


def _parse_switch(value: Any) -> Any:
    """Read `true` as a section with its defaults, and `false` as no section."""
    if isinstance(value, str | bool):
        return {} if TypeAdapter(bool).validate_python(value) else False
    return value


class Config(Section):
    agents: dict[Annotated[str, Field(min_length=1, max_length=200)], AgentConfig] = Field(min_length=1)
    """The agents, by name."""
    database: str = Field(default="sqlite:///coalmine.db", repr=False)
    """A `sqlite:///` or `postgresql://` URL. `COALMINE_DATABASE_URL` overrides it."""
    public_url: Url | None = None
    """Where people reach the dashboard, for links in alerts."""
    timezone: str = "UTC"
    """The zone of crontab lines, such as `Europe/Berlin`."""
    judge: JudgeConfig | None = None
    """The model that judges runs."""
    probes: list[ProbeConfig] = Field(default_factory=list)
    """Models to watch for changes that the provider does not announce."""
    prices: dict[str, Price] = Field(default_factory=dict)
    """Prices by model name, in place of litellm's."""
    daily_budget_usd: float | None = Field(default=None, ge=0)
    """The most that canaries, the judge and probes may spend in a UTC day."""
    redact: Annotated[RedactConfig | Literal[False], BeforeValidator(_parse_switch)] = RedactConfig()
    """Whether to hide sensitive values: `true`, `false`, or your own extra patterns."""
    retention: Duration = timedelta(days=90)
    """How long the contents of runs are kept. Their figures stay."""
    false_pages_per_year: float = Field(default=1, gt=0)
    """How many false pages you accept in a year for each agent, over all its protected metrics."""
    notify: list[ChannelConfig] = Field(default_factory=list)
    """Where alerts go."""
    remind_every: Duration = timedelta(hours=4)
    """How often a page that nobody has acknowledged is repeated."""
    heartbeat_url: SecretUrl | None = None
    """A URL to call while Coalmine is healthy, so that an outside service can warn you when it stops."""
    report: ReportConfig | None = None
    """Sends the weekly report on a schedule."""
    simulated: bool = False
    """Makes the dashboard and reports say that their data is simulated."""

    _folder: Path = PrivateAttr(default_factory=Path)
    _written: str = PrivateAttr(default="")

    def model_post_init(self, context: Any) -> None:
        """Remember the config file's folder, and its values as they were written."""
        self._written = (context or {}).get("written", "")
        self._folder = (context or {}).get("folder", Path.cwd())

    @property
    def folder(self) -> Path:
        """The config file's folder, which paths and the user's modules are relative to."""
        return self._folder

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the release and the config file, without its comments, `database` and the variables' values."""
        return fingerprint([version("coalmine"), self._written])[:12]

    @property
    def database_url(self) -> str:
        """The database's URL, from the environment or the config. A SQLite path is taken from `folder`."""
        url = os.environ.get("COALMINE_DATABASE_URL") or self.database
        if url.startswith("sqlite:///"):
            return f"sqlite:///{self.folder / url.removeprefix('sqlite:///')}"
        return url

    @property
    def only_agent(self) -> str | None:
        """The agent's name, if just one is configured."""
        return next(iter(self.agents)) if len(self.agents) == 1 else None

    def resolve_judge(self, agent: str) -> JudgeConfig | None:
        """Return the agent's judge, if it has one: the top-level judge, changed by the agent's own keys."""
        own = self.agents[agent].judge
        if own is False:
            return None
        if own is None or self.judge is None:
            return own or self.judge
        changes = {key: getattr(own, key) for key in own.model_fields_set}
        return self.judge.model_copy(update=changes | {"criteria": self.judge.criteria | own.criteria})

    def resolve_schedule(self, agent: str) -> Schedule:
        """Return the times at which the agent's canary rounds begin."""
        return self.stagger(agent, self.agents[agent].schedule)

    def stagger(self, agent: str, schedule: Schedule) -> Schedule:
        """Return a schedule with the agent's own times, so that agents do not all begin their work at once."""
        return schedule.stagger(self.find_place(agent))

    def find_place(self, agent: str) -> int:
        """Return the agent's place in the config, from 0. Work that all agents have at once is spread out by it."""
        return list(self.agents).index(agent)

    def resolve_agent(self, name: str | None) -> str:
        """Return an agent's name, and refuse an unknown one. With one agent configured, it may be left out."""
        if name is None and self.only_agent:
            return self.only_agent
        if name is None:
            raise InputError(f"name the agent, since several are configured: {', '.join(self.agents)}")
        if name not in self.agents:
            raise NotFound(f"no agent is named {name!r}; {suggest_spelling(name, list(self.agents))}")
        return name

    @field_validator("agents", mode="before")
    @classmethod
    def _allow_bare_names(cls, agents: Any) -> Any:
        return {name: keys or {} for name, keys in agents.items()} if isinstance(agents, dict) else agents

    @field_validator("notify")
    @classmethod
    def _name_channels(cls, channels: list[ChannelConfig]) -> list[ChannelConfig]:
        named: dict[str, ChannelConfig] = {}
        for place, channel in enumerate(channels):
            number = 1 + sum(not other.name and other.kind == channel.kind for other in channels[:place])
            name = channel.name or (channel.kind if number == 1 else f"{channel.kind}-{number}")
            if name in named:
                raise ValueError(f"two channels are named {name!r}")
            named[name] = channel.model_copy(update={"name": name})
        return list(named.values())

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for names in [*(channel.agents for channel in self.notify), *(probe.agents for probe in self.probes)]:
            for name in names or ():
                self.resolve_agent(name)
        for name in self.agents:
            judge = self.resolve_judge(name)
            if judge and not judge.model:
                raise ValueError(f"the judge of {name!r} has no model; set judge.model")
            _watch_named_criteria(name, self.agents[name], list(judge.named_criteria) if judge else [])
        return self

    @model_validator(mode="after")
    def _check_routes(self) -> Self:
        taken: dict[tuple[str, str | None], str] = {}
        for name, settings in self.agents.items():
            route = (settings.traffic.service or name, settings.traffic.environment)
            if (rival := taken.setdefault(route, name)) != name:
                raise ValueError(f"{rival!r} and {name!r} take the same traffic; give each its own traffic.environment")
        return self


def _watch_named_criteria(agent: str, settings: AgentConfig, metrics: list[str]) -> None:
    """Add the criteria's metrics to the default `protect`, and refuse the name of a criterion that the agent lacks."""
    if "protect" not in settings.model_fields_set:
        settings.protect.extend(metric for metric in metrics if metric not in settings.protect)
    for name in (*settings.protect, *settings.floors):
        if name.startswith(JUDGE_PREFIX) and name not in metrics:
            hint = suggest_spelling(name, metrics) if metrics else "add it to judge.criteria"
            raise ValueError(f"{agent!r} has no criterion for the metric {name!r}; {hint}")
