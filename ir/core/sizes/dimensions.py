"""What is known of each name before a run, and how a run's inputs give the names their values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ir.core.sizes.algebra import Condition, Size, names_in, substitute
from ir.support.errors import Error, either

DEFAULT_TYPICAL = 64


@dataclass(frozen=True)
class Dimension:
    """A name that has one value for a whole run: an input's shape gives it, or it is a capacity."""

    name: str
    low: int = 0
    high: int | None = None
    typical: int = DEFAULT_TYPICAL
    """Schedules are tuned for it, and memory without bounds is laid out at it."""
    capacity_of: str | None = None
    """A size that depends on data, and that only this bounds. The JIT raises it when a run needs more."""
    sizes: tuple[int, ...] = ()
    """If it may have only these values. The entry then usually branches to a version for each."""

    @property
    def likely(self) -> int:
        return max(self.low, self.typical if self.high is None else min(self.typical, self.high))


def typical_value(size: int, dimensions: Iterable[Dimension]) -> int:
    """A guess for planning. Nothing may be wrong if it is."""
    if not isinstance(size, Size):
        return size
    values = dict.fromkeys(size.names, DEFAULT_TYPICAL) | {each.name: each.likely for each in dimensions}
    return max(1, substitute(size, values))


def bind_names(
    declared: Mapping[str, Sequence[int]], shapes: Mapping[str, Sequence[int]], dimensions: Iterable[Dimension] = ()
) -> dict[str, int]:
    """Each name's value, from the `shapes` of inputs whose ranks are as `declared`. Both are by input."""
    axes = [
        (input, axis, size, shapes[input][axis])
        for input, shape in declared.items()
        for axis, size in enumerate(shape)
        if isinstance(size, Size)
    ]
    values: dict[str, int] = {}
    places: dict[str, str] = {}
    for input, axis, size, found in sorted(axes, key=lambda each: each[2].name is None):
        unknown = size.names - values.keys()
        if len(unknown) == 1:
            (name,) = unknown
            start, end = (substitute(size, {**values, name: at}) for at in (0, 1))
            values[name], places[name] = (
                max(0, (found - start) // (end - start or 1)),
                f"axis {axis} of input '{input}'",
            )
    for input, axis, size, found in axes:
        if missing := size.names - values.keys():
            raise Error(f"axis {axis} of input '{input}' is {size}, but no input gives '{min(missing)}' a value")
        if substitute(size, values) != found:
            known = " and ".join(f"'{name}' is {values[name]} in {places[name]}" for name in sorted(size.names))
            raise Error(f"axis {axis} of input '{input}' must be {size}, but is {found}; dimension {known}")
    for each in dimensions:
        value = values.get(each.name, each.low)
        if each.sizes and value not in each.sizes:
            raise Error(f"dimension '{each.name}' must be {either(each.sizes)}, but is {value} in {places[each.name]}")
        if value < each.low or (each.high is not None and value > each.high):
            bound = f"at least {each.low}" if value < each.low else f"at most {each.high}"
            raise Error(f"dimension '{each.name}' must be {bound}, but is {value} in {places[each.name]}")
    return values


def explain_failure(message: str, condition: Condition | bool, values: Mapping[str, int]) -> str:
    if not isinstance(condition, Condition):
        return message
    found = " and ".join(f"'{name}' is {values[name]}" for name in sorted(names_in(condition.excess)))
    return f"{message}: it needs {condition}, but {found}"
