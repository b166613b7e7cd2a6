"""Turning a run that went wrong into a golden case."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from pprint import pformat
from typing import Any, NamedTuple

from coalmine.collectors.cases.case_files import find_golden_file, load_cases, parse_case
from coalmine.collectors.cases.editing import add_case, format_as_comments, format_as_yaml
from coalmine.collectors.files.json_values import as_text
from coalmine.core.case import Case
from coalmine.core.errors import InputError
from coalmine.core.grade import CRITERIA
from coalmine.core.matching import format_value
from coalmine.core.pseudonyms import PSEUDONYM, find_pseudonyms
from coalmine.core.run import AgentRun
from coalmine.evals.case_checks import checks_nothing
from coalmine.evals.drafting import Expectations, draft_criteria, draft_expectations, draft_turns, guess_wrong_choice
from coalmine.evals.graders.rules import RulesGrader
from coalmine.evals.grading import grade_run
from coalmine.monitor.judge.case_criteria import decide_criteria
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.find_run import find_run
from coalmine.store.sql import lock

_CALLS_SHOWN = 20
_CHARACTERS_SHOWN = 600


class Draft(NamedTuple):
    """A case that was made from a run, for a person to finish."""

    case: dict[str, Any]
    notes: list[str]  # what a person must check or fill in
    text: str  # the case under its notes: YAML, or Python for a Python list


class _Tried(NamedTuple):
    """A case without its name, and the run as that case grades it."""

    case: dict[str, Any]
    notes: list[str]
    graded: AgentRun

    @property
    def is_sound(self) -> bool:
        """Whether the case fails the run or, if a person passed the run, does not fail it."""
        return (self.graded.passed is False) != (self.graded.label == "pass")


class Promotion(NamedTuple):
    """A draft, and the file that it was added to."""

    draft: Draft
    file: Path | None  # None if the cases are in no file, so that the draft is still to be pasted


def promote(
    monitor: Monitor, agent: str | None, run_id: str, task_id: str | None = None, criteria: Sequence[str] = ()
) -> Promotion:
    """Add the run's draft to its agent's golden file. Refuse a draft that the faulty run itself would not fail."""
    run = _find_with_input(monitor, agent, run_id)
    tried = _try_drafts(monitor, run, task_id, criteria)  # it may ask the judge, so it stands outside the transaction
    if not tried.is_sound:
        raise InputError(f"no case was added: {_explain_unsound(tried.graded)}")
    with monitor.store.write() as tx:
        lock(tx, "promote")  # or else two promotions at once could write over each other
        drafted = _name_draft(monitor, run, task_id, tried)
        file = _find_file(monitor, str(run.agent))
        if file:
            add_case(file, drafted.case, drafted.notes)
    return Promotion(drafted, file)


def promote_edited(monitor: Monitor, agent: str, run_id: str, text: str) -> Path:
    """Add an edited draft, given as YAML, and return the file. Refuse one that the faulty run would not fail."""
    run = _find_with_input(monitor, agent, run_id)
    file = _find_file(monitor, agent)
    if file is None:
        raise InputError(f"the cases of {agent} are not in a file that Coalmine can write to")
    values = parse_case(text)
    case = Case.from_dict(values)
    _choose_task_id(run, case.task_id, _load_known_cases(monitor, agent))  # refuse before the judge is paid
    tried = _Tried(values, [], _grade_against(monitor, run, case))
    if not tried.is_sound:
        raise InputError(f"no case was added: {_explain_unsound(tried.graded, 'in expect_criteria')}")
    notes = [line.removeprefix("#").strip() for line in text.splitlines() if line.startswith("#")]
    with monitor.store.write() as tx:
        lock(tx, "promote")
        _choose_task_id(run, case.task_id, _load_known_cases(monitor, agent))
        add_case(file, values, notes)
    return file


def can_add_cases(monitor: Monitor, agent: str) -> bool:
    """Say whether the agent's cases are in a file that a case can be added to."""
    return _find_file(monitor, agent) is not None


