"""The generator for any op that defines `compute`: one loop nest over the result, vectorised where it can be.

It tries the ways to fill a vector from the cheapest on, until the builder can make every access of one.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ir.core.index import Index, flatten, symbolic_position, unflatten
from ir.core.kernel import Lanes, TensorOp
from ir.core.operation import Op, Value
from ir.core.sizes import certainly, names_in, possibly
from ir.core.types import I8, UI8, FloatType
from ir.dialects import nn
from ir.kernels.builder.arithmetic import NotVectorizable
from ir.kernels.builder.vectoriser import INTERLEAVED
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.hoisting import HoistingKernel
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.stripes import StripeRules, Stripes
from ir.kernels.cpu.transposing import WIDE, Transposer, can_transpose
from ir.kernels.fusion.body import is_cheap, moved, moves_after
from ir.kernels.fusion.generator import Schedule
from ir.kernels.fusion.kernel import Launch
from ir.support.rounding import divide_up

_LONGEST_PERIOD = 7
"""In vectors. Each has its own code."""


@dataclass(frozen=True)
class _Attempt:
    axes: range = range(0)
    """Those that the vectors run across, if any. Where they aren't the last, the vectors are transposed."""
    may_shuffle: bool = False
    may_scatter: bool = False
    vectorise_reductions: bool = False
    merges_reduced_axes: bool = False
    period: int = 1
    """The vectors of one step of the loop."""


class Loops(HostGenerator[Schedule]):
    name = "loops"
    anchors = (TensorOp,)
    takes_named_sizes = True

    def accepts(self, op: Op) -> bool:
        return op.defines("compute")

    def lane_axis(self, op: Op) -> None:
        return None

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return isinstance(op, nn.Reduce | nn.Append)

    def feeders(self, op: Op) -> Sequence[Op]:
        """Bytes that are widened to be summed would otherwise be stored wide, by the kernel that makes them."""
        cast = op.operands[0].producer if isinstance(op, nn.Reduce) else None
        return [cast] if isinstance(cast, nn.Cast) and cast.x.element in (I8, UI8) else []

    def generate(self, group: nn.Fused) -> list[Launch]:
        return [self._first_possible(group, None)]

    def stripe_rules(self, anchors: Sequence[Op], schedule: Schedule) -> StripeRules | None:
        """The order of a float sum depends on the way that vectors are filled."""
        sums = (op for op in anchors if op.operands and not is_cheap(op))
        return None if any(isinstance(op.operands[0].element, FloatType) for op in sums) else StripeRules()

    def generate_stripe(self, group: nn.Fused, stripes: Stripes) -> Launch:
        return self._first_possible(group, stripes)

    def stripe_scratch(self, group: nn.Fused, stripes: Stripes) -> int:
        return 0

    def _first_possible(self, group: nn.Fused, stripes: Stripes | None) -> Launch:
        for attempt in self._attempts(group, _unreshaped(group, stripes).shape):
            is_in_a_row = stripes is None or not attempt.axes or attempt.axes.start > stripes.axis
            if is_in_a_row and (launch := self._try(group, attempt, stripes)):
                return launch
        raise AssertionError("a scalar loop is always possible")

    def _try(self, group: nn.Fused, attempt: _Attempt, stripes: Stripes | None) -> Launch | None:
        k = HoistingKernel(group, self.machine, 1 if stripes else self.threads, self.dimensions)
        if stripes:
            k.confine(stripes)
        k.may_shuffle, k.may_scatter = attempt.may_shuffle, attempt.may_scatter
        k.vectorise_reductions, k.merges_reduced_axes = attempt.vectorise_reductions, attempt.merges_reduced_axes
        value = _unreshaped(group, stripes)
        try:
            if attempt.axes and attempt.axes.stop < len(value.shape):
                _emit_transposed(k, value, attempt.axes)
            else:
                _emit_nest(k, value, len(attempt.axes), attempt.period)
        except NotVectorizable as failure:
            period = failure.period // math.gcd(failure.period, _width(k))
            may_help = attempt.may_shuffle and attempt.period == 1 < period <= _LONGEST_PERIOD
            return self._try(group, replace(attempt, period=period), stripes) if may_help else None
        return k.close()

    def _attempts(self, group: nn.Fused, shape: Sequence[int]) -> Iterator[_Attempt]:
        rank, long_axes = len(shape), [axis for axis, size in enumerate(shape) if size not in (0, 1)]

        def size_of(axes: range) -> int:
            return self.typical(math.prod(shape[axes.start : axes.stop]))

        last = [range(axis, rank) for axis in long_axes]
        wide = [axes for axes in last if size_of(axes) >= WIDE]
        others = [range(first, end + 1) for end in reversed(long_axes[:-1]) for first in long_axes if first <= end]
        others = [axes for axes in others if can_transpose(self.machine) and size_of(range(axes.stop, rank)) >= WIDE]
        yield from (_Attempt(axes) for axes in wide)
        yield from (_Attempt(axes) for axes in others if size_of(axes) >= WIDE)
        yield from (_Attempt(axes, may_shuffle=True) for axes in wide if _is_worth_shuffling(shape, axes))
        yield from (_Attempt(axes) for axes in last if axes not in wide)
        if _reduces(group):
            yield _Attempt(vectorise_reductions=True, merges_reduced_axes=True)
            yield _Attempt(vectorise_reductions=True, may_shuffle=True)
        yield from (_Attempt(axes) for axes in others if 2 < size_of(axes) < WIDE)
        if last and possibly(shape[last[-1].start] >= 4):
            yield _Attempt(last[-1], may_shuffle=True, may_scatter=True)
        yield _Attempt()


