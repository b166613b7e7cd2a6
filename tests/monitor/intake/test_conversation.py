"""A run's conversation and retrieved texts, from every source to the store, the search and the judge."""

import json
from datetime import timedelta

import pytest
from spans import assemble, chat, export, says, span, user

from coalmine import grade_judge
from coalmine.collectors.records import parse_record, to_record
from coalmine.collectors.traces.otlp import read_export
from coalmine.collectors.transcripts.conversation import MAX_TURNS
from coalmine.collectors.transcripts.messages import read_messages
from coalmine.collectors.transcripts.turns import build_turn_records
from coalmine.core.errors import InputError
from coalmine.evals.graders.table import make_default_graders
from coalmine.evals.grading import grade_run
from coalmine.monitor.intake.records import ingest
from coalmine.store.runs import runs, search
from coalmine.store.sums.trends import Scope

TEXTS = [
    "It leaks.",
    "Which order?",
    "B200",
    "Refund or voucher?",
    "Refund",
    "Done, jane@example.com.",
    "Thanks",
    "Bye",
]
CHAT = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(TEXTS)]
REFUND = [
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "ok"},
]
MESSAGES = [{"role": "system", "content": "Be kind."}, *CHAT[:5], *REFUND, *CHAT[5:]]


def shown_to_the_judge(run):
    prompts = []
    grade_judge(run, None, prompts.append)
    return prompts[0]


def from_spans(*spans):
    pieces = read_export(export(*spans)).pieces
    return assemble([(piece.trace_id, piece.id, piece.payload) for piece in pieces])


def test_a_posted_chat_is_stored_whole_redacted_and_found_by_any_reply(make_monitor, clock, database):
    monitor = make_monitor(database=database)
    ingest(monitor, [parse_record({"id": "r", "messages": MESSAGES, "retrieved": ["Ask bob@example.com on kettles"]})])
    scope = Scope("travel", "traffic", clock() - timedelta(days=1), clock() + timedelta(seconds=1))
    with monitor.store.read() as tx:
        run = runs.get(tx, "travel", "r")
        found = [
            len(search.find(tx, scope, search.Wanted(text=text), 5).runs) for text in ("voucher", "kettles", "user")
        ]
    assert (list(run.conversation[:5]), len(run.conversation), found) == (CHAT[:5], 8, [1, 1, 0])
    assert "example.com" not in json.dumps(to_record(run))
    assert "Agent: Refund or voucher?\nUser: Refund\nTool call 1: refund" in shown_to_the_judge(run)
    assert shown_to_the_judge(parse_record(to_record(run))) == shown_to_the_judge(run)


def test_a_record_may_give_only_its_conversation_and_documents():
    run = parse_record({"conversation": CHAT, "retrieved": [{"page_content": "Policy"}, "Terms"]})
    assert (run.input, run.final_answer, run.retrieved) == ("It leaks.", "Bye", ("Policy", "Terms"))
    assert "Retrieved text 2: Terms" in shown_to_the_judge(run)


def test_a_conversation_loses_the_models_thoughts_as_an_answer_does():
    turns = [{"role": "user", "content": "<think>"}, {"role": "assistant", "content": "<think>A voucher?</think>Done."}]
    run = parse_record({"conversation": turns})
    assert (run.input, run.final_answer, run.list_messages("assistant")) == ("<think>", "Done.", ["Done."])


def test_a_conversation_with_tool_calls_and_blocks_is_read_as_messages():
    call = {"id": "c", "function": {"name": "refund", "arguments": "{}"}}
    turns = [
        {"role": "user", "content": [{"type": "text", "text": "It leaks."}]},
        {"role": "assistant", "content": "One moment.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
        {"role": "assistant", "content": "Done."},
    ]
    run = parse_record({"conversation": turns})
    assert (run, run.tool_calls[0].name) == (parse_record({"messages": turns}), "refund")


@pytest.mark.parametrize("own", [["a", "b"], [1], [{"speaker": "Ann"}], [{"role": "chair", "content": "Hi"}]])
def test_a_list_that_is_no_conversation_stays_in_the_metadata(own):
    assert parse_record({"conversation": own}).metadata == {"conversation": own}


def test_a_senders_own_use_of_these_names_is_kept_as_before():
    own = {"conversation": "c-17", "retrieved": 3}
    assert parse_record(own).metadata == own


@pytest.mark.parametrize("answer", [{"total": 42}, [1, 2], 0, False, []])
def test_an_answer_may_be_any_json_value(answer):
    assert json.loads(parse_record({"final_answer": answer}).final_answer) == answer


def test_each_turn_of_a_bare_transcript_has_the_conversation_so_far():
    records = build_turn_records(read_messages(MESSAGES))
    assert [list(parse_record(record).conversation) for record in records] == [CHAT[:end] for end in (2, 4, 6, 8)]


def test_a_very_long_conversation_is_cut_and_what_is_missing_fails_nothing():
    run = parse_record({"messages": [*CHAT, *CHAT[-2:] * MAX_TURNS]})
    assert (len(run.conversation), run.metadata["turns_left_out"]) == (MAX_TURNS, MAX_TURNS + 8)
    assert grade_run(run, {"expect_said": "Which order"}, make_default_graders()).passed is None
    assert len(shown_to_the_judge(run)) < 10_000
    with pytest.raises(InputError, match="retrieved: has 1,001 texts"):
        parse_record({"retrieved": ["text"] * 1001})


RETRIEVERS = [
    {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "Policy"},
    {"langfuse.observation.type": "retriever", "langfuse.observation.output": '[{"page_content": "Policy"}]'},
    {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": '[{"id": "1", "content": "Policy"}]'},
]


@pytest.mark.parametrize("retriever", RETRIEVERS)
def test_a_trace_gives_each_turn_the_earlier_replies_and_its_own_retrieved_texts(retriever):
    opening = [user(TEXTS[0]), says(TEXTS[1])]
    first, second = from_spans(
        span(1, 0, 100),
        span(2, 1, 10, chat(opening[:1], opening[1])),
        span(3, 20, 30, retriever),
        span(4, 40, 50, chat([*opening, user(TEXTS[2])], says(TEXTS[3]))),
    )
    assert (first.retrieved, second.retrieved, second.tool_calls) == ((), ("Policy",), ())
    assert list(second.conversation) == CHAT[:4]
