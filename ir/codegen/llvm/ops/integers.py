"""Constants, selection, and arithmetic on integers."""

from __future__ import annotations

import struct
from typing import Any

from ir.codegen.llvm.emitter import Emitter, Emitters, lanes_of, mangle, splat, vector_of
from ir.core.attributes import FloatAttr, IntegerAttr
from ir.core.elements import DenseAttr, ElementsAttr
from ir.core.operation import Op, Value
from ir.core.types import Type, element_of
from ir.dialects import arith, math
from ir.support.errors import UnsupportedError

EMITTERS = Emitters()

_INSTRUCTIONS: dict[type[Op], str] = {
    arith.AddI: "add", arith.SubI: "sub", arith.MulI: "mul", arith.AndI: "and", arith.OrI: "or", arith.XOrI: "xor",
    arith.ShLI: "shl", arith.ShRSI: "ashr", arith.ShRUI: "lshr",
}  # fmt: skip
_INTRINSICS: dict[type[Op], str] = {
    arith.MaxSI: "smax", arith.MaxUI: "umax", arith.MinSI: "smin", arith.MinUI: "umin",
    math.AbsI: "abs", math.Ctlz: "ctlz", math.Cttz: "cttz", math.CtPop: "ctpop",
}  # fmt: skip


def literal(bits: int, type: str) -> str:
    """The LLVM constant of a scalar type with these bits."""
    if type == "float":
        # LLVM spells a float as the double of the same value. Converting a NaN would change its bits.
        if bits & 0x7F800000 == 0x7F800000:
            bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
        else:
            bits = struct.unpack("<Q", struct.pack("<d", *struct.unpack("<f", struct.pack("<I", bits))))[0]
    elif type != "double":
        half = 1 << int(type[1:]) - 1
        return str((bits + half) % (2 * half) - half)
    return f"0x{bits:016X}"


@EMITTERS.add(arith.Constant)
def _constant(e: Emitter, op: arith.Constant) -> str:
    stored, type = op.attributes["value"], op.results[0].type
    text = e.type(type)
    if isinstance(stored, IntegerAttr):
        return str(stored.value) if text == "i64" else literal(stored.value, text)
    if isinstance(stored, FloatAttr):
        return literal(stored.bits, text)
    if not isinstance(stored, ElementsAttr) or not lanes_of(type):
        raise UnsupportedError("its value has no form in machine code")
    element, size = e.type(element_of(type)), element_of(type).byte_size
    data = stored.data if isinstance(stored, DenseAttr) else stored.array.tobytes()
    lanes = [literal(int.from_bytes(data[at : at + size], "little"), element) for at in range(0, len(data), size)]
    if len(lanes) == 1:
        return f"splat ({element} {lanes[0]})"
    return f"<{', '.join([f'{element} {lane}' for lane in lanes])}>"


@EMITTERS.add(*_INSTRUCTIONS)
def _binary(e: Emitter, op: Any) -> str:
    lhs, rhs = op.operands
    flags = " ".join(op.overflow) if "overflowFlags" in op.attributes else ""
    instruction, text, a, b = _INSTRUCTIONS[type(op)], e.type(lhs.type), e.values[lhs], e.values[rhs]
    name = e.compute(f"{instruction} {flags} {text} {a}, {b}")
    if text == "i64" and e.addresses:
        e.addresses.record(name, instruction, a, b)
    return name


@EMITTERS.add(*_INTRINSICS)
def _intrinsic(e: Emitter, op: Op) -> str:
    name, text = _INTRINSICS[type(op)], e.type(op.operands[0].type)
    never_poison = [("i1", "false")] if name in ("abs", "ctlz", "cttz") else []
    arguments = [(text, e.values[operand]) for operand in op.operands]
    return e.call(f"llvm.{name}.{mangle(text)}", text, *arguments, *never_poison)


