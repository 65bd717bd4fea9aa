"""Values for names where nobody gives any: for random inputs, and for an example program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ir.core.sizes.algebra import Condition, Size, certainly, substitute
from ir.core.sizes.dimensions import Dimension
from ir.core.sizes.reading import parse_condition
from ir.support.interface import INPUT, Interface

_REACH = 512
"""How far from its likely value a name is moved."""


def example_values(
    dimensions: Sequence[Dimension], conditions: Sequence[Condition], given: Mapping[str, int]
) -> dict[str, int]:
    """Each name's likely value, moved where that helps to meet `conditions`. They may still be unmet."""
    free = {each.name: each for each in dimensions if each.name not in given}
    values = {name: each.likely for name, each in free.items()} | dict(given)
    conditions = [each for each in conditions if each.excess.names <= values.keys()]

    def unmet(trial: Mapping[str, int]) -> list[Condition]:
        return [each for each in conditions if not certainly(each.substitute(trial))]

    while faults := unmet(values):
        moves = (
            values | {name: value}
            for fault in faults
            for name in reversed(free)
            if name in fault.excess.names
            for value in _candidates(free[name], fault.excess, values)
        )
        better = next((trial for trial in moves if len(unmet(trial)) < len(faults)), None)
        if better is None:
            break
        values = better
    return values


def example_values_of(interface: Interface, given: Mapping[str, int]) -> dict[str, int]:
    """For the dims that a compiled model's caller sets."""
    dimensions = [
        Dimension(each.name, each.low, each.high, each.typical, sizes=each.sizes)
        for each in interface.dims
        if each.role == INPUT
    ]
    conditions = (parse_condition(site.condition) for site in interface.sites if site.condition)
    return example_values(dimensions, [each for each in conditions if isinstance(each, Condition)], given)


def _candidates(dimension: Dimension, excess: Size, values: Mapping[str, int]) -> Iterator[int]:
    """First the root of `excess`, if it is linear; then the neighbours of the likely value."""
    if dimension.sizes:
        yield from reversed(dimension.sizes)
        return
    start, end = (substitute(excess, {**values, dimension.name: at}) for at in (0, 1))
    near = (dimension.likely + sign * distance for distance in range(1, _REACH) for sign in (1, -1))
    for value in (start // (start - end or 1), *near):
        if value >= max(dimension.low, 1) and (dimension.high is None or value <= dimension.high):
            yield value
