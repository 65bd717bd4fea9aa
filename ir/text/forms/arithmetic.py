"""The forms of `arith` and `math` ops, some of which other dialects use too."""

from __future__ import annotations

from typing import Any

from lark import Token

from ir.core import attributes as builtin
from ir.core.attributes import Attribute
from ir.core.operation import Op
from ir.core.types import I1, OpaqueType, ShapedType, Type
from ir.text.forms.parts import decoded, flags_and_attributes
from ir.text.forms.reader import Attributes, Flags, FormReader, Tokens
from ir.text.printer import Printer


def read_constant(r: FormReader, attributes: Attributes, value: Attribute) -> Op:
    """`arith.constant 1.0 : f32`"""
    type = getattr(value, "type", None)
    if type is None:
        raise r.error(f"a constant needs a value with a type, but got {value}")
    return r.make((), [type], attributes, value=value)


def print_constant(p: Printer, op: Op) -> str | None:
    value = op.attributes["value"]
    if getattr(value, "type", None) != op.result.type or (
        isinstance(value, builtin.OpaqueAttr) and value.text[0] == '"'
    ):
        return None
    return f"{op.name}{p.dictionary(op, 'value')} {p.attribute(value)}"


def read_same_type(r: FormReader, operands: Tokens, flags: Flags, attributes: Attributes, types: list[Type]) -> Op:
    """`arith.addf %a, %b fastmath<fast> : f32`: operands and result have one type."""
    values = [r.use(token, types[0]) for token in operands]
    return r.make(values, types if len(types) > 1 else None, attributes, **r.flags(flags))


def print_same_type(p: Printer, op: Op) -> str | None:
    first = op.operands[0].type
    if op.results[0].type is not first and op.results[0].type != first and op.infer() != op.results[0].type:
        return None
    if any(operand.type is not first and operand.type != first for operand in op.operands):
        return None
    differ = len(op.results) > 1 and op.results[-1].type != first
    types = p.types(op.results) if differ else p.type(first)
    return f"{op.name} {p.values(op.operands)}{flags_and_attributes(p, op)} : {types}"


def read_operands(r: FormReader, operands: Tokens, flags: Flags, attributes: Attributes, types: list[Type]) -> Op:
    """`memref.dealloc %m : memref<4xf32>`: a type for each operand, and inferred results."""
    return r.make(r.uses(operands, types), None, attributes, **r.flags(flags))


def print_operands(p: Printer, op: Op) -> str:
    return f"{op.name} {p.values(op.operands)}{flags_and_attributes(p, op)} : {p.types(op.operands)}"


def read_compare(
    r: FormReader, word: Token, lhs: Token, rhs: Token, flags: Flags, attributes: Attributes, type: Type
) -> Op:
    """`arith.cmpi slt, %a, %b : i32`"""
    implied: dict[str, Any] = r.flags(flags) | {"predicate": r.enumerated("predicate", word)}
    result: Type = type.with_element(I1) if isinstance(type, ShapedType) else I1
    if isinstance(type, OpaqueType) and type.text.startswith("tensor<*"):
        result = OpaqueType("tensor<*xi1>")
    return r.make(r.uses([lhs, rhs], [type, type]), [result], attributes, **implied)


def print_compare(p: Printer, op: Op) -> str:
    rest = f"{flags_and_attributes(p, op, 'predicate')} : {p.types(op.operands[:1])}"
    return f"{op.name} {decoded(op, 'predicate')}, {p.values(op.operands)}{rest}"


def read_select(r: FormReader, operands: Tokens, attributes: Attributes, types: list[Type]) -> Op:
    """`arith.select %c, %a, %b : f32`"""
    if len(operands) != 3 or len(types) > 2:
        raise r.error("expected a condition and two values, and then one type or two")
    condition, type = types if len(types) == 2 else (I1, types[0])
    return r.make(r.uses(operands, [condition, type, type]), [type], attributes)


def print_select(p: Printer, op: Op) -> str:
    typed = op.operands[1:2] if op.operands[0].type == I1 else op.operands[:2]
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {p.types(typed)}"


def read_clamp(r: FormReader, *rest: Any) -> Op:
    """`math.clampf %a to [%low, %high] : f32`"""
    *operands, flags, attributes, type = rest
    return read_same_type(r, operands, flags, attributes, [type])


def print_clamp(p: Printer, op: Op) -> str | None:
    value, *limits = op.operands
    if any(other.type != value.type for other in (*limits, op.result)):
        return None
    return f"{op.name} {p.value(value)} to [{p.values(limits)}]{flags_and_attributes(p, op)} : {p.type(value.type)}"


def read_cast(r: FormReader, operand: Token, flags: Flags, attributes: Attributes, source: Type, target: Type) -> Op:
    """`arith.extf %a : f16 to f32`; also `vector.broadcast`, `vector.bitcast`, `memref.cast`..."""
    return r.make([r.use(operand, source)], [target], attributes, **r.flags(flags))


def print_cast(p: Printer, op: Op) -> str:
    types = f"{p.types(op.operands)} to {p.types(op.results)}"
    return f"{op.name} {p.values(op.operands)}{flags_and_attributes(p, op)} : {types}"
