"""A run's outline: the figures that say how the agent went about it, without any of its words."""

import re
from functools import lru_cache

from .finish_reasons import is_withheld
from .run import CALLS_UNREAD, AgentRun

TOOL_ERRORS = "tool_errors"
TOOL_PREFIX = f"{TOOL_ERRORS}."
MOST_TOOLS = 50  # of one run
_OPENING = 200  # characters; a refusal comes first, and a later "I cannot" is part of an answer
_REFUSAL = re.compile(
    r"\bI(?: can(?:not|['’]t)| won['’]t(?: be able to)?|(?: am|['’]m) (?:unable|not able) to)"
    r" (?:help|assist|comply|provide|do that|fulfil)"
)
_NO_PART_OF_A_PATH = re.compile(r'["\\\x00-\x1f]')  # queries name a figure by a JSON path, which has no escapes


def make_outline(run: AgentRun) -> dict[str, float]:
    """Return the figures that are known of a run, by name.

    Each tool that was called has one, which is 1 if any of its calls returned an error. The rest describe finished
    work, so a run that crashed has none of them, unless the model refused.
    """
    outline: dict[str, float] = {}
    for call in run.tool_calls:
        name = _name_figure(call.name)
        if name in outline or len(outline) < MOST_TOOLS:
            outline[name] = max(outline.get(name, 0), int(bool(call.error)))
    if outline:
        outline[TOOL_ERRORS] = max(outline.values())
    if run.finish_reason and is_withheld(run.finish_reason):
        outline["refusals"] = 1
    if run.status != "ok":
        return outline
    if not run.metadata.get(CALLS_UNREAD):
        outline["tool_calls"] = len(run.tool_calls)
    if run.final_answer is not None:
        outline["answer_length"] = len(run.final_answer)
        outline.setdefault("refusals", int(bool(_REFUSAL.search(run.final_answer, 0, _OPENING))))
    tokens = {"output_tokens": run.output_tokens, "reasoning_tokens": run.reasoning_tokens}
    return outline | {name: count for name, count in tokens.items() if count is not None}


@lru_cache(maxsize=1024)
def _name_figure(tool: str) -> str:
    return TOOL_PREFIX + _NO_PART_OF_A_PATH.sub("_", tool)
