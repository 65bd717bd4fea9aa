"""Arithmetic, functions and conversions on floats."""

from __future__ import annotations

from typing import Any

from ir.codegen.llvm.emitter import Emitter, Emitters, lanes_of, mangle, splat, vector_of
from ir.codegen.llvm.ops.halves import is_half, narrow, round_to_odd, widen
from ir.core.operation import Op, Value
from ir.core.types import F64, Type
from ir.dialects import arith, math, vector

EMITTERS = Emitters()

_INSTRUCTIONS: dict[type[Op], str] = {
    arith.AddF: "fadd", arith.SubF: "fsub", arith.MulF: "fmul", arith.DivF: "fdiv", arith.RemF: "frem",
    arith.NegF: "fneg",
}  # fmt: skip
_INTRINSICS: dict[type[Op], str] = {
    arith.MaximumF: "maximum", arith.MinimumF: "minimum", arith.MaxNumF: "maxnum", arith.MinNumF: "minnum",
    vector.Fma: "fmuladd", math.Fma: "fma", math.AbsF: "fabs", math.CopySign: "copysign", math.Sqrt: "sqrt",
    math.Ceil: "ceil", math.Floor: "floor", math.Trunc: "trunc", math.Round: "round",
    math.RoundEven: "rint",  # Without an instruction for it, `roundeven` needs a function that newlib lacks.
    math.Exp: "exp", math.Exp2: "exp2", math.Log: "log", math.Log2: "log2", math.Log10: "log10", math.PowF: "pow",
}  # fmt: skip
_C_FUNCTIONS = (
    math.Sin, math.Cos, math.Tan, math.Asin, math.Acos, math.Atan, math.Atan2, math.Sinh, math.Cosh, math.Tanh,
    math.Asinh, math.Acosh, math.Atanh, math.Cbrt, math.ExpM1, math.Log1p, math.Erf, math.Erfc,
)  # fmt: skip
NEED_C_LIBRARY = (*_C_FUNCTIONS, math.Exp, math.Exp2, math.Log, math.Log2, math.Log10, math.PowF, arith.RemF)
_CLASSES: dict[type[Op], str] = {math.IsNaN: "uno", math.IsInf: "oeq", math.IsFinite: "one"}
_INFINITY = "0x7FF0000000000000"


def flags(op: Any) -> str:
    return " ".join(op.fastmath) + " " if "fastmath" in op.attributes and hasattr(op, "fastmath") else ""


def computed(e: Emitter, *values: Value) -> tuple[str, list[str]]:
    """The LLVM type in which floats of one type are computed on, and `values` in it."""
    type = values[0].type
    text = e.type(type)
    if "i16" in text:
        return vector_of(lanes_of(type), "float"), [widen(e, e.values[value], type) for value in values]
    return text, [e.values[value] for value in values]


def rounded(e: Emitter, operand: str, type: Type) -> str:
    """The inverse of `computed`."""
    return narrow(e, operand, type) if "i16" in e.type(type) else operand


def _scalar(type: str) -> str:
    return "double" if "double" in type else "float"


@EMITTERS.add(*_INSTRUCTIONS)
def _instruction(e: Emitter, op: Op) -> str:
    text, operands = computed(e, *op.operands)
    outcome = e.compute(f"{_INSTRUCTIONS[type(op)]} {flags(op)}{text} {', '.join(operands)}")
    return rounded(e, outcome, op.results[0].type)


@EMITTERS.add(*_INTRINSICS)
def _intrinsic(e: Emitter, op: Op) -> str:
    text, operands = computed(e, *op.operands)
    name = f"llvm.{_INTRINSICS[type(op)]}.{mangle(text)}"
    outcome = e.call(name, text, *[(text, operand) for operand in operands], flags=flags(op))
    return rounded(e, outcome, op.results[0].type)


@EMITTERS.add(*_C_FUNCTIONS)
def _c_function(e: Emitter, op: Op) -> str:
    text, operands = computed(e, *op.operands)
    scalar, lanes = _scalar(text), lanes_of(op.result.type)
    name = op.name.removeprefix("math.") + ("f" if scalar == "float" else "")
    outcome = "poison" if lanes else e.call(name, scalar, *[(scalar, operand) for operand in operands])
    for lane in range(lanes):
        inputs = [(scalar, e.compute(f"extractelement {text} {operand}, i32 {lane}")) for operand in operands]
        outcome = e.compute(f"insertelement {text} {outcome}, {scalar} {e.call(name, scalar, *inputs)}, i32 {lane}")
    return rounded(e, outcome, op.result.type)


@EMITTERS.add(math.Rsqrt)
def _rsqrt(e: Emitter, op: math.UnaryFunction) -> str:
    text, (operand,) = computed(e, op.input)
    root = e.call(f"llvm.sqrt.{mangle(text)}", text, (text, operand), flags=flags(op))
    one = splat(lanes_of(op.input.type), _scalar(text), "1.0")
    return rounded(e, e.compute(f"fdiv {flags(op)}{text} {one}, {root}"), op.output.type)


@EMITTERS.add(*_CLASSES)
def _classify(e: Emitter, op: math.Classification) -> str:
    text, (operand,) = computed(e, op.input)
    magnitude = e.call(f"llvm.fabs.{mangle(text)}", text, (text, operand))
    infinity = splat(lanes_of(op.input.type), _scalar(text), _INFINITY)
    return e.compute(f"fcmp {_CLASSES[type(op)]} {text} {magnitude}, {infinity}")


@EMITTERS.add(arith.CmpF)
def _compare(e: Emitter, op: arith.CmpF) -> str:
    text, (lhs, rhs) = computed(e, *op.operands)
    return e.compute(f"fcmp {flags(op)}{op.predicate} {text} {lhs}, {rhs}")


@EMITTERS.add(arith.ExtF)
def _extend(e: Emitter, op: arith.ExtF) -> str:
    text, (operand,) = computed(e, op.input)
    target = e.type(op.output.type)
    return operand if text == target else e.compute(f"fpext {text} {operand} to {target}")


@EMITTERS.add(arith.TruncF)
def _truncate(e: Emitter, op: arith.TruncF) -> str:
    op.require_default_rounding()
    source, target = op.input, op.output.type
    if not is_half(target):
        return e.compute(f"fptrunc {e.typed(source)} to {e.type(target)}")
    operand = e.values[source]
    return narrow(e, round_to_odd(e, operand, lanes_of(target)) if source.element == F64 else operand, target)


@EMITTERS.add(arith.SIToFP, arith.UIToFP)
def _from_integer(e: Emitter, op: arith.Cast) -> str:
    target = op.output.type
    text = vector_of(lanes_of(target), "float") if is_half(target) else e.type(target)
    return rounded(e, e.compute(f"{'u' if op.unsigned else 's'}itofp {e.typed(op.input)} to {text}"), target)


@EMITTERS.add(arith.FPToSI, arith.FPToUI)
def _to_integer(e: Emitter, op: arith.Cast) -> str:
    text, (operand,) = computed(e, op.input)
    return e.compute(f"fpto{'u' if op.unsigned else 's'}i {text} {operand} to {e.type(op.output.type)}")


@EMITTERS.add(arith.Bitcast, vector.Bitcast)
def _bitcast(e: Emitter, op: Op) -> str:
    return e.compute(f"bitcast {e.typed(op.operands[0])} to {e.type(op.results[0].type)}")
