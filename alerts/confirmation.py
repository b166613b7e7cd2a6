"""What `confirm` has shown about an incident, and how that changes its explanation."""

from dataclasses import dataclass, replace
from typing import Literal

from .alert import Explanation


@dataclass(frozen=True)
class CommitRuns:
    """The runs of the broken cases on one commit."""

    commit: str
    passed: int
    runs: int


@dataclass(frozen=True)
class Confirmation:
    """The result of trying an incident's cases on earlier commits."""

    result: Literal["commit", "not_commit", "unsure"]
    reason: str
    commit: str | None = None  # the first bad one
    title: str | None = None  # the first line of its message
    compare_url: str | None = None
    cases: tuple[str, ...] = ()
    trials: tuple[CommitRuns, ...] = ()  # the oldest commit first
    spent_usd: float | None = 0.0  # None if no run had a known price

    @property
    def headline(self) -> str:
        """The result in one sentence."""
        if self.result == "commit":
            return f"Confirmed: commit {self.commit} ({self.title}) is the cause; {self.reason}."
        start = "Our code is cleared" if self.result == "not_commit" else "The cause could not be confirmed"
        return f"{start}: {self.reason}."

    def amend(self, guess: Explanation) -> Explanation:
        """Return the explanation that holds after the experiment, given the one from the other evidence."""
        if self.result == "commit":
            return Explanation(
                "commit", self.headline, compare_url=self.compare_url, suspect=self.commit, confirmed=True
            )
        if self.result == "not_commit" and guess.cause in ("commit", "unknown"):
            return Explanation("unknown", self.headline)
        return replace(guess, headline=f"{guess.headline} {self.headline}")
