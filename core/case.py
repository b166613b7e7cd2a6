"""A golden task with known right behaviour.

Each key of a case is declared once, as a field of `Case`. How it is read from a file or a CSV cell, whether it is in
the hash, and its JSON Schema all follow from that declaration.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, MISSING, Field, dataclass, field, fields
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any

from .case_expectations import AMOUNT, ANSWER, CRITERIA, PHRASES, REFERENCE, SCORES, SECONDS, TURNS, USER
from .case_values import (
    CALLS,
    COUNT,
    FLAG,
    IDS_BY_TOOL,
    JSON,
    NAMES,
    OBJECT,
    PHRASE,
    TEXT,
    TEXT_OR_JSON,
    ExpectedCall,
    ValueType,
)
from .errors import InputError
from .fingerprint import fingerprint
from .matching import format_value

__all__ = [
    "FIELDS",
    "KEYS",
    "REQUIRED_KEYS",
    "Case",
    "CaseError",
    "CaseField",
    "CaseLike",
    "ExpectedCall",
    "as_case",
    "make_empty_case",
]


class CaseError(InputError):
    """An error in a case. It carries the `key`, so that the reader of a file can name the line."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class CaseField:
    """The declaration of one key of a case."""

    type: ValueType
    description: str  # shown by editors
    required: bool = False  # in a file; a case that is made in Python needs no key
    hashed: bool = True  # whether editing it makes a new case; at its default, no key is in the hash
    unordered: bool = False  # whether the hash ignores the order of its items, and repeats
    # Wrong names that are too far from the key to be found by spelling. As metadata, they would check nothing.
    mistaken_names: tuple[str, ...] = ()
    # Whether cases were written before the key existed. They may use a similar name, and must still load.
    is_recent: bool = False


def _declare(value_type: ValueType, description: str, **options: Any) -> dict[str, CaseField]:
    """Return the `metadata` of a dataclass field, which holds its declaration."""
    return {"declaration": CaseField(value_type, description, **options)}


@dataclass(frozen=True)
class Case:
    """A task for an agent, and what the agent is expected to do.

    Fields take plain values, as in a file: an expected call may be `{"name": …, "args": …}` or a bare name.
    """

    task_id: str = field(
        default="",
        metadata=_declare(TEXT, "The case's name, unique in its file.", required=True, hashed=False),
    )
    input: Any = field(
        default=None,
        metadata=_declare(TEXT_OR_JSON, "What the agent is asked, usually text.", required=True),
    )
    _: KW_ONLY
    expect_tools: Sequence[ExpectedCall] | None = field(
        default=None,  # nothing is expected
        metadata=_declare(
            CALLS,
            "Calls that must be made. An empty list allows no call.",
            mistaken_names=("expect", "expects", "expect_calls", "expected_calls", "expected_tool_calls"),
        ),
    )
    forbid_tools: Sequence[str] = field(
        default=(),
        metadata=_declare(
            NAMES,
            "Tools that must not be called.",
            unordered=True,
            mistaken_names=("forbid", "forbidden", "forbidden_tool"),
        ),
    )
    success_contains: str | None = field(
        default=None,
        metadata=_declare(
            PHRASE,
            "Text that the final answer must contain, in any letter case.",
            mistaken_names=("contains", "answer_contains", "must_contain"),
        ),
    )
    expect_ids: Mapping[str, Sequence[str]] = field(
        default_factory=dict,
        metadata=_declare(IDS_BY_TOOL, "For a retrieving tool, the ids that it must return."),
    )
    context: Any = field(
        default=None,
        metadata=_declare(JSON, "Data that the agent gets with the input, such as the state of its test tools."),
    )
    ordered: bool = field(
        default=False,
        metadata=_declare(FLAG, "Whether the expected calls must come in this order."),
    )
    max_calls: int | None = field(
        default=None,
        metadata=_declare(
            COUNT,
            "The most tool calls allowed. The default is twice the expected calls.",
            mistaken_names=("max_tool_calls",),
        ),
    )
    forbid_calls: Sequence[ExpectedCall] = field(
        default=(),
        metadata=_declare(CALLS, "Calls that must not be made with these arguments.", is_recent=True),
    )
    next_turns: Sequence[str] = field(
        default=(),
        metadata=_declare(TURNS, "The user's later messages, one after each reply.", is_recent=True),
    )
    simulated_user: Mapping[str, Any] | None = field(
        default=None,
        metadata=_declare(USER, "Has the judge's model play the user, after `next_turns`.", is_recent=True),
    )
    expect_answer: Mapping[str, Any] = field(
        default_factory=dict,
        metadata=_declare(ANSWER, "What must hold for the last reply.", is_recent=True),
    )
    expect_said: Sequence[str] = field(
        default=(),
        metadata=_declare(
            PHRASES, "Texts that must each be in some reply, in any letter case.", unordered=True, is_recent=True
        ),
    )
    expect_criteria: Sequence[str] = field(
        default=(),
        metadata=_declare(
            CRITERIA, "Statements that must hold. The judge's model decides each.", unordered=True, is_recent=True
        ),
    )
    expect_reference: str | None = field(
        default=None,
        metadata=_declare(
            REFERENCE, "A right answer. The judge's model decides whether the reply agrees.", is_recent=True
        ),
    )
    expect_scores: Mapping[str, float] = field(
        default_factory=dict,
        metadata=_declare(SCORES, "The lowest allowed value for each of the run's own `scores`.", is_recent=True),
    )
    max_cost_usd: float | None = field(
        default=None,
        metadata=_declare(AMOUNT, "The most that the run may cost.", is_recent=True),
    )
    max_latency: float | None = field(
        default=None,
        metadata=_declare(SECONDS, "The longest that the agent may take, such as 30s.", is_recent=True),
    )
    critical: bool = field(
        default=False,
        metadata=_declare(FLAG, "Whether one failure of this case fails the gate.", hashed=False),
    )
    tags: Sequence[str] = field(
        default=(),
        metadata=_declare(NAMES, "Your own labels.", hashed=False),
    )
    metadata: Mapping[str, Any] = field(
        default_factory=dict,  # also holds the keys that are not ours
        metadata=_declare(OBJECT, "Anything else, for your own graders.", hashed=False),
    )

    def __post_init__(self) -> None:
        values = vars(self)
        for key, read, default in _READERS:
            value = values[key]
            if value is default:
                continue
            try:
                values[key] = copy(default) if value is None else read(value)
            except InputError as error:
                raise CaseError(f"{key}: {error}", key) from None
        if self.simulated_user and self.most_turns <= 1 + len(self.next_turns):
            cause = "max_turns counts `input` and `next_turns` too, and leaves the simulated user no turn"
            raise CaseError(f"simulated_user: {cause}", "simulated_user")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Case":
        """Make a case from a file's keys. Unknown keys go to `metadata`, unless they look like a mistake."""
        extra = {key: value for key, value in values.items() if key not in FIELDS}
        if not extra:
            return cls(**values)
        for key in extra:
            if meant := _guess_meant_key(str(key)):
                raise CaseError(
                    f"unknown key {format_value(key)}; did you mean {meant}? (Or move it under metadata.)", key
                )
        case = cls(**{key: value for key, value in values.items() if key in FIELDS})
        vars(case)["metadata"] = {**case.metadata, **extra}
        vars(case)["unknown_keys"] = tuple(map(str, extra))
        return case

    def to_dict(self) -> dict[str, Any]:
        """Return the case as a file would hold it, without the keys that are at their defaults."""
        values = {}
        for key, declared in FIELDS.items():
            value = getattr(self, key)
            if value != getattr(_BLANK, key):
                values[key] = declared.type.write(value) if declared.type.write else value
        return values

    @cached_property
    def hash(self) -> str:
        """The name by which statistics know the case. An edited case is new; a renamed or re-tagged one is not."""
        values = {}
        for key, value in self.to_dict().items():
            if FIELDS[key].hashed:
                values[key] = sorted(set(value)) if FIELDS[key].unordered else value
        return fingerprint(values)

    @cached_property
    def unknown_keys(self) -> tuple[str, ...]:
        """The keys of `metadata` that were written beside our keys, and not under `metadata`. `from_dict` sets them."""
        return ()

    @property
    def call_limit(self) -> int | None:
        """The most tool calls allowed: `max_calls`, or else twice the expected calls."""
        if self.max_calls is None and self.expect_tools is not None:
            return 2 * len(self.expect_tools)
        return self.max_calls

    @property
    def most_turns(self) -> int:
        """The most messages that the user sends."""
        return int(self.simulated_user["max_turns"]) if self.simulated_user else 1 + len(self.next_turns)

    @property
    def is_conversation(self) -> bool:
        """Whether the user may speak again after the agent's first reply."""
        return self.most_turns > 1

    @property
    def has_criteria(self) -> bool:
        """Whether a model must decide some of the expectations."""
        return bool(self.expect_criteria or self.expect_reference)


