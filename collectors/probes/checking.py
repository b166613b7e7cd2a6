"""Checks one endpoint: learns its usual readings, confirms a difference, and starts afresh after a change."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import log
from statistics import mode

from pydantic import BaseModel

from .discovery import add_puzzles, choose_plan
from .endpoint import Endpoint
from .reading import Plan, Reading, take_reading
from .signals import SERVED_MODEL, Signal, compare

FIRST_READINGS = 3  # taken at once, so that watching starts with the first scheduled check
FULL_BASELINE = 20  # the other readings come one a check, so that they include each of the provider's servers

# A change in only some of the requests shows in no single check. Evidence from stray replies adds up to this limit.
PROOF = log(1e6)
MOST_PROOF_A_CHECK = 5.0  # so that one short disturbance is never enough


class Doubt(BaseModel, frozen=True):
    """Signs of a change that is not yet confirmed."""

    last_unchanged_at: datetime
    first_seen_at: datetime
    proof: float = 0.0
    replies: int = 0
    strays: int = 0


class ProbeMemory(BaseModel, frozen=True):
    """All that is remembered between checks."""

    plan: Plan | None = None
    baseline: tuple[Reading, ...] = ()
    unchanged_at: datetime | None = None
    unconfirmed: Doubt | None = None
    partial: dict[str, Doubt] = {}  # by signal

    @property
    def watching(self) -> bool:
        """Whether there are enough readings to compare a new one with."""
        return len(self.baseline) >= FIRST_READINGS

    @property
    def settled(self) -> bool:
        """Whether the next check can wait for its scheduled time."""
        return self.watching and self.unconfirmed is None


@dataclass(frozen=True)
class EndpointChange:
    """A confirmed change of the model, which happened between the two times."""

    last_unchanged_at: datetime
    first_seen_at: datetime
    findings: tuple[str, ...]
    renamed: tuple[str, str] | None = None  # the served model's name before and after, if the name changed


def check_endpoint(watch: ProbeMemory, endpoint: Endpoint, now: datetime) -> tuple[ProbeMemory, EndpointChange | None]:
    """Make one check. A failed call raises ModelError, and so is never taken for a change."""
    plan = add_puzzles(watch.plan or choose_plan(endpoint), endpoint)
    reading, baseline = take_reading(plan, endpoint), watch.baseline
    if watch.plan and watch.plan.puzzles is None:  # the first release stored this memory
        baseline = tuple(_replace_echoes(old, reading, endpoint.model) for old in baseline)
    return advance(watch.model_copy(update={"plan": plan, "baseline": baseline}), reading, now)


def _replace_echoes(old: Reading, reading: Reading, requested: str) -> Reading:
    """Return an old reading with today's served name wherever it has the requested one, which may be only an echo."""
    return old | {
        prompt: answer.model_copy(update={"served_model": reading[prompt].served_model})
        for prompt, answer in old.items()
        if prompt in reading and answer.served_model and requested.endswith(answer.served_model)
    }


def advance(watch: ProbeMemory, reading: Reading, now: datetime) -> tuple[ProbeMemory, EndpointChange | None]:
    """Return the memory after one more reading, and the change that the reading confirms, if any.

    Two changed readings in a row confirm a change, and so does enough evidence from strays. The memory is then emptied.
    """
    assert watch.plan is not None
    if watch.unchanged_at is None or not watch.watching:
        return ProbeMemory(plan=watch.plan, baseline=(*watch.baseline, reading), unchanged_at=now), None
    signals = compare(watch.plan.method, watch.baseline, reading)
    fresh = Doubt(last_unchanged_at=watch.unchanged_at, first_seen_at=now)
    changed = [signal for signal in signals if signal.changed]
    if changed and watch.unconfirmed:
        named = any(signal.name == SERVED_MODEL for signal in changed)
        renamed = (_find_commonest_model(watch.baseline), _find_commonest_model([reading])) if named else None
        return ProbeMemory(), _make_change(watch.unconfirmed, [signal.words for signal in changed], renamed)
    partial = _add_strays(watch.partial, signals, fresh) if len(watch.baseline) >= FULL_BASELINE else {}
    for name, doubt in partial.items():
        if doubt.proof >= PROOF:
            finding = f"{doubt.strays} of {doubt.replies} replies are unlike any before in {name}"
            return ProbeMemory(), _make_change(doubt, [f"{finding}, so some of the requests go to another model"])
    if changed:
        return watch.model_copy(update={"unconfirmed": fresh, "partial": partial}), None
    if watch.plan.method == "logprobs" and not any(answer.logprobs for answer in reading.values()):
        return ProbeMemory(), None  # no longer offered: choose another method
    baseline = _extend_baseline(watch.baseline, reading)
    unchanged = {"baseline": baseline, "unchanged_at": now, "unconfirmed": None, "partial": partial}
    return watch.model_copy(update=unchanged), None


def _extend_baseline(baseline: tuple[Reading, ...], reading: Reading) -> tuple[Reading, ...]:
    """Add a reading to the baseline. A full one takes only answers that it lacks, as to puzzles that came later."""
    if len(baseline) < FULL_BASELINE:
        return (*baseline, reading)
    extended = [dict(old) for old in baseline]
    for prompt, answer in reading.items():
        if lacking := [old for old in extended if prompt not in old]:
            lacking[0][prompt] = answer
    return tuple(extended)


def _add_strays(partial: dict[str, Doubt], signals: list[Signal], fresh: Doubt) -> dict[str, Doubt]:
    """Add a reading's strays to each signal's evidence.

    The evidence is a CUSUM, which tests the usual share of strays against one that is five points higher.
    """
    doubts = {}
    for signal in signals:
        usual = min(0.9, 0.01 + 1.5 * signal.usual_stray_share)
        raised = usual + 0.05
        others = signal.replies - signal.strays
        gain = signal.strays * log(raised / usual) + others * log((1 - raised) / (1 - usual))
        doubt = partial.get(signal.name, fresh)
        proof = doubt.proof + min(MOST_PROOF_A_CHECK, gain)
        if proof > 0:
            counts = {"replies": doubt.replies + signal.replies, "strays": doubt.strays + signal.strays}
            doubts[signal.name] = doubt.model_copy(update={"proof": proof, **counts})
    return doubts


def _make_change(doubt: Doubt, findings: list[str], renamed: tuple[str, str] | None = None) -> EndpointChange:
    return EndpointChange(doubt.last_unchanged_at, doubt.first_seen_at, tuple(findings), renamed)


def _find_commonest_model(readings: Sequence[Reading]) -> str:
    return mode(answer.served_model for reading in readings for answer in reading.values() if answer.served_model)
