"""The forms of `vector` ops that work on values."""

from __future__ import annotations

from typing import Any

from lark import Token

from ir.core import attributes as builtin
from ir.core.attributes import Attribute, DictAttr, OpaqueAttr, StringAttr
from ir.core.operation import Op
from ir.core.types import Type
from ir.text.forms.parts import conversion, decoded, flags_and_attributes, mixed, plain, spaced, typed_values
from ir.text.forms.reader import Attributes, Flags, FormReader, Tokens
from ir.text.printer import Printer


def read_extract(r: FormReader, source: Token, at: Tokens, attributes: Attributes, part: Type, whole: Type) -> Op:
    """`vector.extract %v[0] : f32 from vector<8xf32>`"""
    dynamic, static = r.mixed(at)
    return r.make([r.use(source, whole), dynamic], [part], attributes, static_position=static)


def print_extract(p: Printer, op: Op) -> str:
    source = p.value(op.operands[0]) + mixed(p, op, "static_position", iter(op.operands[1:]))
    types = f"{p.types(op.results)} from {p.types(op.operands[:1])}"
    return f"{op.name} {source}{p.dictionary(op, 'static_position')} : {types}"


def read_insert(r: FormReader, value: Token, into: Token, at: Tokens, attributes: Attributes, *types: Type) -> Op:
    """`vector.insert %x, %v [0] : f32 into vector<8xf32>`"""
    dynamic, static = r.mixed(at)
    operands = r.uses([value, into], types)
    return r.make([*operands, dynamic], types[1:], attributes, static_position=static)


def print_insert(p: Printer, op: Op) -> str:
    operands = f"{p.values(op.operands[:2])} {mixed(p, op, 'static_position', iter(op.operands[2:]))}"
    return f"{op.name} {operands}{conversion(p, op, 'into', 'static_position')}"


def read_shuffle(r: FormReader, lhs: Token, rhs: Token, lanes: Tokens, attributes: Attributes, *types: Type) -> Op:
    """`vector.shuffle %a, %b [0, 2] : type, type`"""
    return r.make(r.uses([lhs, rhs], types), None, attributes, mask=r.constants(lanes))


def print_shuffle(p: Printer, op: Op) -> str:
    lanes = list(plain(op, "mask").values)
    return f"{op.name} {p.values(op.operands)} {lanes}{p.dictionary(op, 'mask')} : {p.types(op.operands)}"


def read_result_type(r: FormReader, operands: Tokens, attributes: Attributes, type: Type) -> Op:
    """`vector.create_mask %n : vector<8xi1>`; also `vector.step` and `vector.from_elements`."""
    return r.make([list(map(r.use, operands))], [type], attributes)


def print_result_type(p: Printer, op: Op) -> str:
    return f"{op.name}{spaced(p.values(op.operands))}{p.dictionary(op)} : {p.types(op.results)}"


def read_constant_mask(r: FormReader, bounds: Tokens, attributes: Attributes, type: Type) -> Op:
    """`vector.constant_mask [3] : vector<8xi1>`"""
    return r.make((), [type], attributes, mask_dim_sizes=r.constants(bounds))


def print_constant_mask(p: Printer, op: Op) -> str:
    bounds = list(plain(op, "mask_dim_sizes").values)
    return f"{op.name} {bounds}{p.dictionary(op, 'mask_dim_sizes')} : {p.types(op.results)}"


def read_transpose(r: FormReader, source: Token, axes: Tokens, attributes: Attributes, *types: Type) -> Op:
    """`vector.transpose %v, [1, 0] : type to type`"""
    return r.make([r.use(source, types[0])], types[1:], attributes, permutation=r.constants(axes))


def print_transpose(p: Printer, op: Op) -> str:
    axes = list(plain(op, "permutation").values)
    return f"{op.name} {p.values(op.operands)}, {axes}{conversion(p, op, 'to', 'permutation')}"


def read_insert_slice(r: FormReader, value: Token, into: Token, attributes: Attributes, *types: Type) -> Op:
    """`vector.insert_strided_slice %part, %whole {attributes} : type into type`"""
    return r.make(r.uses([value, into], types), types[1:], attributes)


def print_insert_slice(p: Printer, op: Op) -> str:
    return f"{op.name} {p.values(op.operands)}{conversion(p, op, 'into')}"


def read_interleave(r: FormReader, operands: Tokens, attributes: Attributes, source: Type, target: Type) -> Op:
    """`vector.interleave %a, %b : type -> type`; also `vector.deinterleave`."""
    results = [target] * len(r.kind.result_fields)
    return r.make([r.use(operand, source) for operand in operands], results, attributes)


def print_interleave(p: Printer, op: Op) -> str:
    return f"{op.name} {p.values(op.operands)}{conversion(p, op, '->')}"


