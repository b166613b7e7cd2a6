"""Freezing runs as anchors: those that people label, and a sample of judged ones while labels are few."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import chain, zip_longest
from typing import Any

from coalmine.collectors.records import parse_record, to_record
from coalmine.core.case import Case
from coalmine.core.errors import InputError
from coalmine.core.fingerprint import fingerprint
from coalmine.core.grade import CRITERIA, JUDGE
from coalmine.core.run import AgentRun, Label
from coalmine.evals.judge.calibration import ENOUGH_LABELS
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.find_run import find_run
from coalmine.store.alerting import anchors
from coalmine.store.alerting.anchors import Anchor, AnchorOrigin
from coalmine.store.database import Tx
from coalmine.store.runs import evidence, runs
from coalmine.store.sql import lock_agent

from .ask import Subject
from .case_criteria import index_criteria
from .questions import find_question

MOST_LABELLED = 200  # beside those of the file; every one is paid for in every judge round
SAMPLE = 50
MOST_OF_A_CASE = 5  # anchors for one case's criteria
SAMPLED_FROM = 1000  # runs of each source
_SHOWN_TO_THE_JUDGE = ("history", "input", "tool_calls", "final_answer", "status", "error")
_EXPECTED = ("expect_criteria", "expect_reference")  # in the record of an anchor for a case's criteria

Frozen = tuple[Anchor, dict[str, Any]]


def label(monitor: Monitor, agent: str | None, run_id: str, label: Label, criterion: str | None = None) -> AgentRun:
    """Give a stored run a person's label, which makes it an anchor. Without `agent`, only one may have the id.

    With a `criterion`, the label says only whether that named criterion holds, and is kept with the anchor alone.
    """
    with monitor.store.write() as tx:
        run = replace(find_run(monitor, tx, agent, run_id), label=label)
        agent = str(run.agent)
        question = find_question(monitor, agent, criterion)
        if not has_contents(run) and run_id not in {anchor.id for anchor in anchors.list_anchors(tx, agent, question)}:
            raise InputError(f"run {run_id!r} has no contents for a judge to read; retention may have removed them")
        if question == JUDGE:
            runs.amend_all(tx, agent, {run_id: runs.Late(label=label)}, monitor.now())
        freeze_labelled(monitor, tx, [run], question)
    return run


def remove_label(monitor: Monitor, agent: str | None, run_id: str, criterion: str | None = None) -> AgentRun:
    """Take a label off a stored run, which then is no anchor any more. The arguments are as for `label`."""
    with monitor.store.write() as tx:
        run = find_run(monitor, tx, agent, run_id)
        agent = str(run.agent)
        lock_agent(tx, agent)
        question = find_question(monitor, agent, criterion)
        anchor = next((each for each in anchors.list_anchors(tx, agent, question) if each.id == run_id), None)
        if anchor and anchor.origin == "file":
            raise InputError(f"run {run_id!r} is in the judge's anchors file; remove it there first")
        if anchor and anchor.label:
            anchors.remove(tx, agent, [run_id], question)
        if question == JUDGE:
            runs.remove_label(tx, agent, run_id)
    return replace(run, label=None)


def freeze_labelled(monitor: Monitor, tx: Tx, incoming: Iterable[AgentRun], question: str = JUDGE) -> None:
    """Make anchors of the stored runs for which these runs bring a label. Only the newest such anchors are kept."""
    labels: dict[str, dict[str, Label]] = defaultdict(dict)
    for run in incoming:
        if run.label:
            labels[str(run.agent)][str(run.id)] = run.label
    for agent, given in sorted(labels.items()):
        lock_agent(tx, agent)
        known = {anchor.id: anchor for anchor in anchors.list_anchors(tx, agent, question)}
        for run_id, label in list(given.items())[-MOST_LABELLED:]:
            if run_id in known:
                origin: AnchorOrigin = "file" if known[run_id].origin == "file" else "label"
                anchors.relabel(tx, agent, run_id, label, origin, question)
            elif (stored := runs.get(tx, agent, run_id)) and has_contents(stored):
                anchors.save(tx, [freeze(monitor, replace(stored, label=label), "label", question)])
        labelled = [anchor.id for anchor in anchors.list_anchors(tx, agent, question) if anchor.origin == "label"]
        anchors.remove(tx, agent, labelled[:-MOST_LABELLED], question)


def replace_file_anchors(tx: Tx, agent: str, frozen: Sequence[Frozen], question: str = JUDGE) -> None:
    """Replace the stored anchors of the config's file with these. One that is unchanged keeps its verdict."""
    lock_agent(tx, agent)
    known = {anchor.id: anchor for anchor in anchors.list_anchors(tx, agent, question)}
    wanted = {anchor.id for anchor, _ in frozen}
    gone = [id for id, anchor in known.items() if anchor.origin == "file" and id not in wanted]
    anchors.remove(tx, agent, gone, question)
    for anchor, record in frozen:
        if (old := known.get(anchor.id)) is None or old.digest != anchor.digest:
            anchors.save(tx, [(anchor, record)])
        elif anchor.label and (old.label, old.origin) != (anchor.label, "file"):
            anchors.relabel(tx, agent, anchor.id, anchor.label, "file", question)


