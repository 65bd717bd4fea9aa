"""Reductions, softmax and layer norm: a team of threads works along each row, and combines through shared memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ir.core.index import Index, Position, flatten, unflatten, with_axis
from ir.core.kernel import Lanes, Reader, Reduction, identity_of
from ir.core.operation import Op
from ir.core.sizes import possibly
from ir.core.types import F32, Type
from ir.dialects import nn
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import S, Schedule
from ir.kernels.gpu.generator import WARP, GpuGenerator, power_of_two
from ir.kernels.gpu.kernel import GpuKernel
from ir.support.rounding import divide_up
from ir.target.gpu import Gpu

LONG_WINDOW = 32
"""From this size, a team shares each window of a pool."""

SHARED_BYTES_PER_THREAD = 16
"""Two rounds for each of two reductions of floats, or for one of 64-bit integers."""
ELEMENTS_PER_THREAD = 4

# A second kernel pays where it spares each thread many loads in a row.
GROUPS_PER_PROCESSOR = 4
STEPS_PER_PART = 16
FEWEST_PARTS = 4


class RowSet(NamedTuple):
    shape: Sequence[int]
    length: int
    contiguous: bool
    """Whether a row's elements are neighbours in memory; otherwise, the rows are."""
    typical: Callable[[int, int], int]
    """`GpuGenerator.typical`."""

    @property
    def typical_sizes(self) -> tuple[int, int]:
        """The number of rows, and their length."""
        return self.typical(math.prod(self.shape), WARP), self.typical(self.length, WARP * ELEMENTS_PER_THREAD)

    def teams(self, gpu: Gpu) -> tuple[int, int]:
        """The teams of a work-group, and the threads of a team. Both are powers of two."""
        most = min(gpu.work_group_size, gpu.local_memory // SHARED_BYTES_PER_THREAD)
        count, length = self.typical_sizes
        threads, rows = 1 << most.bit_length() - 1, power_of_two(count)
        wanted = power_of_two(divide_up(length, ELEMENTS_PER_THREAD))
        size = min(wanted, threads if self.contiguous else threads // min(WARP, threads, rows))
        return min(max(1, threads // 2 // size) if self.contiguous else threads // size, rows), size


class RowKernel(GpuKernel):
    """A kernel in which `reduce` is the work of the row's whole team. Call it outside any branch."""

    def __init__(self, group: nn.Fused, name: str, work: RowSet, gpu: Gpu) -> None:
        row_shape, contiguous = work.shape, work.contiguous
        self._rows = rows = math.prod(row_shape)
        teams, self._team_size = work.teams(gpu)
        super().__init__(group, name, divide_up(rows, teams), teams * self._team_size)
        if contiguous:
            team, self._member = self.split(self.thread, (teams, self._team_size))
        else:
            self._member, team = self.split(self.thread, (self._team_size, teams))
        self._slot: Callable[[Index], Index] = lambda member: (
            team * self._team_size + member if contiguous else member * teams + team
        )
        self._row = self.work_group * teams + team
        self.at = unflatten(self.clamped(self._row, rows), row_shape)
        """The row's position. Spare teams repeat the last row, since they must reach the barriers."""

    def reduce(self, kind: Reduction, type: Type, extents: Sequence[int], term: Reader) -> Lanes:
        length, identity = math.prod(extents), self.constant(identity_of(kind, type), type)

        def own(step: Position) -> Lanes:
            index = step[0] * self._team_size + self._member
            return self.inside((index,), (length,), lambda: term(unflatten(index, extents)), identity)

        total = super().reduce(kind, type, [divide_up(length, self._team_size)], own)
        # Each round, a thread combines up to 16 partial results. All end with the same bits, and none branches.
        stride = 1
        while stride < self._team_size:
            fan = min(16, self._team_size // stride) if self._team_size != 64 else 8
            partials = self.shared(self.threads, type)
            partials.store(self._slot(self._member), total)
            self.barrier()
            first = self._member // (stride * fan) * (stride * fan)
            total = partials.load(self._slot(first))
            for other in range(1, fan):
                total = self.binary(kind, total, partials.load(self._slot(first + other * stride)))
            stride *= fan
        return total

    def share(self, length: int, body: Callable[[Index], None]) -> None:
        """Share the indices below `length` among the team."""

        def visit(step: Position) -> None:
            index = step[0] * self._team_size + self._member
            self.when_inside((self._row, index), (self._rows, length), lambda: body(index))

        self.each([divide_up(length, self._team_size)], visit)


class _PartKernel(RowKernel):
    """Its `reduce` covers one of the `parts` of a long row, and leaves the result for a `_WholeKernel`."""

    def __init__(self, group: nn.Fused, rows: RowSet, parts: int, gpu: Gpu) -> None:
        self._shape, self._length = (parts, *rows.shape), divide_up(rows.length, parts)
        super().__init__(group, "reduce_parts", rows._replace(shape=self._shape, length=self._length), gpu)

    def reduce(self, kind: Reduction, type: Type, extents: Sequence[int], term: Reader) -> Lanes:
        identity = self.constant(identity_of(kind, type), type)

        def own(at: Position) -> Lanes:
            index = self.at[0] * self._length + at[0]
            return self.inside((index,), (math.prod(extents),), lambda: term(unflatten(index, extents)), identity)

        total = super().reduce(kind, type, [self._length], own)
        partials = self.partials_out(math.prod(self._shape), type)
        self.share(1, lambda _: partials.store(flatten(self.at, self._shape), total))
        return total


class _WholeKernel(RowKernel):
    """Its `reduce` combines what a `_PartKernel` has left."""

    def __init__(self, group: nn.Fused, rows: RowSet, parts: int, gpu: Gpu) -> None:
        super().__init__(group, RowReduce.name, rows._replace(length=parts, contiguous=math.prod(rows.shape) == 1), gpu)
        self._shape = (parts, *rows.shape)

    def reduce(self, kind: Reduction, type: Type, extents: Sequence[int], term: Reader) -> Lanes:
        partials = self.partials_in(math.prod(self._shape), type)
        return super().reduce(
            kind, type, self._shape[:1], lambda at: partials.load(flatten((*at, *self.at), self._shape))
        )


class _RowGenerator(GpuGenerator[S]):
    def takes_prologue(self, op: Op, operand: int) -> bool:
        return not isinstance(op, nn.Pool) and op.operands[operand].shape == op.operands[0].shape

    def _rows_of(self, shape: Sequence[int], axes: Sequence[int]) -> RowSet:
        row_shape = [1 if axis in axes else size for axis, size in enumerate(shape)]
        contiguous = math.prod(row_shape[max(axes, default=0) :]) == 1
        return RowSet(row_shape, math.prod(shape[axis] for axis in axes), contiguous, self.typical)


@dataclass(frozen=True)
class ReduceSchedule(Schedule):
    parts: int
    """Rows too few to fill the device are reduced in this many parts first."""


class RowReduce(_RowGenerator[ReduceSchedule]):
    """For ops whose own `compute` is one long `reduce`."""

    name = "reduce"
    anchors = (nn.Reduce, nn.MaxPool, nn.AveragePool)
    schedule = ReduceSchedule

    def accepts(self, op: Op) -> bool:
        return not isinstance(op, nn.Pool) or possibly(math.prod(op.window) >= LONG_WINDOW)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> ReduceSchedule:
        rows = self._rows(anchors[0])
        (teams, size), (count, length) = rows.teams(self.gpu), rows.typical_sizes
        wanted = GROUPS_PER_PROCESSOR * self.gpu.multiprocessors // divide_up(count, teams)
        parts = min(wanted, length // (size * STEPS_PER_PART))
        return ReduceSchedule(parts if isinstance(anchors[0], nn.Reduce) and parts >= FEWEST_PARTS else 1)

    def _rows(self, op: Op) -> RowSet:
        assert isinstance(op, nn.Reduce | nn.Pool)
        if isinstance(op, nn.Pool):
            return RowSet(op.y.shape, math.prod(op.window), True, self.typical)
        return self._rows_of(op.x.shape, op.axes)

    def emit(self, group: nn.Fused, anchor: Op, schedule: ReduceSchedule) -> list[GpuKernel]:
        rows, earlier = self._rows(anchor), list[GpuKernel]()
        if schedule.parts == 1:
            k = RowKernel(group, self.name, rows, self.gpu)
        else:
            first = _PartKernel(group, rows, schedule.parts, self.gpu)
            first.read(anchor.result, first.at[1:])
            k, earlier = _WholeKernel(group, rows, schedule.parts, self.gpu), [first]
        total = k.read(anchor.result, k.at)
        k.share(1, lambda _: k.finish(anchor.result, k.at, total))
        return [*earlier, k]


class Normalisation(_RowGenerator[Schedule]):
    name = "normalisation"
    anchors = (nn.Softmax, nn.LayerNorm, nn.RmsNorm)

    def emit(self, group: nn.Fused, op: Op, schedule: Schedule) -> list[GpuKernel]:
        assert isinstance(op, nn.Softmax | nn.LayerNorm | nn.RmsNorm)
        axis = op.axis if isinstance(op, nn.Softmax) else len(op.x.shape) - 1
        k = RowKernel(group, op.name.removeprefix("nn."), self._rows_of(op.x.shape, [axis]), self.gpu)
        length = op.x.shape[axis]

        def x(at: Position) -> Lanes:
            return k.cast(k.read(op.x, with_axis(k.at, axis, at[0])), F32)

        y = _softmax(k, length, x) if isinstance(op, nn.Softmax) else _layer_norm(k, length, x, op)
        k.share(length, lambda index: k.finish(op.y, with_axis(k.at, axis, index), y((index,))))
        return [k]


def _softmax(k: RowKernel, length: int, x: Reader) -> Reader:
    greatest = k.reduce("max", F32, [length], x)
    scale = 1 / k.reduce("add", F32, [length], lambda at: k.function("exp", x(at) - greatest))
    return lambda at: k.function("exp", x(at) - greatest) * scale


def _layer_norm(k: RowKernel, length: int, x: Reader, op: nn.LayerNorm | nn.RmsNorm) -> Reader:
    mean = k.reduce("add", F32, [length], x) / length if isinstance(op, nn.LayerNorm) else 0
    variance = k.reduce("add", F32, [length], lambda at: (x(at) - mean) * (x(at) - mean)) / length
    inverse = 1 / k.function("sqrt", variance + op.epsilon)

    def normalised(at: Position) -> Lanes:
        scale, *bias = (k.cast(k.read(given, at), F32) for given in op.operands[1:])
        standard = (x(at) - mean) * inverse
        return k.multiply_add(standard, scale, *bias) if bias else standard * scale

    return normalised
