"""Running a task so that its failure ends nothing else."""

import logging
from collections.abc import Callable
from contextlib import suppress

from coalmine.core.errors import CannotMeasure, InputError
from coalmine.monitor.project.context import Monitor
from coalmine.store.database import StoreUnavailable
from coalmine.store.sums import counters

log = logging.getLogger(__name__)


def run_guarded(monitor: Monitor, name: str, work: Callable[[], object]) -> bool:
    """Do the work, and log and count a failure instead of raising it.

    Return False only if the database was unavailable, since that is worth another try.
    """
    try:
        work()
        return True
    except StoreUnavailable as error:
        log.warning("postponed", extra={"task": name, "cause": str(error)})
        return False
    except (InputError, CannotMeasure) as error:
        log.error("failed", extra={"task": name, "cause": str(error)})
    except Exception:
        log.exception("failed", extra={"task": name})
    with suppress(StoreUnavailable), monitor.store.write() as tx:
        counters.add(tx, {counters.CounterKey("", "", "task_failures", name): 1})
    return True
