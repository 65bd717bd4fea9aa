"""Arithmetic, functions and conversions on floats."""

from __future__ import annotations

from ir.codegen.c.expression import ORDERS, Expression, call, infix, prefix
from ir.codegen.c.writer import CWriter
from ir.codegen.emitters import Emitters
from ir.core.attributes import FloatAttr
from ir.core.operation import Op
from ir.core.types import F32, F64, I1
from ir.dialects import arith, math
from ir.support.lazy import np

EMITTERS = Emitters[CWriter, Expression]()

_OPERATORS: dict[type[Op], str] = {arith.AddF: "+", arith.SubF: "-", arith.MulF: "*", arith.DivF: "/"}
_SAME_NAME = (
    math.Ceil, math.Floor, math.Trunc, math.Round, math.Sqrt, math.Cbrt, math.Fma, math.CopySign, math.Erf, math.Erfc,
    math.Exp, math.Exp2, math.ExpM1, math.Log, math.Log2, math.Log10, math.Log1p, math.Sin, math.Cos, math.Tan,
    math.Asin, math.Acos, math.Atan, math.Atan2, math.Sinh, math.Cosh, math.Tanh, math.Asinh, math.Acosh, math.Atanh,
)  # fmt: skip
_FUNCTIONS: dict[type[Op], str] = {
    math.AbsF: "fabs", math.RoundEven: "rint", math.PowF: "pow", arith.RemF: "fmod", arith.MaxNumF: "fmax",
    arith.MinNumF: "fmin", **{kind: kind.name.removeprefix("math.") for kind in _SAME_NAME},
}  # fmt: skip
_OPPOSITES = {"ueq": "one", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt", "uno": "ord", "true": "false"}


def float_literal(w: CWriter, stored: FloatAttr) -> Expression:
    c_type, number = w.c_type(stored.type), stored.value
    if stored.type not in (F32, F64):
        return Expression(hex(stored.bits), c_type)
    if not np.isfinite(number):
        macro = "NAN" if np.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
        return Expression(macro, "float").cast(c_type)
    return Expression(f"{np.float32(number)!s}f" if stored.type == F32 else repr(number), c_type)


def _operands(w: CWriter, op: Op) -> list[Expression]:
    if op.operands[0].type not in (F32, F64):
        raise op.error(f"cannot be compiled: C has no arithmetic on '{op.operands[0].type}'")
    return [w.values[value] for value in op.operands]


@EMITTERS.add(*_OPERATORS)
def _operator(w: CWriter, op: Op) -> Expression:
    lhs, rhs = _operands(w, op)
    return infix(lhs, _OPERATORS[type(op)], rhs)


@EMITTERS.add(arith.NegF)
def _negate(w: CWriter, op: Op) -> Expression:
    return prefix("-", *_operands(w, op))


@EMITTERS.add(*_FUNCTIONS)
def _function(w: CWriter, op: Op) -> Expression:
    return call(w.math_function(_FUNCTIONS[type(op)], op.result.type), w.c_type(op.result.type), *_operands(w, op))


@EMITTERS.add(arith.CmpF)
def _compare(w: CWriter, op: arith.CmpF) -> Expression:
    lhs, rhs = _operands(w, op)
    predicate, boolean = _OPPOSITES.get(op.predicate, op.predicate), w.c_type(I1)
    if predicate == "false":
        holds = w.literal(0, I1)
    elif predicate in ("one", "ord"):
        lhs, rhs = w.shared(lhs), w.shared(rhs)
        holds = infix(infix(lhs, "<", rhs), "||", infix(lhs, ">" if predicate == "one" else ">=", rhs), boolean)
    else:
        holds = infix(lhs, ORDERS[predicate[1:]], rhs, boolean)
    return prefix("!", holds) if op.predicate in _OPPOSITES else holds


@EMITTERS.add(arith.ExtF, arith.TruncF)
def convert(w: CWriter, op: arith.Cast) -> Expression:
    if isinstance(op, arith.TruncF):
        op.require_default_rounding()
    return _operands(w, op)[0].cast(w.c_type(op.output.type))


@EMITTERS.add(arith.SIToFP, arith.UIToFP)
def _from_integer(w: CWriter, op: arith.Cast) -> Expression:
    if op.output.type not in (F32, F64):
        raise op.error(f"cannot be compiled: C has no conversion to '{op.output.type}'")
    return w.integer(op.input, op.unsigned).cast(w.c_type(op.output.type))


@EMITTERS.add(arith.FPToSI, arith.FPToUI)
def _to_integer(w: CWriter, op: arith.Cast) -> Expression:
    return _operands(w, op)[0].cast(w.c_type(op.output.type, op.unsigned))


@EMITTERS.add(arith.Bitcast)
def _bitcast(w: CWriter, op: arith.Bitcast) -> Expression:
    x, c_type = w.values[op.input], w.c_type(op.output.type)
    return w.bitcast(x, c_type) if {x.c_type, c_type} & {"float", "double"} else x.cast(c_type)
