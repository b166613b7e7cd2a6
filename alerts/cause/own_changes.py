"""The evidence about our own changes: commits, releases and the requested model.

Teams deploy many times a day, so one is always near. It is blamed only if it fits the onset better than chance would.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import sqrt
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from coalmine.core.metrics import find_metric
from coalmine.core.words import format_time

from .clue import LAG, Clue, Weight, describe_distance, is_close
from .scene import AgentVersion, Scene
from .timing import Timing

# Beforehand, a drop is as likely to come from one of our changes as from something unseen. Where changes come oftener
# than once in so many rounds, each is still taken to be that risky, until together they are so many times as likely.
RISKY_EVERY, MOST_PRIOR_ODDS = 24, 3.0
LAGGING = 0.06  # the chance that a change takes one round more to show
BLAMED_FROM = 0.7  # a change has to be over twice as likely as all other changes and unseen causes together
EITHER_FROM = 0.8  # the same for two changes together, where the onset cannot tell them apart
WORSE_BY = 3.5  # standard errors, for a version against those that were live beside it

T = TypeVar("T")


class OwnChange(NamedTuple):
    """One of our own changes."""

    rounds: range  # from its first run until it had most of the runs
    words: str
    name: str
    url: str | None = None


def find_own_change_clues(scene: Scene, timing: Timing) -> Iterator[Clue]:
    """Yield a clue for a version that does worse than others, or else for each change of ours near the onset."""
    if worse := _find_worse_version(scene, timing):
        yield worse
        return
    clues = sorted(_weigh_arrivals(scene, timing), key=lambda clue: clue.fit, reverse=True)
    if len(clues) > 1 and clues[0].fit < BLAMED_FROM and clues[0].fit + clues[1].fit >= EITHER_FROM:
        yield _join(*clues[:2])
        clues = clues[2:]
    elif clues and clues[0].fit >= BLAMED_FROM:
        yield clues.pop(0)
    elif not any(is_close(timing, clue.rounds) for clue in clues) and _has_versions(scene):
        yield Clue("commit", Weight.CLEARS, "no new commit or release ran near the onset")
    yield from (replace(clue, weight=Weight.HINT) for clue in clues if is_close(timing, clue.rounds))


def _weigh_arrivals(scene: Scene, timing: Timing) -> Iterator[Clue]:
    """Yield the clue that would blame each change of ours. Its fit is the chance that this change began the drop."""
    arrivals = _list_arrivals(scene)
    spacing = sum(timing.spans) / max(sum(each.rounds.start < len(timing.odds) for each in arrivals), 1)
    prior = max(spacing, min(RISKY_EVERY, MOST_PRIOR_ODDS * spacing))
    at_once = [prior * timing.measure_chance(each.rounds) for each in arrivals]
    lagging = [
        prior * LAGGING * LAG * timing.measure_chance(range(it.rounds.stop, it.rounds.stop + LAG)) for it in arrivals
    ]
    total = 1 + sum(at_once) + sum(lagging)
    for arrival, own, late in zip(arrivals, at_once, lagging, strict=True):
        weight = Weight.COMMIT_AT_ONSET if own >= late else Weight.COMMIT_NEARBY
        when = format_time(scene.rounds[arrival.rounds.start].first_at)
        words = f"{arrival.words} first ran at {when}, {describe_distance(timing, arrival.rounds)}"
        yield Clue("commit", weight, words, arrival.rounds, (own + late) / total, arrival.url, arrival.name)


def _join(one: Clue, other: Clue) -> Clue:
    """Return the clue that it was one of two changes. It has no suspect, since neither is sure enough to revert."""
    rounds = range(min(one.rounds.start, other.rounds.start), max(one.rounds.stop, other.rounds.stop))
    words = f"one of two fits the onset: {one.words}; {other.words}"
    return Clue("commit", max(one.weight, other.weight), words, rounds, one.fit + other.fit)


def _has_versions(scene: Scene) -> bool:
    return any(any(version) for each in scene.rounds for version in each.versions)


def _list_arrivals(scene: Scene) -> list[OwnChange]:
    """Return our changes. Those that first ran in the same round are one, since nothing can tell them apart."""
    by_round = defaultdict(list)
    for old, new, rounds in _find_arrivals([each.versions for each in scene.rounds]):
        url = make_compare_url(scene.repository, old.commit, new.commit)
        name = " ".join(now for was, now in zip(old, new, strict=True) if now and now != was)
        by_round[rounds.start].append(OwnChange(rounds, _describe_version(old, new), name, url))
    for was, now, rounds in _find_arrivals([each.requested_models for each in scene.rounds]):
        by_round[rounds.start].append(OwnChange(rounds, f"the agent's own switch from {was} to {now}", now))
    return [
        each[0]._replace(words=" and ".join(it.words for it in each), name=" and ".join(it.name for it in each))
        for each in by_round.values()
    ]


def _find_worse_version(scene: Scene, timing: Timing) -> Clue | None:
    """Return a clue if one version has done surely worse, since the onset, than the others in the same rounds."""
    metric = find_metric(scene.metric)
    if metric.is_graded_finely:
        return None
    shared = [each.version_results for each in scene.rounds[timing.likeliest :] if len(each.version_results) > 1]
    clues = []
    for version in sorted({version for each in shared for version in each if any(version)}, key=str):
        own_count = own_sum = all_count = all_sum = excess = variance = 0.0
        for results in (each for each in shared if version in each):
            (count, total), (whole_count, whole_total) = results[version], map(sum, zip(*results.values(), strict=True))
            mean = whole_total / max(whole_count, 1)
            excess += total - count * mean
            variance += count * (whole_count - count) * mean * (1 - mean) / max(whole_count - 1, 1)
            own_count, own_sum = own_count + count, own_sum + total
            all_count, all_sum = all_count + whole_count, all_sum + whole_total
        if variance and (score := (excess if scene.has_risen else -excess) / sqrt(variance)) >= WORSE_BY:
            own, others = (
                metric.format(own_sum / own_count),
                metric.format((all_sum - own_sum) / (all_count - own_count)),
            )
            words = (
                f"the {metric.label} is {own} on {_describe_version(AgentVersion(None, None), version)} "
                f"(n = {own_count:,.0f}), and {others} on the versions beside it (n = {all_count - own_count:,.0f})"
            )
            name = " ".join(filter(None, version))
            clues.append(Clue("commit", Weight.COMMIT_AT_ONSET, words, fit=score, suspect=name))
    return max(clues, key=lambda clue: clue.fit, default=None)


def _find_arrivals(rounds: Sequence[Counter[T]]) -> Iterator[tuple[T, T, range]]:
    """Yield each value that displaced another, as the old one, the new one, and the rounds of the change.

    Those rounds go from the new value's first run until it had most of the runs.
    """
    leader: T | None = None
    rising: dict[T, int] = {}
    for place, counts in enumerate(rounds):
        if not counts:
            continue
        top = max(counts, key=lambda value: (counts[value], value == leader))
        if leader is not None:
            rising = {
                value: rising.get(value, place) for value in counts if value in rising or _is_new(value, rounds, place)
            }
            if top != leader and top in rising:
                yield leader, top, range(rising.pop(top), place + 1)
        leader = top
    for value, first in rising.items():  # rolled out to a minority so far
        if leader is not None and not any(value in counts for counts in rounds[:first]):
            yield leader, value, range(first, len(rounds))


def _is_new(value: T, rounds: Sequence[Counter[T]], place: int) -> bool:
    """Say whether the value is missing from the last round before `place` that has any values."""
    return value not in next(counts for counts in reversed(rounds[:place]) if counts)


def _describe_version(old: AgentVersion, new: AgentVersion) -> str:
    names = [
        f"{kind} {now}" for kind, was, now in zip(AgentVersion._fields, old, new, strict=True) if now and now != was
    ]
    return " with ".join(names) or "a version without a name"


def make_compare_url(repository: str | None, old: str | None, new: str | None) -> str | None:
    """Return the address of the page that shows the changes between two commits, if all three are known."""
    if not (repository and old and new) or old == new:
        return None
    base = repository.rstrip("/").removesuffix(".git")
    old, new = quote(old, safe=""), quote(new, safe="")
    if "://bitbucket.org/" in base:
        return f"{base}/branches/compare/{new}%0D{old}"
    return f"{base}/compare/{old}...{new}"  # GitHub and Gitea; GitLab redirects it