def _is_worth_shuffling(shape: Sequence[int], axes: range) -> bool:
    """Only rows that are short gain from a vector that runs over several."""
    return len(axes) == 1 or certainly(math.prod(shape[axes.start + 1 :]) < WIDE)


def _reduces(group: nn.Fused) -> bool:
    return any(op.operands and op.results and not is_cheap(op) for op in group.body.block)


def _unreshaped(group: nn.Fused, stripes: Stripes | None) -> Value:
    """The result before any last reshapes. It lies in memory alike, and its axes take no division to find."""
    value = group.body.block.terminator.operands[0]
    while isinstance(value.producer, nn.Reshape) and not stripes:
        value = value.producer.x
    return value


def _spans(k: HostKernel, shape: Sequence[int], merged_axes: int) -> list[tuple[int, int]]:
    """The innermost loop's range, cut wherever a concatenation switches to its next part."""
    inner = math.prod(shape[len(shape) - merged_axes :])
    cuts = {0, inner}
    for op in k.body:
        if isinstance(op, nn.Concat) and Counter(op.y.shape) == Counter(shape) and merged_axes:
            moves = moves_after(op.y)
            if all(isinstance(move, nn.Transpose) for move in moves):
                _, position = symbolic_position(op.y.shape)
                if moved(position, moves)[-merged_axes] == position[op.axis]:
                    step = inner // shape[-merged_axes]
                    cuts.update(itertools.accumulate(part.shape[op.axis] * step for part in op.parts))
    ordered = sorted((cut for cut in cuts if certainly(cut <= inner)), key=k.typical)
    spans = list(itertools.pairwise([0, *(cut for cut in ordered if cut not in (0, inner)), inner]))
    return spans if all(certainly(first <= end) for first, end in spans) else [(0, inner)]


def _native_width(k: HostKernel) -> int:
    values = [*k.body.arguments, *(result for op in k.body for result in op.results)]
    if not k.may_scatter:
        # All the lanes of a gather share one index.
        indices = {op.indices for op in k.body if isinstance(op, nn.Gather)}
        values = [value for value in values if value not in indices or value is k.result]
    return max(4, min(k.native_width(value.element) for value in values)) if k.machine.vector_bytes else 1


def _width(k: HostKernel) -> int:
    narrows = k.result.element in (I8, UI8) and _native_width(k) == k.native_width()
    has_room = k.machine.registers >= 16 and k.machine.vector_bytes
    interleaves = (_reduces(k.group) or narrows) and has_room and not k.may_shuffle
    return _native_width(k) * (INTERLEAVED if interleaves else 1)


def _emit_nest(k: HoistingKernel, value: Value, merged_axes: int, period: int) -> None:
    shape, native, width = value.shape, _native_width(k), _width(k)
    if not merged_axes and names_in(*shape[1:]):
        # One loop over all the elements would divide by a named size for each.
        merged_axes, width = 1, 1
    outer_shape, inner_shape = shape[: len(shape) - merged_axes], shape[len(shape) - merged_axes :]

    def element(outer: Index, first: int, start: Index, count: int) -> None:
        head = min(width, 1 << count.bit_length() - 1)
        if count > max(head, native) or count > width:
            # LLVM carries several registers' worth through a loop as scalars, unless it is a power of two.
            element(outer, first, start, head)
            element(outer, first + head, start, count - head)
            return
        with k.lanes(count) as lane:
            position = (*unflatten(outer, outer_shape), *unflatten(start + first + lane, inner_shape))
            address = flatten(position, shape)
            with k.in_step_with(address):
                k.outputs[0].store(address, k.read(value, position))

    spans, rows, step = _spans(k, shape, merged_axes), math.prod(outer_shape), width * period
    if len(spans) > 1 or k.threads == 1 or k.typical(rows) >= 4 * k.threads:
        with k.tasks_over(outer_shape) as (row, _):
            row_depth = k.depth
            for first, end in spans:
                body: Callable[[Index, int], None] = partial(element, row, first)
                k.in_pieces(end - first, step, k.hoisting(body) if len(spans) == 1 else body)
    else:
        count = spans[0][1]
        with k.tasks(rows, divide_up(count, step)) as (row, pieces):
            with pieces() as piece:
                k.piece(piece, count, step, partial(element, row, 0))
            row_depth = k.depth
    # With fewer axes merged, one division serves several vectors.
    if k.division_depth > row_depth and k.typical(math.prod(inner_shape[1:])) > width:
        raise NotVectorizable


def _emit_transposed(k: HostKernel, value: Value, axes: range) -> None:
    """The result as matrices whose rows are counted by `axes`. Vectors are computed down the columns."""
    parts = value.shape[: axes.start], value.shape[axes.start : axes.stop], value.shape[axes.stop :]
    rows, columns = map(math.prod, parts[1:])
    transposer = Transposer(k, value.element, columns)

    def block(matrix: Index, first: Index, count: int) -> None:
        def read(row: Index, column: Index) -> Lanes:
            places = zip((matrix, row, first + column), parts, strict=True)
            return k.read(value, tuple(index for place, shape in places for index in unflatten(place, shape)))

        def write(row: Index, column: Index, lanes: Lanes) -> None:
            k.outputs[0].store((matrix * rows + row) * columns + first + column, lanes)

        transposer.copy_block(rows, count, read, write)

    with k.tasks_over(parts[0], divide_up(columns, transposer.columns)) as (matrix, blocks), blocks() as number:
        first = number * transposer.columns
        if names_in(columns):
            block(matrix, first, k.size_of(k.clamp(columns - first, 0, transposer.columns)))
        else:
            k.piece(number, columns, transposer.columns, partial(block, matrix))
