"""Turns the tests of a promptfoo config into cases. The agent takes the place of its providers."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

from coalmine.collectors.files.json_values import as_dict, as_list, as_text, decode_json, get_first
from coalmine.collectors.files.text_files import get_suffix, read_text
from coalmine.core.errors import InputError
from coalmine.core.matching import format_value

from .assertions import find_counterpart, is_script
from .ledger import CaseLedger
from .promptfoo_files import DATA_SUFFIXES, FILE, find_files, read_data, read_tests

_TEXT_SUFFIXES = (".txt", ".md", ".j2")
_WHOLE_VARIABLE = re.compile(r'"value": "\{\{\s*(\w+)\s*\}\}"')
_MOST_FILES_DEEP = 8
_NOT_READ = {
    "redteam": "`redteam` was not converted; generate its tests with promptfoo, and convert that file",
    "extensions": "`extensions` are code, and were not converted",
    "derivedMetrics": "`derivedMetrics` were not converted",
}

Test = Mapping[str, Any]


def convert_config(config: Mapping[str, Any], folder: Path) -> CaseLedger:
    """Return the cases for a config's tests. Files that it names are looked for in `folder`."""
    return _Converter(config, folder).convert()


class _Converter:
    """One config on its way into a ledger."""

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        self._config, self._folder = config, folder
        self._ledger = CaseLedger("promptfoo")
        # promptfoo's templates are Nunjucks, which is modelled on Jinja.
        self._templates = SandboxedEnvironment(undefined=StrictUndefined, finalize=_format_variable)
        self._templates.filters |= {"dump": as_text, "load": decode_json}
        self._prompt = self._read_prompt()

    def convert(self) -> CaseLedger:
        """Make a case of each test, for each combination of its variables."""
        default = as_dict(self._load(self._config.get("defaultTest")))
        for test in self._list_tests():
            is_alone = as_dict(test.get("options")).get("disableDefaultAsserts")
            test = self._combine(default | {"assert": []} if is_alone else default, test)
            for variables in self._expand(test):
                self._add_case(test, variables)
        for key in _NOT_READ.keys() & self._config.keys():
            self._ledger.note(_NOT_READ[key])
        return self._ledger

    def _list_tests(self) -> Iterator[Test]:
        scenarios = [each for entry in _wrap(self._config.get("scenarios")) for each in _wrap(self._load(entry))]
        tests = list(self._read_tests(self._config.get("tests"), 0))
        yield from tests if tests or scenarios else [{}]  # with no tests, promptfoo runs the default one
        for scenario in map(as_dict, scenarios):
            shared = list(self._read_tests(scenario.get("config"), 0)) or [{}]
            own = list(self._read_tests(scenario.get("tests"), 0)) or [{}]
            yield from (self._combine(*pair) for pair in product(shared, own))

    def _read_tests(self, given: Any, depth: int) -> Iterator[Test]:
        for entry in _wrap(given):
            if isinstance(entry, dict) and "path" not in entry:
                yield entry
            elif not isinstance(entry, str) or "://" in entry.removeprefix(FILE) or depth > _MOST_FILES_DEEP:
                raise InputError(f"the tests in {format_value(entry)} cannot be read; save them as YAML, JSON or CSV")
            else:
                for path in find_files(self._folder, entry):
                    yield from self._read_tests(read_tests(path), depth + 1)

    def _combine(self, general: Test, special: Test) -> Test:
        """Return a test with the variables, options and assertions that it inherits."""
        both = {**general, **special}
        for key in ("vars", "options", "metadata"):
            both[key] = as_dict(self._load(general.get(key))) | as_dict(self._load(special.get(key)))
        both["assert"] = [*_wrap(general.get("assert")), *_wrap(special.get("assert"))]
        return both

    def _expand(self, test: Test) -> Iterator[dict[str, Any]]:
        """Yield the test's variables. A list of texts makes one test for each, as it does in promptfoo."""
        expands = not test["options"].get("disableVarExpansion")
        choices = [
            value if expands and as_list(value) and isinstance(value[0], str) else [value]
            for value in test["vars"].values()
        ]
        for chosen in product(*choices):
            yield dict(zip(test["vars"], map(self._load_variable, chosen), strict=True))

    def _load_variable(self, value: Any) -> Any:
        try:
            return self._load(value)
        except InputError as error:
            self._ledger.note(f"the variable {value} stands as it was written: {error}")
            return value

    def _load(self, value: Any) -> Any:
        """Return the contents of the file that a value names, or else the value."""
        if not isinstance(value, str) or not value.startswith(FILE):
            return value
        if is_script(value):
            raise InputError(f"{value} is code")
        paths = find_files(self._folder, value)
        contents = [read_data(path) if get_suffix(path) in DATA_SUFFIXES else read_text(path).strip() for path in paths]
        return contents if "*" in value else contents[0]

    def _read_prompt(self) -> Any:
        """Return the first prompt's template, as text or as messages. Return None if the variables are the input."""
        prompts = self._config.get("prompts")
        entries = list(prompts) if isinstance(prompts, dict) else _wrap(prompts)
        if not entries:
            return None
        first = get_first(entries[0], "raw", "id") if isinstance(entries[0], dict) else entries[0]
        if isinstance(first, str) and re.fullmatch(r"[\w./*-]+\.(txt|md|j2|json|ya?ml|js|ts|py)(:\w+)?", first):
            first = FILE + first
        try:
            prompt = self._load(first)
        except InputError as error:
            self._ledger.note(f"the prompt could not be read, so each input is the test's variables: {error}")
            return None
        found = prompt if "*" in str(first) and isinstance(prompt, list) else [prompt]
        if isinstance(found[0], str) and str(first).endswith(_TEXT_SUFFIXES):
            found = [*re.split(r"\n---\n", found[0]), *found[1:]]
        if len(entries) > 1 or len(found) > 1:
            self._ledger.note("there are several prompts; the inputs are made from the first")
        template = decode_json(found[0].strip()) if isinstance(found[0], str) else found[0]
        return as_dict(template).get("messages", template)

    def _render(self, template: Any, variables: Mapping[str, Any]) -> Any:
        if isinstance(template, list):
            return [self._render(item, variables) for item in template]
        if isinstance(template, dict):
            return {key: self._render(item, variables) for key, item in template.items()}
        if not isinstance(template, str) or not re.search(r"\{[{%]", template):
            return template
        try:
            return self._templates.from_string(template).render(variables)
        except Exception as error:  # a template can raise anything
            raise InputError(f"the template cannot be filled in: {error}") from None

    def _make_input(self, test: Test, variables: Mapping[str, Any]) -> Any:
        # A variable that is the whole value of an assertion is an expected answer, which the agent must not be told.
        answers = set(_WHOLE_VARIABLE.findall(as_text(test["assert"])))
        told = {name: value for name, value in variables.items() if name not in answers and "expected" not in name}
        told = told or dict(variables)
        given = next(iter(told.values())) if len(told) == 1 else told
        if self._prompt is not None:
            try:
                given = self._render(self._prompt, variables)
            except InputError as error:
                self._ledger.note(f"some inputs are their test's variables, because {error}")
        if isinstance(given, str):
            return f"{test['options'].get('prefix') or ''}{given}{test['options'].get('suffix') or ''}"
        return given

    def _add_case(self, test: Test, variables: Mapping[str, Any]) -> None:
        ledger, given = self._ledger, self._make_input(test, variables)
        assertions = list(self._flatten(test["assert"], None, 0))
        if given in (None, "", {}):
            ledger.note("tests with no prompt and no variables have no input, and were left out")
            for assertion, _ in assertions:
                ledger.leave_out("", str(assertion.get("type")), assertion.get("value"), "its test has no input")
            return
        name = test.get("description") or " ".join(map(as_text, variables.values()))
        metadata = test["metadata"] | ({"vars": variables} if variables and self._prompt is not None else {})
        task_id = ledger.add_case(name, given, metadata=metadata)
        if test.get("threshold") is not None:
            ledger.note("a test's `threshold` was not converted: every assertion of a case must hold")
        if "_conversation" in as_text(self._prompt) or test["options"].get("storeOutputAs"):
            ledger.note("tests that build on each other became separate cases; join them with next_turns")
        is_transformed = get_first(test["options"], "transform", "postprocess")
        for assertion, obstacle in assertions:
            kind, value = str(assertion.get("type")), get_first(assertion, "value", "threshold")
            try:
                if obstacle:
                    raise InputError(obstacle)
                if is_transformed and kind not in ("cost", "latency"):
                    raise InputError("the test transforms the output first, which is code")
                keys, change = find_counterpart(self._fill_in(assertion, variables))
            except InputError as error:
                ledger.leave_out(task_id, kind, value, str(error))
            else:
                ledger.carry(task_id, kind, value, keys, change)

    def _fill_in(self, assertion: Test, variables: Mapping[str, Any]) -> Test:
        value = assertion.get("value")
        if is_script(value) or str(assertion.get("type")) in ("javascript", "python", "ruby"):
            return assertion
        return {**assertion, "value": self._render(self._load(value), variables)}

    def _flatten(self, assertions: Any, obstacle: str | None, depth: int) -> Iterator[tuple[Test, str | None]]:
        """Yield each single assertion, with the reason why it cannot stand alone, if there is one."""
        for entry in _wrap(assertions):
            if isinstance(entry, str) and entry.startswith(FILE) and not is_script(entry) and depth < _MOST_FILES_DEEP:
                yield from self._flatten(self._load(entry), obstacle, depth + 1)
            elif not isinstance(entry, dict) or "type" not in entry:
                yield {"type": "unknown", "value": entry}, "it is not an assertion with a type"
            elif entry["type"] == "assert-set":
                is_partial = entry.get("threshold") not in (None, 1)
                cause = "only some assertions of its assert-set need to pass" if is_partial else obstacle
                yield from self._flatten(entry.get("assert"), cause, depth)
            else:
                yield entry, obstacle


def _wrap(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _format_variable(value: Any) -> Any:
    """Write a value as promptfoo does, which is as JSON unless it is text."""
    return "" if value is None else as_text(value) if isinstance(value, dict | list | bool) else value