def draft(
    monitor: Monitor, agent: str | None, run_id: str, task_id: str | None = None, criteria: Sequence[str] = ()
) -> Draft:
    """Return a case drafted from a run, and change no file. Without `agent`, all agents' runs are searched.

    `criteria` are a person's own words for what a right agent does.
    """
    run = _find_with_input(monitor, agent, run_id)
    return _name_draft(monitor, run, task_id, _try_drafts(monitor, run, task_id, criteria))


def _find_with_input(monitor: Monitor, agent: str | None, run_id: str) -> AgentRun:
    with monitor.store.read() as tx:
        run = find_run(monitor, tx, agent, run_id)
    if not as_text(run.input or "").strip():
        raise InputError(f"run {run_id} has no input: it was not captured, or retention has removed it")
    return run


def _find_file(monitor: Monitor, agent: str) -> Path | None:
    golden = monitor.config.agents[agent].golden
    return find_golden_file(golden, monitor.config.folder) if golden else None


def _load_known_cases(monitor: Monitor, agent: str) -> list[Case]:
    file = _find_file(monitor, agent)
    if file is None:
        return monitor.load_cases(agent)
    return load_cases(file) if file.exists() else []


def _try_drafts(monitor: Monitor, run: AgentRun, task_id: str | None, criteria: Sequence[str]) -> _Tried:
    """Return the first draft that the run fails, the best founded first. If there is none, return the fullest."""
    agent = str(run.agent)
    _choose_task_id(run, task_id, _load_known_cases(monitor, agent))  # refuse before the judge is paid
    judge = monitor.config.resolve_judge(agent)
    rules = monitor.graders.load(agent).get("rules")
    certain = draft_expectations(run, rules if isinstance(rules, RulesGrader) else RulesGrader())
    tried = _try_draft(monitor, run, certain.combine(Expectations(expect_criteria=list(criteria))))
    if tried.is_sound or criteria or run.label == "pass":
        return tried
    worded, guessed = draft_criteria(run, judge.named_criteria if judge else {}), guess_wrong_choice(run)
    if worded.expect_criteria:
        tried = _try_draft(monitor, run, certain.combine(worded))
    if not tried.is_sound and guessed.forbid_calls:
        tried = _try_draft(monitor, run, certain.combine(guessed))
    return tried


def _try_draft(monitor: Monitor, run: AgentRun, found: Expectations) -> _Tried:
    """Make a case of these expectations, and grade the run against it."""
    agent = str(run.agent)
    first, later = draft_turns(run)
    keys = {"next_turns": later} | {key: value for key, value in vars(found).items() if key != "notes"}
    case: dict[str, Any] = {"input": first} | {key: value for key, value in keys.items() if value}
    if (limit := monitor.config.agents[agent].traffic.max_calls) is not None and later and not _is_whole(run):
        case["max_calls"] = limit * (1 + len(later))  # the limit was for one turn
    elif found.expect_tools:
        # The default, twice the expected calls, would count the calls that are not listed against the agent.
        roomy = 2 * max(len(run.tool_calls), len(found.expect_tools)) * (1 if _is_whole(run) else 1 + len(later))
        case["max_calls"] = roomy if limit is None else limit
    if checks_nothing(Case.from_dict(case)):  # what the run did wrong, such as a crash, is wrong in every case
        case["expect_answer"] = {"regex": r"\S"}
    return _Tried(case, found.notes, _grade_against(monitor, run, Case.from_dict(case)))


def _grade_against(monitor: Monitor, run: AgentRun, case: Case) -> AgentRun:
    agent = str(run.agent)
    graded = grade_run(replace(run, grades={}, case_hash=None), case, monitor.graders.load(agent))
    if graded.passed is not False:
        [graded] = decide_criteria(monitor, agent, [graded], [case])
    return graded


def _is_whole(run: AgentRun) -> bool:
    """Say whether the run holds the calls of all its conversation's turns, and not only those of the last."""
    return not run.has_several_turns or run.input == run.list_messages("user")[0]


