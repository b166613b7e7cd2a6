import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalmine.collectors.redaction.redactor import Redactor
from coalmine.core.grade import make_fail
from coalmine.core.matching import format_value
from coalmine.core.pseudonyms import PSEUDONYM
from coalmine.core.run import AgentRun, ToolCall
from coalmine.evals.graders.rules import RulesGrader

# In pieces, so that secret scanners do not take them for real ones.
KEYS = [
    "sk-" + "proj-Ab3dEf6hIj9kLm2nOp5qRs8t",
    "sk-" + "ant-api03-Ab3dEf6hIj9kLm2n_Op5q-Rs8t",
    "sk-" + "abcdefghijklmnopqrstuvwx",
    "sk_" + "live_4eC39HqLyjWDarjtT1zdp7dc",
    "AKIA" + "IOSFODNN7EXAMPLE",
    "ghp_" + "16C7e42F292c6912E7710c838347Ae178B4a",
    "xoxb-" + "123456789012-1234567890123-AbCdEfGhIjKl",
    "AIza" + "SyA-1234567890abcdefghijklmnopqrstu",
    "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.SflKxwRJSMeKKF2QT4fwpM",
    "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIBOgIBAAJBAKj34\nGkxFhD90vcNLYLI=\n-----END RSA PRIVATE KEY-----",
]
SENSITIVE = {
    "email": ["jane.doe+trips@mail.example.co.uk", "JOSÉ@example.es", "o'brien@example.ie", "jane%40example.com"],
    "phone": [
        "+1 415 555 0132",
        "(415) 555-0132",
        "415-555-0132",
        "415.555.0132",
        "1-800-555-0199",
        "+1 (415) 555-0132",
        "+14155550132",
        "+44 20 7946 0958",
        "+44 (0)20 7946 0958",
        "020 7946 0958",
        "06 12 34 56 78",
        "030/12345678",
        "+86 138 1234 5678",
        "138-1234-5678",
        "415\u00a0555\u00a00132",
    ],
    "card": ["4111 1111 1111 1111", "5500-0000-0000-0004", "4242424242424242", "3782 822463 10005", "378282246310005"],
    "key": KEYS,
}
HARMLESS = [
    "AA123 leaves on 2026-12-01 at 09:10, or 01.12.2026 14:30, or 01-12-2026 10 am, or 12/01/2026",
    "2026-12-01T09:00:00.123456+02:00 and 2026-12-01 09:00:00 +0200",
    "1796115600, 1796115600123, 1796115600123456, 1796115600123456789 and 20261201090000",
    "$1,234,567.89, 1 234 567,89 €, +12345678.90 and 0.4111111111111111",
    "order 4155550132, ORD-415-555-0132, booking 1234567890123456 and parcel 4111111111111112",
    "550e8400-e29b-41d4-a716-446655440000 and 41111111-1111-1111-1111-111111111111",
    "commit 3f2a9c1d8e7b6a5f4c3d2e1f0a9b8c7d6e5f4a3b, call_Ab3dEf6hIj9kLm2nOp5qRs8t, credit_card_4421486",
    "192.168.100.1000, 10.0.0.1, +37.774929, -122.419416, ISBN 978-0-306-40615-7, ZIP 02134-1234",
    "gpt-4o-2024-08-06, claude@20240620, left-pad@1.3.0, logo@2x.png, @jane, sk-learn-is-a-nice-library",
    "seats 100 200 3000, task-management-for-teams-2026, call me on 2026-12-01",
]


def redact(value, key="key", patterns=()):
    return Redactor(key, patterns).redact_value(value)


@pytest.mark.parametrize(("kind", "secret"), [(kind, secret) for kind in SENSITIVE for secret in SENSITIVE[kind]])
def test_a_sensitive_value_gets_the_same_pseudonym_wherever_it_stands(kind, secret):
    name = redact(secret)
    assert re.fullmatch(f"<{kind}:[0-9a-f]{{12}}>", name)
    for text in ("Use {}.", "({})", "'{}', 3 times", "请发给{}，谢谢", "a\n{}\nb", "to: {} on 2026-12-01"):
        assert redact(text.format(secret)) == text.format(name)
        assert json.loads(redact(json.dumps({"note": text.format(secret)}))) == {"note": text.format(name)}
    assert redact(secret, key="another") != name


@pytest.mark.parametrize("text", HARMLESS)
def test_ids_dates_prices_and_times_are_left_alone(text):
    assert redact(text) == text
    assert redact(json.dumps([text])) == json.dumps([text])


@pytest.mark.parametrize(
    "spellings",
    [
        ("Jane@Example.com", "jane@example.com"),
        ("(415) 555-0132", "+14155550132"),
        ("020 7946 0958", "+44 20 7946 0958"),
        ("4111-1111-1111-1111", "4111111111111111", 4111111111111111),
    ],
)
def test_spellings_of_one_value_share_its_pseudonym(spellings):
    assert len(set(redact(spellings))) == 1


def test_values_that_differ_still_differ():
    assert len(set(redact(["415-555-0132", "315-555-0132", "a@example.com", "b@example.com"]))) == 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("my phone number is 4155550132", "my phone number is X"),
        ("Tel. 555-0132", "Tel. X"),
        ("请联系13812345678。", "请联系X。"),
        ("card 4111 1111 1111 1111 12/27", "card X 12/27"),
        ("4111111111111111 5500000000000004", "X X"),
        ("seat 12 415-555-0132", "seat 12 X"),
        ("2026-12-01 4111 1111 1111 1111", "2026-12-01 X"),
        ("Authorization: Bearer abcDEF0123456789abcDEF.", "Authorization: Bearer X."),
        ("OPENAI_API_KEY=0123456789abcdef0123", "OPENAI_API_KEY=X"),
        ("{'api_key': '0123456789abcdef0123'}", "{'api_key': 'X'}"),
        ('{"cut": "first\\njane@example.com, jos\\u00e9@example.com', '{"cut": "first\\nX, X'),
    ],
)
def test_what_stands_around_a_value_is_read_and_kept(text, expected):
    assert PSEUDONYM.sub("X", redact(text)) == expected


