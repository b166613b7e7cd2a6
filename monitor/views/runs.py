"""Filtering, searching and reading runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from coalmine.core.run import AgentRun, Turn
from coalmine.monitor.project.context import Monitor
from coalmine.store.runs import runs as stored_runs
from coalmine.store.runs import search
from coalmine.store.runs.search import Found, Place, Wanted
from coalmine.store.sums import series, trends
from coalmine.store.sums.trends import Scope

from .lookup import disguise
from .view import View

PAGE = 50
MOST_TURNS = 100


@dataclass(frozen=True)
class Filters:
    """The values that runs can be filtered by. Versions come newest first."""

    case_keys: list[str]
    versions: list[str]
    model_versions: list[str]


def read_filters(monitor: Monitor, view: View) -> Filters:
    """Return the case keys and versions that occur in a view."""
    with monitor.store.read() as tx:
        case_keys, versions, models = series.list_labels(tx, view.scope)
    return Filters(sorted(case_keys), versions, models)


def has_runs(monitor: Monitor, view: View) -> bool:
    """Say whether the view holds any run."""
    with monitor.store.read() as tx:
        return bool(trends.sum_groups(tx, view.scope))


def find(monitor: Monitor, view: View, wanted: Wanted, before: Place | None = None) -> Found:
    """Return the next `PAGE` wanted runs, newest first.

    If the text is a run's id, or the start of only one, return that run, whenever it ran and from whichever source.
    """
    if wanted.text and (named := get_run(monitor, view.agent, wanted.text)):
        return Found([named], None)
    found = _search(monitor, view, wanted, PAGE, before)
    if wanted.text and not found.runs and before is None:
        with monitor.store.read() as tx:
            id = search.complete_id(tx, view.agent, wanted.text)
        if id and (named := get_run(monitor, view.agent, id)):
            return Found([named], None)
    return found


def find_next(monitor: Monitor, view: View, wanted: Wanted, run_id: str) -> Found:
    """Return the wanted run that follows this one in the list of runs, if one step of the search finds it."""
    with monitor.store.read() as tx:
        place = search.find_place(tx, view.agent, run_id)
    return _search(monitor, view, wanted, 1, place)


def list_sources_with_matches(monitor: Monitor, views: Iterable[View], wanted: Wanted) -> list[str]:
    """Return the sources of those views in which one step of the search finds this text or user."""
    words = Wanted(text=wanted.text, user_ids=wanted.user_ids)
    return [view.source for view in views if words != Wanted() and _search(monitor, view, words, 1, None).runs]


def _search(monitor: Monitor, view: View, wanted: Wanted, limit: int, before: Place | None) -> Found:
    wanted = disguise(monitor, wanted)
    with monitor.store.read() as tx:
        if only := {label: name for label in ("version", "model_version") if (name := getattr(wanted, label))}:
            # The roll-ups know when a version ran, which saves examining all that came after it.
            ran = trends.sum_groups(tx, view.scope, (), step=None, reruns=True, **only)
            if not ran:
                return Found([], None)
            end = ran[0].last_at + timedelta(seconds=1)
            view = replace(view, since=max(view.since, ran[0].first_at), until=min(view.until, end))
        return search.find(tx, view.scope, wanted, limit, before)


def find_across(monitor: Monitor, scopes: Sequence[Scope], wanted: Wanted, limit: int, before: Place | None) -> Found:
    """Return the next wanted runs of several agents or sources, newest first."""
    wanted = disguise(monitor, wanted)
    with monitor.store.read() as tx:
        return search.find_across(tx, scopes, wanted, limit, before)


def read_session(monitor: Monitor, agent: str, session_id: str) -> list[AgentRun]:
    """Return the last `MOST_TURNS` runs of a session, oldest first."""
    stored_id = disguise(monitor, Wanted(session_id=session_id)).session_id or ""
    with monitor.store.read() as tx:
        return search.list_session(tx, agent, stored_id, MOST_TURNS)


def list_new_turns(session: Sequence[AgentRun]) -> list[Sequence[Turn]]:
    """Return for each run of a session what was said before its answer, without the turns that earlier runs hold."""
    heard: set[str] = set()
    new: list[Sequence[Turn]] = []
    for run in session:
        turns = run.conversation if run.has_several_turns else ()
        asked = [at for at, turn in enumerate(turns) if turn["role"] == "user"]
        start = next((at for at in asked if turns[at]["content"] not in heard), max(asked, default=0))
        ends_with_answer = bool(turns) and turns[-1] == {"role": "assistant", "content": run.final_answer}
        new.append(turns[start : len(turns) - ends_with_answer])
        heard.update(run.list_messages("user"), [run.input] if isinstance(run.input, str) else ())
    return new


def get_run(monitor: Monitor, agent: str, run_id: str) -> AgentRun | None:
    """Return the agent's run with this id, or None."""
    with monitor.store.read() as tx:
        return stored_runs.get(tx, agent, run_id)
