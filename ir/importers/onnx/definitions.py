"""Gives names to the sizes that depend on data."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ir.core.operation import Block, Value
from ir.core.sizes import Dimension, Size, maximum, named, names_in, value_range
from ir.core.sizes.dimensions import DEFAULT_TYPICAL
from ir.core.types import INDEX
from ir.dialects import arith, mem, size
from ir.importers.onnx.checks import SizeChecker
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

    def upper_bound(self, bounded: int) -> int:
        """One that has none of the defined names."""
        for name, most in reversed(self.defined.items()):
            bounded = value_range(bounded, {name: (0, most)})[1]
        return maximum(bounded, 0)
