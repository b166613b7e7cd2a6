"""The routes that read runs, their kinds of failure, and versions."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from coalmine.app.server.answers import REFUSALS, FailuresJson, RunJson, RunsJson, VersionsJson, answer
from coalmine.app.server.parameters import (
    EMPTY_IS_ABSENT,
    AgentQuery,
    CursorQuery,
    SinceQuery,
    SourceQuery,
    Storable,
    TheMonitor,
    make_filter,
)
from coalmine.collectors.records import to_record
from coalmine.core.errors import InputError
from coalmine.monitor.project.find_run import find_run
from coalmine.monitor.views import failures, lookup, runs
from coalmine.monitor.views.lookup import OutcomeName
from coalmine.monitor.views.version_json import describe_versions
from coalmine.store.runs.search import Place, Wanted

MOST_RUNS = 1000

router = APIRouter(prefix="/api/v1", responses=REFUSALS)


@router.get("/runs", response_model=RunsJson)
def list_runs(
    monitor: TheMonitor,
    agent: AgentQuery = None,
    source: SourceQuery = None,
    outcome: Annotated[OutcomeName | None, EMPTY_IS_ABSENT, Query()] = None,
    task_id: Annotated[Storable | None, make_filter("Runs of this case.")] = None,
    session_id: Annotated[Storable | None, make_filter("Runs of this session.")] = None,
    user_id: Annotated[Storable | None, make_filter("A user's id, e-mail address, phone number or pseudonym.")] = None,
    environment: Annotated[Storable | None, make_filter("Runs in this environment.")] = None,
    kind: Annotated[str | None, make_filter("The `id` of a kind of failure.")] = None,
    q: Annotated[Storable | None, make_filter("Text in the run's words, or its user's id.")] = None,
    since: SinceQuery = None,
    limit: Annotated[int, Query(ge=1, le=MOST_RUNS)] = runs.PAGE,
    cursor: CursorQuery = None,
) -> Response:
    """Find runs, the newest first. Without `agent` or `source`, all are searched."""
    before = Place.from_cursor(cursor) if cursor else None
    if cursor and before is None:
        raise InputError("cursor: give the `next` of the page before")
    if kind:  # each agent numbers its own kinds
        agent = monitor.config.resolve_agent(agent or None)
    wanted = Wanted(
        outcome=lookup.OUTCOME_NAMES[outcome] if outcome else None,
        text=(q or "").strip(),
        task_id=task_id or None,
        session_id=session_id or None,
        user_ids=(user_id,) if user_id else (),
        kinds=lookup.parse_kind(kind),
        environment=environment or None,
    )
    scopes = lookup.list_scopes(monitor, agent, source, lookup.parse_since(since, monitor.now()))
    found = runs.find_across(monitor, scopes, wanted, limit, before)
    return answer({"runs": list(map(to_record, found.runs)), "next": found.stopped_at and found.stopped_at.to_cursor()})


@router.get("/runs/{id:path}", response_model=RunJson)
def get_run(monitor: TheMonitor, id: Storable, agent: AgentQuery = None) -> Response:
    """Read one run. `agent` is needed only if several agents have a run with this id."""
    with monitor.store.read() as tx:
        return answer(to_record(find_run(monitor, tx, agent, id)))


@router.get("/failures", response_model=FailuresJson)
def list_failures(
    monitor: TheMonitor, agent: AgentQuery = None, source: SourceQuery = None, since: SinceQuery = None
) -> Response:
    """List the kinds of failure, the most common first. A run counts under its first fault."""
    lists = failures.list_failures(monitor, agent, source, lookup.parse_since(since, monitor.now()))
    return answer(failures.describe_failures(lists))


@router.get("/versions", response_model=VersionsJson)
def list_versions(
    monitor: TheMonitor,
    agent: AgentQuery = None,
    source: SourceQuery = None,
    since: SinceQuery = None,
    by: Literal["commit", "model"] = "commit",
    a: Annotated[
        Storable | None, make_filter("The earlier version, or its start. By default, the one before B.")
    ] = None,
    b: Annotated[Storable | None, make_filter("The later version, or its start. By default, the last.")] = None,
) -> Response:
    """List an agent's commits or model versions, and compare two of them. The source is canaries, if it has any."""
    start = lookup.parse_since(since, monitor.now())
    label: Literal["version", "model_version"] = "version" if by == "commit" else "model_version"
    return answer(describe_versions(monitor, agent or None, source, start, label, a, b))
