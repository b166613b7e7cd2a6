"""Finding runs. One search examines a bounded number of them, so it takes the same time however many there are."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

from sqlalchemy import ColumnElement, Select, Text, and_, cast, select, true, tuple_

from coalmine.core.run import AgentRun, Source
from coalmine.store.database import Tx
from coalmine.store.sums.trends import Scope
from coalmine.store.tables.runs import run_contents, runs

from . import runs as stored_runs
from .text_match import TextMatch

c = runs.c
MOST_RUNS = 20_000
MOST_CHARACTERS = 10_000_000
SHORTEST_ID = 6  # a shorter start of an id would too often be a word

OUTCOMES: dict[str, tuple[bool | None, ColumnElement[bool]]] = {  # with the `passed` that it implies, which is indexed
    "failed": (False, true()),
    "passed": (True, true()),
    "error": (False, c.status == "error"),
    "timeout": (False, c.status == "timeout"),
    "not graded": (None, c.passed.is_(None)),
    "judge failed": (None, c.judge == "fail"),
    "judge ungraded": (None, c.judge == "ungraded"),
    "to label": (None, and_(c.judge.in_(["pass", "fail"]), c.label.is_(None))),
    "labelled": (None, c.label.is_not(None)),
}


@dataclass(frozen=True)
class Wanted:
    """What a run must match. A field that is not set matches every run."""

    outcome: str | None = None  # one of OUTCOMES
    case_key: str | None = None  # the task id; for traffic, the segment
    version: str | None = None
    model_version: str | None = None
    text: str = ""  # words of the run, as `TextMatch` reads them; its user's id; or the start of its own id
    disguises: tuple[str, ...] = ()  # pseudonyms that count as the text
    task_id: str | None = None
    session_id: str | None = None
    user_ids: tuple[str, ...] = ()  # any of these
    kinds: tuple[int, ...] = ()  # any of these kinds of failure
    environment: str | None = None
    ids: tuple[str, ...] = ()  # any of these


class Place(NamedTuple):
    """A run's position in the order of time."""

    started_at: datetime
    pk: int

    def to_cursor(self) -> str:
        """Write the place as text that needs no escaping in a URL."""
        return f"{self.started_at.astimezone(UTC):%Y%m%dT%H%M%S.%fZ}~{self.pk}"

    @classmethod
    def from_cursor(cls, cursor: str) -> "Place | None":
        """Read what `to_cursor` wrote. Return None for any other text."""
        with suppress(ValueError, OverflowError):
            at, _, key = cursor.partition("~")
            moment = datetime.fromisoformat(at)
            if moment.tzinfo and 1970 < moment.year < 9999 and 0 <= int(key) < 2**63:
                return cls(moment, int(key))
        return None


class Found(NamedTuple):
    """The result of one search."""

    runs: list[AgentRun]
    stopped_at: Place | None  # where to go on from; None once every run has been examined


class _Lane(NamedTuple):
    """Runs that one index gives in the order of time."""

    scope: Scope
    column: str | None = None  # with a value, it narrows the scope
    value: object = None


def find(tx: Tx, scope: Scope, wanted: Wanted, limit: int, before: Place | None = None) -> Found:
    """Return the newest matching runs, and the place from which to search on."""
    return find_across(tx, [scope], wanted, limit, before)


def find_across(tx: Tx, scopes: Sequence[Scope], wanted: Wanted, limit: int, before: Place | None = None) -> Found:
    """Return the newest matching runs of several agents or sources, and the place from which to search on."""
    lanes = [lane for scope in scopes for lane in _list_lanes(scope, wanted)]
    searched = [_search_lane(tx, lane, wanted, limit, before, share=1 / len(lanes)) for lane in lanes]
    # A lane that stopped early may hold matches beyond that place, so no older run can be given yet.
    stopped_at = max((stop for _, stop in searched if stop), default=None)
    places = sorted((place for found, _ in searched for place in found), reverse=True)
    places = [place for place in places if stopped_at is None or place >= stopped_at]
    if len(places) > limit:
        places, stopped_at = places[:limit], places[limit - 1]
    query = stored_runs.select_runs().where(c.pk.in_([place.pk for place in places]))
    return Found(stored_runs.fetch(tx, query.order_by(c.started_at.desc(), c.pk.desc())), stopped_at)


def list_session(tx: Tx, agent: str, session_id: str, limit: int) -> list[AgentRun]:
    """Return the last `limit` runs of a session, oldest first."""
    scopes = [Scope(agent, source) for source in get_args(Source)]
    return find_across(tx, scopes, Wanted(session_id=session_id), limit).runs[::-1]


def list_around(
    tx: Tx, scope: Scope, moment: datetime, limit: int, task_id: str | None = None
) -> tuple[list[AgentRun], list[AgentRun]]:
    """Return the runs before a moment and those from then on, the nearest first and without their contents."""
    query = stored_runs.select_runs(contents=False).where(c.agent == scope.agent).limit(limit)
    if task_id is None:
        query = query.where(c.source == scope.source)
    else:  # adding "" to the source makes the database use the index on cases, and not one on the source
        query = query.where(c.task_id == task_id, c.source + "" == scope.source)
    earlier = query.where(c.started_at < moment, c.started_at >= scope.since).order_by(c.started_at.desc())
    later = query.where(c.started_at >= moment, c.started_at < scope.until).order_by(c.started_at)
    return stored_runs.fetch(tx, earlier), stored_runs.fetch(tx, later)


