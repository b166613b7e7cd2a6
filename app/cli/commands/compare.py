"""The command `coalmine compare`."""

from typing import TYPE_CHECKING, Annotated

import typer

from coalmine.app.cli.options import AsJson, ConfigFile
from coalmine.app.cli.output import say, say_json, say_table, track_progress
from coalmine.core.errors import InputError

if TYPE_CHECKING:
    from coalmine.monitor.experiments.compare import Contest

app = typer.Typer()

DEFAULT_USD = 10.0
_EXIT_CODES = {"better": 0, "same": 0, "worse": 1, "unsure": 3}
_VERDICTS = {
    "better": "{b} is better than {a}.",
    "worse": "{b} is worse than {a}.",
    "same": "{b} has the same pass rate as {a}, to within 5 points.",
    "unsure": "It is not clear whether {b} is better or worse than {a}.",
}


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The agent to compare with, such as production.")],
    b: Annotated[str | None, typer.Argument(metavar="[B]", help="The other agent, such as staging.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Take A with this model as B.")] = None,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="The most that the runs may cost. The default is 10.")
    ] = None,
    stored: Annotated[bool, typer.Option("--stored", help="Compare stored canary runs, and run nothing.")] = False,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Take stored runs from a time on, or of a duration such as 7d.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Compare two agents, or two models, on the same cases. Exit 1 if B is worse, or 3 if it is not clear."""
    from coalmine.monitor.experiments.compare import Contender, compare_now, compare_stored
    from coalmine.monitor.project.context import Monitor
    from coalmine.monitor.views.lookup import parse_since

    if bool(b) == bool(model) or a == b:
        raise InputError("name two different agents, or one agent and a --model")
    if max_cost is not None and not 0 < max_cost < float("inf"):
        raise InputError("--max-cost is a sum of dollars above 0")
    monitor = Monitor.open(config, notifies=False)
    first, second = Contender(monitor.config.resolve_agent(a)), Contender(monitor.config.resolve_agent(b or a), model)
    if stored or since or not all(monitor.config.agents[side.agent].has_canaries for side in (first, second)):
        found = compare_stored(monitor, first, second, parse_since(since, monitor.now()))
    else:
        with track_progress(f"Comparing {second} with {first}") as advance:
            found = compare_now(monitor, first, second, max_cost or DEFAULT_USD, advance)
    if as_json:
        say_json(found.to_json())
    else:
        _say_contest(found)
    raise typer.Exit(_EXIT_CODES[found.contrast.verdict])


def _say_contest(found: "Contest") -> None:
    from coalmine.core.metrics import find_metric
    from coalmine.core.words import MOST_NAMED, format_count, format_dollars

    def format_change(name: str, value: float | None) -> str:
        if value is None:
            return "unknown"
        metric = find_metric(name)
        size = metric.format(abs(value)) if metric.unit.is_amount else f"{abs(value) * 100:.1f} points"
        return f"{'-' if value < 0 else '+'}{size}"

    def format_mean(name: str, value: float | None, n: int) -> str:
        metric = find_metric(name)
        if value is None:
            return "unknown"
        return f"{metric.format(value) if metric.unit.is_amount else f'{value:.1%}'} (n={n:,})"

    contrast = found.contrast
    say(_VERDICTS[contrast.verdict].format(a=found.a, b=found.b) + "\n")
    rows = [("METRIC", f"A: {found.a}", f"B: {found.b}", "B - A, CASE BY CASE", "95% INTERVAL")]
    for name, gap in contrast.gaps.items():
        interval = "" if gap.low is None else f"{format_change(name, gap.low)} to {format_change(name, gap.high)}"
        means = format_mean(name, gap.a, gap.n_a), format_mean(name, gap.b, gap.n_b)
        rows.append((find_metric(name).label, *means, format_change(name, gap.difference), interval))
    say_table(rows)
    for label, shifts in (("Lost", contrast.lost), ("Gained", contrast.gained)):
        say(f"\n{label}: {len(shifts)} of {format_count(contrast.shared, 'case')}")
        for shift in shifts[:MOST_NAMED]:
            rates = (format_mean("pass_rate", side.value, side.n) for side in (shift.before, shift.after))
            say(f"  {shift.case}: {' to '.join(rates)}")
    spent = [f"The runs cost {format_dollars(found.spent_usd)}."] if found.spent_usd else []
    say("\n" + " ".join([*spent, *found.notes]))
