"""The jobs of the agents' tasks, as `serve` does them when it has no worker."""

import threading
from collections import Counter
from datetime import timedelta
from itertools import pairwise

from programs import wait_for
from traffic import booking, counts, send, stored

from coalmine.collectors.model_calls import ModelReply
from coalmine.core.run import AgentRun
from coalmine.monitor.intake import assembly
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.judge.ask import AT_A_TIME
from coalmine.monitor.judge.traffic_judge import list_lanes_to_judge
from coalmine.monitor.scheduling import agent_tasks
from coalmine.monitor.scheduling.agent_tasks import ASSEMBLY, do_job, list_lookouts
from coalmine.monitor.scheduling.dispatcher import Dispatcher
from coalmine.monitor.scheduling.scheduled_tasks import list_scheduled_tasks
from coalmine.store.runs import inbox


class HeldJudge:
    def __init__(self):
        self.prompts, self.may_answer = [], threading.Event()

    def __call__(self, request):
        self.prompts.append(request.messages[0]["content"])
        assert self.may_answer.wait(120)
        return ModelReply('{"score": 1, "reason": "so"}')


def dispatch_until(monitors, check):
    dispatchers = [Dispatcher(monitor) for monitor in monitors]

    def look():
        for dispatcher, monitor in zip(dispatchers, monitors, strict=True):
            for lookout in list_lookouts(monitor):
                dispatcher.dispatch(lookout)
        return check()

    try:
        wait_for(look)
    finally:
        for dispatcher in dispatchers:
            dispatcher.close()


def count_unassessed(monitor):
    with monitor.store.read() as tx:
        return inbox.count_waiting(tx, *monitor.config.agents)


def test_two_processes_share_one_agents_judging_and_judge_no_run_twice(make_monitor, database):
    judge, agents = HeldJudge(), {"travel": {"traffic": {"sample": 1}}}
    monitors = [make_monitor(complete=judge, judge={"model": "j"}, agents=agents, database=database) for _ in range(2)]
    ingest(monitors[0], [AgentRun(id=f"run-{number}", input=f"Hello {number}") for number in range(70)])

    def is_done():
        if len(judge.prompts) == 2 * AT_A_TIME:
            judge.may_answer.set()
        return counts(monitors[0]).judged == 70

    dispatch_until(monitors, is_done)
    assert set(Counter(judge.prompts).values()) == {1}
    assert counts(monitors[0]).judge_waiting == 0


def test_a_judge_that_hangs_holds_up_no_trace_and_no_assessment(make_monitor, database, clock):
    judge, agents = HeldJudge(), {"slow": {"traffic": {"sample": 1}}, "travel": {"judge": False}}
    monitor = make_monitor(complete=judge, judge={"model": "j"}, agents=agents, database=database)
    ingest(monitor, [AgentRun(agent="slow", id=f"run-{number}", input="Hello") for number in range(20)])
    send(monitor, *booking(1), **{"service.name": "travel"})

    def is_done():
        clock.advance(minutes=1)
        if len(stored(monitor)) == 1 and judge.prompts and not count_unassessed(monitor):
            assert not counts(monitor, "slow").judged
            judge.may_answer.set()
        return judge.may_answer.is_set()

    dispatch_until([monitor], is_done)


def test_agents_with_a_backlog_for_the_judge_get_no_more_jobs_than_their_part(make_monitor):
    agents = {name: {"traffic": {"sample": 1}} for name in ("a", "b", "c", "quiet")}
    monitor = make_monitor(judge={"model": "j"}, agents=agents)
    ingest(monitor, [AgentRun(agent=name, input="Hello") for name in ["a", "b", "c"] * 100 + ["quiet"]])
    assert Counter(agent for agent, _ in list_lanes_to_judge(monitor)) == {"a": 16, "b": 16, "c": 16, "quiet": 1}


def test_a_job_goes_on_until_its_share_is_done_or_its_turn_is_over(make_monitor, clock, monkeypatch):
    monitor = make_monitor()
    monkeypatch.setattr(assembly, "BATCH", 2)
    send(monitor, *(each for trace in range(1, 8) for each in booking(trace)))
    clock.advance(seconds=5)
    with monkeypatch.context() as patch:
        patch.setattr(agent_tasks, "TURN_SECONDS", 0)
        do_job(monitor, ASSEMBLY, ["travel"])
    assert len(stored(monitor)) == 2
    do_job(monitor, ASSEMBLY, ["travel"])
    assert len(stored(monitor)) == 7


def test_agents_rounds_are_spread_over_their_interval_and_a_new_agent_moves_none(make_monitor, clock):
    def list_starts(count, **settings):
        settings = {"http": "http://127.0.0.1:9/run", "golden": "golden.yaml"} | settings
        config = "agents:\n" + "".join(f"  agent-{number}: {settings}\n" for number in range(count))
        monitor = make_monitor({"coalmine.yaml": config, "golden.yaml": [{"task_id": "a", "input": "Hello"}]})
        return [task.schedule.find_next_slot(clock()) for task in list_scheduled_tasks(monitor)]

    starts = list_starts(100)
    assert starts[:3] == list_starts(3)
    assert (starts[0].minute % 15, starts[0].second) == (0, 0)
    gaps = [later - earlier for earlier, later in pairwise(sorted(starts))]
    assert timedelta(seconds=4) <= min(gaps) <= max(gaps) <= timedelta(seconds=13)
    assert len(set(list_starts(3, schedule="0 3 * * *"))) == 1
