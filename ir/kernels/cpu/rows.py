"""Softmax and norms along the last axis. A row is computed once, and then stays in the cache."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ir.core.index import Index, Position, unflatten
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.sizes import possibly
from ir.core.types import F32
from ir.dialects import nn
from ir.kernels import approximations
from ir.kernels.cpu.generator import HostGenerator, is_single_precision
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.generator import Schedule

_LONGEST_ROW = 1 << 18
"""Longer rows would not stay in any cache, and would need too much scratch space."""


def _square(x: Lanes) -> Lanes:
    return x * x


class Rows(HostGenerator[Schedule]):
    name = "rows"
    anchors = (nn.Softmax, nn.LayerNorm, nn.RmsNorm)
    takes_named_sizes = True

    def accepts(self, op: Op) -> bool:
        shape = op.result.shape
        is_last = not isinstance(op, nn.Softmax) or op.axis == len(shape) - 1
        return is_last and is_single_precision(op) and possibly(shape[-1] <= _LONGEST_ROW)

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
            else:
                peak = k.reduce("max", F32, [length], lambda at: load(at[0]))
                factor = 1 / total(lambda at: kept(at, approximations.exp(k, row.load(at) - peak, may_overflow=False)))

                def element(column: Index) -> Lanes:
                    return row.load(column) * factor

            each(lambda column: k.finish(op.result, (*outer, column), element(column)))
