"""What a caller or a model demands of named dimensions, and the limit on a tensor's size."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ir.core.sizes import Condition, Size, certainly, equal, maximum, parse_size
from ir.support.errors import Error, did_you_mean

_MOST_ELEMENTS = 1 << 36
_MOST_AXES = 32

Bounds = tuple[int, int | None]
Dims = Mapping[str, Sequence[int | None]]
"""The least and the greatest value of each name. The greatest may be None."""

_COMPARISONS = {
    "==": equal,
    "!=": lambda a, b: maximum(a - b, b - a) >= 1,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


class Requirement(NamedTuple):
    """What must hold of the inputs' shapes, though no op of the model says so."""

    comparison: str
    axes: tuple[tuple[str, str, int], ...]
    """Each name in the comparison, with its input and its axis."""
    message: str

    def parsed(self) -> Condition | bool | None:
        """None if it is no comparison of two sizes."""
        left, *rest = re.split(r" ([=!<>]=|[<>]) ", self.comparison)
        if len(rest) != 2 or (a := parse_size(left)) is None or (b := parse_size(rest[1])) is None:
            return None
        condition: Condition | bool = _COMPARISONS[rest[0]](a, b)
        return condition

    def on(self, shapes: Mapping[str, Sequence[int]]) -> Condition | bool:
        if isinstance(condition := self.parsed(), Condition):
            return condition.substitute({name: shapes[input][axis] for name, input, axis in self.axes})
        return condition is not False


def checked_bounds(dims: Dims) -> dict[str, Bounds]:
    bounds = {}
    for name, given in dims.items():
        try:
            first, last = given
            low, high = operator.index(first or 0), None if last is None else operator.index(last)
        except (TypeError, ValueError):
            raise Error(f"the bounds of dimension '{name}' must be two integers, not {given!r}") from None
        if low < 0 or (high is not None and high < low):
            raise Error(f"the bounds of dimension '{name}' must rise from 0 or more, but are {low} and {high}")
        bounds[name] = low, high
    return bounds


def check_names(dims: Dims, names: Collection[str]) -> None:
    for name in dims:
        if name not in names:
            hint = did_you_mean(str(name), names) or f"; its open dimensions are {', '.join(names) or 'none'}"
            raise Error(f"bounds are given for '{name}', but the model has no such dimension{hint}")


def check_shape(shape: Sequence[int], what: str) -> None:
    """Refuse a shape that no machine could hold, before anything tries to."""
    if len(shape) > _MOST_AXES:
        raise Error(f"{what} has {len(shape)} axes, and the most is {_MOST_AXES}")
    if any(certainly(size < 0) for size in shape):
        raise Error(f"{what} has a negative dimension: {list(shape)}")
    if math.prod(size or 1 for size in shape if not isinstance(size, Size)) > _MOST_ELEMENTS:
        raise Error(f"{what} is too large: shape {list(shape)} has more than 2^36 elements")
