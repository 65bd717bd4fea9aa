"""What a model says of its dimensions, and the `dims` argument, which bounds them or lists their sizes."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ir.support.errors import Error
from ir.support.interface import INPUT, Dim, Interface, Tensor

Bounds = tuple[int, int | None]
Dims = Mapping[str, Bounds | list[int]]
"""A tuple is the least and the greatest size, and the greatest may be None. A list is the only sizes."""


def checked_dims(dims: Dims | None) -> dict[str, Bounds | list[int]]:
    """In a form that is the same for equal arguments."""
    if not isinstance(dims, Mapping | None):
        raise Error(f"dims must be a dictionary of bounds by dimension name, not a {type(dims).__name__}")
    return {name: _checked(name, dims[name]) for name in sorted(dims, key=str)} if dims else {}


def _checked(name: str, given: Any) -> Bounds | list[int]:
    def number(value: Any) -> int:
        if isinstance(value, bool) or not 0 <= operator.index(value) < 2**63:
            raise ValueError
        return operator.index(value)

    try:
        if isinstance(given, list) and given:
            return sorted(set(map(number, given)))
        if not isinstance(given, tuple):
            raise TypeError
        first, last = given
        low, high = number(first), None if last is None else number(last)
    except (TypeError, ValueError):
        forms = "bounds such as (1, 512), or a list of sizes such as [32, 64]"
        raise Error(f"dimension '{name}' takes {forms}, not {given!r}") from None
    if high is not None and high < low:
        raise Error(f"the bounds of dimension '{name}' must rise, but are {low} and {high}")
    return low, high


def bounds_of(dims: Dims) -> dict[str, Bounds]:
    return {name: (given[0], given[-1]) for name, given in dims.items()}


def lists_of(dims: Dims | None) -> dict[str, list[int]]:
    return {name: given for name, given in (dims or {}).items() if isinstance(given, list)}


class Declared(NamedTuple):
    """What a model says of its inputs and outputs. A shape is None where even the rank is open."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    dims: tuple[Dim, ...] = ()
    """The inputs' names."""
    is_binding: bool = False
    """Whether the caller has said more of the shapes, which calls are then held to."""
    carried: tuple[str, ...] = ()
    """The inputs that are not among `inputs`, since the state holds them."""

    @staticmethod
    def by(interface: Interface) -> Declared:
        dims = tuple(each for each in interface.dims if each.role == INPUT)
        return Declared(interface.inputs, interface.outputs, dims, carried=tuple(t.name for t in interface.carried))


def check_allowed(shapes: Mapping[str, Sequence[int]], dims: Dims, declared: Declared) -> None:
    """A name that `shapes` fixes must still have a size that `dims` allows."""
    for port in declared.inputs:
        for label, size in zip(port.shape or (), shapes.get(port.name, ()), strict=False):
            if (allowed := dims.get(name := label.strip("'")) if isinstance(label, str) else None) is None:
                continue
            high = size if allowed[-1] is None else allowed[-1]
            if size not in (allowed if isinstance(allowed, list) else range(allowed[0], high + 1)):
                raise Error(
                    f"the shape of input '{port.name}' makes dimension '{name}' {size}, which is not in {allowed}"
                )
