"""Dataclasses of named arrays, which can be resized and stored by those names.

The last two axes of every array are the gauge and the key. An array with one value for each gauge has a last axis of
length 1, so the two kinds can be combined freely.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
T = TypeVar("T")

WORSE, BETTER = 0, 1  # the places along an axis of directions
EITHER = slice(None)
TINY = 1e-12  # the least divisor


def per_key(*leading: int) -> Any:
    """Declare an array with a value for each gauge and key, after these leading axes."""
    return field(metadata={"leading": leading})


def per_gauge(*leading: int, width: int = 1) -> Any:
    """Declare an array with `width` values for each gauge, after these leading axes."""
    return field(metadata={"leading": leading, "width": width})


def part(kind: type, *leading: int) -> Any:
    """Declare a dataclass of arrays, each of which gains these leading axes."""
    return field(metadata={"leading": leading, "kind": kind})


@dataclass
class Arrays:
    """A dataclass of arrays that can be added, scaled and indexed as one."""

    def __iadd__(self, other: Self) -> Self:
        for own, more in zip(vars(self).values(), vars(other).values(), strict=True):
            own += more
        return self

    def __imul__(self, factor: Array | Mask | float) -> Self:
        for own in vars(self).values():
            own *= factor
        return self

    def __mul__(self, factor: Array | Mask | float) -> Self:
        return type(self)(*(own * factor for own in vars(self).values()))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(own[index] for own in vars(self).values()))

    def __setitem__(self, index: Any, other: Self) -> None:
        for own, new in zip(vars(self).values(), vars(other).values(), strict=True):
            own[index] = new

    def clear(self, index: Any = ...) -> None:
        """Set every array to zero at this index."""
        for own in vars(self).values():
            own[index] = 0

    def replace(self, where: Mask, other: Self) -> None:
        """Take the other's values in these places."""
        for own, new in zip(vars(self).values(), vars(other).values(), strict=True):
            np.copyto(own, new, where=where)


class Axes(NamedTuple):
    """The names along the last two axes."""

    gauges: Sequence[str]
    keys: Sequence[str]


def arrange(kind: type[T], axes: Axes, old: Mapping[str, Array], old_axes: Axes) -> T:
    """Build a dataclass of arrays from others, matching arrays, gauges and keys by name. What is new is zero."""
    (rows, old_rows), (columns, old_columns) = map(_match, axes, old_axes)

    def build(kind: Any, prefix: str, leading: tuple[int, ...]) -> Any:
        values = {}
        for each in fields(kind):
            name, shape = prefix + each.name, (*leading, *each.metadata["leading"])
            if "kind" in each.metadata:
                values[each.name] = build(each.metadata["kind"], f"{name}.", shape)
                continue
            array = values[each.name] = np.zeros((*shape, len(axes.gauges), each.metadata.get("width", len(axes.keys))))
            if name in old and "width" in each.metadata:
                array[..., rows, :] = old[name][..., old_rows, :]
            elif name in old:
                array[..., rows[:, None], columns] = old[name][..., old_rows[:, None], old_columns]
        return kind(**values)

    built: T = build(kind, "", ())
    return built


def name_arrays(value: Any, prefix: str = "") -> dict[str, Array]:
    """Return all arrays of a dataclass by their dotted names."""
    found: dict[str, Array] = {}
    for name, each in vars(value).items():
        found |= {prefix + name: each} if isinstance(each, np.ndarray) else name_arrays(each, f"{prefix}{name}.")
    return found


def pack(arrays: Mapping[str, Array]) -> str:
    """Write named arrays as text. Those that hold only zeros are left out."""
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **{name: array for name, array in arrays.items() if array.any()})
    return base64.b64encode(file.getvalue()).decode()


def unpack(text: str) -> dict[str, Array]:
    """Read the arrays that `pack` wrote."""
    return dict(np.load(io.BytesIO(base64.b64decode(text))))


def sum_keys(array: Array | Mask) -> Array:
    """Sum over the keys, and keep their axis."""
    total: Array = np.add.reduce(array, axis=-1, keepdims=True, dtype=float)
    return total


def divide(dividend: NDArray[Any], divisor: NDArray[Any]) -> Array:
    """Divide by amounts that are never negative, so that 0 / 0 is 0."""
    quotient: Array = dividend / np.maximum(divisor, TINY)
    return quotient


def _match(names: Sequence[str], old_names: Sequence[str]) -> NDArray[np.intp]:
    """Return the new places and the old places of the names that both lists hold."""
    old_places = {name: place for place, name in enumerate(old_names)}
    pairs = [(place, old_places[name]) for place, name in enumerate(names) if name in old_places]
    return np.array(pairs, np.intp).reshape(-1, 2).T
