"""Searching runs, and reading one in order."""

import json

import pytest
from past import a_run

from coalmine import AgentRun, ToolCall
from coalmine.app.display.html import to_text
from coalmine.collectors.records import parse_record
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.views import runs
from coalmine.monitor.views.transcript import list_steps
from coalmine.monitor.views.view import make_view
from coalmine.store.runs.search import Wanted


def test_a_search_finds_words_in_any_order_escaped_letters_and_the_start_of_an_id(make_monitor, database, clock):
    monitor = make_monitor(database=database)
    weather = [ToolCall("weather", {}, json.dumps({"city": "上海", "sky": "🌧"}))]
    made = [
        a_run("a", clock.time, id="3f2a9c1e-77aa", input="My lamp is broken"),
        a_run("b", clock.time, id="3f2a9c55-0b1c", input="The lamp is fine", tool_calls=weather),
        a_run("c", clock.time, id="third", final_answer="It gave null."),
        a_run(None, clock.time, id="9d8e7f60-1234", source="traffic", input="A broken vase"),
    ]
    ingest(monitor, made)
    clock.advance(minutes=1)
    canaries, traffic = (make_view(monitor, "travel", source, None) for source in ("canary", "traffic"))
    expected = {
        "broken lamp": "a",
        '"lamp is broken"': "a",
        '"broken lamp"': "",
        "LAMP": "ab",
        "上海 🌧": "b",
        "null": "c",
        "3f2a9c1e": "a",
        "3f2a9c": "ab",
        "9d8e7f60": "-",
        "vase": "",
    }
    found = {text: runs.find(monitor, canaries, Wanted(text=text)).runs for text in expected}
    assert {text: "".join(sorted(run.task_id or "-" for run in it)) for text, it in found.items()} == expected
    hints = [runs.list_sources_with_matches(monitor, [traffic], Wanted(text=text)) for text in ("vase", "lamp", "")]
    assert hints == [["traffic"], [], []]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (json.dumps({"city": "上海"}), '{"city": "上海"}'),
        ({"body": json.dumps(["é"])}, '{"body": "[\\"é\\"]"}'),
        ('["\\ud83d", "\\u0022", "\\u202e"]', '["\\ud83d", "\\u0022", "\\u202e"]'),
        ("Write \\u4e0a in Python", "Write \\u4e0a in Python"),
    ],
)
def test_only_printable_letters_in_json_are_unescaped(value, shown):
    assert to_text(value) == shown


def read_order(run):
    return [[call.name for _, call in step.calls] or f"{step.speaker}: {step.said}" for step in list_steps(run, 9)]


def test_a_chat_is_in_order_with_its_speakers_and_calls():
    def call(name):
        made = {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
        return [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": name, "content": "ok"}]

    def say(role, content):
        return {"role": role, "content": content}

    first = [say("user", "Hi"), *call("find"), say("assistant", "Which one?")]
    run = parse_record({"messages": [*first, say("user", "B200"), *call("refund"), say("assistant", "Done.")]})
    assert read_order(run) == ["User: Hi", ["find"], "Agent: Which one?", "User: B200", ["refund"], "Agent: Done."]
    fixed = AgentRun(None, [ToolCall("refund")], "Done.", input=[say("system", "Be kind"), say("user", "B200")])
    assert read_order(fixed) == ["System: Be kind", "User: B200", ["refund"], "Agent: Done."]
