"""The forms of `memref` ops, and of the `vector` ops that are written like them."""

from __future__ import annotations

from typing import Any

from lark import Token

from ir.core import attributes as builtin
from ir.core.attribute_base import quote
from ir.core.attributes import Attribute
from ir.core.descriptors import SEGMENT_SIZES
from ir.core.elements import ElementsAttr
from ir.core.operation import Op
from ir.core.types import I32, INDEX, TensorType, Type, element_of
from ir.text.forms.parts import access, conversion, field_by_key, groups, mixed, plain, symbol
from ir.text.forms.reader import Attributes, FormReader, Tokens
from ir.text.printer import Printer
from ir.text.read_attributes import ElementsLiteral

_SUBVIEW_KEYS = ("static_offsets", "static_sizes", "static_strides")


def read_alloc(r: FormReader, sizes: Tokens, symbols: Tokens | None, attributes: Attributes, type: Type) -> Op:
    """`memref.alloc(%n) {alignment = 64} : memref<?xf32>`; also `memref.alloca`."""
    return r.make([r.indices(sizes), r.indices(symbols)], [type], attributes)


def print_alloc(p: Printer, op: Op) -> str:
    sizes, symbols = groups(op)
    operands = f"({p.values(sizes)})" + (f"[{p.values(symbols)}]" if symbols else "")
    return f"{op.name}{operands}{p.dictionary(op, SEGMENT_SIZES)} : {p.types(op.results)}"


def read_copy(r: FormReader, source: Token, target: Token, attributes: Attributes, *types: Type) -> Op:
    """`memref.copy %a, %b : memref<4xf32> to memref<4xf32>`"""
    return r.make(r.uses([source, target], types), (), attributes)


def print_copy(p: Printer, op: Op) -> str:
    types = " to ".join(p.type(operand.type) for operand in op.operands)
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {types}"


def read_dim(r: FormReader, attributes: Attributes, source: Token, axis: Token, type: Type) -> Op:
    """`memref.dim %m, %i : memref<?xf32>`"""
    return r.make(r.uses([source, axis], [type, INDEX]), [INDEX], attributes)


def print_dim(p: Printer, op: Op) -> str:
    return f"{op.name}{p.dictionary(op)} {p.values(op.operands)} : {p.types(op.operands[:1])}"


def read_load(r: FormReader, base: Token, at: Tokens, attributes: Attributes, type: Type, *vector: Type) -> Op:
    """`memref.load %m[%i] : memref<4xf32>`. A `vector.load` adds the vector's type."""
    return r.make([r.use(base, type), r.indices(at)], vector or [r.shaped(type).element], attributes)


def print_load(p: Printer, op: Op) -> str:
    base, *indices = op.operands
    typed = [base] if op.syntax == "load" else [base, op.result]
    return f"{op.name} {access(p, base, indices)}{p.dictionary(op)} : {p.types(typed)}"


def read_store(r: FormReader, value: Token, base: Token, at: Tokens, attributes: Attributes, *types: Type) -> Op:
    """`memref.store %v, %m[%i] : memref<4xf32>`. A `vector.store` adds the vector's type."""
    buffer, stored = r.uses([base, value], types if len(types) == 2 else [*types, r.shaped(*types).element])
    return r.make([stored, buffer, r.indices(at)], (), attributes)


def print_store(p: Printer, op: Op) -> str:
    value, base, *indices = op.operands
    typed = [base] if op.syntax == "store" else [base, value]
    return f"{op.name} {p.value(value)}, {access(p, base, indices)}{p.dictionary(op)} : {p.types(typed)}"


read_vector_load, print_vector_load = read_load, print_load
read_vector_store, print_vector_store = read_store, print_store


def read_prefetch(r: FormReader, base: Token, at: Tokens, *rest: Any) -> Op:
    """`memref.prefetch %m[%i], read, locality<3>, data : memref<4xf32>`"""
    access, locality, cache, attributes, type = rest
    implied: dict[str, Any] = {
        "isWrite": builtin.to_attribute(r.choice(access, ("read", "write")) == "write"),
        "localityHint": r.file.on_typed_number(locality, I32),
        "isDataCache": builtin.to_attribute(r.choice(cache, ("data", "instr")) == "data"),
    }
    return r.make([r.use(base, type), r.indices(at)], (), attributes, **implied)


def print_prefetch(p: Printer, op: Op) -> str:
    base, *indices = op.operands
    mode, cache = "write" if plain(op, "isWrite") else "read", "data" if plain(op, "isDataCache") else "instr"
    hints = f"{mode}, locality<{plain(op, 'localityHint')}>, {cache}"
    rest = p.dictionary(op, "isWrite", "localityHint", "isDataCache")
    return f"{op.name} {access(p, base, indices)}, {hints}{rest} : {p.type(base.type)}"


def read_global(
    r: FormReader,
    visibility: Token | None,
    constant: Token | None,
    symbol: Token,
    type: Type,
    initial: Token | ElementsLiteral | None,
    attributes: Attributes,
) -> Op:
    """`memref.global "private" constant @name : memref<4xf32> = dense<...>`"""
    value: Attribute | None = None if initial is None else builtin.UNIT
    if isinstance(initial, ElementsLiteral):
        value = r.file.on_typed_elements(initial, TensorType(r.shaped(type).shape, element_of(type)))
    implied: dict[str, Any] = {
        "sym_name": r.string(symbol),
        "sym_visibility": r.string(visibility),
        "constant": builtin.UNIT if constant else None,
        "type": builtin.TypeAttr(type),
        "initial_value": value,
    }
    return r.make((), (), attributes, **implied)


