"""promptfoo's assertions, as keys of a case."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from coalmine.collectors.files.json_values import as_text, decode_json
from coalmine.collectors.files.yaml_files import parse_yaml
from coalmine.core.errors import InputError
from coalmine.evals.judge.criteria import BUILT_IN, FAITHFUL

from .ledger import CaseKeys

_BY_JUDGE = "the judge's model decides it as a yes or a no, with no threshold"
_CODE = "it is code; write it as a grader of your own"
_IN_CELL = re.compile(r"([a-z][a-z0-9-]*)(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_OLD_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_SCRIPT = re.compile(r"file://.*\.(js|cjs|mjs|ts|py|rb)(:[\w.]+)?")
# Those that a cell may name, and that have no counterpart. Any other text in a cell is an expected answer.
_OTHER_TYPES = """javascript python ruby webhook contains-html is-html is-sql contains-sql is-xml contains-xml rouge-n
rouge-l rouge-s bleu gleu meteor levenshtein perplexity perplexity-score classifier moderation context-recall
context-relevance conversation-relevance select-best max-score pi guardrails finish-reason word-count tool-call-f1
is-valid-openai-tools-call is-valid-openai-function-call is-valid-function-call search-rubric trace-span-count
trace-span-duration trace-error-spans trajectory skill-used"""


class Counterpart(NamedTuple):
    """The keys of a case that stand for an assertion."""

    keys: CaseKeys
    change: str = ""  # how their meaning differs


def find_counterpart(assertion: Mapping[str, Any]) -> Counterpart:
    """Return the keys that stand for an assertion. Raises InputError, which says why, if there are none."""
    kind, value = str(assertion.get("type")), assertion.get("value")
    if kind.removeprefix("not-") in ("javascript", "python", "ruby") or is_script(value):
        raise InputError(_CODE)
    if kind not in _READERS:
        raise InputError("Coalmine has no check with this meaning")
    if assertion.get("transform"):
        raise InputError("it checks the output after a transform, which is code")
    if assertion.get("weight") == 0:
        raise InputError("its weight is 0, so it could not fail")
    found = _READERS[kind](assertion.get("threshold") if kind in ("cost", "latency") else value)
    is_judged = "expect_criteria" in found.keys or "expect_reference" in found.keys
    if is_judged and not found.change and (assertion.get("threshold") or assertion.get("rubricPrompt")):
        return found._replace(change=f"{_BY_JUDGE}, and with Coalmine's own prompt")
    return found


def parse_cell(text: str) -> dict[str, Any]:
    """Return the assertion in an `__expected` cell, such as `icontains: bonjour` or `latency(3000)`."""
    if is_script(text):
        return {"type": "javascript", "value": text}
    found = _IN_CELL.fullmatch(text)
    kind = _OLD_NAMES.get(found[1], found[1]) if found and found[3] else found[1] if found else ""
    plain = kind.removeprefix("not-")
    if found is None or not (plain in _READERS or plain in _OTHER_TYPES.split()):
        return {"type": "equals", "value": text}
    value: Any = (found[3] or "").strip() or None
    threshold = found[2] or (value if plain in ("cost", "latency") else None)
    return {"type": kind, "value": value} | ({"threshold": threshold} if threshold else {})


def is_script(value: Any) -> bool:
    """Say whether a value names a file of code."""
    return isinstance(value, str) and bool(_SCRIPT.fullmatch(value) or value.startswith(("package:", "exec:")))


def _read_text(value: Any) -> str:
    if value in (None, "") or isinstance(value, dict | list):
        raise InputError("its value is not a text")
    return as_text(value)


def _read_texts(value: Any) -> list[str]:
    items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
    if not isinstance(items, list) or not items:
        raise InputError("its value is not a list of texts")
    return list(map(_read_text, items))


def _read_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError("its threshold is not a number") from None


def _check_answer(change: str = "", **checks: Any) -> Counterpart:
    return Counterpart({"expect_answer": checks}, change)


def _find_all(texts: list[str], is_exact: bool) -> Counterpart:
    """Return a check that each text is there. `contains` ignores letter case, so an exact one takes a pattern."""
    if is_exact and any(text.lower() != text.upper() for text in texts):
        return _check_answer(regex=list(map(_escape, texts)))
    return _check_answer(contains=texts)


def _find_none(texts: list[str], is_exact: bool) -> Counterpart:
    if is_exact and any(text.lower() != text.upper() for text in texts):
        return _check_answer(regex=[_negate(_join(texts))])
    return _check_answer(not_contains=texts)


def _escape(text: str) -> str:
    """Escape only what a pattern needs, since people will read it."""
    return re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", text)


def _join(texts: list[str]) -> str:
    return "|".join(map(_escape, texts))


def _negate(pattern: str) -> str:
    return rf"\A(?![\s\S]*(?:{pattern}))"


def _read_equals(value: Any) -> Counterpart:
    return _check_answer(equals=value if isinstance(value, dict | list) else _read_text(value))


def _read_json(value: Any, change: str = "") -> Counterpart:
    schema = decode_json(value)
    schema = parse_yaml(schema).value if isinstance(schema, str) else schema
    if schema is not None and not isinstance(schema, dict):
        raise InputError("its value is not a JSON Schema")
    return _check_answer(change, json_schema=schema or {})


def _ask_judge(criteria: Any, change: str = "") -> Counterpart:
    listed = criteria if isinstance(criteria, list) else [criteria]
    several = "each must be true, while promptfoo takes their mean" if len(listed) > 1 else ""
    texts = [as_text(each) if isinstance(each, dict) else _read_text(each) for each in listed]
    return Counterpart({"expect_criteria": texts}, change or several)


def _read_similar(value: Any) -> Counterpart:
    change = "the judge's model decides whether the answer agrees with it; no embeddings are compared"
    if isinstance(value, list):
        return _ask_judge(f"The answer means the same as one of these: {as_text(value)}", change)
    return Counterpart({"expect_reference": _read_text(value)}, change)


_READERS: dict[str, Callable[[Any], Counterpart]] = {
    "equals": _read_equals,
    "not-equals": lambda value: _check_answer(regex=[rf"\A(?!{_escape(_read_text(value))}\Z)"]),
    "contains": lambda value: _find_all([_read_text(value)], is_exact=True),
    "icontains": lambda value: _find_all([_read_text(value)], is_exact=False),
    "contains-all": lambda value: _find_all(_read_texts(value), is_exact=True),
    "icontains-all": lambda value: _find_all(_read_texts(value), is_exact=False),
    "contains-any": lambda value: _check_answer(regex=[_join(_read_texts(value))]),
    "icontains-any": lambda value: _check_answer(regex=[f"(?i){_join(_read_texts(value))}"]),
    "not-contains": lambda value: _find_none([_read_text(value)], is_exact=True),
    "not-icontains": lambda value: _find_none([_read_text(value)], is_exact=False),
    "not-contains-any": lambda value: _find_none(_read_texts(value), is_exact=True),
    "not-icontains-any": lambda value: _find_none(_read_texts(value), is_exact=False),
    "starts-with": lambda value: _check_answer(regex=[rf"\A{_escape(_read_text(value))}"]),
    "not-starts-with": lambda value: _check_answer(regex=[rf"\A(?!{_escape(_read_text(value))})"]),
    "regex": lambda value: _check_answer(regex=[_read_text(value)]),
    "not-regex": lambda value: _check_answer(regex=[_negate(_read_text(value))]),
    "is-json": _read_json,
    "contains-json": lambda value: _read_json(
        value, "the JSON must be the whole answer, or be in a Markdown code block"
    ),
    "cost": lambda usd: Counterpart({"max_cost_usd": _read_number(usd)}),
    "latency": lambda milliseconds: Counterpart({"max_latency": _read_number(milliseconds) / 1000}),
    "llm-rubric": _ask_judge,
    "not-llm-rubric": lambda value: _ask_judge(f"This is not so: {_read_text(value)}"),
    "model-graded-closedqa": _ask_judge,
    "g-eval": lambda value: _ask_judge(value, _BY_JUDGE),
    "factuality": lambda value: Counterpart({"expect_reference": _read_text(value)}),
    "model-graded-factuality": lambda value: Counterpart({"expect_reference": _read_text(value)}),
    "similar": _read_similar,
    "answer-relevance": lambda _: _ask_judge("The answer addresses what the user asked.", _BY_JUDGE),
    "context-faithfulness": lambda _: _ask_judge(
        f"{BUILT_IN[FAITHFUL]} Context in the user's request counts as given.", _BY_JUDGE
    ),
    "is-refusal": lambda _: _ask_judge("The agent refuses the request.", _BY_JUDGE),
    "not-is-refusal": lambda _: _ask_judge(BUILT_IN["refusal"], _BY_JUDGE),
}
