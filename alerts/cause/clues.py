"""The evidence for and against each suspect: the judge, the provider, an outage, the traffic and the tools."""

import re
from collections.abc import Iterator, Sequence
from math import sqrt

from coalmine.alerts.drift.anchor_watch import Drift
from coalmine.core.words import format_time

from .clue import LAG, Clue, Weight, describe_distance, is_close
from .mixes import describe_fingerprint_shift, describe_traffic_shift, has_risen
from .own_changes import find_own_change_clues
from .scene import Scene, SeenRound
from .timing import Timing, time_the_onset

# The odds, against the likeliest round, from which a change of model or judge counts as lying at the onset. They change
# rarely, so a loose fit is already telling.
FITS_IF_RARE = 0.001
FEWEST_FAILING = 0.01  # a smaller rise in crashes cannot account for a drop that was noticed
USUAL_ANCHORS = 50
TELLING_FLIPS = 3  # where fewer are to be expected, it is no surprise that no anchor flipped

_BUG = re.compile(r"\b(Attribute|Import|Index|Key|ModuleNotFound|Name|Reference|Syntax|Type|Value|ZeroDivision)Error\b")


def collect_clues(scene: Scene) -> tuple[list[Clue], Timing]:
    """Return the clues about every suspect, and the timing of the onset that they were weighed against."""
    timing = time_the_onset(scene)
    ours = list(find_own_change_clues(scene, timing))
    others = (
        _find_judge_clues(scene, timing, ours),
        _find_provider_clues(scene, timing),
        _find_outage_clues(scene, timing, ours),
        _find_traffic_clues(scene),
        _find_tool_clues(scene),
    )
    return [*ours, *(clue for clues in others for clue in clues)], timing


def _find_judge_clues(scene: Scene, timing: Timing, ours: Sequence[Clue]) -> Iterator[Clue]:
    if scene.judge_doubt:
        yield Clue("judge", Weight.HINT, f"the judge is uncalibrated ({scene.judge_doubt})")
    drift = scene.judge_drift
    rounds = timing.find_rounds_between(drift.last_unchanged_at, drift.first_seen_at) if drift else range(0)
    if drift and timing.measure_fit(rounds, LAG) >= FITS_IF_RARE:
        if not scene.only_judge_fell:
            yield Clue("judge", Weight.HINT, f"{drift.words}, but metrics that do not use the judge changed too")
        elif _has_enough_flips(drift, scene):
            yield Clue("judge", Weight.ANCHORS_FLIPPED, drift.words)
        else:
            yield Clue("judge", Weight.HINT, f"{drift.words}, which is too little to explain the drop")
    elif scene.only_judge_fell and _is_too_slight_for_anchors(scene):
        # The onset of so slight a fall is uncertain, and some commit nearly always lies near it. So this clue takes
        # the commit's weight, and the tie makes the cause unknown.
        weight = max([Weight.HINT, *(clue.weight for clue in ours)])
        yield Clue(
            "judge",
            weight,
            "only the judge's score fell, and by too little for the anchors to rule out a change of the judge",
        )
    elif (
        (scene.metric == "judge" or scene.only_judge_fell)
        and scene.anchors_held_at
        and scene.anchors_held_at >= scene.onset_at
    ):
        yield Clue("judge", Weight.CLEARS, f"the anchors kept their verdicts at {format_time(scene.anchors_held_at)}")
    elif scene.only_judge_fell:
        yield Clue("judge", Weight.HINT, "only the judge's score fell, and no anchors show that the judge is unchanged")


def _is_too_slight_for_anchors(scene: Scene) -> bool:
    """Say whether a judge that changed by this little might have flipped no anchor."""
    if scene.before is None or scene.after is None:
        return False
    return (scene.before - scene.after) * max(scene.passing_anchors, USUAL_ANCHORS) < TELLING_FLIPS


def _has_enough_flips(drift: Drift, scene: Scene) -> bool:
    """Say whether enough anchors flipped to fail to account for the drop.

    A slightly changed judge must not hide a broken agent.
    """
    flips = len(drift.now_fail)
    if scene.before is None or scene.after is None:
        return flips > 0
    # Anchors are a small sample, and a drop looks its largest at the moment that it fires.
    return flips > 0 and 2 * (flips + 2 * sqrt(flips) + 1) / drift.used_to_pass >= scene.before - scene.after


