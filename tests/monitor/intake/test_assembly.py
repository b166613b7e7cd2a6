import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from due_work import assemble
from spans import asks, chat, export, returns, says, span, tool, user
from traffic import NOW, after, booking, counts, raised, send, stored

from coalmine.collectors import second_core
from coalmine.collectors.agents.marks import TRACE_PREFIX
from coalmine.collectors.traces import otlp
from coalmine.monitor.intake import assembly
from coalmine.monitor.intake import spans as span_intake
from coalmine.monitor.intake.retention import prune
from coalmine.store.database import StoreUnavailable
from coalmine.store.sums import trends
from coalmine.store.traffic import traces


@pytest.fixture(autouse=True)
def _in_the_spans_time(clock):
    clock.time = NOW


@pytest.fixture
def monitor(make_monitor, database):
    return make_monitor(database=database)


def lone_calls(first_trace=11):
    """The model calls of a booking, each in a trace of its own."""
    calls = booking()[0:5:2]
    return [call | {"traceId": f"{first_trace + at:032x}", "parentSpanId": ""} for at, call in enumerate(calls)]


def names(run):
    return [call.name for call in run.tool_calls]


def test_a_run_is_made_five_seconds_after_its_root_arrives(monitor):
    *children, root = booking()
    send(monitor, *children)
    assert after(monitor, 30) == []
    send(monitor, root)
    assert after(monitor, 4) == []
    [run] = after(monitor, 1)
    assert (names(run), run.final_answer, run.passed) == (["search", "book"], "I booked AA123.", True)
    assert counts(monitor)[:2] == (1, 1)


def test_a_trace_with_no_root_waits_until_it_has_been_quiet(monitor):
    spans = booking()[:-1]
    send(monitor, *spans[:2])
    assert after(monitor, 59) == []
    send(monitor, *spans[2:])
    assert after(monitor, 59) == []
    assert counts(monitor).traces_waiting == 1
    [run] = after(monitor, 1)
    assert names(run) == ["search", "book"]


def test_spans_may_come_one_by_one_backwards_and_twice(monitor):
    for each in reversed(booking()):
        send(monitor, each, each)
        assert after(monitor, 1) == []
    [run] = after(monitor, 5)
    assert (names(run), run.input_tokens) == (["search", "book"], 300)


def test_a_root_that_came_long_before_its_spans_still_joins_them(monitor):
    *children, root = booking()
    send(monitor, root)
    assert after(monitor, 20) == []
    send(monitor, *children)
    [run] = after(monitor, 60)
    assert run.latency_ms == 500


@pytest.mark.parametrize("hours_later", [0, 2])
def test_what_comes_after_the_run_was_made_makes_no_second_one(monitor, clock, hours_later):
    send(monitor, *booking())
    runs = after(monitor, 5)
    for again in (booking()[2:3], booking()):
        clock.advance(hours=hours_later)
        prune(monitor)
        send(monitor, *again)
        assert after(monitor, 60) == runs
    assert (counts(monitor).received, counts(monitor).late_spans) == (1, 7)


def test_the_next_turn_in_an_assembled_trace_becomes_a_run_of_its_own(monitor):
    first = [user("Hello"), says("Hello!")]
    send(monitor, span(2, 0, 100, chat(first[:1], first[1])), span(1, 0, 100))
    assert len(after(monitor, 5)) == 1
    talk = [*first, user("Weather?"), asks("w", "weather"), returns("w", "dry"), says("Dry.")]
    send(monitor, span(3, 9000, 9100, chat(talk[:3], talk[3])))
    assert len(after(monitor, 20)) == 1
    send(monitor, span(4, 9200, 9300, chat(talk[:5], talk[5])))
    assert [run.final_answer for run in after(monitor, 60)] == ["Hello!", "Dry."]


@pytest.mark.parametrize("step", [1, -1])
def test_calls_in_traces_of_their_own_wait_for_each_other(monitor, step):
    for call in lone_calls()[::step]:
        assert after(monitor, 40) == []
        send(monitor, call)
    [run] = after(monitor, 5)
    assert (names(run), run.metadata["llm_calls"]) == (["search", "book"], 3)


def test_a_late_first_call_does_not_give_its_run_a_second_id(monitor):
    first, *rest = lone_calls()
    send(monitor, *rest)
    runs = after(monitor, 60)
    send(monitor, first)
    assert after(monitor, 60) == runs
    assert len(runs) == counts(monitor).late_spans == 1


