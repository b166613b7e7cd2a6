"""Judging production runs: a uniform sample, a few others that broke a rule, and those whose case has criteria.

The runs are queued, so that no request waits for the judge.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from math import ceil

from coalmine.collectors.sampling import is_sampled
from coalmine.core.grade import CRITERIA, JUDGE, JUDGE_REVIEW
from coalmine.core.run import AgentRun
from coalmine.evals.judge.criteria import awaits_verdict
from coalmine.monitor import budget
from coalmine.monitor.project.context import Monitor
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.runs import runs as stored_runs
from coalmine.store.sql import lock_agent
from coalmine.store.traffic import flow, judge_queue, unassessed
from coalmine.store.traffic.judge_queue import QueuedRun

from .ask import JudgeAnswer, Subject, ask_judge, choose_batch_size
from .case_criteria import index_criteria
from .questions import list_questions

REVIEWS_AN_HOUR = 10
# All agents use up their reviews as an hour begins. So each waits a little longer than the one before it in the config.
REVIEWS_APART, LONGEST_REVIEW_WAIT = timedelta(seconds=6), timedelta(minutes=30)
RETRY_AFTER = (timedelta(seconds=30), timedelta(minutes=5))
GIVE_UP_AFTER = timedelta(hours=1)
REVIEWS_USED = Checkpoint("reviews {}", dict[str, int])  # by the hour, of which only the last is kept


def enqueue(monitor: Monitor, tx: Tx, agent: str, runs: Sequence[AgentRun]) -> None:
    """Queue what the judge is to see of these new runs, in the transaction that stores them."""
    share, now = monitor.config.agents[agent].traffic.sample, monitor.now()
    judge = monitor.config.resolve_judge(agent)
    if judge is None:
        return
    judge_queue.add(tx, list(filter(awaits_verdict, runs)), CRITERIA, now)
    if not share:
        return
    runs = [run for run in runs if run.source == "traffic"]
    if judge.named_criteria:
        sampled = [run for run in runs if run.status == "ok" and is_sampled(str(run.id), share)]
        sampled = list(filter(_has_captured_messages, sampled))
        for question in judge.named_criteria:
            judge_queue.add(tx, [run for run in sampled if question not in run.grades], question, now)
    sample, suspects, blank = [], [], 0
    for run in runs:
        if run.status != "ok" or JUDGE in run.grades:
            continue
        if not is_sampled(str(run.id), share):
            if run.passed is False and _has_captured_messages(run):
                suspects.append(run)
        elif _has_captured_messages(run):
            sample.append(run)
        else:
            blank += 1
    judge_queue.add(tx, sample, JUDGE, now)
    flow.count(tx, agent, judge_dropped=blank)
    unassessed.count(tx, agent, "no_verdict", blank)
    if suspects:
        hour = f"{now:%Y-%m-%dT%H}"
        used = (REVIEWS_USED.get(tx, agent) or {}).get(hour, 0)
        if reviews := suspects[: REVIEWS_AN_HOUR - used]:
            wait = REVIEWS_APART * monitor.config.find_place(agent) % LONGEST_REVIEW_WAIT
            judge_queue.add(tx, reviews, JUDGE_REVIEW, now, wait)
            REVIEWS_USED.put(tx, agent, value={hour: used + len(reviews)})


def list_lanes_to_judge(monitor: Monitor) -> list[tuple[str, int]]:
    """Return the agents and lanes to work on now. Agents get equally many, so that a backlog holds up no other."""
    with monitor.store.read() as tx:
        due = judge_queue.list_lanes_with_due(tx, list(monitor.config.agents), monitor.now())
    return [(agent, lane) for agent, lanes in due.items() for lane in lanes[: ceil(judge_queue.LANES / len(due))]]


def judge_next(monitor: Monitor, agent: str, lane: int) -> bool:
    """Judge the next run in one lane of the agent's queue, and say whether to look for more."""
    with monitor.store.read() as tx:
        entries = judge_queue.list_due(tx, agent, monitor.now(), 1, lane)
    return _judge(monitor, agent, entries)


def judge_traffic(monitor: Monitor) -> None:
    """Judge all the queued runs that are due, in batches. No other process may be judging meanwhile."""
    for agent in monitor.config.agents:
        while not monitor.stopping.is_set() and _judge(monitor, agent, _list_batch(monitor, agent)):
            pass


