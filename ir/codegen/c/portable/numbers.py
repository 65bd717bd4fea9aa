"""The arithmetic for which portable C calls a function of helpers.c."""

from __future__ import annotations

import re

from ir.codegen.c import arithmetic
from ir.codegen.c.expression import UNARY, Expression, call
from ir.codegen.c.portable.function import FunctionWriter
from ir.codegen.emitters import Emitters
from ir.core.operation import Op
from ir.core.types import BF16, F16, F32, F64, I32, I64
from ir.dialects import arith, dsp, math

EMITTERS = Emitters[FunctionWriter, Expression]()

_BIT_COUNTS: dict[type[Op], str] = {math.CtPop: "count_ones", math.Ctlz: "leading_zeros", math.Cttz: "trailing_zeros"}


@EMITTERS.add(arith.ExtF)
def _extend(w: FunctionWriter, op: arith.ExtF) -> Expression:
    if op.input.type not in (F16, BF16):
        return arithmetic.convert_float(w, op)
    return call(f"from_{op.input.type}", w.c_type(F32), w.values[op.input]).cast(w.c_type(op.output.type))


@EMITTERS.add(arith.TruncF)
def _truncate(w: FunctionWriter, op: arith.TruncF) -> Expression:
    if op.output.type not in (F16, BF16):
        return arithmetic.convert_float(w, op)
    op.require_default_rounding()
    x = w.values[op.input]
    x = call("round_to_odd", w.c_type(F32), x) if op.input.type == F64 else x
    return call(f"to_{op.output.type}", w.c_type(op.output.type), x)


@EMITTERS.add(arith.FPToSI, arith.FPToUI)
def _to_integer(w: FunctionWriter, op: arith.Cast) -> Expression:
    """The IR leaves only the result undefined for a number that doesn't fit, and C the whole program."""
    (x,), type = arithmetic.float_operands(w, op), op.output.type
    if w.width(type) + op.unsigned <= 32:
        return w.wrapped(call(f"int32_from_{x.c_type}", w.c_type(I32), x), type)
    return w.wrapped(call(f"{'u' * op.unsigned}int64_from_double", w.c_type(I64, op.unsigned), x), type)


@EMITTERS.add(arith.CmpF)
def _compare_floats(w: FunctionWriter, op: arith.CmpF) -> Expression:
    """An x87 keeps more bits of a sum, and even of a literal, unless it is cast."""

    def rounded(x: Expression) -> Expression:
        is_fraction = re.fullmatch(r"-?\d[\d.e+-]*f?", x.text) and not re.fullmatch(r"-?\d{1,7}\.[05]f?", x.text)
        return x._replace(c_type="").cast(x.c_type) if is_fraction or x.precedence != UNARY else x

    return arithmetic.compare_floats(w, op, *map(rounded, arithmetic.float_operands(w, op)))


@EMITTERS.add(arith.MaxSI, arith.MinSI)
def _extreme(w: FunctionWriter, op: arith.IntegerBinary) -> Expression:
    if op.output.type != I32:
        return arithmetic.extreme(w, op)
    operands = (w.integer(value, unsigned=False) for value in op.operands)
    return call("larger" if isinstance(op, arith.MaxSI) else "smaller", w.c_type(I32), *operands)


@EMITTERS.add(*_BIT_COUNTS)
def _count_bits(w: FunctionWriter, op: Op) -> Expression:
    (value,) = op.operands
    width = [] if isinstance(op, math.CtPop) else [w.literal(w.width(value.type), I32)]
    return w.wrapped(call(_BIT_COUNTS[type(op)], "int", w.integer(value, unsigned=True), *width), value.type)


@EMITTERS.add(dsp.MultiplyHigh)
def _multiply_high(w: FunctionWriter, op: dsp.MultiplyHigh) -> Expression:
    return call("multiply_high", w.c_type(I32), *(w.integer(value, unsigned=False) for value in op.operands))
