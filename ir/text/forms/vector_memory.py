"""The forms of `vector` ops that read or write memory in part: masked, padded or scattered."""

from __future__ import annotations

from typing import Any

from lark import Token

from ir.core.attributes import FALSE, AffineMapAttr, ArrayAttr, Attribute
from ir.core.descriptors import SEGMENT_SIZES
from ir.core.operation import Op, Value
from ir.core.types import ShapedType, TensorType, Type, VectorType
from ir.text.forms.parts import access, groups
from ir.text.forms.reader import Attributes, FormReader, Operands, Tokens
from ir.text.printer import Printer


def read_masked_load(
    r: FormReader, base: Token, at: Tokens, mask: Token, value: Token, attributes: Attributes, *types: Type
) -> Op:
    """`vector.maskedload %m[%i], %mask, %rest : types into type`; a masked store has no `into`."""
    buffer, *others = r.uses([base, mask, value], types[:3])
    return r.make([buffer, r.indices(at), *others], types[3:], attributes)


def print_masked_load(p: Printer, op: Op) -> str:
    base, *indices, mask, value = op.operands
    types = p.types([base, mask, value]) + (f" into {p.types(op.results)}" if op.results else "")
    return f"{op.name} {access(p, base, indices)}, {p.values([mask, value])}{p.dictionary(op)} : {types}"


read_masked_store, print_masked_store = read_masked_load, print_masked_load


def _transfer_defaults(buffer: Type, vector: Type) -> dict[str, Attribute]:
    """What a vector transfer's attributes are when its custom form leaves them out."""
    if not isinstance(buffer, ShapedType) or not isinstance(vector, VectorType):
        return {}
    rank = max(vector.rank - (buffer.element.rank if isinstance(buffer.element, VectorType) else 0), 0)
    permutation = AffineMapAttr.minor_identity(buffer.rank, rank)
    if buffer.rank == 0 and vector == VectorType((1,), vector.element):
        permutation = AffineMapAttr(0, 0, ("0",))
    return {"permutation_map": permutation, "in_bounds": ArrayAttr((FALSE,) * rank)}


def _with_defaults(op: Op, buffer: Type, vector: Type) -> Op:
    defaults = _transfer_defaults(buffer, vector)
    permutation = op.attributes.get("permutation_map")
    if isinstance(permutation, AffineMapAttr):
        defaults["in_bounds"] = ArrayAttr((FALSE,) * len(permutation.results))
    op.attributes = defaults | op.attributes
    return op


def _transfer_attributes(p: Printer, op: Op, base: Value, vector: Value) -> str:
    defaults = _transfer_defaults(base.type, vector.type)
    return p.dictionary(op, SEGMENT_SIZES, *(key for key, value in defaults.items() if op.attributes[key] == value))


def read_transfer_read(r: FormReader, base: Token, at: Tokens, padding: Token, *rest: Any) -> Op:
    """`vector.transfer_read %m[%i], %padding, %mask : memref<64xf32>, vector<8xf32>`"""
    mask, attributes, buffer, vector = rest
    source, fill = r.uses([base, padding], [buffer, r.shaped(buffer).element])
    groups: list[Operands] = [source, r.indices(at), fill, [r.use(mask)] if mask else []]
    return _with_defaults(r.make(groups, [vector], attributes), buffer, vector)


def print_transfer_read(p: Printer, op: Op) -> str:
    (base,), indices, padding, mask = groups(op)
    rest = f"{_transfer_attributes(p, op, base, op.result)} : {p.types([base, op.result])}"
    return f"{op.name} {access(p, base, indices)}, {p.values(padding + mask)}{rest}"


def read_transfer_write(r: FormReader, value: Token, base: Token, at: Tokens, *rest: Any) -> Op:
    """`vector.transfer_write %v, %m[%i], %mask : vector<8xf32>, memref<64xf32>`"""
    mask, attributes, vector, buffer = rest
    operands = r.uses([value, base], [vector, buffer])
    groups: list[Operands] = [*operands, r.indices(at), [r.use(mask)] if mask else []]
    results = [buffer] if isinstance(buffer, TensorType) else []
    return _with_defaults(r.make(groups, results, attributes), buffer, vector)


def print_transfer_write(p: Printer, op: Op) -> str:
    (value,), (base,), indices, mask = groups(op)
    rest = f"{_transfer_attributes(p, op, base, value)} : {p.types([value, base])}"
    return f"{op.name} {p.value(value)}, {access(p, base, indices)}{', ' if mask else ''}{p.values(mask)}{rest}"


def read_gather(r: FormReader, base: Token, at: Tokens, *rest: Any) -> Op:
    """`vector.gather %m[%i] [%v], %mask, %rest : types into type`; also `vector.scatter`."""
    *vectors, attributes, types, result = rest
    buffer, *others = r.uses([base, *vectors], types)
    return r.make([buffer, r.indices(at), *others], [result] if result else (), attributes)


def print_gather(p: Printer, op: Op) -> str:
    base, *indices, steps, mask, value = op.operands
    types = p.types([base, steps, mask, value])
    if op.results:
        types += f" {'into' if op.result.type == value.type else '->'} {p.types(op.results)}"
    operands = f"{access(p, base, indices)} [{p.value(steps)}], {p.values([mask, value])}"
    return f"{op.name} {operands}{p.dictionary(op)} : {types}"
