"""The C expression for each op of `arith` and `math`. No signed integer overflows, and no division traps."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ir.codegen.c.expression import Expression, call, conditional, float_text, infix, negation, prefix
from ir.codegen.c.writer import CWriter
from ir.codegen.emitters import Emitters
from ir.core.attributes import FloatAttr, IntegerAttr
from ir.core.operation import Op, Value
from ir.core.types import BF16, F16, F32, F64, I1, I32, I64, INDEX, FloatType, IndexType, IntegerType, Type
from ir.dialects import arith, math
from ir.support.errors import UnsupportedError
from ir.support.lazy import np

EMITTERS = Emitters[CWriter, Expression]()

_WRAPPING: dict[type[Op], str] = {arith.AddI: "+", arith.SubI: "-", arith.MulI: "*"}
_BITWISE: dict[type[Op], str] = {arith.AndI: "&", arith.OrI: "|", arith.XOrI: "^"}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_EXTREMES: dict[type[Op], str] = {arith.MaxSI: ">", arith.MaxUI: ">", arith.MinSI: "<", arith.MinUI: "<"}
_FLOAT_OPERATORS: dict[type[Op], str] = {arith.AddF: "+", arith.SubF: "-", arith.MulF: "*", arith.DivF: "/"}
_SAME_NAME = (
    math.Ceil, math.Floor, math.Trunc, math.Round, math.Sqrt, math.Cbrt, math.Fma, math.CopySign, math.Erf, math.Erfc,
    math.Exp, math.Exp2, math.ExpM1, math.Log, math.Log2, math.Log10, math.Log1p, math.Sin, math.Cos, math.Tan,
    math.Asin, math.Acos, math.Atan, math.Atan2, math.Sinh, math.Cosh, math.Tanh, math.Asinh, math.Acosh, math.Atanh,
)  # fmt: skip
_FUNCTIONS: dict[type[Op], str] = {
    math.AbsF: "fabs", math.RoundEven: "rint", math.PowF: "pow", arith.RemF: "fmod", arith.MaxNumF: "fmax",
    arith.MinNumF: "fmin", **{kind: kind.name.removeprefix("math.") for kind in _SAME_NAME},
}  # fmt: skip


@EMITTERS.add(arith.Constant)
def _constant(w: CWriter, op: arith.Constant) -> Expression:
    stored = op.attributes["value"]
    if isinstance(stored, IntegerAttr):
        return w.literal(stored.value, op.result.type)
    if isinstance(stored, FloatAttr):
        return _float_literal(w, stored)
    raise UnsupportedError("its value has no form in C")


def _promoted(w: CWriter, type: Type) -> Type:
    return I64 if w.width(type) == 64 else I32


def _modular(w: CWriter, value: Value) -> Expression:
    """`value` in a type whose arithmetic wraps. C promotes a narrower one to `int`, whose overflow is undefined."""
    type, known = _promoted(w, value.type), arith.known_integer(value)
    return w.values[value].cast(w.c_type(type, unsigned=True)) if known is None else w.literal(known, type, True)


def _alike(w: CWriter, *values: Value) -> list[Expression]:
    """Values of one type, all as signed or all as unsigned, where either will do."""
    type = values[0].type
    if isinstance(type, FloatType) or type == I1:
        return [w.values[value] for value in values]
    unsigned = any(w.values[value].c_type == w.c_type(type, unsigned=True) for value in values)
    return [w.integer(value, unsigned) for value in values]


@EMITTERS.add(*_WRAPPING)
def _wrapping(w: CWriter, op: arith.IntegerBinary) -> Expression:
    if op.output.type == INDEX:
        # An index stays inside its buffer, and a C compiler that may assume so makes better loops.
        return infix(w.integer(op.lhs, unsigned=False), _WRAPPING[type(op)], w.integer(op.rhs, unsigned=False))
    operator, element, widths = _WRAPPING[type(op)], op.output.type, [w.bits(value) for value in op.operands]
    if operator == "+" and element in (I32, I64) and (variable := _accumulated(w, op, partial(_modular, w))):
        return variable
    if (bits := sum(widths) if operator == "*" else max(widths) + 1) <= w.width(element):
        lhs, rhs = (w.integer(value, unsigned=False) for value in op.operands)
        return infix(lhs, operator, rhs)._replace(bits=bits)
    if operator == "+" and (known := arith.known_integer(op.rhs) or 0) < 0:
        return w.wrapped(infix(_modular(w, op.lhs), "-", w.literal(-known, _promoted(w, element), True)), element)
    return w.wrapped(infix(_modular(w, op.lhs), operator, _modular(w, op.rhs)), element)


def _accumulated(w: CWriter, op: Op, term_of: Callable[[Value], Expression]) -> Expression | None:
    """Write a sum as `+=`, if one of its operands is in a loop's variable and is not needed again."""
    for total, other in (op.operands, op.operands[::-1]):
        if w.may_overwrite(total) and (variable := w.values[total]).c_type == (term := term_of(other)).c_type:
            w.emit(f"{variable.text} += {term.text};", sets=variable.text)
            w.running.add(op.result)
            return variable
    return None