@pytest.mark.parametrize("step", [1, -1])
def test_a_second_librarys_report_of_the_same_calls_makes_no_second_run(monitor, step):
    for spans in [booking(), [call | {"scope": "another"} for call in lone_calls()[:2]]][::step]:
        send(monitor, *spans)
        after(monitor, 20)
    [run] = after(monitor, 60)
    assert run.metadata["llm_calls"] == 3


def test_canaries_and_other_work_are_not_traffic(make_monitor):
    monitor = make_monitor(agents={"travel": {}, "support": {}})
    service = {"service.name": "travel"}
    send(monitor, *booking(int(TRACE_PREFIX.ljust(32, "1"), 16)), **service)
    send(monitor, span(1, 0, 5, name="GET /healthz", trace=3), **service)
    assert send(monitor, *booking(2), **{"coalmine.source": "canary"}).rejected == []
    assert after(monitor, 60) == raised(monitor) == []
    assert counts(monitor).traces_waiting == 0


def test_the_service_name_picks_the_agent_and_an_unknown_one_is_told_of_once(make_monitor, database):
    monitor = make_monitor(database=database, agents={"travel": {}, "support": {}})
    send(monitor, *booking(1), **{"service.name": "support"})
    for trace in (2, 3):
        assert set(send(monitor, *booking(trace), **{"service.name": "Travel-API"}).rejected) == {
            "no agent is named 'Travel-API'"
        }
        assert (after(monitor, 5), len(stored(monitor, "support"))) == ([], 1)
    [notice] = raised(monitor)
    assert "'Travel-API'" in notice.summary
    assert counts(monitor, "").dropped == 12


def test_without_content_a_run_is_counted_but_not_passed_and_the_setting_is_named(make_monitor, clock):
    monitor = make_monitor(
        agents={"travel": {"rules": {"forbid_tools": ["refund"]}}}, prices={"m": {"input": 1, "output": 2}}
    )
    usage = {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 500}
    for trace, error in enumerate([None, "timed out", None], 1):
        send(monitor, span(2, 0, 80, usage, trace=trace, error=error), span(1, 0, 90, trace=trace))
        runs = after(monitor, 5)
    assert [(run.status, run.passed) for run in runs] == [("ok", None), ("timeout", False), ("ok", None)]
    assert (runs[0].cost_usd, runs[0].latency_ms) == (pytest.approx(0.002), 90)
    [notice] = raised(monitor)
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in notice.details[0]
    for trace, state in [(4, "firing"), (5, "resolved")]:
        send(monitor, *booking(trace))
        after(monitor, 1800)
        assert [alert.state for alert in raised(monitor)] == [state]


def test_each_tool_has_its_calls_errors_and_latency(monitor):
    spans = booking(2)
    spans[3] = span(5, 300, 360, tool("book", "book-2", {"flight_id": "AA123"}), trace=2, error="sold out")
    send(monitor, *booking(1), *spans, *booking(3)[0:5:2])
    after(monitor, 60)
    with monitor.store.read() as tx:
        tools = {each.name: each.tally for each in trends.sum_named(tx, trends.Scope("travel", "traffic"), "tool")}
    assert {name: (t.n, t.hits, t.latency.value, t.latency.n) for name, t in tools.items()} == {
        "search": (3, 0, 40, 2),
        "book": (3, 1, 40, 2),
    }


def test_nothing_sensitive_reaches_the_disk_and_grounding_still_holds(make_monitor, tmp_path):
    monitor = make_monitor(agents={"travel": {"rules": {"grounded": ["mail.to"]}}})
    for trace, to in enumerate(["jane@example.com", "john@example.com"], 1):
        talk = [user("I am Jane@example.com, card 4111 1111 1111 1111"), asks("m", "mail", to=to)]
        send(monitor, span(2, 0, 50, chat(talk[:1], talk[1]), trace=trace), span(1, 0, 60, trace=trace))
    assert [run.passed for run in after(monitor, 5)] == [True, False]
    disk = b"".join(file.read_bytes() for file in tmp_path.glob("coalmine.db*"))
    assert b"<email:" in disk
    assert b"example.com" not in disk
    assert b"4111 1111" not in disk