def test_json_in_a_string_stays_json_and_keeps_its_layout():
    text = (
        '{"card":  4111111111111111, "price": 129.50, "mobileNumber": [4155550132], "id": 4155550133, "a@b.co": "\\n"}'
    )
    clean = redact(text)
    assert (
        PSEUDONYM.sub("X", clean)
        == '{"card":  "X", "price": 129.50, "mobileNumber": ["X"], "id": 4155550133, "X": "\\n"}'
    )
    assert json.loads(json.loads(redact(json.dumps(text)))) == json.loads(clean) == redact(json.loads(text))


def test_own_patterns_spare_pseudonyms_and_do_not_break_json():
    patterns = [r"ACC-\d{4}", r"\d{5}", r"x*"]
    clean = redact(["ACC-1234 of jane@b.co", '{"zip": 94110, "rate": 94110.5}'], patterns=patterns)
    assert PSEUDONYM.sub("X", clean[0]) == "X of X"
    assert json.loads(PSEUDONYM.sub("X", clean[1])) == {"zip": "X", "rate": 94110.5}
    assert redact(clean, patterns=patterns) == clean


def test_an_own_pattern_cannot_leave_half_an_address():
    assert PSEUDONYM.sub("X", redact("jane12345@example.com", patterns=[r"\d{5}"])) == "X"


def test_a_text_on_which_an_own_pattern_runs_away_is_withheld():
    texts = [f"{'a' * 60}{number}" for number in range(20)]
    clean = redact([*texts, "fine"], patterns=[r"(a|aa)+$"])
    assert all(text.startswith("<withheld:") for text in clean[:-1])
    assert clean[-1] == "fine"


@pytest.mark.parametrize("unit", ["a", "a.", "a@", "@a.", "1", "1 ", "+1", "eyJ-", "sk-", "a_", '\\"', "%40", "a%40"])
def test_a_long_repetitive_text_is_got_through(unit):
    """A pattern that is not linear would meet the test's deadline."""
    assert redact(f"{unit * 100_000} jane@example.com").endswith(f" {redact('jane@example.com')}")


def test_a_number_that_only_a_field_gives_away_goes_from_the_whole_run_and_stays_grounded():
    call = ToolCall("text", {"phone": "4155550132", "order": "4155550199"})
    run = Redactor("key").redact_run(AgentRun(tool_calls=[call], input="Use 4155550132 for order 4155550199"))
    assert PSEUDONYM.sub("X", run.input) == "Use X for order 4155550199"
    assert RulesGrader(grounded=["text.phone", "text.order"])(run).outcome == "pass"


def test_every_part_of_a_run_that_holds_words_is_redacted_and_its_names_are_not():
    mail = "jane@example.com"
    run = AgentRun(
        "task-12345",
        [ToolCall("send12345", {"to": [mail]}, {"sent": mail}, mail, 40), ToolCall("send", f'{{"to": "{mail}')],
        mail,
        id="run-12345",
        input={"from": mail},
        history=[mail],
        error=mail,
        segment=mail,
        metadata={"user": mail, "trace_ids": ["12345"]},
        grades={"truth": make_fail(f"got {mail}"), "answer": make_fail(format_value("word " * 22 + mail))},
    )
    clean = Redactor("key", [r"\d{5}"]).redact_run(run)
    assert "jane" not in repr(clean)
    assert (clean.id, clean.task_id, clean.tool_calls[0].name) == ("run-12345", "task-12345", "send12345")
    assert (clean.metadata["trace_ids"], clean.tool_calls[0].latency_ms) == (["12345"], 40)
    assert Redactor("key", [r"\d{5}"]).redact_run(clean) == clean


PARTS = st.sampled_from([*(secret for secrets in SENSITIVE.values() for secret in secrets), *HARMLESS])
TEXTS = st.lists(PARTS | st.text(max_size=5), max_size=5).map(", ".join)
VALUES = st.recursive(
    TEXTS | st.integers() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=6
)


@given(VALUES, st.booleans())
def test_redacting_twice_changes_nothing_more_and_json_text_goes_like_its_value(value, ascii_only):
    clean = redact(value)
    assert redact(clean) == clean
    assert json.loads(redact(json.dumps([value], ensure_ascii=ascii_only))) == [clean]


_FRAGMENTS = (
    "415",
    "555",
    "0132",
    "4111 1111",
    "+1",
    "(",
    ")",
    " ",
    ".",
    "-",
    "\u2011",
    "/",
    "\n",
    '"',
    "\\",
    "call me ",
)


@given(st.lists(st.sampled_from([*_FRAGMENTS, "a", "@", "b.org", *KEYS[:2]]), max_size=10).map("".join))
def test_the_quick_tests_pass_over_nothing_sensitive(text):
    value = {"phone": text, "note": text}
    with_every_search = Redactor("key", ["(?!)"])  # a pattern of the user's turns the quick tests off
    run = AgentRun(input=text, tool_calls=[ToolCall("call", value, json.dumps(value, ensure_ascii=False))])
    assert Redactor("key").redact_run(run) == with_every_search.redact_run(run)
