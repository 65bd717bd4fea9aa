"""The bounds that a caller gives to named dimensions, and the limit on a tensor's size."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Mapping, Sequence

from ir.core.sizes import Size, certainly
from ir.support.errors import Error, did_you_mean

_MOST_ELEMENTS = 1 << 36
_MOST_AXES = 32

Bounds = tuple[int, int | None]
Dims = Mapping[str, Sequence[int | None]]
"""The least and the greatest value of each name. The greatest may be None."""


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
