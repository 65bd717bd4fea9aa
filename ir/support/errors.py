"""The errors that a user can cause."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base of every failure that a user can cause. The message names the cause and the place."""

    def __reduce__(self) -> tuple[object, ...]:
        """Not through `__init__`, whose parameters in a subclass need not be its `args`."""
        return _restored, (type(self), self.args), vars(self)


def _restored(kind: type[Error], args: tuple[object, ...]) -> Error:
    return kind.__new__(kind, *args)


class UnsupportedError(Error):
    """The input is valid, but Graft cannot compile it."""


class UnsupportedAtAnySize(UnsupportedError):
    """Compiling for each set of shapes would not help."""


class CarryMismatch(Error):
    """An output cannot be carried into its input, whatever the shapes of the others."""


class RunError(Error):
    """A model failed while it ran. `status` is what its C entry returned, if it came to that."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def within_memory(what: str) -> Iterator[None]:
    """A small model can ask for any amount of memory, so running out is a failure that a user can cause."""
    try:
        yield
    except MemoryError as failure:
        raise Error(f"{what} needs more memory than there is{failed_allocation(failure)}") from None


def failed_allocation(failure: MemoryError) -> str:
    """A suffix for a message. Only NumPy's failures say what was asked for."""
    shape, dtype = getattr(failure, "shape", None), getattr(failure, "dtype", None)
    if shape is None or dtype is None:
        return ""
    return f": {counted(math.prod(shape) * dtype.itemsize, 'byte')} for a tensor of shape {list(shape)}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """As in "1 node" and "2,048 nodes"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def either(choices: Iterable[object]) -> str:
    """As in "32, 64 or 128"."""
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


_MOST_COMPARED = 16


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> list[str]:
    """The one of `known` that `name` most resembles, if any is near."""
    import difflib

    def likeness(other: str) -> tuple[float, bool]:
        """Of two that are as near, one that was cut short is the likelier."""
        return difflib.SequenceMatcher(None, other, name).ratio(), other.startswith(name)

    return sorted(difflib.get_close_matches(name, list(known), _MOST_COMPARED, cutoff), key=likeness, reverse=True)[:1]


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A suffix for a message about the unknown `name`, or an empty string."""
    return "".join(f"; did you mean '{close}'?" for close in closest(name, known))
