"""The installation's redactor, and the key that its processes share."""

import os
import secrets
from weakref import WeakKeyDictionary

from coalmine.collectors.redaction.redactor import Redactor
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.sql import lock

from .context import Monitor

KEY_VARIABLE = "COALMINE_REDACTION_KEY"
STORED_KEY = Checkpoint("redaction key", str)
_KEYS_READ: WeakKeyDictionary[Monitor, str] = WeakKeyDictionary()  # a stored key never changes


def make_redactor(monitor: Monitor) -> Redactor | None:
    """Return a redactor for one batch of runs, or None if redaction is off."""
    settings = monitor.config.redact
    if settings is False:
        return None
    key = os.environ.get(KEY_VARIABLE) or _KEYS_READ.get(monitor) or _read_or_make_key(monitor)
    return Redactor(key, settings.patterns)


def _read_or_make_key(monitor: Monitor) -> str:
    with monitor.store.read() as tx:
        if key := STORED_KEY.get(tx):
            return _KEYS_READ.setdefault(monitor, key)
    with monitor.store.write() as tx:
        lock(tx, STORED_KEY.name)
        key = STORED_KEY.get(tx) or secrets.token_hex(32)
        STORED_KEY.put(tx, value=key)
    return key
