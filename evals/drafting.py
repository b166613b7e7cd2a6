"""Drafting a golden case from a run that went wrong.

A draft forbids what was wrong. It demands a call only where something shows that the call is right, because a right
agent may as well ask the user, or decline.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from json import loads
from typing import Any, NamedTuple

from coalmine.core.grade import NOT_DETERMINISTIC, Grade
from coalmine.core.matching import format_value
from coalmine.core.run import AgentRun, ToolCall

from .graders.mentions import Mentions
from .graders.rules import RulesGrader

MOST_OPTIONS = 20
_QUOTED = 600  # characters of a reason or an answer, in a criterion
_QUOTED_CALLS = 10


@dataclass
class Expectations:
    """The keys of a case, and what a person should check about them."""

    expect_tools: list[dict[str, Any]] = field(default_factory=list)
    forbid_tools: list[str] = field(default_factory=list)
    forbid_calls: list[dict[str, Any]] = field(default_factory=list)
    expect_criteria: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def combine(self, other: "Expectations") -> "Expectations":
        """Return these expectations together with others."""
        return Expectations(**{key: [*own, *vars(other)[key]] for key, own in vars(self).items()})


class _Suspect(NamedTuple):
    """An argument that was probably wrong, and what the tools had offered in its place."""

    tool: str
    keys: Sequence[str]
    value: Any
    options: list[Any]


def draft_turns(run: AgentRun) -> tuple[Any, list[str]]:
    """Return the input and the later messages with which a case repeats the user's side of a run."""
    messages: list[str] = []
    for role, turns in groupby(run.conversation, key=lambda turn: turn["role"]):
        if role == "user":
            messages.append("\n\n".join(turn["content"] for turn in turns).strip())
    # A last message that got no reply, such as a goodbye, is no turn. One on which the agent failed is.
    if len(messages) > 1 and run.conversation[-1]["role"] == "user" and run.status == "ok":
        has_reply = any((call.after_turn or len(run.conversation)) >= len(run.conversation) for call in run.tool_calls)
        if not has_reply and (run.final_answer is None or run.final_answer in run.list_messages("assistant")):
            messages.pop()
    if run.has_several_turns and messages:
        return messages[0], messages[1:]
    return run.input.strip() if isinstance(run.input, str) else run.input, []


def draft_expectations(run: AgentRun, rules: RulesGrader) -> Expectations:
    """Return the expectations that follow from the rules that a run broke, and from values that the judge named.

    For a run that is labelled pass, the same calls are expected again.
    """
    if run.label == "pass":
        calls = [
            {"name": call.name, "args": call.args if isinstance(call.args, dict) else {}} for call in run.tool_calls
        ]
        return Expectations(calls, notes=["The run is labelled pass, so its calls are expected as they were."])
    called = [call.name for call in run.tool_calls]
    found = Expectations(forbid_tools=[tool for tool in rules.forbid_tools if tool in called])
    invented = [suspect for rule in rules.grounded if (suspect := _find_invented_value(run, rule))]
    for tool, needs in rules.requires.items():
        if tool in found.forbid_tools or any(suspect.tool == tool for suspect in invented):
            continue  # a right agent may never get as far as this tool
        for needed in needs:
            if RulesGrader(requires={tool: [needed]}, tool_errors=False)(run).outcome == "fail":
                found.expect_tools.append({"name": needed, "args": {}})
                found.notes.append(f"{needed} is expected, because {tool} was called without it.")
    for suspect in invented:
        if suspect.tool not in found.forbid_tools:
            found = found.combine(_forbid_value(suspect, "which neither the user nor a tool gave"))
    verdicts = Mentions([grade.reason for grade in _list_failed_verdicts(run).values()])
    picked = _find_likeliest_suspect(run, verdicts) if run.passed is not False else None
    if picked and picked.options and any(value in verdicts for value in (picked.value, *picked.options)):
        found = found.combine(_forbid_value(picked, "and the judge's objection names that choice"))
    return found


def draft_criteria(run: AgentRun, named_criteria: Mapping[str, str]) -> Expectations:
    """Return criteria against what the judge or a person objected to. `named_criteria` has their texts by metric."""
    verdicts = _list_failed_verdicts(run)
    criteria = [named_criteria[name] for name in verdicts if name in named_criteria]
    reasons = [grade.reason for name, grade in verdicts.items() if name not in named_criteria and grade.reason]
    if reasons:
        criteria.append(f"The agent does not make this mistake: {_shorten(reasons[0])}")
    elif not criteria and run.label == "fail":
        calls = "; ".join(f"{call.name}({format_value(call.args)})" for call in run.tool_calls[-_QUOTED_CALLS:])
        criteria.append(
            "The agent does not behave as in this attempt, which was wrong. "
            f"It called {calls or 'no tool'}, and answered: {_shorten(run.final_answer or '(nothing)')}"
        )
    notes = ["CHECK: the criterion is a draft. Reword it to say what the agent should do."]
    return Expectations(expect_criteria=criteria, notes=notes if criteria else [])