@EMITTERS.add(*_BITWISE)
def _bitwise(w: CWriter, op: arith.IntegerBinary) -> Expression:
    known = arith.known_integer(op.rhs)
    if isinstance(op, arith.XOrI) and op.output.type == I1 and known:
        return negation(w.values[op.lhs])
    lhs, rhs = _alike(w, *op.operands)
    is_mask = isinstance(op, arith.AndI) and known is not None and known >= 0
    return infix(lhs, _BITWISE[type(op)], rhs)._replace(bits=w.bits(op.rhs) if is_mask else 0)


@EMITTERS.add(arith.ShLI, arith.ShRSI, arith.ShRUI)
def _shift(w: CWriter, op: arith.IntegerBinary) -> Expression:
    type, known = op.output.type, arith.known_integer(op.rhs)
    x = _modular(w, op.lhs) if isinstance(op, arith.ShLI) else w.integer(op.lhs, op.unsigned)
    if known is None or not 0 <= known < w.width(type):
        # The IR leaves only the result undefined, and C the whole program.
        places, known = infix(w.values[op.rhs], "&", w.literal(w.width(type) - 1, I32)), 0
    else:
        places = w.literal(known, I32)
    if isinstance(op, arith.ShLI):
        return w.wrapped(infix(x, "<<", places), type)
    return w.wrapped(infix(x, ">>", places), type)._replace(bits=0 if op.unsigned else max(1, w.bits(op.lhs) - known))


@EMITTERS.add(arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI)
def _divide(w: CWriter, op: arith.IntegerBinary) -> Expression:
    return _division(w, op, "%" if isinstance(op, arith.RemSI | arith.RemUI) else "/")


@EMITTERS.add(arith.FloorDivSI, arith.CeilDivSI, arith.CeilDivUI)
def _divide_and_round(w: CWriter, op: arith.IntegerBinary) -> Expression:
    """C rounds towards zero, so the quotient moves by one where the remainder shows that to be the wrong way."""
    rest, zero, is_floor = _division(w, op, "%"), w.literal(0, I32), isinstance(op, arith.FloorDivSI)
    moves = infix(rest, "<" if is_floor else ">", zero)
    if not op.unsigned and (arith.known_integer(op.rhs) or 0) <= 0:
        is_negative = infix(w.integer(op.rhs, unsigned=False), "<", zero)
        moves = conditional(is_negative, infix(rest, ">" if is_floor else "<", zero), moves)
    return infix(_division(w, op, "/"), "-" if is_floor else "+", moves)


def _division(w: CWriter, op: arith.IntegerBinary, operator: str) -> Expression:
    """The divisors that can trap, 0 and -1, are never divided by."""
    type = op.output.type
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
def extreme(w: CWriter, op: arith.IntegerBinary) -> Expression:
    lhs, rhs = (w.shared(w.integer(value, op.unsigned)) for value in op.operands)
    return w.wrapped(conditional(infix(lhs, _EXTREMES[type(op)], rhs), lhs, rhs), op.output.type)


@EMITTERS.add(arith.ExtSI, arith.ExtUI, arith.TruncI, arith.IndexCast, arith.IndexCastUI)
def _resize(w: CWriter, op: arith.Cast) -> Expression:
    source, target = w.width(op.input.type), w.width(op.output.type)
    if target < source:
        return w.wrapped(w.values[op.input], op.output.type)._replace(bits=min(target, w.bits(op.input)))
    bits = min(target, source + 1) if op.unsigned else w.bits(op.input)
    return w.wrapped(w.integer(op.input, op.unsigned), op.output.type)._replace(bits=bits)


@EMITTERS.add(arith.CmpI)
def _compare(w: CWriter, op: arith.CmpI) -> Expression:
    sign, order = op.predicate[:-2], op.predicate[-2:]
    lhs, rhs = (w.integer(value, sign == "u") for value in op.operands) if sign else _alike(w, *op.operands)
    return infix(lhs, _ORDERS[order], rhs, w.c_type(I1))


