"""Reductions, softmax and layer norm: a team of threads works along each row, and combines through shared memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ir.core.index import Index, Position, unflatten, with_axis
from ir.core.kernel import Lanes, Reader, Reduction, identity_of
from ir.core.types import F32, Type
from ir.dialects import nn
from ir.kernels.gpu.access import Access, ceil_div, power_of_two
from ir.kernels.gpu.builder import GpuBuilder

THREADS = 256
ELEMENTS_PER_THREAD = 4


class RowBuilder(GpuBuilder):
    """A kernel in which `reduce` is the work of the row's whole team. Call it outside any branch."""

    def __init__(self, schedule: str, row_shape: Sequence[int], length: int, contiguous: bool) -> None:
        """`contiguous` says that a row's elements are neighbours in memory; otherwise, the rows are."""
        self._rows = rows = math.prod(row_shape)
        self._lanes = power_of_two(ceil_div(length, ELEMENTS_PER_THREAD))
        self._lanes = min(self._lanes, THREADS if contiguous else THREADS // min(32, power_of_two(rows)))
        teams = min(max(1, THREADS // 2 // self._lanes) if contiguous else THREADS // self._lanes, power_of_two(rows))
        super().__init__(schedule, ceil_div(rows, teams), teams * self._lanes)
        if contiguous:
            team, self._lane = self.split(self.thread, (teams, self._lanes))
        else:
            self._lane, team = self.split(self.thread, (self._lanes, teams))
        self._slot: Callable[[Index], Index] = lambda lane: (
            team * self._lanes + lane if contiguous else lane * teams + team
        )
        self._row = self.group * teams + team
        self.at = unflatten(self.clamped(self._row, rows), row_shape)
        """The row's position. Spare teams repeat the last row, since they must reach the barriers."""

    def reduce(self, kind: Reduction, type: Type, extents: Sequence[int], term: Reader) -> Lanes:
        length, identity = math.prod(extents), self.constant(identity_of(kind, type), type)

        def own(step: Position) -> Lanes:
            index = step[0] * self._lanes + self._lane
            return self.inside((index,), (length,), lambda: term(unflatten(index, extents)), identity)

        total = super().reduce(kind, type, [ceil_div(length, self._lanes)], own)
        # Each round, a thread combines up to 16 partial results. All end with the same bits, and none branches.
        stride = 1
        while stride < self._lanes:
            fan = min(16, self._lanes // stride) if self._lanes != 64 else 8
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
            index = step[0] * self._lanes + self._lane
            self.when_inside((self._row, index), (self._rows, length), lambda: body(index))

        self.each([ceil_div(length, self._lanes)], visit)


def _builder(schedule: str, shape: Sequence[int], axes: Sequence[int]) -> RowBuilder:
    row_shape = [1 if axis in axes else size for axis, size in enumerate(shape)]
    contiguous = math.prod(row_shape[max(axes, default=0) :]) == 1
    return RowBuilder(schedule, row_shape, math.prod(shape[axis] for axis in axes), contiguous)


def reduction(op: nn.Reduce | nn.Pool, access: Access) -> GpuBuilder:
    """For ops whose own `compute` is one long `reduce`."""
    if isinstance(op, nn.Reduce):
        k = _builder("reduce", op.x.shape, op.axes)
    else:
        k = RowBuilder("reduce", op.y.shape, math.prod(op.window), contiguous=True)
    total = access.compute(k, op, k.at)
    k.spread(1, lambda _: access.store(k, k.at, total))
    return k


def softmax(op: nn.Softmax, access: Access) -> GpuBuilder:
    k, length = _builder("softmax", op.x.shape, [op.axis]), op.x.shape[op.axis]

    def x(index: Index) -> Lanes:
        return k.cast(access.reader(k, op.x)(with_axis(k.at, op.axis, index)), F32)

    greatest = k.reduce("max", F32, [length], lambda at: x(at[0]))

    def power(index: Index) -> Lanes:
        return k.function("exp", x(index) - greatest)

    scale = 1 / k.reduce("add", F32, [length], lambda at: power(at[0]))
    k.spread(length, lambda index: access.store(k, with_axis(k.at, op.axis, index), power(index) * scale))
    return k


def layer_norm(op: nn.LayerNorm, access: Access) -> GpuBuilder:
    k, length = _builder("layer_norm", op.x.shape, [len(op.x.shape) - 1]), op.x.shape[-1]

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
