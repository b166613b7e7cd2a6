"""The likeliest cause of an incident, with the evidence for and against it."""

from collections.abc import Sequence
from dataclasses import replace

from coalmine.alerts.alert import Cause, Explanation

from .clue import LAG, Clue, Weight
from .clues import collect_clues
from .scene import Scene
from .timing import Timing

PLAUSIBLE = 0.02  # the odds of a round against the likeliest onset
SUSPECTS: dict[Cause, str] = {
    "commit": "our own change",
    "provider": "the provider's model",
    "judge": "the judge, not the agent",
    "outage": "an outage",
    "traffic": "the traffic, not the agent",
    "tool": "a tool",
}


def find_likeliest_cause(scene: Scene) -> Explanation:
    """Name the likeliest cause. A change of behaviour accuses nobody, but it shows that the agent itself changed."""
    explanation = _weigh_clues(scene)
    shifts = tuple(f"its behaviour changed too ({words})" for words in scene.behaviour_shifts)
    if explanation.cause == "unknown":
        return replace(explanation, candidates=(*explanation.candidates, *shifts))
    if explanation.cause == "judge":
        return replace(explanation, evidence_against=(*explanation.evidence_against, *shifts))
    return replace(explanation, evidence_for=(*explanation.evidence_for, *shifts))


def _weigh_clues(scene: Scene) -> Explanation:
    """Name the cause with the heaviest clue. It is unknown if no clue is more than a hint, or if two causes tie."""
    if not scene.rounds:
        return _explain_unknown("there are no runs to compare", [])
    clues, timing = collect_clues(scene)
    clues.sort(key=lambda clue: (clue.weight, clue.fit), reverse=True)
    best = clues[0]
    if best.weight <= Weight.HINT:
        return _explain_unknown(_say_why_none_is_blamed(clues, timing), clues)
    if tied := next((clue for clue in clues if _is_tied(best, clue, timing)), None):
        if best.suspect and tied.suspect:
            both = f"{tied.suspect} and {best.suspect}"
            return replace(
                _explain_unknown(f"{both} came at the same time, and either may be the cause", clues), suspect=both
            )
        return _explain_unknown("the evidence fits more than one", clues)
    # A clue supports the chosen cause if it accuses that cause or clears another.
    helps = [(clue.cause == best.cause) != (clue.weight == Weight.CLEARS) for clue in clues]
    pros = [clue for clue, helpful in zip(clues[1:], helps[1:], strict=True) if helpful and not _is_a_miss(clue)]
    cons = [clue for clue, helpful in zip(clues, helps, strict=True) if not helpful]
    headline = f"Likeliest cause: {SUSPECTS[best.cause]}: {best.words}."
    return Explanation(
        best.cause, headline, _list_words(pros), _list_words(cons), (), _find_compare_url(clues), best.suspect
    )


def _say_why_none_is_blamed(clues: Sequence[Clue], timing: Timing) -> str:
    if any(clue.cause == "commit" and timing.measure_fit(clue.rounds, LAG) >= PLAUSIBLE for clue in clues):
        return "one of your changes is near the onset, but that may be chance"
    return "nothing that Coalmine can see changed at the onset"


def _is_tied(best: Clue, other: Clue, timing: Timing) -> bool:
    """Say whether another clue makes a different cause as likely as the best clue's."""
    if other.cause == best.cause:
        return False
    if best.cause == "provider" and other.cause == "commit" and (other.weight > Weight.HINT or len(best.rounds) == 1):
        # A probe knows only between which checks the model changed. A commit in that span matters if the drop began
        # in its very round.
        shared = range(max(best.rounds.start, other.rounds.start), min(best.rounds.stop, other.rounds.stop))
        return bool(shared) and timing.measure_fit(shared) >= timing.measure_fit(best.rounds) / 2
    return other.weight == best.weight


def _is_a_miss(clue: Clue) -> bool:
    """Say whether a clue is about a change that is worth naming, but too far from the onset to be evidence."""
    return clue.weight == Weight.HINT and bool(clue.rounds)


def _explain_unknown(why: str, clues: Sequence[Clue]) -> Explanation:
    return Explanation(
        "unknown",
        f"Cause unknown: {why}.",
        evidence_against=_list_words([clue for clue in clues if clue.weight == Weight.CLEARS]),
        candidates=_list_words([clue for clue in clues if clue.weight != Weight.CLEARS]),
        compare_url=_find_compare_url(clues),
    )


def _list_words(clues: Sequence[Clue]) -> tuple[str, ...]:
    return tuple(clue.words for clue in clues)


def _find_compare_url(clues: Sequence[Clue]) -> str | None:
    return next((clue.url for clue in clues if clue.url and clue.weight > Weight.HINT), None)
