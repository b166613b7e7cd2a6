"""Sending cases to a configured agent."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from coalmine.collectors.agents.agent import NEVER_REACHED, Agent
from coalmine.collectors.agents.canned_tools import load_tools
from coalmine.collectors.agents.checkout import find_command_home, find_commit, find_module_home
from coalmine.collectors.agents.conversation import Conversations
from coalmine.collectors.agents.marks import MODEL_VARIABLE, mark_environment, mark_headers
from coalmine.collectors.agents.model import ModelAgent
from coalmine.collectors.agents.process import CommandAgent, PythonAgent
from coalmine.collectors.agents.simulated_user import SimulatedUser
from coalmine.collectors.agents.trials import StopSignal, attempt_all
from coalmine.collectors.agents.wardens import Wardens
from coalmine.collectors.agents.worktree import Worktree
from coalmine.collectors.model_calls import ModelReply, ModelRequest
from coalmine.core.case import Case
from coalmine.core.errors import InputError
from coalmine.core.run import AgentRun
from coalmine.monitor.config import AgentConfig, Config
from coalmine.monitor.judge.ask import make_judge_request
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.models import read_users_environment
from coalmine.store.alerting import deploys
from coalmine.store.sums import spending

_OUR_SECRETS = (
    "COALMINE_TOKEN",
    "COALMINE_INGEST_TOKEN",
    "COALMINE_READ_TOKEN",
    "COALMINE_DATABASE_URL",
    "COALMINE_REDACTION_KEY",
)


@dataclass(frozen=True)
class Variant:
    """How an experiment runs an agent otherwise than its config says."""

    model: str | None = None
    worktree: Worktree | None = None
    commit: str | None = None  # of the worktree


AS_CONFIGURED = Variant()


def number_trials(cases: Sequence[Case], tries: Counter[str]) -> list[tuple[Case, int]]:
    """Return each case with the number of its next trial, and count these trials in `tries`."""
    trials = []
    for case in cases:
        trials.append((case, tries[case.task_id]))
        tries[case.task_id] += 1
    return trials


def run_trials(
    monitor: Monitor,
    agent_name: str,
    trials: Sequence[tuple[Case, int]],
    source: Literal["canary", "gate"],
    on_run: Callable[[AgentRun], None] | None = None,
    stop: StopSignal | None = None,
    variant: Variant = AS_CONFIGURED,
) -> list[AgentRun]:
    """Run the agent once for each case and trial number, and return the ungraded runs in that order.

    `on_run` gets each run as it ends, in this thread.
    """
    if not trials:
        return []
    config = monitor.config
    settings = config.agents[agent_name]
    agent = _make_agent(monitor, agent_name, source, variant)
    with monitor.store.read() as tx:
        deploy = deploys.find_latest(tx, agent_name) if source == "canary" else None

    def read_commit() -> str | None:
        return variant.commit or find_current_commit(config, agent_name, deploy.commit if deploy else None)

    if settings.kind in ("http", "model"):  # the others load their code anew for each trial
        read_commit = cache(read_commit)
    cases = [case for case, _ in trials]
    runs: dict[int, AgentRun] = {}
    ended = attempt_all(
        agent, cases, settings.concurrency, lambda: (read_commit(), monitor.now()), stop or monitor.stopping
    )
    with closing(ended):
        for position, (commit_then, started_at), run in ended:
            case, trial = trials[position]
            runs[position] = monitor.prices.add_cost(run).replace(
                id=None,
                agent=agent_name,
                source=source,
                task_id=case.task_id,
                input=case.input,
                case_hash=case.hash,
                trial=trial,
                started_at=started_at,
                commit=run.commit or commit_then,
                release=run.release or settings.release or (deploy.release if deploy else None),
                round_id=None,
                rerun=False,
                label=None,
                grades={},
            )
            if on_run:
                on_run(runs[position])
    return [runs[position] for position in range(len(trials))]


def was_never_reached(run: AgentRun) -> bool:
    """Say whether the agent did not even start: a failed import, a missing program, a refused connection or key."""
    return run.status == "error" and NEVER_REACHED in run.metadata


def find_current_commit(config: Config, agent_name: str, deployed: str | None = None) -> str | None:
    """Return the commit for runs that name none: from the config, the environment, the checkout or the last deploy.

    The checkout says more than a deploy only if the agent's code runs from it.
    """
    settings = config.agents[agent_name]
    if named := settings.commit or os.environ.get("COALMINE_COMMIT", "").strip():
        return named
    if deployed and not (settings.python or settings.command):
        return deployed
    return find_commit(find_home(config, agent_name), config.folder) or deployed


def find_home(config: Config, agent_name: str) -> Path:
    """Return the folder that holds the agent's code, or else the config's folder."""
    settings = config.agents[agent_name]
    if settings.python:
        return find_module_home(settings.python.rpartition(":")[0], config.folder)
    return find_command_home(settings.command, config.folder) if settings.command else config.folder


def _make_agent(monitor: Monitor, name: str, source: str, variant: Variant) -> Agent:
    settings = monitor.config.agents[name]
    timeout = settings.timeout.total_seconds()
    conversations = Conversations(_make_user(monitor, name, source), monitor.prices.add_cost)
    if settings.http:
        from coalmine.collectors.agents.http import HttpAgent  # aiohttp is slow to import

        headers = {header: value.get_secret_value() for header, value in settings.headers.items()}
        return HttpAgent(settings.http, headers, timeout, source, conversations)
    if model := settings.model:
        opening = ModelRequest(
            variant.model or model.name,
            [{"role": "system", "content": model.system}] if model.system else [],
            api_base=model.api_base,
            api_key=model.api_key.get_secret_value() if model.api_key else None,
            temperature=model.temperature,
            max_tokens=model.max_tokens,
            timeout=timeout,
            params=model.params,
        )
        return ModelAgent(
            monitor.complete, opening, load_tools(model.tools) if model.tools else {}, source, conversations
        )
    folder, target, command = monitor.config.folder, settings.python, settings.command
    environment = mark_environment(_make_environment(monitor, settings), source)
    environment |= {MODEL_VARIABLE: variant.model} if variant.model else {}
    if tree := variant.worktree:
        module, _, function = (target or "").rpartition(":")
        target = target and f"{tree.move_word(module, folder) if module.endswith('.py') else module}:{function}"
        command = command and [tree.move_word(word, folder) for word in command]
        environment = tree.move_environment(environment, [_find_import_folder(find_home(monitor.config, name))])
        folder = tree.move(folder)
    if target:
        return PythonAgent(target, timeout, Wardens(folder, environment), conversations)
    if command:
        return CommandAgent(command, timeout, Wardens(folder, environment), conversations)
    raise InputError(f"{name} cannot be run: its config has none of python, http, command and model")


def _find_import_folder(home: Path) -> Path:
    """Return the folder from which the package that holds this folder is imported."""
    return next(folder for folder in (home, *home.parents) if not (folder / "__init__.py").exists())


def _make_user(monitor: Monitor, agent: str, source: str) -> SimulatedUser | None:
    """Return the judge's model as a simulated user. Its cost is recorded at once, apart from the runs'."""
    judge = monitor.config.resolve_judge(agent)

    def complete(request: ModelRequest) -> ModelReply:
        reply = monitor.complete(request)
        with monitor.store.write() as tx:
            spending.add(tx, [spending.Charge(agent, "simulated_user", monitor.now(), reply.cost_usd)])
        return reply

    return SimulatedUser(complete, replace(make_judge_request(judge), headers=mark_headers(source))) if judge else None


def _make_environment(monitor: Monitor, settings: AgentConfig) -> dict[str, str]:
    """Return the environment of an agent's process: ours without our secrets, and the agent's own `env`.

    Secrets are also removed by their value, since the config may have read them from a variable of any name.
    """
    config, store = monitor.config, monitor.store
    names = {*_OUR_SECRETS, *(["PGPASSWORD"] if store.is_postgres and not store.url.password else [])}
    secrets = {config.database, config.database_url, *(channel.url for channel in config.notify)}
    if config.heartbeat_url:
        secrets.add(config.heartbeat_url.get_secret_value())
    kept = {
        name: value for name, value in read_users_environment().items() if name not in names and value not in secrets
    }
    return kept | {name: value.get_secret_value() for name, value in settings.env.items()}