@EMITTERS.add(arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI, arith.FloorDivSI, arith.CeilDivSI, arith.CeilDivUI)
def _divide(e: Emitter, op: arith.IntegerBinary) -> str:
    """The divisors that can trap, 0 and -1, are replaced by 1, and the result is put right afterwards."""
    lhs, rhs = (e.values[operand] for operand in op.operands)
    type, lanes, element = e.type(op.lhs.type), lanes_of(op.lhs.type), e.type(op.lhs.element)
    zero, one, minus_one = (splat(lanes, element, number) for number in (0, 1, -1))
    sign, flag = "u" if op.unsigned else "s", vector_of(lanes, "i1")

    def select(condition: str, if_true: str, if_false: str) -> str:
        return e.compute(f"select {flag} {condition}, {type} {if_true}, {type} {if_false}")

    known = arith.known_integer(op.rhs)
    special = {}
    divisor = rhs
    if known is None or literal(known, element) in ("0", "-1"):
        special[e.compute(f"icmp eq {type} {rhs}, {zero}")] = zero
        if not op.unsigned:
            special[e.compute(f"icmp eq {type} {rhs}, {minus_one}")] = e.compute(f"sub {type} {zero}, {lhs}")
        for condition in special:
            divisor = select(condition, one, divisor)
        if element == "i1":
            lhs = zero if sign == "s" else lhs
    if isinstance(op, arith.RemSI | arith.RemUI):
        return e.compute(f"{sign}rem {type} {lhs}, {divisor}")
    quotient = e.compute(f"{sign}div {type} {lhs}, {divisor}")
    if not isinstance(op, arith.DivSI | arith.DivUI):
        rounds_down = isinstance(op, arith.FloorDivSI)
        adjusts = e.compute(f"icmp ne {type} {e.compute(f'mul {type} {quotient}, {divisor}')}, {lhs}")
        if not op.unsigned:
            signs = e.compute(f"xor {type} {lhs}, {divisor}")
            applies = e.compute(f"icmp {'slt' if rounds_down else 'sge'} {type} {signs}, {zero}")
            adjusts = e.compute(f"and {flag} {adjusts}, {applies}")
        quotient = select(adjusts, e.compute(f"add {type} {quotient}, {minus_one if rounds_down else one}"), quotient)
    for condition, outcome in special.items():
        quotient = select(condition, outcome, quotient)
    return quotient


@EMITTERS.add(arith.MulSIExtended, arith.MulUIExtended)
def _extended_product(e: Emitter, op: arith.ExtendedProduct) -> None:
    type, lanes, width = e.type(op.lhs.type), lanes_of(op.lhs.type), _width(e, op.lhs.type)
    wide = vector_of(lanes, f"i{2 * width}")
    lhs, rhs = (e.compute(f"{'z' if op.unsigned else 's'}ext {e.typed(value)} to {wide}") for value in op.operands)
    product = e.compute(f"mul {wide} {lhs}, {rhs}")
    high = e.compute(f"lshr {wide} {product}, {splat(lanes, f'i{2 * width}', width)}")
    for result, half in zip(op.results, (product, high), strict=True):
        e.values[result] = e.compute(f"trunc {wide} {half} to {type}")


def _width(e: Emitter, type: Type) -> int:
    return int(e.type(element_of(type))[1:])


def resized(e: Emitter, source: Value, target: Type, unsigned: bool = False) -> str:
    growth = _width(e, target) - _width(e, source.type)
    if not growth:
        return e.values[source]
    instruction = "trunc" if growth < 0 else "zext" if unsigned else "sext"
    return e.compute(f"{instruction} {e.typed(source)} to {e.type(target)}")


@EMITTERS.add(arith.ExtSI, arith.ExtUI, arith.TruncI, arith.IndexCast, arith.IndexCastUI)
def _resize(e: Emitter, op: arith.Cast) -> str:
    return resized(e, op.operands[0], op.results[0].type, op.unsigned)


@EMITTERS.add(arith.CmpI)
def _compare(e: Emitter, op: arith.CmpI) -> str:
    lhs, rhs = op.operands
    return e.compute(f"icmp {op.predicate} {e.typed(lhs)}, {e.values[rhs]}")


@EMITTERS.add(arith.Select)
def _select(e: Emitter, op: arith.Select) -> str:
    return e.compute(f"select {', '.join([e.typed(operand) for operand in op.operands])}")
