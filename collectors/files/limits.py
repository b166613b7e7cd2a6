"""The limits on a request's body, and the memory that the requests in progress share.

Bytes alone do not bound memory. Parsed, `[],` grows forty times, and one emoji makes a text take four bytes for each
character. So a body is weighed before it is parsed, and its weight has the same limit as its size.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from coalmine.core.errors import InputError

MAX_BODY_BYTES = 64 * 2**20
VALUE_WEIGHT = 32  # bytes
MAX_BODY_CALLS = 500_000  # tool calls, which cost far more than other values
SHARED_WEIGHT = MAX_BODY_BYTES // 8  # of all work in progress but one, which may be as heavy as the limits allow

# Any printable ASCII character may be written as an escape, which becomes a bracket or a comma only when it is parsed.
_ESCAPES = [rb"\u00%d" % digit for digit in range(2, 8)]


class TooLarge(InputError):
    """The error for input that is over a limit of size."""


def count_values(data: bytes) -> int:
    """Return the most JSON values that these bytes can give. An object counts twice, as it takes twice the memory.

    Commas and brackets inside strings count too, because strings may hold JSON that is parsed later.
    """
    count = data.count(b",") + data.count(b"[") + 2 * data.count(b"{")
    return count + sum(map(data.count, _ESCAPES)) if rb"\u00" in data else count


def weigh(data: bytes) -> int:
    """Return the weight of some JSON."""
    return _add_weights(len(data), count_values(data), _is_ascii(data))


def _add_weights(size: int, values: int, is_ascii: bool) -> int:
    return size * (1 if is_ascii else 2) + values * VALUE_WEIGHT


def _is_ascii(data: bytes) -> bool:
    return data.isascii() and rb"\u" not in data


@dataclass
class Meter:
    """The bytes and values of one body so far."""

    size: int = 0
    values: int = 0
    is_ascii: bool = True

    @property
    def weight(self) -> int:
        """The bytes, twice if not all are ASCII, and VALUE_WEIGHT for each value. Memory grows in step with this."""
        return _add_weights(self.size, self.values, self.is_ascii)

    @property
    def room(self) -> int:
        """How many more values fit within the limit."""
        return (MAX_BODY_BYTES - self.weight) // VALUE_WEIGHT

    def scan(self, data: bytes) -> None:
        """Count a part of the body."""
        self.size += len(data)
        self.values += count_values(data)
        self.is_ascii = self.is_ascii and _is_ascii(data)

    def add(self, size: int = 0, values: int = 0) -> None:
        """Count what is about to be held in memory too, and wait until there is room for it all. Raises TooLarge."""
        self.size += size
        self.values += values
        self.check()
        if claim := _current_claim.get():
            claim.grow_to(self.weight)

    def check(self) -> None:
        """Raise TooLarge if the limit is passed."""
        if self.weight > MAX_BODY_BYTES:
            counting = f", counting {VALUE_WEIGHT} bytes for each value, and each byte twice unless all are ASCII"
            how = "" if self.size > MAX_BODY_BYTES else counting
            raise TooLarge(f"larger than {MAX_BODY_BYTES // 2**20} MiB{how}; send smaller batches")


class Claim:
    """The memory that one piece of work holds.

    Work goes on side by side while it fits into SHARED_WEIGHT. Beyond that, one claim at a time may grow freely, and
    the others wait. That one never waits, so they cannot block each other for good.
    """

    _changed = threading.Condition()
    _shared = 0
    _heavy: "Claim | None" = None

    def __init__(self) -> None:
        self._weight = 0  # its part of the shared weight
        self._is_released = False  # a cancelled request's thread may carry on, and nobody would release it again

    def grow_to(self, weight: int) -> None:
        """Wait until there is room for this weight in all."""
        with Claim._changed:
            while Claim._heavy is not self and weight > self._weight and not self._is_released:
                if Claim._shared - self._weight + weight <= SHARED_WEIGHT:
                    self._hold(weight)
                elif Claim._heavy is None:
                    Claim._heavy = self
                    self._hold(0)
                    Claim._changed.notify_all()
                else:
                    Claim._changed.wait()

    def release(self) -> None:
        """Give the memory back."""
        with Claim._changed:
            self._is_released = True
            self._hold(0)
            if Claim._heavy is self:
                Claim._heavy = None
            Claim._changed.notify_all()

    def _hold(self, weight: int) -> None:
        Claim._shared += weight - self._weight
        self._weight = weight


_current_claim: ContextVar[Claim | None] = ContextVar("claim", default=None)


@contextmanager
def claim_memory(weight: int = 0) -> Iterator[None]:
    """Hold room for this weight, and for what a `Meter` counts inside the block, until the block ends."""
    claim = Claim()
    token = _current_claim.set(claim)
    try:
        claim.grow_to(weight)
        yield
    finally:
        _current_claim.reset(token)
        claim.release()
