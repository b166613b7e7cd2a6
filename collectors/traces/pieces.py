"""A step in the form in which it waits on disk for the rest of its trace."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from coalmine.collectors.files.json_values import cap_name, clean_part, clean_text
from coalmine.collectors.files.limits import weigh
from coalmine.collectors.scores import Evaluation

from .payloads import read_payload, write_payload
from .step import Step

Redact = Callable[[Any], Any]  # from a JSON value to the same without secrets
HideUser = Callable[[str], str]  # from a user's id to its pseudonym

_MOST_ANSWERED_LINKS = 8


class Piece(NamedTuple):
    """A stored step, with what the store needs to know without reading its payload."""

    trace_id: str
    id: str  # the same if it is sent again
    service: str | None
    is_root: bool  # its trace is over
    is_lone: bool  # a call that is a trace of its own: the run may go on in traces that share a link
    end: int  # Unix nanoseconds, by the sender's clock; 0 is unknown
    links: tuple[str, ...]
    payload: bytes
    environment: str | None = None

    @property
    def weight(self) -> int:
        """What the payload counts towards its trace's limit of size."""
        return weigh(self.payload)


@dataclass
class Export:
    """The pieces that one request held, and what in it was rejected."""

    pieces: list[Piece] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)  # the cause, for each record that could not be read
    scores: list[Evaluation] = field(default_factory=list)


def make_cleaner(redact: Redact | None) -> Redact:
    """Return a function that redacts the values of one batch and makes them fit to store.

    It remembers its results, because every prompt repeats the conversation so far.
    """
    done: dict[str | bytes, Any] = {}

    def clean_new(value: Any) -> Any:
        value = clean_part(value)
        return redact(value) if redact and value else value

    def clean_content(value: Any) -> Any:
        if type(value) is str:
            return done[value] if value in done else done.setdefault(value, clean_new(value))
        try:
            key = orjson.dumps(value)
        except TypeError:
            return clean_new(value)
        return done[key] if key in done else done.setdefault(_shrink(key), clean_new(value))

    return clean_content


def clean_about(about: dict[str, Any], clean_content: Redact, hide_user: HideUser | None) -> dict[str, Any]:
    """Return what a step says of its run, without its user's id and the secrets among the application's values."""
    keys = ["metadata", "session_id", "conversation_id"]
    cleaned = {key: clean_content(about[key]) for key in keys if key in about}
    if hide_user and "user_id" in about:
        cleaned["user_id"] = hide_user(about["user_id"])
    return about | cleaned if cleaned else about


def pack(step: Step, piece_id: str, clean_content: Redact = clean_part) -> Piece:
    """Return the piece that stores a step, with the ids that may link it to other traces."""
    links = [*step.asked_ids, *step.answered_ids[-_MOST_ANSWERED_LINKS:], step.response_id]
    return Piece(
        step.trace_id,
        piece_id,
        step.about.get("service"),
        step.is_root,
        step.is_lone,
        step.end,
        tuple({cap_name(clean_text(link)): None for link in links if link}),
        _shrink(write_payload(step, clean_content)),
        step.about.get("environment"),
    )


def unpack(trace_id: str, payload: bytes) -> Step:
    """Return the step that a stored piece holds."""
    return read_payload(trace_id, payload)


def _shrink(data: bytes) -> bytes:
    """Return a copy that takes only its own length. What orjson returns keeps its whole buffer, of 4 KiB or more."""
    return bytes(memoryview(data))
