"""Coalmine's Python API. The names in `__all__` are public; every module below this one is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coalmine.collectors.client import Client
    from coalmine.collectors.golden import load_cases
    from coalmine.evals.case import Case
    from coalmine.evals.grade import Grade
    from coalmine.evals.judge import grade_judge
    from coalmine.evals.path import grade_path
    from coalmine.evals.run import AgentRun, ToolCall
    from coalmine.evals.truth import grade_truth

__all__ = ["AgentRun", "Case", "Client", "Grade", "ToolCall", "grade_judge", "grade_path", "grade_truth", "load_cases"]

# Loaded on first use: every command, every agent's process and every pytest run imports this package.
_HOMES = {
    "AgentRun": "evals.run",
    "Case": "evals.case",
    "Client": "collectors.client",
    "Grade": "evals.grade",
    "ToolCall": "evals.run",
    "grade_judge": "evals.judge",
    "grade_path": "evals.path",
    "grade_truth": "evals.truth",
    "load_cases": "collectors.golden",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coalmine' has no attribute {name!r}")
    return getattr(import_module(f"coalmine.{_HOMES[name]}"), name)
