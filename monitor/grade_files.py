"""Grading recorded runs with no store: by the config's settings if there is one, else by the defaults."""

from collections.abc import Iterator
from pathlib import Path

from ..collectors.golden import load_cases
from ..evals.case import Case
from ..evals.errors import InputError
from ..evals.grading import Graders, grade_run
from ..evals.run import AgentRun
from .config import Config, find_config, load_config
from .golden import Golden
from .graders import graders_for
from .prices import Prices


class FileGrader:
    def __init__(self, config: Config | None, agent: str | None, cases: list[Case] | None) -> None:
        self._config, self._agent, self._cases = config, agent, cases
        self._prices = Prices(config.prices if config else {})
        self._settings: dict[str | None, tuple[dict[str, Case], Graders]] = {}
        self._unknown: set[str] = set()
        self._outdated = 0

    @classmethod
    def open(cls, config_file: Path | None, agent: str | None, golden: str | None) -> "FileGrader":
        config = load_config(config_file) if find_config(config_file) else None
        if agent and config is None:
            raise InputError("--agent names an agent of the config, and there is no coalmine.yaml here")
        if config and (agent or len(config.agents) == 1):
            agent = config.agent_named(agent)
        return cls(config, agent, None if golden is None else load_cases(golden))

    def grade(self, run: AgentRun) -> AgentRun:
        cases, graders = self._settings_of(self._agent or run.agent)
        case = cases.get(run.task_id or "")
        if cases and case is None:
            self._unknown.add(run.task_id or "(none)")
        self._outdated += bool(case and run.case_hash and run.case_hash != case.hash)
        return grade_run(self._prices.priced(run), case, graders)

    def remarks(self) -> Iterator[str]:
        """What would otherwise pass for a clean result."""
        if self._unknown:
            names = ", ".join(sorted(self._unknown)[:5]) + (", …" if len(self._unknown) > 5 else "")
            yield f"note: no case has the task_id {names}; such runs got only the graders that need no case"
        if self._outdated:
            yield f"note: {self._outdated:,} runs were made for another version of their case, and were not graded again"

    def _settings_of(self, agent: str | None) -> tuple[dict[str, Case], Graders]:
        if self._config is None or agent not in self._config.agents:
            agent = None
        if agent not in self._settings:
            cases = self._cases
            if cases is None:
                cases = Golden(self._config).cases(agent) if self._config and agent else []
            self._settings[agent] = {case.task_id: case for case in cases}, graders_for(self._config, agent)
        return self._settings[agent]
