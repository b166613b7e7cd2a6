"""Following the edits to an agent's cases and graders, so that no edit pages."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from .round_values import RoundValues

REMOVED_AFTER, FORGOTTEN_AFTER = 8, 2000  # rounds without a key
MOST_ABSENT = 2000  # keys; past this many they are forgotten early


class Edited(NamedTuple):
    """What a round shows to have changed."""

    keys: set[str]  # new or edited
    graders: set[str]  # added, edited or removed
    removed: set[str]  # the keys that have just been absent long enough to count as removed
    forgotten: set[str]  # and those that have been absent so long that nothing of them is kept


@dataclass
class Edits:
    """The keys and graders of one stream, as they were last seen."""

    hashes: dict[str, str] = field(default_factory=dict)
    graders: dict[str, str] = field(default_factory=dict)
    configured: dict[str, str] | None = None  # as in `RoundValues`
    absent: dict[str, int] = field(default_factory=dict)  # for every known key, the rounds since it was seen
    unproven: list[str] = field(default_factory=list)  # new or edited, and not yet run without crashing

    def note(self, round: RoundValues) -> Edited:
        """Take a round, and return what has changed."""
        present = set(round.keys)
        fresh = present.difference(self.absent)
        if not round.hashes.items() <= self.hashes.items():
            fresh |= {key for key, hashed in round.hashes.items() if self.hashes.get(key) != hashed}
            self.hashes.update(round.hashes)

        forgotten_after = FORGOTTEN_AFTER if len(self.absent) < len(present) + MOST_ABSENT else REMOVED_AFTER
        missing = self.absent.keys() - present.union(round.suite) if round.own_keys and not round.rerun else set()
        for key in missing:
            self.absent[key] += 1
        self.absent.update(dict.fromkeys(sorted(present), 0))
        removed = {key for key in missing if self.absent[key] == REMOVED_AFTER}
        forgotten = {key for key in missing if self.absent[key] >= forgotten_after}
        for key in forgotten:
            self.hashes.pop(key, None)
            del self.absent[key]
        if fresh or forgotten:
            self.unproven = sorted(fresh.union(self.unproven) - forgotten)
        return Edited(fresh, self._find_changed_graders(round), removed, forgotten)

    def prove(self, keys: Collection[str]) -> None:
        """Note that these keys have run without crashing."""
        self.unproven = sorted(set(self.unproven).difference(keys))

    def _find_changed_graders(self, round: RoundValues) -> set[str]:
        """Note the graders' versions, and return those that were added, edited or removed.

        The config says which graders there are. A grader's first grade says nothing, since it may have been silent for
        as long as all was well. Grades tell only of changes that the config cannot show, such as in imported history.
        """
        changed = set()
        if round.configured is not None:
            if self.configured is not None:
                changed = {name for name, _ in round.configured.items() ^ self.configured.items()}
            self.configured = dict(round.configured)
        for name in changed:
            self.graders.pop(name, None)
        changed |= {name for name, version in round.graders.items() if self.graders.get(name, version) != version}
        self.graders.update(round.graders)
        return changed
