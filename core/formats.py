"""The type and the version of each kind of JSON that Coalmine stores."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from .errors import InputError

T = TypeVar("T")
Upgrade = Callable[[Any], Any]  # from the JSON of one version to that of the next

# Version 1 is stored bare. A later one is stored as [_MARK, version, JSON], which no bare value can be taken for.
_MARK = "$version"


class Format(Generic[T]):
    """One kind of stored JSON. To change it in a way that old values do not fit, add an upgrade."""

    def __init__(self, name: str, shape: type[T], upgrades: Sequence[Upgrade] = ()) -> None:
        self.name = name
        self.shape = shape
        self.upgrades = upgrades

    @property
    def version(self) -> int:
        """The version in which values are stored now."""
        return len(self.upgrades) + 1

    @cached_property
    def adapter(self) -> TypeAdapter[T]:
        """The validator and serialiser of the type."""
        return TypeAdapter(self.shape)

    def dump(self, value: T) -> Any:
        """Return the JSON to store for a value."""
        return self.stamp(self.adapter.dump_python(value, mode="json"))

    def load(self, stored: Any) -> T:
        """Return the value for stored JSON of this version or an earlier one."""
        return self.adapter.validate_python(self.upgrade(stored))

    def stamp(self, document: Any) -> Any:
        """Mark JSON with the present version. Code that handles every run uses this, since `dump` is slower."""
        return document if self.version == 1 else [_MARK, self.version, document]

    def upgrade(self, stored: Any) -> Any:
        """Bring stored JSON up to the present version, without checking it against the type."""
        if not self.upgrades and not (type(stored) is list and stored[:1] == [_MARK]):
            return stored  # as nearly always, so it is kept short
        match stored:
            case [str(mark), int(version), document] if mark == _MARK:
                pass
            case document:
                version = 1
        if version > self.version:
            raise InputError(
                f"the database holds {self.name!r} in version {version}, and this release reads up to version "
                f"{self.version}. It was written by a newer Coalmine; upgrade this one."
            )
        for upgrade in self.upgrades[version - 1 :]:
            document = upgrade(document)
        return document
