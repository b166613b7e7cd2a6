import pytest
from traffic import counts, stored

from coalmine.collectors.model_calls import ModelError, ModelReply
from coalmine.collectors.sampling import is_sampled
from coalmine.core.run import AgentRun, ToolCall
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.intake.retention import prune
from coalmine.monitor.judge.traffic_judge import REVIEWS_AN_HOUR, REVIEWS_APART, judge_traffic
from coalmine.store.sums import trends


class Judge:
    def __init__(self):
        self.prompts, self.down = [], False

    def __call__(self, request):
        self.prompts.append(request.messages[0]["content"])
        if self.down:
            raise ModelError("unreachable", "connection refused")
        return ModelReply(f'{{"score": {int("loop" not in self.prompts[-1])}, "reason": "so"}}', cost_usd=0.01)


@pytest.fixture
def judge():
    return Judge()


@pytest.fixture
def judging(make_monitor, judge):
    def make(sample=1, **keys):
        agents = {"travel": {"traffic": {"sample": sample}}}
        return make_monitor(complete=judge, judge={"model": "judge"}, agents=agents, **keys)

    return make


def runs(count, prefix="run", **fields):
    return [AgentRun(id=f"{prefix}-{number}", **{"input": "Hello"} | fields) for number in range(count)]


def test_the_sample_is_uniform_even_over_ids_that_count_up():
    tenth, fifth = ({number for number in range(20_000) if is_sampled(str(number), share)} for share in (0.1, 0.2))
    assert len(tenth) == pytest.approx(2000, abs=130)
    assert tenth < fifth
    assert (is_sampled("1", 0), is_sampled("1", 1)) == (False, True)


def test_the_sample_is_judged_once_later_by_whichever_process_comes(judging, judge, database):
    monitor, batch = judging(0.3, database=database), runs(100, input="I am jane@example.com")
    ingest(monitor, batch * 2)
    sampled = {run.id for run in batch if is_sampled(run.id, 0.3)}
    assert (judge.prompts, counts(monitor).judge_waiting) == ([], len(sampled))
    for process in (judging(0.3, database=database), monitor):
        judge_traffic(process)
    assert {run.id for run in stored(monitor) if "judge" in run.grades} == sampled
    assert len(judge.prompts) == counts(monitor).judged == len(sampled)
    assert counts(monitor).judge_waiting == 0
    assert "example.com" not in "".join(judge.prompts)


def test_the_reviews_of_many_agents_do_not_all_begin_at_once_and_samples_do_not_wait(make_monitor, judge, clock):
    agents = {name: {"traffic": {"sample": 0.2}} for name in ("first", "second", "third")}
    monitor = make_monitor(complete=judge, judge={"model": "judge"}, agents=agents)
    for agent in agents:
        ingest(monitor, runs(50, agent=agent, tool_calls=[ToolCall("loop")] * 2))
    sampled, asked = 3 * sum(is_sampled(run.id, 0.2) for run in runs(50)), []
    for _ in agents:
        judge_traffic(monitor)
        asked.append(len(judge.prompts) - sampled)
        clock.time += REVIEWS_APART
    assert asked == [10, 20, 30]


def test_runs_judged_because_they_looked_bad_are_few_and_stay_out_of_the_rate(judging):
    monitor, bad = judging(0.2), runs(50, "bad", tool_calls=[ToolCall("loop")] * 2)
    ingest(monitor, runs(50) + bad)
    judge_traffic(monitor)
    reviewed = [run for run in stored(monitor) if "judge_review" in run.grades]
    assert len(reviewed) == REVIEWS_AN_HOUR
    assert all(run.passed is False and "judge" not in run.grades for run in reviewed)
    with monitor.store.read() as tx:
        totals = trends.sum_all(tx, trends.Scope("travel", "traffic"))
    assert totals.judged - totals.judge_passes == sum(is_sampled(run.id, 0.2) for run in bad)
    assert totals.judged == counts(monitor).judged


def test_with_no_sample_the_judge_sees_nothing(judging, judge):
    monitor = judging(0)
    ingest(monitor, runs(5, tool_calls=[ToolCall("loop")] * 2))
    judge_traffic(monitor)
    assert judge.prompts == []


@pytest.mark.parametrize(("back_for_try", "outcome", "dropped"), [(3, "pass", 0), (4, "ungraded", 1)])
def test_a_judge_that_is_down_is_tried_three_times_and_holds_up_no_round(
    judging, judge, clock, back_for_try, outcome, dropped
):
    monitor = judging()
    ingest(monitor, runs(1))
    for attempt in range(1, 5):
        judge.down = attempt < back_for_try
        judge_traffic(monitor)
        clock.advance(minutes=5)
    assert (len(judge.prompts), stored(monitor)[0].grades["judge"].outcome) == (3, outcome)
    assert counts(monitor).judge_dropped == dropped


def test_a_backlog_yields_to_fresh_runs_and_is_dropped_after_an_hour(judging, judge, clock):
    monitor = judging()
    for name, minutes in [("stale", 50), ("late", 10), ("fresh", 0)]:
        ingest(monitor, runs(1, name, input=f"A {name} one"))
        clock.advance(minutes=minutes)
    judge_traffic(monitor)
    assert ["A fresh one" in prompt for prompt in judge.prompts] == [True, False]
    assert (counts(monitor).judged, counts(monitor).judge_dropped) == (2, 1)


def test_what_the_budget_refuses_or_has_no_words_is_counted_as_dropped(judging, judge):
    monitor = judging(daily_budget_usd=0.2)
    ingest(monitor, runs(40) + runs(3, "blank", input=None))
    judge_traffic(monitor)
    assert (len(judge.prompts), counts(monitor).judge_dropped, counts(monitor).judge_waiting) == (8, 35, 0)


def test_a_shutdown_leaves_the_queue_for_the_next_start(judging, judge):
    monitor = judging()
    monitor.complete = lambda request: monitor.stopping.set() or judge(request)
    ingest(monitor, runs(20))
    judge_traffic(monitor)
    judge_traffic(judging())
    assert len(judge.prompts) == counts(monitor).judged == 20


def test_the_queue_of_an_agent_that_left_the_config_goes_with_retention(judging, make_monitor, clock):
    monitor = judging()
    ingest(monitor, runs(2))
    clock.advance(days=91)
    prune(make_monitor(agents={"support": {}}))
    assert counts(monitor).judge_waiting == 0
