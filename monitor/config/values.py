"""The kinds of value that config sections share."""

import re
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from coalmine.core.case_expectations import read_criterion
from coalmine.core.durations import parse_duration
from coalmine.core.errors import InputError
from coalmine.core.grade import JUDGE_PREFIX
from coalmine.evals.judge.criteria import BUILT_IN

from .params import Params
from .schedule import Schedule

MOST_NAMED_CRITERIA = 20  # each is one call for every judged run, and has anchors of its own
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_share(value: Any) -> Any:
    """Read `5%` as 0.05. Any other value is returned as it is."""
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


def suggest_spelling(word: str, known: list[str]) -> str:
    """Return the end of an error message: the known word that is nearest, or else all of them."""
    nearest = get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f"did you mean {nearest[0]!r}?" if nearest else f"the choices are {', '.join(known)}"


def _parse_schedule(value: object, info: ValidationInfo) -> Schedule:
    if isinstance(value, Schedule):
        return value
    text = str(value).strip()
    if text.startswith("@") or "*" in text or len(text.split()) == 5:
        return Schedule.from_crontab(text, (info.context or {}).get("timezone", "UTC"))
    if text.isdigit():
        raise ValueError(f"{text!r} needs a unit, such as {text}s or {text}m")
    every = parse_duration(text)
    if every < timedelta(seconds=1):
        raise ValueError("the shortest schedule is 1s")
    return Schedule(every)


def _resolve_beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _check_http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be a URL that starts with http:// or https://")
    return url


def _check_secret_http_url(url: SecretStr) -> SecretStr:
    _check_http_url(url.get_secret_value())
    return url


def _wrap_single_name(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Duration = Annotated[timedelta, BeforeValidator(parse_duration), WithJsonSchema({"type": ["string", "number"]})]
When = Annotated[Schedule, PlainValidator(_parse_schedule), WithJsonSchema({"type": "string"})]
File = Annotated[Path, AfterValidator(_resolve_beside_config)]
Url = Annotated[str, AfterValidator(_check_http_url)]
SecretUrl = Annotated[SecretStr, AfterValidator(_check_secret_http_url)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(parse_share)]
Names = Annotated[list[str], BeforeValidator(_wrap_single_name)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                hint = suggest_spelling(str(key), list(cls.model_fields))
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", {"key": key, "hint": hint})
        return {key: value for key, value in data.items() if value is not None}  # an empty key keeps its default


class JudgeConfig(Section):
    model: str = ""
    """A litellm model name, such as `openai/gpt-6-luna`."""
    api_base: Url | None = None
    """The endpoint, if it is not the provider's own."""
    api_key: SecretStr | None = None
    """The key, if it is not in the provider's usual environment variable."""
    rubric: File | None = None
    """A text file that replaces the built-in rubric."""
    criteria: dict[str, bool | str] = Field(default_factory=dict)
    """[Named criteria](judge.md#named-criteria), each a statement that should hold, or `true` for a built-in one."""
    anchors: File | None = None
    """Labelled run records, to calibrate the judge and to watch it for drift."""
    schedule: When = Schedule(timedelta(hours=6))
    """How often the anchors are judged again."""
    timeout: Duration = timedelta(seconds=60)
    """The time limit for one verdict."""
    max_tokens: int = Field(default=2048, ge=1)
    """The most tokens for one verdict, reasoning included."""
    params: Params = Field(default_factory=dict, repr=False)
    """More [arguments for the provider](providers.md#parameters), such as `reasoning_effort`."""

    @property
    def named_criteria(self) -> dict[str, str]:
        """The text of each criterion that is switched on, by the name of its metric."""
        chosen = {name: BUILT_IN[name] if text is True else text for name, text in self.criteria.items()}
        return {JUDGE_PREFIX + name: text for name, text in chosen.items() if text}

    @field_validator("criteria")
    @classmethod
    def _check_criteria(cls, criteria: dict[str, bool | str]) -> dict[str, bool | str]:
        if len(criteria) > MOST_NAMED_CRITERIA:
            raise ValueError(f"there are {len(criteria)}, and the limit is {MOST_NAMED_CRITERIA}")
        return {name: _read_named_criterion(name, text) for name, text in criteria.items()}


def _read_named_criterion(name: str, given: bool | str) -> bool | str:
    if not re.fullmatch(r"[A-Za-z][\w-]{0,49}", name):
        raise ValueError(f"{name!r} is not a valid metric name; use up to 50 letters, digits, hyphens and underscores")
    value = _SWITCHES.get(given.strip().lower(), given) if isinstance(given, str) else given
    if value is True and name not in BUILT_IN:
        raise ValueError(
            f"{name} is not built in, so write what should be true; {suggest_spelling(name, list(BUILT_IN))}"
        )
    try:
        return read_criterion(value) if isinstance(value, str) else value
    except InputError as error:
        raise ValueError(f"{name} {error}") from None
