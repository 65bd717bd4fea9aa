"""Gives names to the sizes that depend on data."""

from __future__ import annotations

import functools
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ir.core.operation import Block, Value
from ir.core.sizes import Dimension, Size, equal, maximum, minimum, named, names_in, value_range
from ir.core.sizes.dimensions import DEFAULT_TYPICAL
from ir.core.types import INDEX
from ir.dialects import arith, mem, nn, size
from ir.importers.vocabulary.checks import SizeChecker
from ir.support.errors import Error


class SizeDefiner(SizeChecker):
    def __init__(self, block: Block, dimensions: Sequence[Dimension] = ()) -> None:
        super().__init__(block, dimensions)
        self.defined: dict[str, int] = {}
        """The most that each name may come to, in order of definition."""
        self.pinned: frozenset[Value] = frozenset()
        """Arguments that can be given as constants instead. A size that follows from these alone gets no name."""
        self.made: dict[tuple[Block, Hashable], Any] = {}
        """What a block has computed of the data's sizes, so that the same size has the same name."""

    @contextmanager
    def forgetting_on_failure(self) -> Iterator[None]:
        """So that a name doesn't depend on how many ways to convert a node were tried."""
        earlier = dict(self.defined), dict(self.dimensions)
        try:
            yield
        except Error:
            self.defined, self.dimensions = earlier
            raise

    def fresh_name(self, role: str) -> str:
        """After the node that is being converted."""
        node = "_".join(re.findall(r"[A-Za-z0-9]+", next(iter(self.build.location.names), "")))
        stem = name = f"{node}_{role}" if node[:1].isalpha() else f"node_{node}_{role}"
        number = 1
        while name in self.defined or name in self.dimensions:
            number += 1
            name = f"{stem}_{number}"
        self.defined[name] = 0
        return name

    def capacity(self, name: str, typical: int = DEFAULT_TYPICAL) -> int:
        """The bound of a name that has no other."""
        capacity = f"{name}_capacity"
        while capacity in self.dimensions:
            capacity += "_"
        self.dimensions[capacity] = Dimension(capacity, typical=typical, capacity_of=name)
        return named(capacity)

    def define(self, name: str, count: Value, most: int | None = None, typical: int = DEFAULT_TYPICAL) -> int:
        """The integer in the tensor `count`, as a size. A run stops if that is negative or over `most`."""
        most = self.defined[name] = self.capacity(name, typical) if most is None else most
        number = self.build(arith.IndexCast, self.build(mem.ToScalar, count), result_types=[INDEX])
        self.build.op(size.Define, number, dimension=name, most=most)
        if not self.is_capacity(most):
            self.facts = self.facts.given(named(name) <= most)
        return named(name)

    def is_capacity(self, most: int) -> bool:
        name = most.name if isinstance(most, Size) else None
        return name in self.dimensions and self.dimensions[name].capacity_of is not None

    def depends_on_data(self, *sizes: int) -> bool:
        return not self.defined.keys().isdisjoint(names_in(*sizes))

    def stretched(self, operands: Sequence[Value], matrix_axes: int = 0) -> list[Value]:
        """Operands that broadcast, apart from their last `matrix_axes`, with any count made the common size."""
        values = list(operands)
        for axis in range(-max(len(x.shape) for x in values), -matrix_axes):
            sizes = {at: x.shape[axis] for at, x in enumerate(values) if -axis <= len(x.shape) and x.shape[axis] != 1}
            if self.are_unrelated(*sizes.values()):
                common = functools.reduce(self._size_with_count, sizes.values())
                for at in sizes:
                    values[at] = self.stretch(values[at], axis, common)
        return values

    def stretch(self, x: Value, axis: int, wanted: int) -> Value:
        """A run may find a count to be 1, which repeats. So it is read with clamped indices. `axis` is negative."""
        count = x.shape[axis]
        if not self.depends_on_data(count) or self.facts.equates(count, wanted):
            return x
        self.require(equal((count - 1) * (count - wanted), 0), f"cannot broadcast the size {count} to {wanted}")
        return self.build(nn.Gather, x, self.build(nn.Iota, count=wanted), axis=len(x.shape) + axis, clamps=True)

    def broadcast_size(self, a: int, b: int, fault: str) -> int:
        if self.are_unrelated(a, b) and 1 not in (a, b):
            return self._size_with_count(a, b)
        return self.common_size(a, b, fault, broadcasts=True)

    def are_unrelated(self, *sizes: int) -> bool:
        """Whether they depend on different data, or only some of them do on any."""
        return len({names_in(each) & frozenset(self.defined) for each in sizes}) > 1

    def _size_with_count(self, a: int, b: int) -> int:
        fault = f"cannot broadcast the sizes {a} and {b}"
        if self.facts.equates(a, b):
            return a
        if not self.depends_on_data(a) or not self.depends_on_data(b):
            count, other = (a, b) if self.depends_on_data(a) else (b, a)
            if self.depends_on_data(count):
                self.require(equal((count - 1) * (count - other), 0), fault, assumed=isinstance(other, Size))
            return other
        if (key := (self.build.block, frozenset((a, b)))) not in self.made:
            self.require(equal((a - 1) * (b - 1) * (a - b), 0), fault)
            greater = self.build(nn.Sizes, values=[minimum(a * b, maximum(a, b))])
            self.made[key] = self.define(self.fresh_name("size"), greater, maximum(a, b))
        found: int = self.made[key]
        return found

    def upper_bound(self, bounded: int) -> int:
        """One that has none of the defined names."""
        for name, most in reversed(self.defined.items()):
            bounded = value_range(bounded, {name: (0, most)})[1]
        return maximum(bounded, 0)
