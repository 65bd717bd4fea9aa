"""The instructions for each op of `arith` and `math`."""

from __future__ import annotations

from ir.codegen.emitters import Emitters
from ir.codegen.spirv import halves
from ir.codegen.spirv.words import Code, Glsl
from ir.codegen.spirv.writer import SpirvWriter, width_of
from ir.core.attributes import FloatAttr, IntegerAttr
from ir.core.operation import Op, Value
from ir.core.types import BF16, F16, F32, I1, I32, Type
from ir.dialects import arith, math
from ir.support.errors import UnsupportedError

EMITTERS = Emitters[SpirvWriter, int]()

_INTEGER: dict[type[Op], Code | Glsl] = {
    arith.AddI: Code.IAdd, arith.SubI: Code.ISub, arith.MulI: Code.IMul, arith.AndI: Code.BitwiseAnd,
    arith.OrI: Code.BitwiseOr, arith.XOrI: Code.BitwiseXor, arith.ShLI: Code.ShiftLeftLogical,
    arith.ShRSI: Code.ShiftRightArithmetic, arith.ShRUI: Code.ShiftRightLogical, arith.MaxSI: Glsl.SMax,
    arith.MaxUI: Glsl.UMax, arith.MinSI: Glsl.SMin, arith.MinUI: Glsl.UMin, math.AbsI: Glsl.SAbs,
}  # fmt: skip
_LOGICAL: dict[type[Op], Code] = {
    arith.AndI: Code.LogicalAnd, arith.OrI: Code.LogicalOr, arith.XOrI: Code.LogicalNotEqual,
}  # fmt: skip
_FLOAT: dict[type[Op], Code | Glsl] = {
    arith.AddF: Code.FAdd, arith.SubF: Code.FSub, arith.MulF: Code.FMul, arith.DivF: Code.FDiv,
    arith.NegF: Code.FNegate, math.Fma: Glsl.Fma, math.AbsF: Glsl.FAbs, math.Sqrt: Glsl.Sqrt, math.Ceil: Glsl.Ceil,
    math.Floor: Glsl.Floor, math.Trunc: Glsl.Trunc, math.RoundEven: Glsl.RoundEven,
}  # fmt: skip
_ORDERS = {
    "eq": "Equal", "ne": "NotEqual", "lt": "LessThan", "le": "LessThanEqual", "gt": "GreaterThan",
    "ge": "GreaterThanEqual",
}  # fmt: skip


def _apply(w: SpirvWriter, instruction: Code | Glsl, type: Type, *operands: int) -> int:
    if isinstance(instruction, Glsl):
        return w.call(instruction, type, *operands)
    return w.compute(instruction, type, *operands)


@EMITTERS.add(arith.Constant)
def _constant(w: SpirvWriter, op: arith.Constant) -> int:
    stored = op.attributes["value"]
    if not isinstance(stored, IntegerAttr | FloatAttr):
        raise UnsupportedError("its value has no form in SPIR-V")
    return w.constant(stored.value if isinstance(stored, IntegerAttr) else stored.bits, op.result.type)


@EMITTERS.add(arith.Select)
def _select(w: SpirvWriter, op: arith.Select) -> int:
    return w.compute(Code.Select, op.result.type, *(w.values[operand] for operand in op.operands))


# Integers. SPIR-V's booleans are no numbers, so arithmetic on `i1` is done in 32 bits.


def _resized(w: SpirvWriter, x: int, source: Type, target: Type, unsigned: bool) -> int:
    if width_of(source) == width_of(target):
        return x
    if source == I1:
        return w.compute(Code.Select, target, x, w.constant(1 if unsigned else -1, target), w.constant(0, target))
    if target == I1:
        one = w.constant(1, source)
        return w.compute(Code.IEqual, I1, w.compute(Code.BitwiseAnd, source, x, one), one)
    if (width_of(source), width_of(target), unsigned) == (32, 64, False):
        # Mesa 22.3 gets the comparison of this `OpSConvert` with a constant wrong.
        biased = w.compute(Code.UConvert, target, w.compute(Code.BitwiseXor, source, x, w.constant(1 << 31)))
        return w.compute(Code.ISub, target, biased, w.constant(1 << 31, target))
    return w.compute(Code.UConvert if unsigned else Code.SConvert, target, x)


def _numbers(w: SpirvWriter, values: tuple[Value, ...], unsigned: bool) -> tuple[Type, list[int]]:
    type = I32 if values[0].type == I1 else values[0].type
    return type, [_resized(w, w.values[value], value.type, type, unsigned) for value in values]


@EMITTERS.add(*_INTEGER)
def _integer(w: SpirvWriter, op: Op) -> int:
    if op.result.type == I1 and type(op) in _LOGICAL:
        return w.compute(_LOGICAL[type(op)], I1, *(w.values[operand] for operand in op.operands))
    held, operands = _numbers(w, op.operands, isinstance(op, arith.IntegerBinary) and op.unsigned)
    return _resized(w, _apply(w, _INTEGER[type(op)], held, *operands), held, op.result.type, unsigned=True)