def test_hostile_values_harm_nothing(monitor):
    odd = "a\0b\ud800"
    talk = [user(odd), asks(odd, odd, **{odd: [float("nan"), 10**400]})]
    far = span(2, 0, 0, chat(talk[:1], talk[1]) | {"gen_ai.usage.output_tokens": float("inf")}, error=odd)
    far |= {"startTimeUnixNano": str(2**64 - 1), "endTimeUnixNano": "1"}
    ahead = booking(2, at=10 * 365 * 86_400_000)
    send(monitor, far, span(1, 0, 1) | {"startTimeUnixNano": "0"}, *ahead, **{"coalmine.segment": odd * 100})
    assert sorted((run.input[:4], run.started_at) for run in after(monitor, 5)) == [
        ("Book", monitor.now()),
        ("a\ufffdb\ufffd", monitor.now()),
    ]


def test_a_trace_that_cannot_be_stored_costs_only_itself(make_monitor, monkeypatch):
    def parse(record, real=assembly.parse_record):
        assert record["final_answer"] != "I booked XX."
        return real(record)

    monkeypatch.setattr(assembly, "parse_record", parse)
    monitor = make_monitor()
    send(monitor, *booking(1), *booking(2, "XX"), *booking(3))
    assert len(after(monitor, 5)) == 2
    assert (counts(monitor).dropped, counts(monitor).traces_waiting) == (1, 0)


def test_a_span_that_arrives_during_assembly_is_not_lost(monitor):
    *children, root = booking()
    send(monitor, root)
    with monitor.store.read() as tx:
        [trace] = traces.find_known(tx, "travel", [root["traceId"]]).values()
    send(monitor, *children)
    with monitor.store.write() as tx:
        traces.save(tx, [trace._replace(due_at=None)])
    assert len(after(monitor, 5)) == 1


def test_a_trace_without_end_and_a_backlog_are_refused(make_monitor, monkeypatch, clock):
    monkeypatch.setattr(span_intake, "MOST_PIECES", 8)
    monkeypatch.setattr(span_intake, "MOST_BEHIND", 1)
    monitor = make_monitor()
    send(monitor, *booking(1))
    taken = send(monitor, *booking(1), *booking(2))
    assert (taken.stored, len(taken.rejected)) == (6, 6)
    clock.advance(seconds=5)
    with pytest.raises(StoreUnavailable, match="faster than"):
        send(monitor, *booking(3))
    assert len(after(monitor, 0)) == 2
    assert send(monitor, *booking(3)).stored == 6


def test_large_exports_in_a_row_are_read_on_the_second_core_and_give_the_same_runs(make_monitor, monkeypatch):
    monitor = make_monitor(redact={"patterns": ["Denver"]})
    request = "I am jane@example.com, in Denver. " + "Please hurry. " * 3000
    monkeypatch.setattr(second_core, "FREQUENT_SECONDS", 600)
    with closing(second_core.SecondCore()) as core:
        monkeypatch.setattr(span_intake, "_SECOND_CORE", core)
        send(monitor, *booking(1, request=request))
        monkeypatch.setattr(otlp, "_pack_records", None)  # so that this process cannot read the next
        assert send(monitor, *booking(2, request=request)).stored == 6
    here, there = after(monitor, 5)
    assert (here.input, here.tool_calls, here.grades) == (there.input, there.tool_calls, there.grades)
    assert ("jane" in there.input, "Denver" in there.input) == (False, False)


def test_two_monitors_on_one_database_make_each_run_once(make_monitor, database, clock):
    monitors = [make_monitor(database=database) for _ in range(2)]
    spans = [each for trace in range(1, 21) for each in booking(trace, request=f"For user{trace % 2}@example.com")]
    bodies = [json.dumps(export(*spans[start::7])).encode() for start in range(7)]
    with ThreadPoolExecutor(4) as pool:
        jobs = [(monitor, body) for body in bodies for monitor in monitors]
        list(pool.map(lambda job: span_intake.receive_otlp(*job, "traces", is_json=True), jobs))
        clock.advance(seconds=5)
        list(pool.map(assemble, monitors))
    runs = stored(monitors[0])
    assert [names(run) for run in runs] == [["search", "book"]] * 20
    assert len({run.input for run in runs}) == 2
    assert counts(monitors[0]).received == 20