CaseLike = Case | Mapping[str, Any] | None


def as_case(case: CaseLike) -> Case:
    """Return a `Case` for a case, a dict or None. None gives a case that expects nothing."""
    if isinstance(case, Case):
        return case
    return _BLANK if case is None else Case.from_dict(case)


def make_empty_case(request: Any) -> Case:
    """Return what `Case(input=request)` does, for a run that has no case. It is quicker, since it checks nothing."""
    case = object.__new__(Case)
    vars(case).update({name: make() for name, make in _FACTORIES}, input=request)  # the rest are the class's defaults
    return case


@lru_cache(maxsize=1024)
def _guess_meant_key(key: str) -> str | None:
    """Return our key for which `key` is probably a mistake."""
    key = key.lower()
    for ours in get_close_matches(key, KEYS, len(KEYS), 0.8):
        if not FIELDS[ours].is_recent or _is_slip(key, ours):
            return ours
    return next((ours for ours, declared in FIELDS.items() if key in declared.mistaken_names), None)


def _is_slip(key: str, ours: str) -> bool:
    """Say whether a key is ours with a typing error. `expected_answer` and `expect_score` are names of their own."""
    is_variant = key != ours and key.replace("_", "").removesuffix("s") == ours.replace("_", "").removesuffix("s")
    return abs(len(key) - len(ours)) <= 1 and not is_variant and bool(get_close_matches(key, [ours], 1, 0.9))


def _get_default(case_field: Field[Any]) -> Any:
    return case_field.default if case_field.default_factory is MISSING else case_field.default_factory()


FIELDS: dict[str, CaseField] = {each.name: each.metadata["declaration"] for each in fields(Case)}
KEYS = tuple(FIELDS)
REQUIRED_KEYS = tuple(key for key, declared in FIELDS.items() if declared.required)
# Looked up once, because a grader that is given a dict makes a case at every call.
_READERS = [(each.name, read, _get_default(each)) for each in fields(Case) if (read := FIELDS[each.name].type.read)]
_FACTORIES = [(each.name, each.default_factory) for each in fields(Case) if each.default_factory is not MISSING]
_BLANK = Case()