@EMITTERS.add(arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI)
def _divide(w: SpirvWriter, op: arith.IntegerBinary) -> int:
    """The divisors whose outcome may be undefined, 0 and -1, are replaced by 1, and the quotient is put right."""
    type, (lhs, divisor) = _numbers(w, op.operands, op.unsigned)
    special = {}
    if arith.known_integer(op.rhs) in (None, 0, -1) or op.rhs.type == I1:
        special[w.compute(Code.IEqual, I1, divisor, w.constant(0, type))] = w.constant(0, type)
        if not op.unsigned:
            special[w.compute(Code.IEqual, I1, divisor, w.constant(-1, type))] = w.compute(Code.SNegate, type, lhs)
    for condition in special:
        divisor = w.compute(Code.Select, type, condition, w.constant(1, type), divisor)
    code = Code.UMod if isinstance(op, arith.RemUI) else Code.UDiv if op.unsigned else Code.SDiv
    outcome = w.compute(code, type, lhs, divisor)
    if isinstance(op, arith.RemSI):
        # Vulkan leaves `OpSRem` undefined for negative operands.
        outcome = w.compute(Code.ISub, type, lhs, w.compute(Code.IMul, type, outcome, divisor))
    elif not isinstance(op, arith.RemUI):
        for condition, quotient in special.items():
            outcome = w.compute(Code.Select, type, condition, quotient, outcome)
    return _resized(w, outcome, type, op.result.type, unsigned=True)


@EMITTERS.add(arith.ExtSI, arith.ExtUI, arith.TruncI, arith.IndexCast, arith.IndexCastUI)
def _resize(w: SpirvWriter, op: arith.Cast) -> int:
    return _resized(w, w.values[op.input], op.input.type, op.output.type, op.unsigned)


@EMITTERS.add(arith.CmpI)
def _compare(w: SpirvWriter, op: arith.CmpI) -> int:
    sign, order = op.predicate[:-2].upper() or "I", _ORDERS[op.predicate[-2:]]
    return w.compute(Code[sign + order], I1, *_numbers(w, op.operands, sign == "U")[1])


# Floats.


def _require_singles(*values: Value) -> None:
    if any(value.type != F32 for value in values):
        raise UnsupportedError("in SPIR-V, only f32 is computed on")


@EMITTERS.add(*_FLOAT)
def _float(w: SpirvWriter, op: Op) -> int:
    _require_singles(op.result)
    return w.exactly(_apply(w, _FLOAT[type(op)], F32, *(w.values[operand] for operand in op.operands)))


@EMITTERS.add(arith.CmpF)
def _compare_floats(w: SpirvWriter, op: arith.CmpF) -> int:
    _require_singles(*op.operands)
    if op.predicate[1:] not in _ORDERS:
        raise UnsupportedError(f"Vulkan has no instruction for '{op.predicate}'")
    code = Code[("FOrd" if op.predicate[0] == "o" else "FUnord") + _ORDERS[op.predicate[1:]]]
    return w.compute(code, I1, *(w.values[operand] for operand in op.operands))


@EMITTERS.add(arith.SIToFP, arith.UIToFP)
def _from_integer(w: SpirvWriter, op: arith.Cast) -> int:
    _require_singles(op.output)
    _, (x,) = _numbers(w, op.operands, op.unsigned)
    return w.compute(Code.ConvertUToF if op.unsigned else Code.ConvertSToF, F32, x)


@EMITTERS.add(arith.FPToSI, arith.FPToUI)
def _to_integer(w: SpirvWriter, op: arith.Cast) -> int:
    _require_singles(op.input)
    type = I32 if op.output.type == I1 else op.output.type
    x = w.compute(Code.ConvertFToU if op.unsigned else Code.ConvertFToS, type, w.values[op.input])
    return _resized(w, x, type, op.output.type, unsigned=True)


@EMITTERS.add(arith.ExtF, arith.TruncF)
def _convert(w: SpirvWriter, op: arith.Cast) -> int:
    if {op.input.type, op.output.type} not in ({F32, F16}, {F32, BF16}):
        raise UnsupportedError("in SPIR-V, floats are converted only from and to f32")
    if isinstance(op, arith.TruncF):
        op.require_default_rounding()
        return halves.narrow(w, w.values[op.input], op.output.type)
    return halves.widen(w, w.values[op.input], op.input.type)


@EMITTERS.add(arith.Bitcast)
def _bitcast(w: SpirvWriter, op: arith.Bitcast) -> int:
    x, type = w.values[op.input], w.type(op.output.type)
    return x if type == w.type(op.input.type) else w.compute(Code.Bitcast, type, x)
