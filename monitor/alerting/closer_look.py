"""Asking the probes and the judge's anchors at once when an agent looks worse, so that its page gets a cause."""

from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from functools import partial

from coalmine.monitor.judge.blame import list_possible_questions
from coalmine.monitor.judge.judge_drift import Judged, judge_anchors
from coalmine.monitor.notify.delivery import deliver
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.providers.probes import Probed, check_probe, list_probes, name_probe, read_probe_statuses
from coalmine.store.alerting import alerts
from coalmine.store.checkpoints import Checkpoint

from .round_alerts import explain_again

LOOK_EVERY = timedelta(minutes=30)  # on mere suspicion
PATIENCE = 300  # seconds to wait for another process's check
LONGEST_HOLD = 45.0  # seconds for which the anchors may hold up a page
LOOKED_CLOSER_AT = Checkpoint("looked closer {} {}", datetime)  # by agent and what was checked
# When many agents fall together, one check of their probe serves them all.
SHARED_FOR = timedelta(minutes=2)
PROBED_FOR = Checkpoint("probed for {}", tuple[str, datetime])  # by probe: the last agent that asked, and when
_ANCHORS = "anchors"

Look = Callable[[], Judged | Probed]


def ask_before_paging(monitor: Monitor, agent: str, fired: Collection[str]) -> Future[None] | None:
    """Judge the anchors if all that has fallen rests on the judge, and wait a little for that. Return the work.

    This is the one question that comes before the page, because its answer decides whether there is a page at all:
    a judge that has changed is only a notice.
    """
    questions = list_possible_questions(monitor, agent, fired)
    if not fired or questions.keys() != set(fired):
        return None
    pool = ThreadPoolExecutor(1, "anchors")
    asking = pool.submit(
        _look, monitor, agent, _ANCHORS, partial(judge_anchors, monitor, agent, only={*questions.values()})
    )
    pool.shutdown(wait=False)
    wait([asking], LONGEST_HOLD)
    return asking


def look_closer(
    monitor: Monitor, agent: str, fired: Collection[str], suspicious: Collection[str], asked: Future[None] | None
) -> None:
    """Send the pages that are saved, check the probes and anchors, and then correct the pages' causes.

    `asked` is what `ask_before_paging` began. Never call this inside a transaction.
    """
    looks = _list_looks(monitor, agent, {*fired, *suspicious})
    if asked:
        del looks[_ANCHORS]
    if not fired:
        looks = {name: look for name, look in looks.items() if _is_due(monitor, agent, name)}
    if not (looks or asked):
        return
    if fired and monitor.sends_messages:
        deliver(monitor)
    for name, look in looks.items():
        _look(monitor, agent, name, look)
    if asked:
        asked.result()
    with monitor.store.write() as tx:
        alerts.lock(tx)
        explain_again(monitor, tx, agent, alerts.list_incidents(tx, agent, firing=True), monitor.now(), notify=True)


def _list_looks(monitor: Monitor, agent: str, metrics: set[str]) -> dict[str, Look]:
    """Return the checks that could explain a fall in these metrics, by name."""
    looks: dict[str, Look] = {}
    if questions := list_possible_questions(monitor, agent, metrics):
        looks[_ANCHORS] = partial(judge_anchors, monitor, agent, only={*questions.values()})
    for probe, status in zip(list_probes(monitor.config, agent), read_probe_statuses(monitor, agent), strict=True):
        if status.watched_since and not status.failures and metrics - {"errors", "timeouts"}:
            looks[name_probe(probe)] = partial(check_probe, monitor, probe)
    return looks


def _is_due(monitor: Monitor, agent: str, name: str) -> bool:
    with monitor.store.read() as tx:
        last = LOOKED_CLOSER_AT.get(tx, agent, name)
    return last is None or monitor.now() - last >= LOOK_EVERY


def _look(monitor: Monitor, agent: str, name: str, look: Look) -> None:
    """Run one check, unless it has just been run for another agent. If another process is in the middle of it, wait."""
    has_looked = False
    for _ in range(PATIENCE):
        if _has_just_served_another(monitor, agent, name):
            break
        if (has_looked := not look().busy) or monitor.stopping.wait(1):
            break
    with monitor.store.write() as tx:
        LOOKED_CLOSER_AT.put(tx, agent, name, value=monitor.now())
        if has_looked and name != _ANCHORS:
            PROBED_FOR.put(tx, name, value=(agent, monitor.now()))


def _has_just_served_another(monitor: Monitor, agent: str, name: str) -> bool:
    with monitor.store.read() as tx:
        last = PROBED_FOR.get(tx, name)
    return last is not None and last[0] != agent and monitor.now() - last[1] < SHARED_FOR