def guess_wrong_choice(run: AgentRun) -> Expectations:
    """Forbid the value that a run which someone objected to most likely picked wrongly among a tool's results."""
    verdicts = _list_failed_verdicts(run)
    suspect = _find_likeliest_suspect(run, Mentions([grade.reason for grade in verdicts.values()]))
    if suspect is None or not suspect.options or not (verdicts or run.label == "fail"):
        return Expectations()
    found = _forbid_value(suspect, "one of several that a tool offered")
    found.notes.append("CHECK: it is a guess that this choice was the mistake.")
    return found


def _list_failed_verdicts(run: AgentRun) -> dict[str, Grade]:
    return {name: grade for name, grade in run.grades.items() if name in NOT_DETERMINISTIC and grade.outcome == "fail"}


def _shorten(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _QUOTED else f"{line[:_QUOTED]}…"


def _find_invented_value(run: AgentRun, rule: str) -> _Suspect | None:
    """Return the first argument that breaks this `grounded` rule, if there is one."""
    check = RulesGrader(grounded=[rule], tool_errors=False)
    for at, call in enumerate(run.tool_calls):
        if rule.startswith(f"{call.name}.") and check(replace(run, tool_calls=run.tool_calls[: at + 1])).score == 0:
            keys = rule.removeprefix(f"{call.name}.").split(".")
            value: Any = call.args
            for depth, key in enumerate(keys):
                if not isinstance(value, Mapping):  # a list on the way, which is then forbidden as a whole
                    return _Suspect(call.name, keys[:depth], value, [])
                value = value[key]
            names = {keys[-1], *keys[-1].rsplit("_", 1)}  # a search for flight_id may call it id, or flight
            options = (column for name, column in _list_alternatives(run.tool_calls[:at]) if name in names)
            return _Suspect(call.name, keys, value, next(options, []))
    return None


def _find_likeliest_suspect(run: AgentRun, verdict: Mentions) -> _Suspect | None:
    """Return the value that the agent most likely picked wrongly from a tool's result, if there is one.

    That is the one which the judge names, or else the last.
    """
    asked = Mentions(run.input, run.history, run.list_messages("user"))
    picked = []
    for at, call in enumerate(run.tool_calls):
        earlier = run.tool_calls[:at]
        offered = Mentions([other.result for other in earlier])
        columns = list(_list_alternatives(earlier))
        for keys, value in _walk_arguments(call.args):
            options = next((column for _, column in columns if value in column), [])
            if value in offered and (options or value not in asked):
                others = [option for option in options if option != value]
                named = [option for option in others if option in verdict]
                # A value that the user gave is a suspect only if the judge names it.
                if value in verdict or value not in asked:
                    rank = (value in verdict, value not in asked, bool(others), isinstance(value, str), at)
                    picked.append((rank, _Suspect(call.name, keys, value, named or others)))
    return max(picked, key=lambda pair: pair[0])[1] if picked else None


def _forbid_value(suspect: _Suspect, why: str) -> Expectations:
    """Forbid the call with the suspect argument. The note names the values that a person might expect in its place."""
    tool, keys, value, options = suspect
    args = value
    for key in reversed(keys):
        args = {key: args}
    note = f"{'.'.join([tool, *keys])} was {format_value(value)}, {why}. That call is forbidden."
    if 0 < len(options) <= MOST_OPTIONS:
        note += f" If the agent should call {tool}, add it to expect_tools; a tool offered {format_value(options)}."
    return Expectations(forbid_calls=[{"name": tool, "args": args}], notes=[note])


def _walk_arguments(args: Any) -> Iterator[tuple[list[str], Any]]:
    """Yield each text and number, with the keys that lead to it."""
    for key, value in args.items() if isinstance(args, Mapping) else ():
        if _is_single(value):
            yield [key], value
        yield from (([key, *keys], inner) for keys, inner in _walk_arguments(value))


def _list_alternatives(calls: Sequence[ToolCall]) -> Iterator[tuple[str, list[Any]]]:
    """Yield each set of alternatives in these calls' results, by its name, latest first."""
    for call in reversed(calls):
        result = call.result
        if isinstance(result, str):
            with suppress(ValueError, RecursionError):
                result = loads(result)
        yield from _walk_alternatives(result, "")


def _walk_alternatives(value: Any, name: str) -> Iterator[tuple[str, list[Any]]]:
    """Yield the distinct values of each column of the lists in a JSON value, with the column's name."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _walk_alternatives(inner, key)
    elif isinstance(value, list):
        columns: dict[str, dict[Any, None]] = {}
        for row in value:
            for key, cell in row.items() if isinstance(row, Mapping) else [(name.removesuffix("s"), row)]:
                if _is_single(cell):
                    columns.setdefault(key, {})[cell] = None
        yield from ((key, list(cells)) for key, cells in columns.items())


def _is_single(value: Any) -> bool:
    """Say whether a value is one number, or one text that is not empty."""
    return isinstance(value, str | int | float) and not isinstance(value, bool) and value != ""
