"""The `path` grader: did the agent get there without loops or too many calls?"""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from coalmine.core.case import Case, CaseLike, ExpectedCall, as_case
from coalmine.core.fingerprint import fingerprint
from coalmine.core.grade import Grade, make_fail, make_pass, make_ungraded
from coalmine.core.matching import format_value
from coalmine.core.run import AgentRun, ToolCall

from .grader import Grader, option
from .pairing import fits, pair

OVER_LIMIT = "over the limit of"


@dataclass(frozen=True)
class PathGrader(Grader):
    """The agent must not repeat an identical call, or make more calls than are allowed."""

    name = "path"

    repeatable: Sequence[str] = option((), key="repeatable")
    max_calls: int | None = option(None, key="traffic.max_calls")
    read_only: Sequence[str] = option((), key="read_only")

    def __post_init__(self) -> None:
        # The order in which the tools are listed must not change the version.
        object.__setattr__(self, "repeatable", tuple(sorted(self.repeatable)))
        object.__setattr__(self, "read_only", tuple(sorted(self.read_only)))

    @cached_property
    def version(self) -> str:
        """The version of its grades. Without `read_only`, it is the one that grades had before that option existed."""
        if not (self.repeatable or self.read_only) and self.max_calls is None:
            return self.revision
        return fingerprint([self.revision, self.repeatable, self.max_calls, *self.read_only])

    def __call__(self, run: AgentRun, case: Case) -> Grade:
        writes = self._list_writes(run.tool_calls)
        limit = self.max_calls if case.call_limit is None else case.call_limit
        calls = writes if has_default_limit(case) else run.tool_calls
        count = "1 call" if len(calls) == 1 else f"{len(calls)} calls"
        if len(calls) < len(run.tool_calls):
            count += " beside the read-only ones"
        faults = [f"made {count}, {OVER_LIMIT} {limit}"] if limit is not None and len(calls) > limit else []
        watched = [call for call in writes if call.name not in self.repeatable]
        try:
            loop = _find_loop(watched, case.expect_tools or ())
        except TimeoutError as error:
            return make_fail(faults[0], self.version) if faults else make_ungraded(str(error), self.version)
        if loop:
            repeated = f"{loop[0].name}({format_value(loop[0].args)})"
            faults.insert(0, f"repeated an identical call: {repeated}, {len(loop)} times")
        if faults:
            return make_fail("; ".join(faults), self.version)
        if unrecorded := [call.name for call in watched if call.args is None]:
            made = Counter(call.name for call in watched)
            if again := [name for name in unrecorded if made[name] > 1]:
                return make_ungraded(f"{again[0]} was called again, and its arguments were not recorded", self.version)
        return make_pass(f"{count}, no loop", self.version)

    @staticmethod
    def needs_every_call(run: AgentRun, case: Case, grade: Grade) -> bool:
        """Say whether this is a pass: a further call could be a repeat, or one too many."""
        return grade.outcome == "pass"

    def _list_writes(self, calls: Sequence[ToolCall]) -> Sequence[ToolCall]:
        """Return the calls of the tools that are not read-only."""
        if not self.read_only:
            return calls
        return [call for call in calls if not any(fnmatchcase(call.name, pattern) for pattern in self.read_only)]


def has_default_limit(case: Case) -> bool:
    """Say whether the case's limit of calls is the default one, twice the expected calls."""
    return case.max_calls is None and case.expect_tools is not None


def grade_path(
    run: AgentRun,
    case: CaseLike,
    *,
    repeatable: Collection[str] = (),
    max_calls: int | None = None,
    read_only: Collection[str] = (),
) -> Grade:
    """Check a run for loops and for too many calls. `max_calls` holds for a run whose case sets no limit."""
    return PathGrader(tuple(repeatable), max_calls, tuple(read_only))(run, as_case(case))


def _find_loop(calls: Sequence[ToolCall], expected: Sequence[ExpectedCall]) -> list[ToolCall]:
    """Return a set of identical calls, unless the case's expectations need every one of them."""
    if len({call.name for call in calls}) == len(calls):
        return []
    groups: dict[Hashable, list[ToolCall]] = {}
    for call in calls:
        if call.args is not None:
            groups.setdefault((call.name, _freeze(call.args)), []).append(call)
    if all(len(group) == 1 for group in groups.values()):
        return []
    kept = [group[0] for group in groups.values()]
    paired = len(pair(expected, kept))
    for group in groups.values():
        if len(group) > 1:
            if len(group) > sum(fits(want, group[0]) for want in expected):
                return group
            kept += group[1:]
            paired += len(group) - 1
            if len(pair(expected, kept)) < paired:
                return group
    return []


def _freeze(value: Any) -> Hashable:
    """Return a hashable value that is equal for equal JSON.

    The order of keys does not count. 1 equals 1.0, but not true.
    """
    if value is None or isinstance(value, (str, int, float)):
        return (bool, value) if isinstance(value, bool) else value
    if isinstance(value, (dict, Mapping)):
        return frozenset((key, _freeze(item)) for key, item in value.items())
    if isinstance(value, (list, tuple)):
        return tuple(map(_freeze, value))
    return type(value).__name__, repr(value)
