"""The command `coalmine gate`, which decides whether a build passes in CI."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile
from coalmine.app.cli.output import say, say_json, track_progress, warn
from coalmine.core.errors import InputError

if TYPE_CHECKING:
    from coalmine.monitor.project.context import Monitor

app = typer.Typer()

_EXIT_CODES = {"regression": 1, "unmeasured": 3, "pass": 0}  # the worst result comes first


@app.command()
def gate(
    config: ConfigFile = None,
    agent: AgentName = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare with this baseline, not with the stored history.")
    ] = None,
    save_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only measure a baseline, and write it to this file.")
    ] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="How often --save-baseline runs each case. The default is 20.")
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(metavar="SCORE", help="The lowest mean score. The default is 0.90, or no limit with a baseline."),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML here.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a Markdown summary here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run the golden cases and exit 1 on a regression, or 3 if nothing could be measured."""
    from coalmine.app import gate_reports
    from coalmine.collectors.files.text_files import write_text
    from coalmine.monitor.canaries.gate import list_gated_agents, run_gate
    from coalmine.monitor.project.context import Monitor

    if save_baseline and (baseline or junit or markdown or min_score is not None):
        raise InputError(
            "--save-baseline only measures, so it cannot be used with --baseline, --min-score, --junit or --markdown"
        )
    if trials is not None and not save_baseline:
        raise InputError("--trials works only with --save-baseline; the gate itself re-runs cases as often as it needs")
    monitor = Monitor.open(config, notifies=False)
    agents = list_gated_agents(monitor, agent)
    if save_baseline:
        _save_baselines(monitor, agents, save_baseline, trials, as_json)
        return
    decisions = {}
    for name in agents:
        with track_progress(f"Gating {name}") as advance:
            decisions[name] = run_gate(
                monitor, name, baseline_file=baseline, min_score=min_score, on_run=lambda run: advance(1)
            )
        if not as_json:
            say(gate_reports.to_text(name, decisions[name]))
    results = {decision.result for decision in decisions.values()}
    worst = next(result for result in _EXIT_CODES if result in results)
    if as_json:
        say_json({"result": worst, "agents": [gate_reports.to_json(*pair) for pair in decisions.items()]})
    if junit:
        write_text(junit, gate_reports.to_junit(decisions))
    if markdown:
        write_text(markdown, gate_reports.to_markdown(decisions))
    for name, decision in decisions.items():
        if decision.result == "unmeasured":
            warn(f"error: {gate_reports.explain_unmeasured(name, decision)}")
    raise typer.Exit(_EXIT_CODES[worst])


def _save_baselines(monitor: "Monitor", agents: list[str], path: Path, trials: int | None, as_json: bool) -> None:
    """Measure each agent's gate baseline, write it to `path` and print what was saved."""
    from coalmine.core.words import format_count
    from coalmine.evals.gate.pass_counts import FEWEST_TRIALS, MOST_TRIALS, TRIALS
    from coalmine.monitor.canaries.gate import save_baseline

    trials = TRIALS if trials is None else trials
    if not FEWEST_TRIALS <= trials <= MOST_TRIALS:
        raise InputError(
            f"--trials must be from {FEWEST_TRIALS} to {MOST_TRIALS}: fewer cannot show if a case is flaky or broken"
        )
    saved = {}
    for name in agents:
        with track_progress(f"Measuring {name}", trials * len(monitor.load_cases(name))) as advance:
            tallies = save_baseline(monitor, name, path, trials, lambda run: advance(1))
        passed, n = map(sum, zip(*tallies.values(), strict=True))
        saved[name] = {"cases": len(tallies), "passed": passed, "trials": n}
        if not as_json:
            say(f"{name}: {passed} of {n} runs passed, over {format_count(len(tallies), 'case')}; saved to {path}")
        never_passed = [task_id for task_id, tally in tallies.items() if tally.n and not tally.passed]
        if never_passed:
            names = ", ".join(never_passed)
            warn(f"{name}: these cases never passed, so they will fail the gate only if critical: {names}")
    if as_json:
        say_json({"baseline": str(path), "agents": saved})
