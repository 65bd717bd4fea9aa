"""The bounds that a caller gives to named dimensions."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence

from ir.support.errors import Error, did_you_mean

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
