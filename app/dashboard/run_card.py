"""One run, laid out to be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from coalmine.app.display.cells import Cell, format_value, make_tag
from coalmine.core.grade import NOT_DETERMINISTIC, Grade
from coalmine.core.run import AgentRun, ToolCall
from coalmine.core.words import shorten_version
from coalmine.evals.call_diff import MOST_CALLS, Marks
from coalmine.monitor.views.transcript import Passage, list_steps

from .reader import Reader


@dataclass(frozen=True)
class RunCard:
    """What the macro `run` of parts.html shows of one run."""

    run: AgentRun
    title: str
    href: str | None
    outcome: Cell
    facts: Sequence[str]
    steps: Sequence[Passage]
    calls: Sequence[ToolCall]
    marks: Marks
    grades: Mapping[str, Grade]
    hidden: bool  # whether a verdict of the judge's is held back
    links: Sequence[Cell]  # to the run's session, and to its user's other runs


def tag_outcome(run: AgentRun) -> Cell:
    """Return a tag that says whether the run passed, or its status if it did not end normally."""
    if run.status != "ok":
        return make_tag(run.status)
    return make_tag({True: "passed", False: "failed", None: "not graded"}[run.passed])


def build_run_card(
    reader: Reader, run: AgentRun, title: str, *, with_judge: bool, marks: Marks | None = None, href: str | None = None
) -> RunCard:
    """Build a run's card. The judge's verdict is left out unless `with_judge` is set."""
    grades = {name: grade for name, grade in run.grades.items() if with_judge or name not in NOT_DETERMINISTIC}
    tokens = run.input_tokens is not None and run.output_tokens is not None
    facts = [
        run.started_at and reader.format_time(run.started_at),
        run.score is not None and f"score {run.score:.2f}",
        run.version and shorten_version(run.version),
        run.served_model,
        run.environment,
        run.latency_ms is not None and format_value("latency", run.latency_ms),
        "cost unknown" if run.cost_usd is None else format_value("cost", run.cost_usd),
        tokens and f"{run.input_tokens:,} tokens in, {run.output_tokens:,} out",
        not run.tool_calls and run.final_answer is not None and "no tool calls",
        run.rerun and "re-run",
        run.input is None and run.final_answer is None and not run.tool_calls and "no contents are stored",
    ]
    known = [fact for fact in facts if isinstance(fact, str)]
    hidden = len(grades) < len(run.grades)
    calls = run.tool_calls[:MOST_CALLS]
    return RunCard(
        run=run,
        title=title,
        href=href,
        outcome=tag_outcome(run),
        facts=known,
        steps=list_steps(run, MOST_CALLS),
        calls=calls,
        marks=marks or {},
        grades=grades,
        hidden=hidden,
        links=_list_links(reader, run),
    )


def _list_links(reader: Reader, run: AgentRun) -> list[Cell]:
    links = []
    if run.session_id:
        links.append(Cell("The whole session", href=reader.link_to("runs", session=run.session_id)))
    if run.user_id:
        links.append(Cell("This user's runs", href=reader.link_to("runs", user=run.user_id, source=run.source)))
    return links
