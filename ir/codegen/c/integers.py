"""Constants, selection, and arithmetic on integers. No signed integer overflows, and no operand is out of range."""

from __future__ import annotations

from ir.codegen.c.expression import ORDERS, Expression, conditional, infix, prefix
from ir.codegen.c.floats import float_literal
from ir.codegen.c.writer import CWriter
from ir.codegen.emitters import Emitters
from ir.core.attributes import FloatAttr, IntegerAttr
from ir.core.operation import Op, Value
from ir.core.types import I1, I32, I64, INDEX, FloatType
from ir.dialects import arith, math
from ir.support.errors import UnsupportedError

EMITTERS = Emitters[CWriter, Expression]()

_WRAPPING: dict[type[Op], str] = {arith.AddI: "+", arith.SubI: "-", arith.MulI: "*"}
_BITWISE: dict[type[Op], str] = {arith.AndI: "&", arith.OrI: "|", arith.XOrI: "^"}
_EXTREMES: dict[type[Op], str] = {arith.MaxSI: ">", arith.MaxUI: ">", arith.MinSI: "<", arith.MinUI: "<"}


@EMITTERS.add(arith.Constant)
def _constant(w: CWriter, op: arith.Constant) -> Expression:
    stored = op.attributes["value"]
    if isinstance(stored, IntegerAttr):
        return w.literal(stored.value, op.result.type)
    if isinstance(stored, FloatAttr):
        return float_literal(w, stored)
    raise UnsupportedError("its value has no form in C")


def _modular(w: CWriter, value: Value) -> Expression:
    """`value` in a type whose arithmetic wraps. C promotes a narrower one to `int`, whose overflow is undefined."""
    type = I64 if w.width(value.type) == 64 else I32
    known = arith.known_integer(value)
    return w.values[value].cast(w.c_type(type, unsigned=True)) if known is None else w.literal(known, type, True)


def _alike(w: CWriter, *values: Value) -> list[Expression]:
    """Values of one type, all as signed or all as unsigned, where either will do."""
    type = values[0].type
    if isinstance(type, FloatType):
        return [w.values[value] for value in values]
    unsigned = any(w.values[value].c_type == w.c_type(type, unsigned=True) for value in values)
    return [w.integer(value, unsigned) for value in values]


@EMITTERS.add(*_WRAPPING)
def _wrapping(w: CWriter, op: arith.IntegerBinary) -> Expression:
    if op.output.type == INDEX:
        # An index stays inside its buffer, and a C compiler that may assume so makes better loops.
        return infix(w.integer(op.lhs, unsigned=False), _WRAPPING[type(op)], w.integer(op.rhs, unsigned=False))
    return w.wrapped(infix(_modular(w, op.lhs), _WRAPPING[type(op)], _modular(w, op.rhs)), op.output.type)


@EMITTERS.add(*_BITWISE)
def _bitwise(w: CWriter, op: arith.IntegerBinary) -> Expression:
    lhs, rhs = _alike(w, *op.operands)
    return infix(lhs, _BITWISE[type(op)], rhs)


@EMITTERS.add(arith.ShLI, arith.ShRSI, arith.ShRUI)
def _shift(w: CWriter, op: arith.IntegerBinary) -> Expression:
    type, known = op.output.type, arith.known_integer(op.rhs)
    x = _modular(w, op.lhs) if isinstance(op, arith.ShLI) else w.integer(op.lhs, op.unsigned)
    places = w.integer(op.rhs, unsigned=True)
    if known is None or not 0 <= known < w.width(type):
        # The IR leaves only the result undefined, and C the whole program.
        places = infix(places, "&", w.literal(w.width(type) - 1, I32))
    return w.wrapped(infix(x, "<<" if isinstance(op, arith.ShLI) else ">>", places), type)


@EMITTERS.add(arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI)
def _divide(w: CWriter, op: arith.IntegerBinary) -> Expression:
    """The divisors that can trap, 0 and -1, are never divided by."""
    type, operator = op.output.type, "%" if isinstance(op, arith.RemSI | arith.RemUI) else "/"
    lhs, rhs = (w.integer(value, op.unsigned) for value in op.operands)
    if arith.known_integer(op.rhs) not in (None, 0, -1) and type != I1:
        return infix(lhs, operator, rhs)
    lhs, rhs, zero = w.shared(lhs), w.declare(rhs, "divisor"), w.literal(0, type, op.unsigned)
    outcome = infix(lhs, operator, rhs)
    if not op.unsigned:
        by_minus_one = _negated(w, lhs, op.lhs) if operator == "/" else zero
        outcome = conditional(infix(rhs, "==", w.literal(-1, I32)), by_minus_one, outcome)
    return w.wrapped(conditional(infix(rhs, "==", zero), zero, outcome), type)


def _negated(w: CWriter, x: Expression, like: Value) -> Expression:
    return prefix("-", x.cast(w.c_type(I64, unsigned=True))).cast(w.c_type(like.type))


@EMITTERS.add(math.AbsI)
def _absolute(w: CWriter, op: Op) -> Expression:
    (value,) = op.operands
    x = w.shared(w.integer(value, unsigned=False))
    return w.wrapped(conditional(infix(x, "<", w.literal(0, I32)), _negated(w, x, value), x), value.type)


@EMITTERS.add(*_EXTREMES)
def _extreme(w: CWriter, op: arith.IntegerBinary) -> Expression:
    lhs, rhs = (w.shared(w.integer(value, op.unsigned)) for value in op.operands)
    return w.wrapped(conditional(infix(lhs, _EXTREMES[type(op)], rhs), lhs, rhs), op.output.type)


@EMITTERS.add(arith.ExtSI, arith.ExtUI, arith.TruncI, arith.IndexCast, arith.IndexCastUI)
def _resize(w: CWriter, op: arith.Cast) -> Expression:
    is_widened = w.width(op.output.type) > w.width(op.input.type)
    return w.wrapped(w.integer(op.input, op.unsigned) if is_widened else w.values[op.input], op.output.type)


@EMITTERS.add(arith.CmpI)
def _compare(w: CWriter, op: arith.CmpI) -> Expression:
    sign, order = op.predicate[:-2], op.predicate[-2:]
    lhs, rhs = (w.integer(value, sign == "u") for value in op.operands) if sign else _alike(w, *op.operands)
    return infix(lhs, ORDERS[order], rhs, w.c_type(I1))


@EMITTERS.add(arith.Select)
def _select(w: CWriter, op: arith.Select) -> Expression:
    condition, *choices = op.operands
    return conditional(w.values[condition], *_alike(w, *choices))
