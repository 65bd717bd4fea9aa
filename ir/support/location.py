"""Where an op came from: a place in a text file, or a node of the source model."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

_LABEL_CHARACTERS = 40


def short_name(name: str) -> str:
    """A node's name as messages show it.

    TFLite's converter joins the names of all the ops that it has fused with semicolons. A long name of that kind is
    cut to the end of its first part, and a checksum of the whole keeps it unique.
    """
    first, joined, _ = name.partition(";")
    if not joined or len(name) <= _LABEL_CHARACTERS + 8:
        return name
    while len(first) > _LABEL_CHARACTERS and "/" in first:
        first = first.partition("/")[2]
    return f"{first[-_LABEL_CHARACTERS:]};#{zlib.crc32(name.encode(errors='replace')) >> 8:06x}"


class Location:
    """Base of all locations; a bare instance is the unknown location."""

    __slots__ = ()

    def children(self) -> tuple[Location, ...]:
        return ()

    def walk(self) -> Iterator[Location]:
        pending: list[Location] = [self]
        while pending:
            location = pending.pop()
            yield location
            pending.extend(reversed(location.children()))

    @property
    def names(self) -> tuple[str, ...]:
        """The source model's node names, in order."""
        return tuple(part.name for part in self.walk() if isinstance(part, NameLocation))

    @property
    def position(self) -> FileLocation | None:
        """The first place in a file, if there is one."""
        return next((part for part in self.walk() if isinstance(part, FileLocation)), None)

    @property
    def text_position(self) -> FileLocation | None:
        """Where the op was read from, if its `loc(...)` gave only names."""
        return next((part.written_at for part in self.walk() if isinstance(part, NameLocation)), None)

    def describe(self) -> str:
        """The place in a user's terms, or an empty string."""
        place = self.position or self.text_position
        parts = [f"{place.file}:{place.line}:{place.column}"] if place else []
        return ": ".join(parts + [f"node '{short_name(name)}'" for name in self.names[:1]])

    def __reduce__(self) -> str | tuple[object, ...]:
        if type(self) is Location:
            return "UNKNOWN"
        slots: tuple[str, ...] = self.__slots__
        return type(self), tuple(getattr(self, name) for name in slots)


UNKNOWN = Location()


@dataclass(frozen=True, slots=True)
class FileLocation(Location):
    file: str
    line: int
    column: int
    end: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class NameLocation(Location):
    name: str
    child: Location = UNKNOWN
    written_at: FileLocation | None = field(default=None, compare=False)
    """Where the op stood in a text that gave it this name and no position. Only for diagnostics."""

    def children(self) -> tuple[Location, ...]:
        return (self.child,)


@dataclass(frozen=True, slots=True)
class CallSiteLocation(Location):
    callee: Location
    caller: Location

    def children(self) -> tuple[Location, ...]:
        return (self.callee, self.caller)


@dataclass(frozen=True, slots=True)
class FusedLocation(Location):
    parts: tuple[Location, ...]
    metadata: object = None

    def children(self) -> tuple[Location, ...]:
        return self.parts


def fuse_locations(locations: Iterable[Location]) -> Location:
    """One location that stands for all of `locations`, without repeats."""
    parts: dict[Location, None] = {}
    for location in locations:
        if isinstance(location, FusedLocation) and location.metadata is None:
            parts.update(dict.fromkeys(location.parts))
        elif location is not UNKNOWN:
            parts[location] = None
    if len(parts) > 1:
        return FusedLocation(tuple(parts))
    return next(iter(parts), UNKNOWN)