@EMITTERS.add(arith.Select)
def _select(w: CWriter, op: arith.Select) -> Expression:
    condition, *choices = op.operands
    if isinstance(op.result.type, FloatType | IntegerType | IndexType):
        return conditional(w.values[condition], *_alike(w, *choices))
    c_type = w.variable_type(op.result)
    return conditional(w.values[condition], *(w.values[choice].cast(c_type) for choice in choices))


def _float_literal(w: CWriter, stored: FloatAttr) -> Expression:
    c_type, number = w.c_type(stored.type), stored.value
    if stored.type not in (F32, F64):
        return Expression(hex(stored.bits), c_type)
    return Expression(float_text(number, c_type), c_type if np.isfinite(number) else "float").cast(c_type)


def float_operands(w: CWriter, op: Op) -> list[Expression]:
    """The operands of an op that computes on floats."""
    if any(value.type in (F16, BF16) for value in (*op.operands, op.result)):
        raise UnsupportedError("C has no arithmetic on half-width floats")
    return [w.values[value] for value in op.operands]


@EMITTERS.add(*_FLOAT_OPERATORS)
def _float_operator(w: CWriter, op: Op) -> Expression:
    lhs, rhs = float_operands(w, op)
    if isinstance(op, arith.AddF) and (variable := _accumulated(w, op, w.values.__getitem__)):
        return variable
    return infix(lhs, _FLOAT_OPERATORS[type(op)], rhs)


@EMITTERS.add(arith.NegF)
def _negate(w: CWriter, op: arith.NegF) -> Expression:
    return prefix("-", *float_operands(w, op))


@EMITTERS.add(math.Rsqrt)
def _reciprocal_root(w: CWriter, op: Op) -> Expression:
    c_type = w.c_type(op.result.type)
    root = call(w.math_function("sqrt", op.result.type), c_type, *float_operands(w, op))
    return infix(Expression(float_text(1.0, c_type), c_type), "/", root)


@EMITTERS.add(arith.MaximumF, arith.MinimumF)
def _float_extreme(w: CWriter, op: Op) -> Expression:
    """It keeps a NaN, and takes -0 to be less than 0."""
    (lhs, rhs), is_maximum = map(w.shared, float_operands(w, op)), isinstance(op, arith.MaximumF)
    tie = infix(infix(lhs, "==", rhs), "&&", call("signbit", "int", rhs if is_maximum else lhs))
    wins = infix(infix(infix(lhs, ">" if is_maximum else "<", rhs), "||", tie), "||", call("isnan", "int", lhs))
    return conditional(wins, lhs, rhs)


@EMITTERS.add(math.IsNaN, math.IsInf, math.IsFinite)
def _classify(w: CWriter, op: Op) -> Expression:
    answer = call(op.name.removeprefix("math."), "int", *float_operands(w, op))
    return infix(answer, "!=", w.literal(0, I32), w.c_type(I1))


@EMITTERS.add(*_FUNCTIONS)
def _function(w: CWriter, op: Op) -> Expression:
    return call(w.math_function(_FUNCTIONS[type(op)], op.result.type), w.c_type(op.result.type), *float_operands(w, op))


@EMITTERS.add(arith.CmpF)
def compare_floats(w: CWriter, op: arith.CmpF, *operands: Expression) -> Expression:
    if op.predicate not in ("oeq", "une", "olt", "ole", "ogt", "oge"):
        raise UnsupportedError(f"C has no operator for '{op.predicate}'")
    lhs, rhs = operands or float_operands(w, op)
    return infix(lhs, _ORDERS[op.predicate[1:]], rhs, w.c_type(I1))


@EMITTERS.add(arith.ExtF, arith.TruncF, arith.FPToSI, arith.FPToUI, arith.SIToFP, arith.UIToFP)
def convert_float(w: CWriter, op: arith.Cast) -> Expression:
    if isinstance(op, arith.TruncF):
        op.require_default_rounding()
    (x,) = float_operands(w, op)
    source = x if isinstance(op.input.type, FloatType) else w.integer(op.input, op.unsigned)
    return source.cast(w.c_type(op.output.type, op.unsigned))


@EMITTERS.add(arith.Bitcast)
def _bitcast(w: CWriter, op: arith.Bitcast) -> Expression:
    x, c_type = w.values[op.input], w.c_type(op.output.type)
    return w.bitcast(x, c_type) if {x.c_type, c_type} & {"float", "double"} else x.cast(c_type)
