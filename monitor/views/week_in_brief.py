"""The week in a few lines, and sending them on a schedule."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from coalmine.alerts.message import Message
from coalmine.core.metrics import find_metric
from coalmine.core.words import format_count, format_dollars, format_time, name_some, quote
from coalmine.evals.failures.listing import choose_grown
from coalmine.evals.stats.compare import Difference
from coalmine.monitor.notify.delivery import enqueue
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.leases import hold_lease
from coalmine.monitor.project.slots import finish_slot, read_last_slot
from coalmine.store.sums.spending import Spent, sum_known

from .week import SourceWeek, Week, read_week

TASK = "report"
MOST_KINDS = 4  # of failure, for one agent and source


def send_report(monitor: Monitor) -> None:
    """Queue the report if `report.schedule` has come round. Of several that were missed, only the last is sent."""
    if monitor.config.report is None:
        return
    slot = monitor.config.report.schedule.find_slot(monitor.now())
    if read_last_slot(monitor.store, TASK) == slot:
        return
    with hold_lease(monitor.store, TASK) as ours:
        last = read_last_slot(monitor.store, TASK)
        if not ours or (last and last >= slot):
            return
        message = _write_message(monitor, slot) if last else None  # the first start only records the slot
        with monitor.store.write() as tx:
            if message:
                enqueue(monitor, tx, message)
            finish_slot(monitor.store, TASK, slot)


def summarise_week(seen: Week, write_time: Callable[[datetime], str] = format_time) -> Iterator[str]:
    """Yield the lines of the weekly report's message. Its times are in UTC unless `write_time` says otherwise."""
    for each in seen.sources:
        yield f"{each.view.agent} {each.view.source}: {describe_changes(each)}"
        if failing := [case.case_key or "(none)" for case in each.newly_failing]:
            yield f"Newly failing in {each.view.agent} {each.view.source}: {name_some(failing)}."
        yield from _describe_failures(each)
    yield from (f"{agent}: no runs in either week." for agent in seen.without_runs)
    yield _describe_pages(seen)
    yield from (
        f"{each.agent}: {each.words}, first seen {write_time(each.first_seen_at)}." for each in seen.model_changes
    )
    yield from (
        f"The judge of {alert.agent} drifted around {write_time(alert.onset_at)}, which moves its scores."
        for incident in seen.incidents
        for alert in incident.alerts
        if alert.metric == "judge_agreement"
    )
    yield from (f"The judge of {agent} is {health}." for agent, health in seen.judges.items())
    if seen.spent or seen.spent_before:
        now, before = (_format_spending(rows) for rows in (seen.spent, seen.spent_before))
        yield f"Monitoring cost {now}, after {before} the week before."
    if reruns := sum(each.reruns for each in seen.sources):
        yield f"The figures on runs leave out {format_count(reruns, 're-run')}, which repeat chosen cases."


def describe_changes(seen: SourceWeek) -> str:
    """Say which metrics got better or worse since the week before: first plainly, and then like for like."""
    runs, comparison = format_count(seen.totals.runs, "run"), seen.comparison
    if not seen.totals.runs:
        return "no runs this week."
    if not any(each.change.n for each in comparison.plain.values()):
        return f"{runs}, and nothing to compare them with."
    plain, paired = _select_changes(comparison.plain), _select_changes(comparison.differences)
    sentences = [f"{_list_changes(plain.values()) or 'no change beyond noise'}, in {runs}."]
    noun = "segments" if seen.view.source == "traffic" else "cases"
    if not seen.totals.decided:
        sentences.append("None of them was graded.")
    if by_mix := [find_metric(metric).label for metric in plain if comparison.is_due_to_mix(metric)]:
        named = " and ".join(filter(None, (", ".join(by_mix[:-1]), by_mix[-1])))
        sentences.append(f"A different mix of {noun} explains most of the change in {named}.")
    if plain and not comparison.shared:
        sentences.append(f"The two weeks have no {noun} in common.")
    elif by_mix:
        sentences.append(f"For the same mix of {noun}: {_list_changes(paired.values()) or 'no change beyond noise'}.")
    elif hidden := [each for metric, each in paired.items() if each.conclusion != comparison.plain[metric].conclusion]:
        sentences.append(f"For the same mix of {noun}, {_list_changes(hidden)}.")
    return " ".join(sentences)


def _select_changes(differences: Mapping[str, Difference]) -> dict[str, Difference]:
    return {metric: each for metric, each in differences.items() if each.conclusion in ("worse", "better")}


def _list_changes(changes: Iterable[Difference]) -> str:
    return "; ".join(
        f"{metric.label} is {each.conclusion} "
        f"({metric.format(each.before or 0.0)} to {metric.format(each.after or 0.0)})"
        for each in changes
        if (metric := find_metric(each.metric))
    )


def _describe_pages(seen: Week) -> str:
    pages = [incident for incident in seen.incidents if incident.severity == "page"]
    new = [page for page in pages if page.fired_at >= seen.since]
    causes = ", ".join(f"{n} {cause}" for cause, n in Counter(page.cause for page in new).most_common())
    words = "No new incident paged." if pages else "Nobody was paged."
    if new:
        words = (
            f"{format_count(len(new), 'incident')} paged ({causes}); {sum(bool(it.firing) for it in new)} still open."
        )
    if older := sum(bool(page.firing) for page in pages if page not in new):
        words += f" Still open from earlier weeks: {older}."
    return words


def _describe_failures(seen: SourceWeek) -> Iterator[str]:
    """Yield a line for each of the kinds of failure that grew most."""
    for kind in choose_grown(seen.failures.kinds, seen.totals.runs, seen.runs_before)[:MOST_KINDS]:
        before = f", after {kind.before:,} of {seen.runs_before:,} the week before" if seen.runs_before else ""
        title = quote(kind.title).removesuffix(".")
        yield (
            f"{'New failure' if kind.is_new else 'Failure'} in {seen.view.agent} {seen.view.source}: "
            f"{title}, in {kind.count:,} of {format_count(seen.totals.runs, 'run')}{before}."
        )


def _write_message(monitor: Monitor, until: datetime) -> Message:
    stamp = f"{until:%Y%m%dT%H%M%SZ}"
    simulated = " (simulated data)" if monitor.config.simulated else ""
    return Message(
        key=f"report-{stamp}",
        severity="notice",
        state="once",
        title=f"Weekly report to {format_time(until)}{simulated}",
        body="\n".join(summarise_week(read_week(monitor, until))),
        links={"Report": f"/report?until={stamp}"},
    )


def _format_spending(rows: Sequence[Spent]) -> str:
    usd, unpriced = sum_known(rows), sum(row.unpriced for row in rows)
    if usd is None:
        return f"an unknown sum ({format_count(unpriced, 'call')} with no known price)"
    return format_dollars(usd) + (f" plus {format_count(unpriced, 'call')} with no known price" if unpriced else "")
