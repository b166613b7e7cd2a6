"""Replaces sensitive values with keyed pseudonyms. Equal values stay equal, and nothing leads back to them."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import Any

import regex

from coalmine.core.case import Case
from coalmine.core.grade import Grade
from coalmine.core.pseudonyms import PSEUDONYM, find_pseudonyms, make_pseudonym, write_json
from coalmine.core.run import AgentRun, ToolCall

from . import sensitive

PATTERN_SECONDS = 0.25  # for one of the user's patterns on one text, plus a second for each million characters

Rewrite = Callable[[str, str | None], str]  # from a text, and the kind that its field's name suggests

_SHORTEST = 6  # no built-in pattern matches less
_LONGEST_FIELD_NAME = 40
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|-?\d[\d.eE+-]*+|[\]}]')
# In a `repr` or in JSON that was cut off, the n of \n is no part of the address that follows it.
_UNTOUCHED = re.compile(rf"({PSEUDONYM.pattern}|\\[nrt]|\\u(?!0[0-4])[0-9a-fA-F]{{4}})")
_CUT_WORD = re.compile(r"(?:[\d(+][\d ().-]{0,30})?[\w.%+@-]{0,120}…")
_USER_KEY = re.compile(r"user[\s_-]?id", re.IGNORECASE)
_MARKED_BY_NAME = re.compile("<(?:phone|card|key)")  # the start of a pseudonym that a field's name may have led to
_JOIN_KEYS = ("trace_ids",)


class Redactor:
    """Hides the sensitive parts of values, runs and cases.

    Redacting twice changes nothing more. Make one for each batch, because it remembers the texts that it has seen.
    """

    def __init__(self, key: str, patterns: Iterable[str] = ()) -> None:
        self._key = blake2b(key.encode(errors="surrogatepass")).digest()
        self._patterns = [regex.compile(pattern) for pattern in patterns]
        self._patience = PATTERN_SECONDS
        self._seen: dict[str, str] = {}

    def redact_value(self, value: Any) -> Any:
        """Return a JSON value without its sensitive parts, also in keys and in strings that hold JSON."""
        return _rewrite_value(value, self._redact_text)

    def redact_run(self, run: AgentRun) -> AgentRun:
        """Return the run without its sensitive parts. Names, figures and its own id stay as they are."""
        run = self._redact_identity(run)
        words = _collect_words(run)
        as_json = write_json(words)
        if not (self._patterns or sensitive.may_hold_any(as_json) or _MARKED_BY_NAME.search(as_json)):
            return run
        clean = self.redact_value(words)
        # A value that was found by its field's name may also stand in the user's words, with which graders compare it.
        if known := set(filter(_MARKED_BY_NAME.match, find_pseudonyms(clean))):
            clean = _rewrite_value(clean, lambda text, _: self._hide_known_values(text, known))
        if clean == words:
            return run
        request, history, answer, error, segment, metadata, calls, reasons, said, retrieved = clean
        return run.replace(
            input=request,
            history=tuple(history),
            conversation=tuple({**turn, "content": text} for turn, text in zip(run.conversation, said, strict=True)),
            retrieved=tuple(retrieved),
            final_answer=answer,
            error=error,
            segment=segment,
            metadata=metadata | {key: run.metadata[key] for key in _JOIN_KEYS if key in run.metadata},
            tool_calls=tuple(
                ToolCall(call.name, args, result, error, call.latency_ms, after_turn=call.after_turn)
                for call, (args, result, error) in zip(run.tool_calls, calls, strict=True)
            ),
            # A reason shortens what it quotes, and half an address matches no pattern.
            grades={
                name: _reword(grade, _CUT_WORD.sub("…", reason) if "…" in reason else reason)
                for (name, grade), reason in zip(run.grades.items(), reasons, strict=True)
            },
        )

    def redact_case(self, case: Case) -> Case:
        """Return the case with the same pseudonyms, to grade a run that was redacted before it was graded."""
        return Case.from_dict(self.redact_value(case.to_dict()))

    def redact_user_id(self, user_id: str) -> str:
        """Return a user's pseudonym. An e-mail address or a phone number gets the one that it has in any text."""
        # Spans are redacted as text before they become a run, so the pseudonym is made from the redacted text.
        text = self._redact_text(user_id, None)
        if PSEUDONYM.fullmatch(text):
            return text
        contacts = [name for name in PSEUDONYM.findall(text) if name.startswith(("<email", "<phone"))]
        return contacts[0] if len(contacts) == 1 else self._hide("user", text)

    def list_disguises(self, text: str) -> list[str]:
        """Return the pseudonyms that a text is stored under if it is a user's id, or a phone number in any layout."""
        phone = sensitive.hide_field("phone", text, self._hide)
        return [self.redact_user_id(text), *([phone] if phone else [])]

    def _redact_identity(self, run: AgentRun) -> AgentRun:
        """Replace the user's id, also where the metadata or a grader repeats it, and clean the session's id."""
        in_metadata = {key: str(it) for key, it in run.metadata.items() if _is_user_id(key, it)}
        if not (run.user_id or run.session_id or in_metadata):
            return run
        hidden = {name: self.redact_user_id(name) for name in (run.user_id, *in_metadata.values()) if name}
        return run.replace(
            user_id=run.user_id and hidden[run.user_id],
            session_id=run.session_id and self._redact_text(run.session_id, None),
            metadata={**run.metadata, **{key: hidden[name] for key, name in in_metadata.items()}},
            grades={name: _hide_users(grade, hidden) for name, grade in run.grades.items()},
        )

    def _redact_text(self, text: str, field: str | None) -> str:
        if field and (hidden := sensitive.hide_field(field, text, self._hide)):
            return hidden
        if len(text) < _SHORTEST and not self._patterns:
            return text
        if (clean := self._seen.get(text)) is None:
            clean = self._seen[text] = self._redact_new_text(text)
        return clean

    def _redact_new_text(self, text: str) -> str:
        if not (self._patterns or sensitive.may_hold_any(text)):
            return text
        if _is_json(text):
            return _rewrite_json(text, self._redact_text)
        text = sensitive.hide_private_keys(text, self._hide)
        text = _rewrite_between_pseudonyms(text, lambda part: sensitive.hide_in(part, self._hide))
        for pattern in self._patterns:
            text = self._apply_users_pattern(pattern, text)
        return text

    def _apply_users_pattern(self, pattern: regex.Pattern[str], text: str) -> str:
        """Hide what one of the user's patterns matches, or the whole text if the pattern takes too long."""

        def hide(found: regex.Match[str]) -> str:
            return found[0] and self._hide("redacted", found[0])

        def search(part: str) -> str:
            # Keep the interpreter's lock: getting it back from another thread takes longer than the search.
            return pattern.sub(hide, part, concurrent=False, timeout=self._patience + len(part) / 1e6)

        try:
            return _rewrite_between_pseudonyms(text, search)
        except TimeoutError:
            self._patience = PATTERN_SECONDS / 25  # the rest of the batch is probably like this text
            return self._hide("withheld", text)

    def _hide_known_values(self, text: str, known: set[str]) -> str:
        """Hide the values whose pseudonyms are `known`, also where nothing marks them as sensitive."""

        def hide_if_known(kind: str, value: str) -> str | None:
            return hidden if (hidden := self._hide(kind, value)) in known else None

        if len(text) < _SHORTEST:
            return text
        if _is_json(text):
            return _rewrite_json(text, lambda part, _: self._hide_known_values(part, known))
        return _rewrite_between_pseudonyms(text, lambda part: sensitive.hide_unmarked(part, hide_if_known))

    def _hide(self, kind: str, value: str) -> str:
        return make_pseudonym(kind, blake2b(value.encode(errors="surrogatepass"), key=self._key).digest())


