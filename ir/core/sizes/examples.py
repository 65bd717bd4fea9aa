"""Values for names where nobody gives any: for random inputs, and for an example program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ir.core.sizes.algebra import Condition, certainly, substitute
from ir.core.sizes.reading import parse_condition
from ir.support.interface import INPUT, Dim, Interface

_REACH = 512
"""How far from its typical value a name is moved."""


def entry_conditions(interface: Interface) -> list[Condition]:
    """What a compiled model checks of its dims before it runs, on a fresh state."""
    conditions = (parse_condition(site.condition) for site in interface.sites if site.condition)
    return when_empty(conditions, [each.name for each in interface.held if each.most is not None])


def when_empty(conditions: Iterable[Condition | bool | None], lengths: Iterable[str]) -> list[Condition]:
    """What is left of them while the carried state's `lengths` are 0."""
    zeros = dict.fromkeys(lengths, 0)
    left = (each.substitute(zeros) for each in conditions if isinstance(each, Condition))
    return [each for each in left if isinstance(each, Condition)]


def example_values(dims: Sequence[Dim], conditions: Sequence[Condition], given: Mapping[str, int]) -> dict[str, int]:
    """Each input name's typical value, moved where that helps to meet `conditions`. They may still be unmet."""
    free = {each.name: each for each in dims if each.role == INPUT and each.name not in given}
    values = {name: each.typical for name, each in free.items()} | dict(given)
    conditions = [each for each in conditions if each.excess.names <= values.keys()]

    def unmet(trial: Mapping[str, int]) -> list[Condition]:
        return [each for each in conditions if not certainly(each.substitute(trial))]

    while faults := unmet(values):
        moves = (
            values | {name: value}
            for fault in faults
            for name in reversed(free)
            if name in fault.excess.names
            for value in _candidates(free[name], fault, values)
            if certainly(fault.substitute(values | {name: value}))
        )
        better = next((trial for trial in moves if len(unmet(trial)) < len(faults)), None)
        if better is None:
            break
        values = better
    return values


def _candidates(dim: Dim, fault: Condition, values: Mapping[str, int]) -> Iterator[int]:
    """First the value at which `fault` is just met, if it is linear; then the neighbours of the typical one."""
    if dim.sizes:
        yield from reversed(dim.sizes)
        return
    start, end = (substitute(fault.excess, {**values, dim.name: at}) for at in (0, 1))
    near = (dim.typical + sign * distance for distance in range(1, _REACH) for sign in (1, -1))
    for value in (start // (start - end or 1), *near):
        if value >= max(dim.low, 1) and (dim.high is None or value <= dim.high):
            yield value