def _has_captured_messages(run: AgentRun) -> bool:
    """Say whether the sender recorded what was said. A trace without its messages still has tool names and errors."""
    return run.input is not None or bool(run.final_answer) or any(call.args for call in run.tool_calls)


def _list_batch(monitor: Monitor, agent: str) -> list[QueuedRun]:
    with monitor.store.read() as tx:
        return judge_queue.list_due(tx, agent, monitor.now(), choose_batch_size(monitor))


def _judge(monitor: Monitor, agent: str, entries: Sequence[QueuedRun]) -> bool:
    """Judge these runs, or drop what cannot be judged. Say whether to look for more."""
    if not entries:
        return False
    allowed = monitor.config.resolve_judge(agent) is not None and budget.allows(monitor, "traffic_judge")
    if not allowed or entries[0].queued_at <= monitor.now() - GIVE_UP_AFTER:
        _drop(monitor, agent, GIVE_UP_AFTER if allowed else timedelta(0))
        return allowed
    with monitor.store.read() as tx:
        runs = {entry: run for entry in entries if (run := stored_runs.get(tx, agent, entry.run_id))}
    _record(monitor, agent, entries, _ask(monitor, agent, runs))
    return True


def _ask(monitor: Monitor, agent: str, runs: Mapping[QueuedRun, AgentRun]) -> dict[QueuedRun, JudgeAnswer]:
    """Put each entry's question to the judge. An entry whose criterion or case has gone meanwhile gets no answer."""
    cases, asked = monitor.load_cases(agent), list_questions(monitor, agent)
    by_task = {case.task_id: case for case in cases}
    by_hash = index_criteria(monitor, cases) if any(entry.grade == CRITERIA for entry in runs) else {}
    subjects: dict[str, dict[QueuedRun, Subject]] = defaultdict(dict)
    for entry, run in runs.items():
        question = JUDGE if entry.grade == JUDGE_REVIEW else entry.grade
        case = by_hash.get(run.case_hash) if question == CRITERIA else by_task.get(run.task_id or "")
        if question in asked and _has_captured_messages(run) and (case or question != CRITERIA):
            subjects[question][entry] = run, case
    answers: dict[QueuedRun, JudgeAnswer] = {}
    for question, some in subjects.items():
        answers |= zip(some, ask_judge(monitor, agent, list(some.values()), question), strict=True)
    return answers


def _drop(monitor: Monitor, agent: str, older_than: timedelta) -> None:
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        dropped = judge_queue.expire(tx, agent, monitor.now() - older_than)
        flow.count(tx, agent, judge_dropped=dropped)
        unassessed.count(tx, agent, "no_verdict", dropped)


def _record(monitor: Monitor, agent: str, entries: Sequence[QueuedRun], answers: dict[QueuedRun, JudgeAnswer]) -> None:
    """Store the grades, and take their runs off the queue. A run on which the judge did not reply is tried again."""
    grades = {entry: answer.grade for entry, answer in answers.items()}
    unanswered = [entry for entry, answer in answers.items() if not answer.has_replied]
    again = [entry for entry in unanswered if entry.attempts < len(RETRY_AFTER) or monitor.stopping.is_set()]
    done = [entry for entry in entries if entry not in again]
    late: dict[str, stored_runs.Late] = defaultdict(stored_runs.Late)
    for entry in done:
        if entry in grades:
            late[entry.run_id] = late[entry.run_id].combine(stored_runs.Late({entry.grade: grades[entry]}))
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        stored_runs.amend_all(tx, agent, late, monitor.now())
        sampled = [entry for entry in judge_queue.remove(tx, done) if entry.grade == JUDGE]
        has_verdict = [entry in grades and grades[entry].score is not None for entry in sampled]
        flow.count(tx, agent, judged=has_verdict.count(True), judge_dropped=has_verdict.count(False))
        unassessed.count(tx, agent, "no_verdict", has_verdict.count(False))
        if not monitor.stopping.is_set():  # a shutdown costs no attempt
            for entry in again:
                judge_queue.postpone(tx, entry, monitor.now() + RETRY_AFTER[entry.attempts])
