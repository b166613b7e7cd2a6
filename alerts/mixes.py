"""Changes in what a stream is made of: the kinds of request in traffic, and a provider's fingerprints."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import fmean
from typing import NamedTuple

SURE = 4.5  # standard errors; thousands of words are tried, so the usual 2 would find one every time
FEWEST_RUNS = 20
_WORD = re.compile(r"[^\W\d_]{3,30}")
_WORDS_READ = 2000  # characters of a request


class Request(NamedTuple):
    segment: str | None
    text: str
    badness: float


def traffic_shift(before: Sequence[Request], after: Sequence[Request]) -> str | None:
    """Words for a kind of request that became commoner and accounts for much of the drop, if there is one.

    Only the requests are read: what the agent did with them would also move with a bad commit.
    """
    if not before or not after:
        return None
    earlier = Counter(kind for request in before for kind in _kinds(request))
    later: dict[str, list[float]] = {}
    for request in after:
        for kind in _kinds(request):
            later.setdefault(kind, []).append(request.badness)
    usual = fmean(request.badness for request in before)
    drop = fmean(request.badness for request in after) - usual
    shifts = []
    for kind, results in later.items():
        old, new = earlier[kind] / len(before), len(results) / len(after)
        explained = (new - old) * (fmean(results) - usual)
        if explained >= drop / 2 > 0 and rose(earlier[kind], len(before), len(results), len(after)):
            shifts.append((kind.startswith("in segment"), explained, len(kind), kind, old, new))
    if not shifts:
        return None
    *_, kind, old, new = max(shifts)
    return f"requests {kind} went from {old:.0%} (n = {len(before)}) to {new:.0%} (n = {len(after)}) of traffic"


def rose(old: float, of_old: float, new: float, of_new: float) -> bool:
    """Whether the second share is surely higher than the first."""
    if not of_old or not of_new:
        return False
    pooled = (old + new) / (of_old + of_new)
    return new / of_new - old / of_old > SURE * sqrt(pooled * (1 - pooled) * (1 / of_old + 1 / of_new))


def fingerprint_shift(before: Sequence[Mapping[str, int]], after: Sequence[Mapping[str, int]]) -> str | None:
    """Words for a lasting change in the fingerprints of these rounds, if they were steady until then."""
    older, old, new, newer = map(_pooled, (*_halves(before), *_halves(after)))
    if min(part.total() for part in (old, older, new, newer)) < FEWEST_RUNS:
        return None
    moved = min(variation(new, old + older), variation(newer, old + older))
    if moved < 0.5 + variation(old, older):
        return None
    return f"the mix of system fingerprints moved by {moved:.0%} and has stayed so"


def variation(sample: Counter[str], known: Counter[str]) -> float:
    """The total variation distance: the share of one sample that would have to change to look like the other."""
    size, known_size = sample.total(), known.total()
    return sum(max(0.0, count / size - known[name] / known_size) for name, count in sample.items())


def _kinds(request: Request) -> set[str]:
    kinds = {f'that mention "{word}"' for word in _WORD.findall(request.text[:_WORDS_READ].casefold())}
    return kinds | {f"in segment {request.segment}"} if request.segment else kinds


def _halves(rounds: Sequence[Mapping[str, int]]) -> tuple[Sequence[Mapping[str, int]], Sequence[Mapping[str, int]]]:
    return rounds[: len(rounds) // 2], rounds[len(rounds) // 2 :]


def _pooled(rounds: Sequence[Mapping[str, int]]) -> Counter[str]:
    return sum(map(Counter, rounds), Counter[str]())