def print_global(p: Printer, op: Op) -> str | None:
    type, initial = plain(op, "type"), op.attributes.get("initial_value")
    if isinstance(initial, ElementsAttr) and initial.type == TensorType(type.shape, type.element):
        value = f" = {p.elements(initial)}"
    elif initial in (None, builtin.UNIT):
        value = "" if initial is None else " = uninitialized"
    else:
        return None
    visibility = f" {quote(plain(op, 'sym_visibility'))}" if "sym_visibility" in op.attributes else ""
    constant = " constant" if "constant" in op.attributes else ""
    rest = p.dictionary(op, "sym_name", "sym_visibility", "constant", "type", "initial_value")
    return f"{op.name}{visibility}{constant} {symbol(op)} : {p.type(type)}{value}{rest}"


def read_get_global(r: FormReader, symbol: Token, type: Type, attributes: Attributes) -> Op:
    """`memref.get_global @name : memref<4xf32>`"""
    op = r.make((), [type], attributes)
    op.attributes["name"] = builtin.SymbolRefAttr(r.file.name(symbol))
    return op


def print_get_global(p: Printer, op: Op) -> str:
    return f"{op.name} {op.attributes['name']} : {p.types(op.results)}{p.dictionary(op, 'name')}"


def read_view(
    r: FormReader, base: Token, shift: Token, sizes: Tokens, attributes: Attributes, source: Type, target: Type
) -> Op:
    """`memref.view %m[%offset][%sizes] : memref<64xi8> to memref<4xf32>`"""
    operands = [r.use(base, source), r.use(shift, INDEX)]
    return r.make([*operands, r.indices(sizes)], [target], attributes)


def print_view(p: Printer, op: Op) -> str:
    base, shift, *sizes = op.operands
    return f"{op.name} {access(p, base, [shift])}[{p.values(sizes)}]{conversion(p, op, 'to')}"


def read_subview(r: FormReader, base: Token, *rest: Any) -> Op:
    """`memref.subview %m[%offset] [4] [1] : type to type`. A `memref.reinterpret_cast` labels the three lists."""
    *lists, attributes, source, target = rest
    dynamic, static = zip(*map(r.mixed, lists), strict=True)
    implied = dict(zip(_SUBVIEW_KEYS, static, strict=True))
    return r.make([r.use(base, source), *dynamic], [target], attributes, **implied)


def print_subview(p: Printer, op: Op) -> str:
    base, dynamic = op.operands[0], iter(op.operands[1:])
    layout = "{} {} {}" if op.syntax == "subview" else " to offset: {}, sizes: {}, strides: {}"
    lists = layout.format(*(mixed(p, op, key, dynamic) for key in _SUBVIEW_KEYS))
    return f"{op.name} {p.value(base)}{lists}{conversion(p, op, 'to', SEGMENT_SIZES, *_SUBVIEW_KEYS)}"


read_reinterpret, print_reinterpret = read_subview, print_subview


def read_reassociate(r: FormReader, base: Token, groups: list[Tokens], shape: Tokens | None, *rest: Any) -> Op:
    """`memref.expand_shape %m [[0, 1]] output_shape [2, %n] : type into type`; also `memref.collapse_shape`."""
    attributes, source, target = rest
    expands = field_by_key(r.kind, "static_output_shape") is not None
    if expands != (shape is not None):
        raise r.error(f"'{r.name}' {'needs' if expands else 'does not take'} 'output_shape [...]'")
    sizes, static = ([], None) if shape is None else r.mixed(shape)
    axes = builtin.to_attribute([r.constants(group).values for group in groups])
    operands = [r.use(base, source), *sizes]
    return r.make(operands, [target], attributes, reassociation=axes, static_output_shape=static)


def print_reassociate(p: Printer, op: Op) -> str:
    base, *sizes = op.operands
    text, shown = f"{op.name} {p.value(base)} {plain(op, 'reassociation')}", ["reassociation"]
    if field_by_key(type(op), "static_output_shape"):
        shown.append("static_output_shape")
        text += f" output_shape {mixed(p, op, shown[-1], iter(sizes))}"
    return text + conversion(p, op, "into", *shown)


def read_memref_transpose(r: FormReader, base: Token, counts: tuple[int, int], axes: list[list[str]], *rest: Any) -> Op:
    """`memref.transpose %m (i, j) -> (j, i) : type to type`"""
    attributes, source, target = rest
    permutation = r.file.on_affine_map(counts, axes)
    return r.make([r.use(base, source)], [target], attributes, permutation=permutation)


def print_memref_transpose(p: Printer, op: Op) -> str:
    axes = str(op.attributes["permutation"]).removeprefix("affine_map<").removesuffix(">")
    return f"{op.name} {p.values(op.operands)} {axes}{conversion(p, op, 'to', 'permutation')}"


def read_assume_alignment(r: FormReader, base: Token, bytes: Token, attributes: Attributes, type: Type) -> Op:
    """`memref.assume_alignment %m, 16 : memref<4xf32>`"""
    return r.make([r.use(base, type)], [type], attributes, alignment=r.file.on_typed_number(bytes, I32))


def print_assume_alignment(p: Printer, op: Op) -> str:
    rest = f"{p.dictionary(op, 'alignment')} : {p.types(op.operands)}"
    return f"{op.name} {p.values(op.operands)}, {plain(op, 'alignment')}{rest}"