def find_place(tx: Tx, agent: str, run_id: str) -> Place | None:
    """Return a run's position in the order of time, or None if it is not stored."""
    row = tx.execute(select(c.started_at, c.pk).where(c.agent == agent, c.id == run_id)).first()
    return Place(*row) if row else None


def complete_id(tx: Tx, agent: str, start: str) -> str | None:
    """Return the id of the agent's one run whose id begins so, or None if there is none or there are several."""
    following = tx.scalars(select(c.id).where(c.agent == agent, c.id >= start).order_by(c.id).limit(2))
    fitting: list[str] = [id for id in following if id.startswith(start)]
    return fitting[0] if len(fitting) == 1 and len(start) >= SHORTEST_ID else None


def _list_lanes(scope: Scope, wanted: Wanted) -> list[_Lane]:
    """Return the lanes of the index that narrows the search most."""
    task_id = wanted.task_id or (wanted.case_key if scope.source != "traffic" else None)
    passed = OUTCOMES[wanted.outcome][0] if wanted.outcome else None
    choices: dict[str, Sequence[object]] = {
        "session_id": [wanted.session_id],
        "user_id": wanted.user_ids,
        "failure_kind": wanted.kinds,
        "task_id": [task_id],
        "passed": [passed],
    }
    for column, values in choices.items():
        if lanes := [_Lane(scope, column, value) for value in dict.fromkeys(values) if value is not None]:
            return lanes
    return [_Lane(scope)]


def _search_lane(
    tx: Tx, lane: _Lane, wanted: Wanted, limit: int, before: Place | None, share: float
) -> tuple[list[Place], Place | None]:
    """Return the places of a lane's newest matches, and where the search stopped. It does this share of the work."""
    texts = {wanted.text, *wanted.disguises}
    match = TextMatch(wanted.text, wanted.disguises)

    def has_text(words: str | None, user_id: str | None, id: str) -> bool:
        is_named = len(wanted.text) >= SHORTEST_ID and id.startswith(wanted.text)
        return is_named or user_id in texts or (words is not None and match.matches(words))

    most_runs = max(limit + 1, int(MOST_RUNS * share))
    keys: list[int] = []
    last: list[int] = []
    characters = 0
    query = _select_candidates(lane, wanted, before).limit(most_runs).execution_options(yield_per=200)
    with closing(tx.execute(query)) as rows:
        for examined, (pk, fits, *searched) in enumerate(rows, 1):
            characters += len(searched[0] or "") if searched else 0
            if fits and (not searched or has_text(*searched)):
                keys.append(pk)
            if len(keys) > limit or examined == most_runs or characters > MOST_CHARACTERS * share:
                last = [pk]
                break
    # Reading the time of every run that is examined would double the work.
    places = {pk: Place(at, pk) for at, pk in tx.execute(select(c.started_at, c.pk).where(c.pk.in_([*keys, *last])))}
    return [places[pk] for pk in keys], places[last[0]] if last else None


def _select_candidates(lane: _Lane, wanted: Wanted, before: Place | None) -> Select[*tuple[Any, ...]]:
    """Return the query for the runs to examine, newest first, each with whether it fits.

    Only what the lane's index can answer narrows the query. The other conditions make the column `fits`, so that the
    query's limit bounds the work.
    """
    scope = lane.scope
    in_source = c.source == scope.source
    indexed = [c[lane.column] == lane.value] if lane.column else []
    if lane.column != "task_id":  # whose index lacks the source
        indexed.append(in_source)
    fits = and_(in_source, *list_conditions(wanted, scope.source))
    query: Select[*tuple[Any, ...]] = select(c.pk, fits.label("fits")).where(c.agent == scope.agent, *indexed)
    if wanted.text:
        query = query.add_columns(cast(run_contents.c.contents, Text), c.user_id, c.id).outerjoin_from(
            runs, run_contents
        )
    if scope.since:
        query = query.where(c.started_at >= scope.since)
    # One upper bound, since SQLite seeks by the first that it meets.
    if before and (scope.until is None or before.started_at < scope.until):
        query = query.where(c.started_at <= before.started_at)
    elif scope.until:
        query = query.where(c.started_at < scope.until)
    if before:
        query = query.where(tuple_(c.started_at, c.pk) < before)
    return query.order_by(c.started_at.desc(), c.pk.desc())


def list_conditions(wanted: Wanted, source: str) -> Iterator[ColumnElement[bool]]:
    """Yield what a run of this source must match, other than the text."""
    if wanted.ids:
        yield c.id.in_(wanted.ids)
    if wanted.outcome:
        passed, outcome = OUTCOMES[wanted.outcome]
        yield outcome if passed is None else and_(outcome, c.passed == passed)
    if wanted.case_key:
        yield (c.segment if source == "traffic" else c.task_id) == wanted.case_key
    for name in ("task_id", "session_id", "environment"):
        if value := getattr(wanted, name):
            yield c[name] == value
    if wanted.user_ids:
        yield c.user_id.in_(wanted.user_ids)
    if wanted.kinds:
        yield and_(c.failure_kind.in_(wanted.kinds), c.rerun.is_(False))  # as they are counted
    if wanted.model_version:
        yield c.model_version == wanted.model_version
    if version := wanted.version:
        both = c.commit + " " + c.release == version
        only_commit = (c.commit == version) & c.release.is_(None)
        only_release = (c.release == version) & c.commit.is_(None)
        yield both | only_commit | only_release
