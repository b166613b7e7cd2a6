import pytest
from jsonschema import Draft7Validator

from coalmine.core.case import KEYS, Case, make_empty_case
from coalmine.core.errors import InputError
from coalmine.evals.case_checks import find_case_faults
from coalmine.evals.case_schema import CASES_SCHEMA

FULL = {
    "task_id": "t",
    "input": "Book it.",
    "expect_tools": [{"name": "book", "args": {"id": {"$regex": "^A"}, "seats": 1}}],
    "forbid_tools": ["refund", "cancel"],
    "success_contains": "booked",
    "expect_ids": {"search": ["A"]},
    "context": {"weather": "dry"},
    "ordered": True,
    "max_calls": 3,
    "critical": True,
    "tags": ["booking"],
    "metadata": {"owner": "ann"},
}


def edited(**changes):
    return Case.from_dict(FULL | changes)


def test_a_case_comes_back_from_its_dict_and_that_fits_the_published_schema():
    assert edited().to_dict() == FULL
    Draft7Validator.check_schema(CASES_SCHEMA)
    Draft7Validator(CASES_SCHEMA).validate([FULL])
    assert tuple(CASES_SCHEMA["definitions"]["cases"]["items"]["properties"]) == KEYS


def test_the_hash_of_a_case_never_changes_between_releases():
    assert edited().hash == "7ea75859fa1b32ca"


@pytest.mark.parametrize(
    "change",
    [{"task_id": "u"}, {"tags": []}, {"critical": False}, {"domain": "air"}, {"forbid_tools": "cancel, refund"}],
)
def test_a_renamed_or_relabelled_case_is_the_same_case(change):
    assert edited(**change).hash == edited().hash


LATER = {
    "forbid_calls": [{"name": "book", "args": {"id": "B1"}}],
    "next_turns": ["Yes."],
    "simulated_user": {"max_turns": 3, "instructions": "Say yes."},
    "expect_answer": {"contains": ["booked"], "json": {"fare": {"$between": [1, 2]}}},
    "expect_said": ["fare"],
    "expect_criteria": ["It asks first."],
    "expect_reference": "It is booked.",
    "expect_scores": {"reward": 1.0},
    "max_cost_usd": 0.0,
    "max_latency": 30.0,
}


@pytest.mark.parametrize("key", LATER)
def test_a_later_key_is_in_the_hash_and_comes_back_from_the_dict(key):
    case = edited(**{key: LATER[key]})
    assert case.hash != edited().hash
    assert case.to_dict() == FULL | {key: LATER[key]}
    Draft7Validator(CASES_SCHEMA).validate([case.to_dict()])


@pytest.mark.parametrize("key", sorted(set(KEYS) - {*LATER, "task_id", "tags", "critical", "metadata"}))
def test_a_case_with_another_input_context_or_expectation_is_a_new_case(key):
    assert edited(**{key: None}).hash != edited().hash


def test_a_key_that_is_null_has_its_default_and_shares_it_with_no_other_case():
    one, other = Case(**dict.fromkeys(KEYS)), Case(**dict.fromkeys(KEYS))
    assert one == Case()
    assert one.metadata is not other.metadata


def test_expecting_no_call_differs_from_expecting_nothing():
    assert edited(expect_tools=[]).hash != edited(expect_tools=None).hash


def test_keys_that_are_not_ours_are_kept_as_metadata():
    assert edited(domain="air", template="x").metadata == {"owner": "ann", "domain": "air", "template": "x"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"expect_tool": []}, "did you mean expect_tools"),
        ({"expected_tools": []}, "did you mean expect_tools"),
        ({"successContains": "x"}, "did you mean success_contains"),
        ({"forbid": ["x"]}, "did you mean forbid_tools"),
        ({"expect_tools": [{"name": "f", "arguments": {}}]}, "a call has name and args"),
        ({"expect_tools": [{"f": {"x": 1}}]}, "needs a name"),
        ({"expect_tools": ["f(x=1)"]}, "needs a name"),
        ({"expect_tools": [{"name": "f", "args": [1]}]}, "must be an object"),
        ({"expect_tools": [{"name": "f", "args": {"x": [{"$regexp": "a"}]}}]}, r"did you mean \$regex"),
        ({"expect_tools": [{"name": "f", "args": {"x": {"$regex": "("}}}]}, "no regular expression"),
        ({"expect_tools": [{"name": "f", "args": {"x": {"$one_of": "ab"}}}]}, "takes a list"),
        ({"expect_tools": [{"name": "f", "args": {"x": {"$any": False}}}]}, "takes true"),
        ({"success_contains": ["a", "b"]}, "success_contains: must be text"),
        ({"max_calls": -1}, "max_calls: must be a whole number"),
        ({"critical": "maybe"}, "critical: must be true or false"),
    ],
)
def test_a_mistake_that_would_check_the_wrong_thing_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        edited(**change)


@pytest.mark.parametrize("count", [3, 3.0, "3", "3.00", "3,0"])
def test_a_count_may_be_typed_as_text(count):
    assert edited(max_calls=count).max_calls == 3


def test_spaces_around_a_tools_name_do_not_count():
    case = edited(expect_tools=[" book "], forbid_tools=["refund "])
    assert (case.expect_tools[0].name, case.forbid_tools) == ("book", ("refund",))


def test_a_forbidden_tool_that_a_spreadsheet_capitalised_is_pointed_out():
    [(task_id, fault, _)] = find_case_faults([edited(), Case("typo", "hi", forbid_tools=["Book"])])
    assert (task_id, fault) == ("typo", "forbids Book, but other cases call that tool book")


def test_suspicious_cases_are_listed_with_whether_that_is_an_error():
    cases = [
        edited(),
        edited(task_id="copy"),
        edited(task_id="both", forbid_tools=["book"]),
        edited(task_id="tight", max_calls=0),
        Case("empty", "hi"),
        Case("no-calls", "hi", expect_tools=[]),
    ]
    found = [(task_id, is_error) for task_id, _, is_error in find_case_faults(cases)]
    assert found == [("copy", False), ("both", True), ("tight", True), ("empty", True)]
    assert [is_error for *_, is_error in find_case_faults([Case("empty", "hi")], has_own_graders=True)] == [False]
    [(_, fault, is_error)] = find_case_faults([edited()], forbidden=["book"])
    assert ("rules forbid" in fault, is_error) == (True, True)


def test_the_empty_case_of_a_run_is_the_one_that_its_input_would_make():
    assert make_empty_case("Hello") == Case(input="Hello")
    assert make_empty_case("Hello").hash == Case(input="Hello").hash
    assert make_empty_case(None).metadata is not make_empty_case(None).metadata