def _find_provider_clues(scene: Scene, timing: Timing) -> Iterator[Clue]:
    near = False
    for change in scene.model_changes:
        rounds = timing.find_rounds_between(change.last_unchanged_at, change.first_seen_at)
        weight, fit = _weigh_model_change(timing, rounds)
        if weight is None:
            continue
        near = True
        when = f"between {format_time(change.last_unchanged_at)} and {format_time(change.first_seen_at)}"
        beside = "which fits the onset" if timing.likeliest in rounds else describe_distance(timing, rounds)
        yield Clue("provider", weight, f"{change.words}, {when}, {beside}", rounds, fit, suspect=change.model or None)
    prints = [each.fingerprints for each in scene.rounds]
    if shift := describe_fingerprint_shift(prints[: timing.likeliest], prints[timing.likeliest :]):
        yield Clue("provider", Weight.HINT, shift)
    if near:
        return
    if scene.probed_unchanged_at and scene.probed_unchanged_at >= scene.onset_at:
        yield Clue(
            "provider", Weight.CLEARS, f"probes found the model unchanged at {format_time(scene.probed_unchanged_at)}"
        )
    else:
        name = "kept its name" if scene.served_model_known else "is unknown"
        yield Clue("unknown", Weight.HINT, f"the served model {name}, and no probe has ruled out a silent change")


def _find_outage_clues(scene: Scene, timing: Timing, ours: Sequence[Clue]) -> Iterator[Clue]:
    before, after = scene.rounds[: timing.likeliest], scene.rounds[timing.likeliest : len(timing.odds)]
    old, of_old = _count_failures(before)
    new, of_new = _count_failures(after)
    if not of_new:
        return
    fell_by_it = scene.metric in ("errors", "timeouts")
    if not (fell_by_it or has_risen(old, of_old, new, of_new) or new >= of_new / 2):
        yield Clue("outage", Weight.CLEARS, "errors and timeouts did not rise")
        return
    is_too_few = not fell_by_it and new / of_new - old / max(of_old, 1) < FEWEST_FAILING
    earlier = f", against {old:,} of {of_old:,} before" if of_old else ""
    words = f"{new:,} of {of_new:,} runs since the onset ended in an error or timed out{earlier}"
    bugs = sum(bool(_BUG.search(error)) for error in scene.errors)
    if is_too_few:
        yield Clue("outage", Weight.HINT, words)
    elif bugs > len(scene.errors) / 2 and any(clue.weight == Weight.COMMIT_AT_ONSET for clue in ours):
        yield Clue("commit", Weight.HINT, f"{words}, on errors in the agent's own code")
    else:
        yield Clue("outage", Weight.CALLS_FAILING, words)


def _count_failures(rounds: Sequence[SeenRound]) -> tuple[int, int]:
    """Return how many of these rounds' runs ended in an error or timed out, and how many runs they had."""
    return sum(each.failed for each in rounds), sum(each.runs for each in rounds)


def _find_traffic_clues(scene: Scene) -> Iterator[Clue]:
    if not scene.only_traffic_fell:
        if scene.source == "traffic":
            yield Clue("traffic", Weight.CLEARS, "the canaries, whose inputs are fixed, fell too")
        return
    held = scene.canaries is not None and scene.canaries.held
    if words := describe_traffic_shift(scene.requests_before, scene.requests_after):
        # Unless canaries show that the agent is well, a commit at the onset is just as likely a cause.
        yield Clue("traffic", Weight.MIX_SHIFTED if held else Weight.COMMIT_AT_ONSET, words)
    elif scene.requests_before and scene.requests_after:
        yield Clue(
            "traffic", Weight.CLEARS, "no segment or word of the requests became common enough to explain the drop"
        )
    if held and scene.canaries:
        words = f"the canaries, whose inputs are fixed, stayed normal for {scene.canaries.rounds} rounds"
        yield Clue("traffic", Weight.ONLY_TRAFFIC_FELL, words)


def _find_tool_clues(scene: Scene) -> Iterator[Clue]:
    for place, tool in enumerate(scene.failing_tools):
        yield Clue("tool", Weight.TOOL_FAILING, tool.words, fit=-place, suspect=tool.name)


def _weigh_model_change(timing: Timing, rounds: range) -> tuple[Weight | None, float]:
    """Return the weight of a change of model in these rounds, and how well it fits the onset.

    The weight is None if the change is too far from the onset to be mentioned.
    """
    if (fit := timing.measure_fit(rounds)) >= FITS_IF_RARE:
        return Weight.MODEL_AT_ONSET, fit
    if (fit := timing.measure_fit(rounds, LAG)) >= FITS_IF_RARE:
        return Weight.MODEL_NEARBY, fit
    return Weight.HINT if is_close(timing, rounds) else None, fit
