from traffic import raised, stored

from coalmine.core.grade import make_fail, make_pass
from coalmine.core.run import AgentRun
from coalmine.monitor.intake.grade_names import MOST_NAMES
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.intake.refusals import MOST_UNKNOWN_AGENTS, check_refusals
from coalmine.monitor.views.gauges import GaugeReader

RUN = {"input": "Hi", "final_answer": "Hello."}


def firing(monitor):
    check_refusals(monitor)
    return [alert.summary for alert in raised(monitor) if alert.state == "firing"]


def test_runs_of_an_unknown_agent_raise_one_notice_until_they_have_stopped_for_a_day(make_monitor, clock, database):
    monitor = make_monitor(database=database)
    for _ in range(3):
        ingest(monitor, [AgentRun(agent="old", **RUN)] * 2)
        clock.advance(hours=20)
        assert firing(monitor) == ["Runs of 'old' are refused, because no agent has that name"]
    clock.advance(hours=4)
    assert (firing(monitor), len(raised(monitor))) == ([], 1)
    assert GaugeReader(monitor).read().get_counts("unassessed")["", "", "unknown_agent"] == 6


def test_the_notice_ends_when_the_agent_is_added(make_monitor):
    ingest(make_monitor(), [AgentRun(agent="hotel", **RUN)])
    assert firing(make_monitor(agents={"travel": {}, "hotel": {}})) == []


def test_a_sender_that_invents_names_raises_only_a_few_notices(make_monitor):
    monitor = make_monitor()
    for batch in range(2):
        ingest(monitor, [AgentRun(agent=f"{batch}-{n}", **RUN) for n in range(50)])
    assert len(firing(monitor)) == MOST_UNKNOWN_AGENTS


def test_unreadable_records_raise_a_notice_with_their_cause(make_monitor):
    monitor = make_monitor()
    ingest(monitor, [], ["line 2: latency_ms must be a number"])
    assert raised(monitor)[0].details[0] == "The latest cause: line 2: latency_ms must be a number"


def test_grades_past_the_limit_of_names_are_merged_and_still_fail_their_runs(make_monitor):
    monitor = make_monitor()
    grades = [{f"a{n}": make_pass("fine"), f"b{n}": make_fail("wrong")} for n in range(300)]
    for half in (grades[:150], grades[150:]):
        ingest(monitor, [AgentRun(grades=each, **RUN) for each in half])
    runs = stored(monitor)
    assert {run.passed for run in runs} == {False}
    assert runs[-1].grades["(other)"].reason == "b299: wrong"
    assert len(GaugeReader(monitor).read().get_counts("grades")) == 3 * (MOST_NAMES + len(["(other)", "path"]))