def top_up_sample(monitor: Monitor, tx: Tx, agent: str, judge_version: str, question: str = JUDGE) -> None:
    """Add judged runs as anchors while there are too few labels. They are spread over the cases or segments."""
    if question == CRITERIA:
        _top_up_criteria(monitor, tx, agent, judge_version)
        return
    known = anchors.list_anchors(tx, agent, question)
    if len(known) >= SAMPLE or sum(anchor.label is not None for anchor in known) >= ENOUGH_LABELS:
        return
    by_case = defaultdict(list)
    for source in ("canary", "traffic"):
        for run in _list_candidates(monitor, tx, agent, source, question, judge_version):
            by_case[source, run.case_key].append(run)
    spread = [run for run in chain.from_iterable(zip_longest(*by_case.values())) if run]
    anchors.save(tx, [freeze(monitor, run, "sample", question) for run in spread[: SAMPLE - len(known)]])


def count_criteria_anchors(cases: int) -> int:
    """Return how many anchors each case gets, if this many have criteria."""
    return max(1, min(MOST_OF_A_CASE, SAMPLE // max(cases, 1)))


def _top_up_criteria(monitor: Monitor, tx: Tx, agent: str, judge_version: str) -> None:
    """Keep anchors for each case that has criteria, since the judge may change its mind about any one of them."""
    told = index_criteria(monitor, monitor.load_cases(agent))
    room = dict.fromkeys(list(told)[:MOST_LABELLED], count_criteria_anchors(len(told)))
    records = anchors.read_records(tx, agent, CRITERIA)
    anchors.remove(tx, agent, [id for id, record in records.items() if record["case_hash"] not in room], CRITERIA)
    for record in records.values():
        if record["case_hash"] in room:
            room[record["case_hash"]] -= 1
    if all(left <= 0 for left in room.values()):
        return
    for run in _list_candidates(monitor, tx, agent, "canary", CRITERIA, judge_version):
        if room.get(run.case_hash, 0) > 0:
            room[run.case_hash] -= 1
            anchor, record = freeze(monitor, run, "sample", CRITERIA)
            expected = {key: value for key, value in told[run.case_hash].to_dict().items() if key in _EXPECTED}
            anchors.save(tx, [(anchor, record | expected | {"case_hash": run.case_hash})])


def _list_candidates(
    monitor: Monitor, tx: Tx, agent: str, source: str, question: str, judge_version: str
) -> list[AgentRun]:
    """Return recent runs that this version of the judge has graded, and that are no anchors yet, without labels."""
    # The oldest recent runs are the likeliest to have been judged before a change that is suspected now.
    since = monitor.now() - max(timedelta(days=1), 30 * monitor.config.agents[agent].schedule.interval)
    taken = {anchor.id for anchor in anchors.list_anchors(tx, agent, question)}
    return [
        replace(run, label=None)
        for run in evidence.list_judged_since(tx, agent, source, since, SAMPLED_FROM, question)
        if run.id not in taken and has_contents(run) and run.grades[question].version == judge_version
    ]


def thaw(record: Mapping[str, Any]) -> Subject:
    """Return what the judge is to read for an anchor's record: its run and, if it has them, its case's criteria."""
    expected = {key: record[key] for key in _EXPECTED if key in record}
    return parse_record(record), Case(**expected) if expected else None


def has_contents(run: AgentRun) -> bool:
    """Say whether a run has an input or a reply for a judge to read. Retention removes both."""
    return bool(run.input) or has_reply(run)


def has_reply(run: AgentRun) -> bool:
    """Say whether a run shows anything that the agent did: an answer, a tool call or an error."""
    return bool(run.final_answer or run.tool_calls or run.error)


def freeze(monitor: Monitor, run: AgentRun, origin: AnchorOrigin, question: str = JUDGE) -> Frozen:
    """Return an anchor for a run, and a record of the parts of the run that the judge is shown."""
    agent, grade = str(run.agent), run.grades.get(question)
    if run.input is None:  # the judge would read it from the case, which may be edited later
        inputs = (case.input for case in monitor.load_cases(agent) if case.task_id == run.task_id)
        run = replace(run, input=next(inputs, None))
    shown = [*_SHOWN_TO_THE_JUDGE, *(["retrieved"] if run.retrieved else [])]
    # A conversation that is only the input and the answer is left out, so that such an anchor keeps its digest.
    if run.has_several_turns or set(run.list_messages("assistant")) - {run.final_answer}:
        shown.append("conversation")
    record = {name: value for name, value in to_record(run).items() if name in shown}
    digest = fingerprint(record)
    anchor = Anchor(
        agent=agent,
        question=question,
        id=run.id or digest,
        origin=origin,
        label=run.label,
        task_id=run.task_id,
        added_at=monitor.now(),
        digest=digest,
    )
    if grade:
        judged = run.started_at or anchor.added_at
        anchor = replace(
            anchor, verdict=grade.outcome, reason=grade.reason, judge_version=grade.version, judged_at=judged
        )
    return anchor, record
