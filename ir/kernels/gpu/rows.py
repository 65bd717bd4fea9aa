"""Reductions, softmax and layer norm: a team of threads works along each row, and combines through shared memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ir.core.index import Index, Position, flatten, unflatten, with_axis
from ir.core.kernel import Lanes, Reader, Reduction, identity_of
from ir.core.types import F32, Type
from ir.dialects import nn
from ir.kernels.gpu.access import Access, Temporary, power_of_two
from ir.kernels.gpu.arithmetic import register_type
from ir.kernels.gpu.builder import GpuBuilder
from ir.support.rounding import divide_up

THREADS = 256
ELEMENTS_PER_THREAD = 4

# A second kernel pays where it spares each thread many loads in a row.
GROUPS_PER_PROCESSOR = 4
STEPS_PER_PART = 16
FEWEST_PARTS = 4


class Rows(NamedTuple):
    shape: Sequence[int]
    length: int
    contiguous: bool
    """Whether a row's elements are neighbours in memory; otherwise, the rows are."""


class RowBuilder(GpuBuilder):
    """A kernel in which `reduce` is the work of the row's whole team. Call it outside any branch."""

    def __init__(self, schedule: str, work: Rows) -> None:
        row_shape, length, contiguous = work
        self._rows = rows = math.prod(row_shape)
        self.lanes = power_of_two(divide_up(length, ELEMENTS_PER_THREAD))
        self.lanes = min(self.lanes, THREADS if contiguous else THREADS // min(32, power_of_two(rows)))
        teams = min(max(1, THREADS // 2 // self.lanes) if contiguous else THREADS // self.lanes, power_of_two(rows))
        super().__init__(schedule, divide_up(rows, teams), teams * self.lanes)
        if contiguous:
            team, self._lane = self.split(self.thread, (teams, self.lanes))
        else:
            self._lane, team = self.split(self.thread, (self.lanes, teams))
        self._slot: Callable[[Index], Index] = lambda lane: (
            team * self.lanes + lane if contiguous else lane * teams + team
        )
        self._row = self.group * teams + team
        self.at = unflatten(self.clamped(self._row, rows), row_shape)
        """The row's position. Spare teams repeat the last row, since they must reach the barriers."""

    def reduce(self, kind: Reduction, type: Type, extents: Sequence[int], term: Reader) -> Lanes:
        length, identity = math.prod(extents), self.constant(identity_of(kind, type), type)

        def own(step: Position) -> Lanes:
            index = step[0] * self.lanes + self._lane
            return self.inside((index,), (length,), lambda: term(unflatten(index, extents)), identity)

        total = super().reduce(kind, type, [divide_up(length, self.lanes)], own)
        # Each round, a thread combines up to 16 partial results. All end with the same bits, and none branches.
        stride = 1
        while stride < self.lanes:
            fan = min(16, self.lanes // stride) if self.lanes != 64 else 8
            partials = self.shared(type, self.threads)
            self.store(partials, self._slot(self._lane), total)
            self.barrier()
            first = self._lane // (stride * fan) * (stride * fan)
            total = self.load(partials, self._slot(first), type)
            for other in range(1, fan):
                total = self.binary(kind, total, self.load(partials, self._slot(first + other * stride), type))
            stride *= fan
        return total

    def spread(self, length: int, body: Callable[[Index], None]) -> None:
        """Share the indices below `length` among the team."""

        def visit(step: Position) -> None:
            index = step[0] * self.lanes + self._lane
            self.when_inside((self._row, index), (self._rows, length), lambda: body(index))

        self.each([divide_up(length, self.lanes)], visit)


class _PartBuilder(RowBuilder):
    """Its `reduce` covers one of the `parts` of a long row, and leaves the result in `partials`."""

    def __init__(self, rows: Rows, parts: int) -> None:
        self._shape, self._share = (parts, *rows.shape), divide_up(rows.length, parts)
        super().__init__("reduce_parts", Rows(self._shape, self._share, rows.contiguous))
        self.partials = Temporary(0)

    def reduce(self, kind: Reduction, type: Type, extents: Sequence[int], term: Reader) -> Lanes:
        identity, count = self.constant(identity_of(kind, type), type), math.prod(self._shape)

        def own(at: Position) -> Lanes:
            index = self.at[0] * self._share + at[0]
            return self.inside((index,), (math.prod(extents),), lambda: term(unflatten(index, extents)), identity)

        total = super().reduce(kind, type, [self._share], own)
        memory = self.parameter(self.partials, register_type(type), count, written=True)
        self.partials.byte_size = count * memory.element.byte_size
        self.spread(1, lambda _: self.store(memory, flatten(self.at, self._shape), total))
        return total


class _WholeBuilder(RowBuilder):
    """Its `reduce` combines what a `_PartBuilder` has left."""

    def __init__(self, rows: Rows, parts: int, partials: Temporary) -> None:
        super().__init__("reduce", Rows(rows.shape, parts, contiguous=math.prod(rows.shape) == 1))
        self._shape, self._partials = (parts, *rows.shape), partials

    def reduce(self, kind: Reduction, type: Type, extents: Sequence[int], term: Reader) -> Lanes:
        memory = self.parameter(self._partials, register_type(type), math.prod(self._shape), written=False)
        return super().reduce(
            kind, type, self._shape[:1], lambda at: self.load(memory, flatten((*at, *self.at), self._shape), type)
        )


def _rows_of(shape: Sequence[int], axes: Sequence[int]) -> Rows:
    row_shape = [1 if axis in axes else size for axis, size in enumerate(shape)]
    contiguous = math.prod(row_shape[max(axes, default=0) :]) == 1
    return Rows(row_shape, math.prod(shape[axis] for axis in axes), contiguous)


def reduction(op: nn.Reduce | nn.Pool, access: Access, processors: int) -> list[GpuBuilder]:
    """For ops whose own `compute` is one long `reduce`. Rows too few to fill the device are reduced in parts first."""
    rows = _rows_of(op.x.shape, op.axes) if isinstance(op, nn.Reduce) else Rows(op.y.shape, math.prod(op.window), True)
    k, earlier = RowBuilder("reduce", rows), list[GpuBuilder]()
    parts = min(GROUPS_PER_PROCESSOR * processors // k.groups, rows.length // (k.lanes * STEPS_PER_PART))
    if isinstance(op, nn.Reduce) and parts >= FEWEST_PARTS:
        first = _PartBuilder(rows, parts)
        access.compute(first, op, first.at[1:])
        k, earlier = _WholeBuilder(rows, parts, first.partials), [first]
    total = access.compute(k, op, k.at)
    k.spread(1, lambda _: access.store(k, k.at, total))
    return [*earlier, k]


def softmax(op: nn.Softmax, access: Access) -> GpuBuilder:
    k, length = RowBuilder("softmax", _rows_of(op.x.shape, [op.axis])), op.x.shape[op.axis]

    def x(index: Index) -> Lanes:
        return k.cast(access.reader(k, op.x)(with_axis(k.at, op.axis, index)), F32)

    greatest = k.reduce("max", F32, [length], lambda at: x(at[0]))

    def power(index: Index) -> Lanes:
        return k.function("exp", x(index) - greatest)

    scale = 1 / k.reduce("add", F32, [length], lambda at: power(at[0]))
    k.spread(length, lambda index: access.store(k, with_axis(k.at, op.axis, index), power(index) * scale))
    return k


def layer_norm(op: nn.LayerNorm, access: Access) -> GpuBuilder:
    k, length = RowBuilder("layer_norm", _rows_of(op.x.shape, [len(op.x.shape) - 1])), op.x.shape[-1]

    def x(index: Index) -> Lanes:
        return k.cast(access.reader(k, op.x)((*k.at[:-1], index)), F32)

    mean = k.reduce("add", F32, [length], lambda at: x(at[0])) / length
    variance = k.reduce("add", F32, [length], lambda at: (x(at[0]) - mean) * (x(at[0]) - mean)) / length
    inverse = 1 / k.function("sqrt", variance + op.epsilon)

    def write(index: Index) -> None:
        scale, bias = (k.cast(access.reader(k, given)((index,)), F32) for given in (op.scale, op.bias))
        access.store(k, (*k.at[:-1], index), k.multiply_add((x(index) - mean) * inverse, scale, bias))

    k.spread(length, write)
    return k
