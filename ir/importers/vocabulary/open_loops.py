"""A loop whose length only the run knows, as an `scf.while`. Its values may change size from step to step.

A loop's types are fixed, so such a value is carried flat in a tensor of its capacity, with its sizes beside it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence

from ir.core.operation import Block, Region
from ir.core.sizes import certainly, maximum
from ir.core.types import I64
from ir.dialects import mem, nn, scf
from ir.importers.vocabulary.ranges import greatest
from ir.importers.vocabulary.steps import ShapeChanges, Stepped, is_own, steadied, stored
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, concat, types_of, values_of

Body = Callable[[Tensor, list[Tensor]], tuple[Tensor, list[Tensor], list[Tensor]]]
"""From the step's number and the states to whether to go on, the new states, and the outputs."""

_MOST_PLANNED_STEPS = 4096
"""Exporters write a huge trip count for "no limit", so tables aren't planned for one above this."""


class _Carrier:
    """How one state goes round the loop."""

    def __init__(self, state: Tensor, number: int, open_axes: Collection[tuple[int, int]]) -> None:
        self._emit = emit = state.emit
        self.shape = [None if (number, axis) in open_axes else size for axis, size in enumerate(state.shape)]
        opened = (axis for axis, size in enumerate(self.shape) if size is None)
        self._names = {axis: emit.fresh_name(f"value{number}_size{axis}") for axis in opened}
        self._bounds = [
            emit.capacity(self._names[axis]) if size is None else size for axis, size in enumerate(self.shape)
        ]

    def _sized(self, counts: Iterator[Tensor], suffix: str) -> list[int]:
        shape = list(self._bounds)
        for axis, name in self._names.items():
            shape[axis] = self._emit.define(name + suffix, next(counts).value, self._bounds[axis])
        return shape

    def packed(self, x: Tensor, moment: str) -> list[Tensor]:
        if not self._names:
            return [x]
        counts = [self._emit.constant(x.shape[axis], I64) for axis in self._names]
        x = x.ensure_shape(self._sized(iter(counts), moment))  # Naming a size holds it against its capacity.
        spare = self._emit.full([math.prod(self._bounds) - x.count], 0, x.element)
        return [concat([x.flattened(), spare], 0), *counts]

    def unpacked(self, carried: Iterator[Tensor], moment: str = "") -> Tensor:
        held = next(carried)
        if not self._names:
            return held
        shape = self._sized(carried, moment)
        return held.slice(0, 0, math.prod(shape)).reshape(*shape)


class _Table:
    """A scan output. A size that the body works out is padded to its bound, and goes round the loop beside it."""

    def __init__(self, output: Tensor, number: int, outer_names: set[str]) -> None:
        emit, self._output, self._number = output.emit, output, number
        self._open = [axis for axis, size in enumerate(output.shape) if is_own(emit, size, outer_names)]
        self._bounds = [emit.upper_bound(n) if axis in self._open else n for axis, n in enumerate(output.shape)]

    def extended(self, block: Block, rows: int, step: Tensor) -> list[Tensor]:
        emit, row, shape = step.emit, self._output, self._output.shape
        if self._open:
            spare = [bound - size for bound, size in zip(self._bounds, shape, strict=True)]
            row = row.apply(nn.Pad, low=[0] * row.rank, high=spare)
        carried = [stored(block, rows, step, row)]
        for axis in self._open:
            carried.append(emit.constant(shape[axis], I64))
            is_same = Tensor(emit, block.add_argument(carried[-1].value.type)).equals(carried[-1])
            emit.check(is_same | step.equals(0), f"scan output {self._number} changes its shape from step to step")
        return carried

    def finished(self, carried: Iterator[Tensor], steps: int) -> Tensor:
        table = next(carried).slice(0, 0, steps)
        for axis in self._open:
            name = table.emit.fresh_name(f"output{self._number}_size{axis + 1}")
            table = table.slice(axis + 1, 0, table.emit.define(name, next(carried).value, self._bounds[axis]))
        return table


def open_loop(
    limit: Tensor | None, starts: Tensor, states: list[Tensor], body: Body, has_outputs: bool, may_unroll: bool = False
) -> Stepped:
    """Each state is first taken to keep its shape. The loop is built again for the axes that turn out to change."""
    open_axes: set[tuple[int, int]] = set()
    while True:
        try:
            with starts.emit.attempt():
                carriers = [_Carrier(state, number, open_axes) for number, state in enumerate(states)]
                rows = _most_steps(starts.emit, limit) if has_outputs else ("", 0)
                return _while_loop(limit, starts, states, body, carriers, rows, may_unroll)
        except ShapeChanges as found:
            if may_unroll or found.axes <= open_axes:
                raise
            open_axes |= found.axes


def _most_steps(emit: TensorBuilder, limit: Tensor | None) -> tuple[str, int]:
    """The name of the number of steps, and its bound."""
    name, most = emit.fresh_name("steps"), greatest(limit.value) if limit else None
    return name, emit.capacity(name) if most is None or certainly(most > _MOST_PLANNED_STEPS) else maximum(most, 1)


def _while_loop(
    limit: Tensor | None,
    starts: Tensor,
    states: list[Tensor],
    body: Body,
    carriers: Sequence[_Carrier],
    steps: tuple[str, int],
    may_unroll: bool,
) -> Stepped:
    emit, (name, rows) = starts.emit, steps

    def packed(tensors: Sequence[Tensor], moment: str) -> list[Tensor]:
        return [part for carrier, x in zip(carriers, tensors, strict=True) for part in carrier.packed(x, moment)]

    initial = [emit.constant(0, I64), starts, *packed(states, "_first")]
    after, outer_names = Block(types_of(initial)), set(emit.defined)
    with emit.inside(after, pinned=after.arguments if may_unroll else ()):
        step, _, *held = emit.tensors(after.arguments)
        carried = iter(held)
        goes_on, following, outputs = body(step, [carrier.unpacked(carried, "_before") for carrier in carriers])
        following = packed(steadied([carrier.shape for carrier in carriers], states, following), "_after")
        taken = step + 1
        if outputs and emit.is_capacity(rows):
            emit.define(f"{name}_so_far", taken.value, rows)
        tables = [_Table(output, number, outer_names) for number, output in enumerate(outputs)]
        filled = [part for table in tables for part in table.extended(after, rows, step)]
        emit.build.op(scf.Yield, values_of([taken, goes_on, *following, *filled]))
    initial += [emit.full(part.shape, 0, part.element) for part in filled]
    with emit.inside(before := Block(types_of(initial))):
        step, goes_on = emit.tensors(before.arguments[:2])
        goes_on = goes_on & (step < limit) if limit else goes_on
        emit.build.op(scf.Condition, emit.build(mem.ToScalar, goes_on.value), before.arguments)
    regions = [Region([before]), Region([after])]
    loop = emit.build.op(scf.While, values_of(initial), result_types=types_of(initial), regions=regions)
    taken, _, *held = emit.tensors(loop.results)
    carried = iter(held)
    last = [carrier.unpacked(carried) for carrier in carriers]
    count = emit.define(name, taken.value, rows) if outputs else 0
    return last, [table.finished(carried, count) for table in tables]
