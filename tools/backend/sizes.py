"""Gives names to a graph's dimensions, and makes the same graph at other sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from ir.core.codecs import SIZES
from ir.core.kernel import TensorOp
from ir.core.operation import Op, Value
from ir.core.sizes import Condition, named, substitute
from ir.core.sizing import substitute_names
from ir.dialects import nn
from ir.support.errors import Error

from .cases import Case

_MOST_NAMES = 3
_MOST_ELEMENTS = 1 << 19


class OpenCase:
    """`graph` has a name wherever the inputs of `case` have one of some `extents`. It has no values of its own."""

    def __init__(self, case: Case, extents: tuple[int, ...]) -> None:
        self.graph, self._original = Case(), {f"n{number}": extent for number, extent in enumerate(extents)}
        names = {extent: named(name) for name, extent in self._original.items()}
        copies: dict[Value, Value] = {}
        for argument in case.function.block.arguments:
            type = argument.shaped.with_shape(names.get(size, size) for size in argument.shape)
            copies[argument] = self.graph.function.block.add_argument(type)
        for op in case.function.block:
            if op is not case.end:
                copy = op.clone(copies)
                for field in op.attribute_fields.values():
                    if field.codec is SIZES and field.key in ("shape", "sizes"):
                        field.store(copy.attributes, [names.get(size, size) for size in field.read(op)])
                self.graph.append(copy)
        self.graph.end.set_operands([copies[value] for value in case.end.operands])
        self.graph.function.infer_type()
        self._arrays = {copy: case.arrays[value] for value, copy in copies.items()}

    def instances(self) -> Iterator[tuple[dict[str, int], Case]]:
        """At its first sizes, at larger ones, at 1, and with each name at 0, as far as its ops allow."""
        first = self._original
        larger = {name: 2 * extent + 3 + number for number, (name, extent) in enumerate(first.items())}
        for sizes in (first, larger, dict.fromkeys(first, 1), *(first | {name: 0} for name in first)):
            try:
                case = self._at(sizes)
            except (Error, ValueError, IndexError):
                continue
            yield sizes, case

    def _at(self, sizes: Mapping[str, int]) -> Case:
        case, copies = Case(), dict[Value, Value]()
        for argument in self.graph.function.block.arguments:
            shape = [substitute(size, sizes) for size in argument.shape]
            copies[argument] = case.leaf(np.resize(self._arrays[argument], shape), is_constant=False)
        for op in self.graph.function.block:
            if isinstance(op, nn.Constant):
                copies[op.result] = case.leaf(self._arrays[op.result], is_constant=True)
            elif op is not self.graph.end:
                if not _allows(op, sizes):
                    raise ValueError("not at these sizes")
                copy = op.clone(copies)
                substitute_names(copy, sizes)
                case.evaluate(case.append(copy))
        case.end.set_operands([copies[value] for value in self.graph.end.operands])
        return case


def _allows(op: Op, sizes: Mapping[str, int]) -> bool:
    needs = [need for need, _ in op.requirements()] if isinstance(op, TensorOp) else []
    is_small = all(substitute(result.shaped.count, sizes) <= _MOST_ELEMENTS for result in op.results)
    return is_small and all(need.substitute(sizes) if isinstance(need, Condition) else need for need in needs)


def opened(case: Case, claimed: Callable[[Case], int]) -> OpenCase | None:
    """With as many names as leave the graph valid, and the back end with as many ops; None if not even one does."""
    found, extents = None, tuple[int, ...]()
    for extent in dict.fromkeys(size for argument in case.function.block.arguments for size in argument.shape):
        if extent > 1 and len(extents) < _MOST_NAMES:
            with suppress(Error):
                wider = OpenCase(case, (*extents, extent))
                if claimed(wider.graph) >= claimed(case):
                    found, extents = wider, (*extents, extent)
    return found