def _combining_kind(written: Token | Attribute) -> Attribute:
    """`<add>` is short for `#vector.kind<add>`."""
    return OpaqueAttr(f"#vector.kind<{written}>") if isinstance(written, Token) else written


def read_reduction(
    r: FormReader, kind: Token | Attribute, operands: Tokens, flags: Flags, attributes: Attributes, *types: Type
) -> Op:
    """`vector.reduction <add>, %v : vector<8xf32> into f32`"""
    implied: dict[str, Any] = r.flags(flags) | {"kind": _combining_kind(kind)}
    return r.make(r.uses(operands, types[: len(operands)]), types[1:], attributes, **implied)


def print_reduction(p: Printer, op: Op) -> str:
    types = f"{p.types(op.operands[:1])} into {p.types(op.results)}"
    return f"{op.name} <{decoded(op, 'kind')}>, {p.values(op.operands)}{flags_and_attributes(p, op, 'kind')} : {types}"


def read_multi_reduction(r: FormReader, kind: Token | Attribute, source: Token, acc: Token, *rest: Any) -> Op:
    """`vector.multi_reduction <add>, %v, %acc [1] : type to type`"""
    attributes, axes, *types = rest
    operands = r.uses([source, acc], types)
    return r.make(operands, types[1:], attributes, kind=_combining_kind(kind), reduction_dims=r.constants(axes))


def print_multi_reduction(p: Printer, op: Op) -> str:
    operands = f"<{decoded(op, 'kind')}>, {p.values(op.operands)}{p.dictionary(op, 'kind', 'reduction_dims')}"
    types = f"{p.types(op.operands[:1])} to {p.types(op.results)}"
    return f"{op.name} {operands} {list(plain(op, 'reduction_dims').values)} : {types}"


def read_outer_product(r: FormReader, operands: Tokens, attributes: Attributes, *types: Type) -> Op:
    """`vector.outerproduct %a, %b, %acc : type, type`"""
    return r.make([*r.uses(operands[:2], types), *map(r.use, operands[2:])], None, attributes)


def print_outer_product(p: Printer, op: Op) -> str:
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {p.types(op.operands[:2])}"


def read_contract(r: FormReader, traits: Attribute, lhs: Token, rhs: Token, acc: Token, *rest: Any) -> Op:
    """`vector.contract {traits} %a, %b, %acc : type, type into type`"""
    attributes, *types = rest
    if not isinstance(traits, DictAttr):
        raise r.error(f"expected a dictionary with 'indexing_maps' and 'iterator_types', but got {traits}")
    merged = dict(traits.entries) | dict(attributes.entries if attributes else ())
    if isinstance(loops := merged.get("iterator_types"), builtin.ArrayAttr):
        merged["iterator_types"] = builtin.ArrayAttr(
            tuple(
                OpaqueAttr(f"#vector.iterator_type<{loop.value}>") if isinstance(loop, StringAttr) else loop
                for loop in loops.items
            )
        )
    return r.make(r.uses([lhs, rhs, acc], types), types[2:], DictAttr.of(merged))


def print_contract(p: Printer, op: Op) -> str:
    traits = {key: value for key, value in op.attributes.items() if key in ("indexing_maps", "kind")}
    traits["iterator_types"] = builtin.to_attribute(decoded(op, "iterator_types"))
    types = f"{p.types(op.operands[:2])} into {p.types(op.results)}"
    return f"{op.name} {builtin.DictAttr.of(traits)} {p.values(op.operands)}{p.dictionary(op, *traits)} : {types}"


def read_print(r: FormReader, source: Token | None, type: Type | None, *rest: Any) -> Op:
    """`vector.print %v : type punctuation <comma>`, or `vector.print str "text"`"""
    clauses, attributes = rest
    given = {keyword.value: token for keyword, token in clauses}
    if len(given) != len(clauses):
        raise r.error("'str' and 'punctuation' may each be given once")
    mark = OpaqueAttr(f"#vector.punctuation<{given['punctuation']}>") if "punctuation" in given else None
    operands = [r.use(source, type)] if source else []
    return r.make(operands, (), attributes, stringLiteral=r.string(given.get("str")), punctuation=mark)


def print_print(p: Printer, op: Op) -> str:
    text = f"{op.name}{typed_values(p, op.operands)}"
    if "stringLiteral" in op.attributes:
        text += f" str {op.attributes['stringLiteral']}"
    # Always said where there is nothing else, or the next op's results would be taken for an operand.
    if "punctuation" in op.attributes or text == op.name:
        text += f" punctuation <{decoded(op, 'punctuation') or 'newline'}>"
    return text + p.dictionary(op, "stringLiteral", "punctuation")
