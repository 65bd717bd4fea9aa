"""How much room a buffer with named sizes needs, in terms of what is known on entry."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cache, reduce
from graphlib import CycleError, TopologicalSorter

from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.sizes import Dimension, Size, maximum, names_in, substitute, typical_value, value_range
from ir.core.sizes.envelopes import Envelope, above
from ir.core.sizing import recorded_dimensions
from ir.core.types import MemRefType, ShapedType, buffer_type
from ir.dialects import func
from ir.dialects.size import Define
from ir.support.graphs import reachable


class Rooms:
    """A name that the run defines counts as its `most`. Types without names cost nothing to ask about."""

    def __init__(self, module: ModuleOp) -> None:
        self.dimensions = {each.name: each for each in recorded_dimensions(module)}
        self._module = module
        self._bounds = {name: (each.low, each.high) for name, each in self.dimensions.items() if each.high is not None}
        self._ranges: dict[str, tuple[int, int]] | None = None
        self.envelope, self.at_bounds = cache(self._envelope), cache(self._at_bounds)
        self.weight = cache(lambda size: typical_value(size, self.dimensions.values()))

    def defined_in(self, *sizes: int) -> frozenset[str]:
        """The names in `sizes` that the run defines."""
        if Size not in map(type, sizes):
            return frozenset()
        return frozenset(name for name in names_in(*sizes) if name in self._defined_ranges())

    def on_entry(self, size: int) -> int:
        """An upper bound that has no name that the run defines."""
        return value_range(size, self._defined_ranges())[1] if isinstance(size, Size) else size

    def buffer_for(self, type: ShapedType) -> MemRefType:
        """One that can be had on entry: flat and of the upper bound, if the run defines part of the shape."""
        if not self.defined_in(*type.shape):
            return buffer_type(type)
        return buffer_type(type.with_shape([math.prod(maximum(self.on_entry(size), 0) for size in type.shape)]))

    def unbounded_in(self, *sizes: int) -> list[str]:
        return sorted(names_in(*map(self.on_entry, sizes)) - self._bounds.keys())

    def largest(self, type: ShapedType) -> int | None:
        """Bytes at the bounds, if there are enough of those."""
        if type.is_static:
            return type.byte_size
        sizes = list(map(self.at_bounds, type.shape))
        return None if names_in(*sizes) else math.prod(max(size, 0) for size in sizes) * type.element.byte_size

    def typical(self, type: ShapedType) -> int:
        """Bytes at the typical sizes."""
        return type.byte_size if type.is_static else math.ceil(self.envelope(type).at(self.weight))

    def at_typical(self, size: int) -> int:
        return substitute(size, self.typical_values(size)) if isinstance(size, Size) else size

    def typical_values(self, size: int) -> dict[str, int]:
        return {name: self.dimensions.get(name, Dimension(name)).likely for name in sorted(names_in(size))}

    def _at_bounds(self, size: int) -> int:
        """An upper bound. It is a number, unless it depends on a name that has none."""
        size = self.on_entry(size)
        if not isinstance(size, Size):
            return size
        # Ranges lose sight of terms that cancel, and envelopes of rounding.
        by_range, by_envelope = (value_range(each, self._bounds)[1] for each in (size, above(size).floor()))
        return by_range if names_in(by_range, by_envelope) else min(by_range, by_envelope)

    def _envelope(self, type: ShapedType) -> Envelope:
        """Of its bytes. It is never negative, though a size may be in a branch that a run doesn't take."""
        sizes = (above(self.on_entry(size)).positive() for size in type.shape)
        return reduce(Envelope.__mul__, sizes, above(type.element.byte_size))

    def _defined_ranges(self) -> dict[str, tuple[int, int]]:
        if self._ranges is None:
            defines: defaultdict[str, list[Define]] = defaultdict(list)
            for op in self._module.find_all(Define):
                defines[op.dimension].append(op)
            needs = {name: sorted(names_in(*(op.most for op in ops))) for name, ops in defines.items()}
            try:
                order = [name for name in TopologicalSorter(needs).static_order() if name in needs]
            except CycleError as cycle:
                name = cycle.args[1][0]
                raise defines[name][0].error(f"bounds the size '{name}' by itself") from None
            self._ranges = {}
            for name in order:
                self._ranges[name] = 0, maximum(0, *(value_range(op.most, self._ranges)[1] for op in defines[name]))
        return self._ranges


def names_defined_by(root: Op) -> set[str]:
    """By the op itself, in its regions, or in the functions that it calls."""
    roots = reachable([root], lambda op: [call.function for call in op.walk() if isinstance(call, func.Call)])
    return {op.dimension for each in roots for op in each.walk() if isinstance(op, Define)}


def names_defined_before(op: Op) -> set[str]:
    """On every path to the op: earlier in its block, or in one around it."""
    earlier = reachable([op, *op.ancestors()], lambda each: [each.previous] if each.previous else [])
    return {each.dimension for each in earlier if isinstance(each, Define)}