def _is_user_id(key: object, value: Any) -> bool:
    return bool(value) and value is not True and _USER_KEY.fullmatch(str(key)) is not None


def _reword(grade: Grade, reason: str) -> Grade:
    return grade if reason == grade.reason else replace(grade, reason=reason)


def _hide_users(grade: Grade, pseudonyms: Mapping[str, str]) -> Grade:
    """Return the grade with a pseudonym for each user whom its reason names. A short number may be anything else."""
    for user, pseudonym in pseudonyms.items():
        if user in grade.reason and len(user) >= (_SHORTEST if user.isdigit() else 3):
            hide = partial(re.compile(rf"(?<![\w@.-]){re.escape(user)}(?![\w@-])").sub, pseudonym)
            grade = replace(grade, reason=_rewrite_between_pseudonyms(grade.reason, hide))
    return grade


def _collect_words(run: AgentRun) -> list[Any]:
    """Return the parts of a run that may hold sensitive text."""
    metadata = {key: value for key, value in run.metadata.items() if key not in _JOIN_KEYS}
    calls = [[call.args, call.result, call.error] for call in run.tool_calls]
    reasons = [grade.reason for grade in run.grades.values()]
    said = [turn["content"] for turn in run.conversation]
    words = [run.input, list(run.history), run.final_answer, run.error, run.segment, metadata, calls, reasons]
    return [*words, said, list(run.retrieved)]


def _rewrite_value(value: Any, rewrite: Rewrite, field: str | None = None) -> Any:
    if isinstance(value, str):
        return rewrite(value, field)
    if isinstance(value, (list, tuple)):
        return [_rewrite_value(item, rewrite, field) for item in value]
    if type(value) is int:
        digits = str(value)
        clean = rewrite(digits, field)
        return value if clean == digits else clean
    if isinstance(value, (dict, Mapping)):
        return {
            rewrite(str(key), None): _rewrite_value(item, rewrite, _classify_key(key)) for key, item in value.items()
        }
    return value


def _rewrite_json(text: str, rewrite: Rewrite) -> str:
    """Rewrite JSON text token by token, so that its layout and the spelling of its numbers stay as they are."""
    field: str | None = None

    def rewrite_token(found: re.Match[str]) -> str:
        nonlocal field
        literal, colon = found.groups("")
        if not literal and not found[0].isdigit():
            field = None
            return found[0]
        if not literal:
            before = found[0]
        elif "\\" in literal:
            before = json.loads(literal)
        else:
            before = literal[1:-1]
        after = rewrite(before, None if colon else field)
        if colon:
            field = _classify_key(before)
        return found[0] if after == before else json.dumps(after, ensure_ascii="\\u" in literal) + colon

    return _JSON_TOKEN.sub(rewrite_token, text)


def _classify_key(key: object) -> str | None:
    return sensitive.classify_field(str(key)[-_LONGEST_FIELD_NAME:])


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _rewrite_between_pseudonyms(text: str, rewrite: Callable[[str], str]) -> str:
    if "<" not in text and "\\" not in text:
        return rewrite(text)
    return "".join(part if at % 2 else rewrite(part) for at, part in enumerate(_UNTOUCHED.split(text)))