def _name_draft(monitor: Monitor, run: AgentRun, task_id: str | None, tried: _Tried) -> Draft:
    agent = str(run.agent)
    known = _load_known_cases(monitor, agent)
    case = {"task_id": _choose_task_id(replace(run, input=tried.case["input"]), task_id, known), **tried.case}
    hidden = sorted(find_pseudonyms(case))
    case["tags"] = ["promoted", "redacted"] if hidden else ["promoted"]
    case["metadata"] = {"promoted_from": run.id, **_collect_evidence(run)}
    notes = [*tried.notes, *_write_notes(tried, hidden)]
    if monitor.config.agents[agent].golden and _find_file(monitor, agent) is None:
        return Draft(case, notes, f"{format_as_comments(notes)}{pformat(case, width=116, sort_dicts=False)},\n")
    return Draft(case, notes, format_as_yaml(case, notes))


def _choose_task_id(run: AgentRun, wanted: str | None, known: list[Case]) -> str:
    """Return the wanted task id, or a free one made from the input. Refuse a run that already has a case."""
    for case in known:
        if case.metadata.get("promoted_from") == run.id or (run.source != "traffic" and case.task_id == run.task_id):
            raise InputError(f"run {run.id} already has a case: {case.task_id}")
    taken = {case.task_id for case in known}
    if wanted and (wanted := wanted.strip()):
        if wanted in taken:
            raise InputError(f"a case is already called {wanted!r}")
        return wanted
    words = re.findall(r"[a-z0-9]+", PSEUDONYM.sub("", as_text(run.input)).lower())
    name = "-".join(words[:6])[:50].strip("-") or "promoted"
    names = [name, *(f"{name}-{number}" for number in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)


def _collect_evidence(run: AgentRun) -> dict[str, list[str]]:
    """Return what failed and what the agent did, for whoever finishes the case. No grader reads it."""

    def shorten(value: Any) -> str:
        text = as_text(value)
        return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}…"

    faults = [f"{name}: {shorten(grade.reason)}" for name, grade in run.grades.items() if grade.outcome == "fail"]
    if run.status != "ok":
        faults.insert(0, f"{run.status}: {shorten(run.error or '')}")
    calls = [f"{call.name}({shorten(call.args)}) gave {shorten(call.error or call.result)}" for call in run.tool_calls]
    evidence = {"what_failed": faults, "what_it_did": calls[:_CALLS_SHOWN]}
    return {name: lines for name, lines in evidence.items() if lines}


def _explain_unsound(graded: AgentRun, where: str = "with --criterion") -> str:
    """Say why a draft does not tell this run from a right one, and what would help."""
    if graded.label == "pass":
        reasons = (grade.reason for grade in graded.grades.values() if grade.outcome == "fail")
        return f"the run is labelled pass, but would fail its own case: {next(reasons, graded.error)}"
    verdict = graded.grades.get(CRITERIA)
    if verdict and verdict.outcome == "ungraded":
        return f"only a criterion can catch this run's mistake, and it could not be tried ({verdict.reason})"
    cause = "the judge finds that the criterion holds" if verdict else "nothing shows what the run did wrong"
    return f"{cause}, so the run itself would not fail the case; say {where} what the agent should do"


def _write_notes(tried: _Tried, hidden: list[str]) -> Iterator[str]:
    """Yield what a person must check or fill in."""
    graded = tried.graded
    if not tried.is_sound:
        yield f"FILL IN: {_explain_unsound(graded)}."
    if hidden:
        yield f"REDACTED: replace {', '.join(hidden)} with test values."
    if "next_turns" in tried.case:
        yield "The later messages are sent whatever the agent replies. If they depend on its words, use simulated_user."
    elif earlier := graded.metadata.get("earlier_tools"):
        yield f"Earlier turns called {format_value(earlier)}, but were not kept. Add them with next_turns."
    if any(call.result is not None for call in graded.tool_calls):
        yield "The agent's test tools must answer as they did in this run (see metadata); set context if needed."
