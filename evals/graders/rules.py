"""The `rules` grader: what every run must keep to. It needs no expected answer, so it works on traffic."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from coalmine.core.case import Case
from coalmine.core.errors import InputError
from coalmine.core.fingerprint import fingerprint
from coalmine.core.grade import NOTHING_TO_CHECK, Grade
from coalmine.core.matching import check_matchers, format_value
from coalmine.core.run import AgentRun, ToolCall

from .answer_checks import find_answer_faults, load_answer_schema
from .grader import Grader, option
from .mentions import Mentions, walk_leaves
from .truth import list_forbidden_calls

if TYPE_CHECKING:
    from .json_schemas import JsonSchema
    from .tool_schemas import ToolSchemas


def _read_schemas(definitions: Any) -> "ToolSchemas":
    from .tool_schemas import ToolSchemas  # jsonschema is slow to import

    return ToolSchemas(definitions)


@dataclass(frozen=True)
class RulesGrader(Grader):
    """Rules that every run must follow, with or without a case."""

    name = "rules"
    always_on = False

    forbid_tools: Sequence[str] = option((), "Tools that must never be called.")
    requires: Mapping[str, Sequence[str]] = option({}, "For a tool, the tools that must come before it.")
    grounded: Sequence[str] = option(
        (), "Arguments, as `tool.argument`, whose value must appear in the user's words or an earlier tool result."
    )
    tool_errors: bool = option(True, "Whether a run breaks the rules if its last call of a tool ended in an error.")
    schemas: "ToolSchemas | None" = option(
        None, "A file of the tools' JSON Schemas, which arguments must then satisfy.", from_file=_read_schemas
    )
    not_contains: Sequence[str] = option((), "Texts that the final answer must never contain, in any letter case.")
    regex: Sequence[str] = option((), "Patterns that must be found in every final answer.")
    json_schema: "JsonSchema | None" = option(
        None, "A file with a JSON Schema, which every final answer must then satisfy.", from_file=load_answer_schema
    )

    def __post_init__(self) -> None:
        if wrong := [rule for rule in self.grounded if "." not in rule.strip(".")]:
            raise InputError(f"rules.grounded: write {wrong[0]!r} as tool.argument")
        if not all(text.strip() for text in self.not_contains):
            raise InputError("rules.not_contains: holds an empty text")
        try:
            check_matchers([{"$regex": pattern} for pattern in self.regex])
        except InputError as error:
            raise InputError(f"rules.regex: {error}") from None

    @cached_property
    def _answer_checks(self) -> dict[str, Any]:
        """The rules about the final answer, as a case's `expect_answer` would hold them."""
        checks = {key: texts for key, texts in (("not_contains", self.not_contains), ("regex", self.regex)) if texts}
        return checks | ({"json_schema": self.json_schema.schema} if self.json_schema else {})

    @cached_property
    def _arguments_to_ground(self) -> dict[str, list[str]]:
        """The arguments that the `grounded` rules name, by tool. A tool's name may hold dots, so any dot may end it."""
        by_tool: dict[str, list[str]] = {}
        for rule in self.grounded:
            for dot in (at for at, letter in enumerate(rule) if letter == "."):
                by_tool.setdefault(rule[:dot], []).append(rule[dot + 1 :])
        return by_tool

    @cached_property
    def version(self) -> str:
        """The version of its grades. It follows the revision, the options and the contents of the schemas."""
        settings: list[Any] = [self.forbid_tools, self.requires, self.grounded, self.tool_errors]
        if self._answer_checks:  # rules without them keep the version that their stored grades have
            settings.append(self._answer_checks)
        return fingerprint([self.revision, settings, self.schemas and self.schemas.by_tool])

    def __call__(self, run: AgentRun, case: Case | None = None) -> Grade:
        about_calls = self.forbid_tools or self.requires or self.grounded or self.tool_errors or self.schemas
        if not (about_calls or self._answer_checks):
            return NOTHING_TO_CHECK
        faults = [*list_forbidden_calls(run.tool_calls, self.forbid_tools), *self._find_order_faults(run)]
        doubts = [
            f"the arguments of {call.name} were not recorded"
            for call in run.tool_calls
            if call.args is None
            and (call.name in self._arguments_to_ground or (self.schemas and call.name in self.schemas.by_tool))
        ]
        for tool, argument, value, all_recorded in self._find_ungrounded_values(run, case):
            if all_recorded:
                faults.append(
                    f"{tool}.{argument} is {format_value(value)}, which neither the user nor an earlier tool gave"
                )
            else:
                doubts.append(f"{tool}.{argument} may come from an input or a tool result that was not recorded")
        if self.tool_errors:
            faults += _list_unrecovered_errors(run.tool_calls)
        if self._answer_checks and run.final_answer is None:
            doubts.append("the run has no final answer to check")
        try:
            if self.schemas:
                faults += filter(None, map(self.schemas.find_fault, run.tool_calls))
            if self._answer_checks and run.final_answer is not None:
                faults += find_answer_faults(run.final_answer, self._answer_checks)
        except TimeoutError as error:
            doubts.append(str(error))
        return self.conclude(faults, doubts, "no rule was broken")

    @staticmethod
    def needs_every_call(run: AgentRun, case: Case, grade: Grade) -> bool:
        """Say whether this is a pass: a further call could break a rule."""
        return grade.outcome == "pass"

    def _find_order_faults(self, run: AgentRun) -> Iterator[str]:
        """Yield a fault for each call that came before a tool which it requires."""
        earlier = run.metadata.get("earlier_tools")  # of the conversation's earlier turns
        called = set(map(str, earlier)) if isinstance(earlier, list) else set()
        for call in run.tool_calls:
            for needed in self.requires.get(call.name, ()):
                if needed not in called:
                    yield f"called {call.name} without {needed} before it"
            called.add(call.name)

    def _find_ungrounded_values(self, run: AgentRun, case: Case | None) -> Iterator[tuple[str, str, Any, bool]]:
        """Yield each value that neither the user nor an earlier tool gave.

        Each comes as the tool, the argument, the value, and whether all that was said before it was recorded.
        """
        if not self.grounded:
            return
        request = case.input if run.input is None and case else run.input
        said = Mentions(request, run.history, run.list_messages("user"), run.retrieved)
        all_recorded = request is not None or bool(run.history)
        for call in run.tool_calls:
            for argument in self._arguments_to_ground.get(call.name, ()):
                for value in walk_leaves(_get_nested(call.args, argument.split("."))):
                    if not isinstance(value, bool) and value not in said:
                        yield call.name, argument, value, all_recorded
                        if all_recorded:
                            return
            # An error's text grounds nothing: it often repeats the invented value.
            if not call.error:
                said.add(call.result)
                all_recorded = all_recorded and call.result is not None


def _get_nested(value: Any, keys: Sequence[str]) -> Any:
    """Return the value that these keys lead to. A list on the way gives a list of values."""
    if keys and isinstance(value, (list, tuple)):
        return [_get_nested(item, keys) for item in value]
    if keys:
        return _get_nested(value.get(keys[0]), keys[1:]) if isinstance(value, (dict, Mapping)) else None
    return value


def _list_unrecovered_errors(calls: Sequence[ToolCall]) -> list[str]:
    """Return a fault for each tool whose last call failed."""
    last = {call.name: call for call in calls}
    return [f"{call.name} failed: {format_value(call.error)}" for call in last.values() if call.error]
