"""Softmax and norms along the last axis. A row is computed once, and then stays in the cache."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ir.core.index import Index, Position, unflatten
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.sizes import certainly, possibly
from ir.core.types import F32
from ir.dialects import nn
from ir.kernels import approximations
from ir.kernels.builder.arithmetic import register_type
from ir.kernels.cpu.generator import HostGenerator, is_single_precision
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.generator import Schedule

_LONGEST_ROW = 1 << 18
"""Longer rows would not stay in any cache, and would need too much scratch space."""
_NARROW_ROW, _MANY_ELEMENTS = 7, 1024
"""Loops take the powers of several such rows in one vector, which pays for their further kernels."""


def suits_rows(x: Value) -> bool:
    """Whether the softmax of `x` along its last axis is fastest a row at a time."""
    has_many_narrow_rows = certainly(x.shape[-1] <= _NARROW_ROW) and certainly(x.shaped.count >= _MANY_ELEMENTS)
    is_fitting = possibly(x.shape[-1] <= _LONGEST_ROW) and not has_many_narrow_rows
    return is_fitting and register_type(x.element) == F32 and x.shaped.count != 0


def _power_unless_zero(k: HostKernel, x: Lanes) -> Lanes:
    return k.select(k.compare("eq", x, 0), 0, approximations.exp(k, x, may_overflow=False))


def _square(x: Lanes) -> Lanes:
    return x * x


class Rows(HostGenerator[Schedule]):
    name = "rows"
    anchors = (nn.Softmax, nn.LogSoftmax, nn.LayerNorm, nn.RmsNorm)
    takes_named_sizes = True

    def accepts(self, op: Op) -> bool:
        if isinstance(op, nn.Softmax):
            return op.axis == len(op.x.shape) - 1 and suits_rows(op.x)
        return is_single_precision(op) and possibly(op.result.shape[-1] <= _LONGEST_ROW)

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return operand == 0

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        (op,) = anchors
        *outer_shape, length = op.result.shape
        row = k.scratch(length)

        def each(body: Callable[[Index], None]) -> None:
            def piece(start: Index, width: int) -> None:
                with k.lanes(width) as lane:
                    body(start + lane)

            k.in_pieces(length, k.native_width(), piece)

        def total(term: Callable[[Index], Lanes]) -> Lanes:
            return k.reduce("add", F32, [length], lambda at: term(at[0]))

        def kept(column: Index, value: Lanes) -> Lanes:
            row.store(column, value)
            return value

        k.vectorise_reductions = True
        with k.tasks(math.prod(outer_shape)) as (number, _):
            outer: Position = unflatten(number, outer_shape)

            def load(column: Index) -> Lanes:
                with k.in_step_with(k.result_address(op.result, (*outer, column))[1]):
                    return kept(column, k.cast(k.read(op.operands[0], (*outer, column)), F32))

            if isinstance(op, nn.LayerNorm):
                mean = total(load) / length
                factor = 1 / k.function("sqrt", total(lambda at: _square(row.load(at) - mean)) / length + op.epsilon)

                def element(column: Index) -> Lanes:
                    scale, bias = (k.cast(k.read(given, (column,)), F32) for given in op.operands[1:])
                    return k.multiply_add((row.load(column) - mean) * factor, scale, bias)
            elif isinstance(op, nn.RmsNorm):
                factor = 1 / k.function("sqrt", total(lambda at: _square(load(at))) / length + op.epsilon)

                def element(column: Index) -> Lanes:
                    return row.load(column) * factor * k.cast(k.read(op.operands[1], (column,)), F32)
            elif isinstance(op, nn.LogSoftmax):
                peak = k.reduce("max", F32, [length], lambda at: load(at[0]))
                # The peak's own 1 would round a small sum of the others away.
                ties = total(lambda at: k.select(k.compare("eq", row.load(at), peak), 1.0, 0.0)) - 1
                excess = k.function("log1p", ties + total(lambda at: _power_unless_zero(k, row.load(at) - peak)))

                def element(column: Index) -> Lanes:
                    return row.load(column) - peak - excess
            else:
                peak = k.reduce("max", F32, [length], lambda at: load(at[0]))
                factor = 1 / total(lambda at: kept(at, approximations.exp(k, row.load(at) - peak, may_overflow=False)))

                def element(column: Index) -> Lanes:
                    return row.load(column) * factor

            each(lambda column: k.finish(op.result, (*outer, column), element(column)))
