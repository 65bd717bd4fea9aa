"""Prints the custom forms that work on buffers."""

from __future__ import annotations

from ir.core import attributes as builtin
from ir.core.attribute_base import quote
from ir.core.descriptors import SEGMENT_SIZES
from ir.core.elements import ElementsAttr
from ir.core.forms import Form
from ir.core.operation import Op
from ir.core.types import TensorType
from ir.text import form_rules
from ir.text.print_parts import (
    Formats,
    access,
    groups,
    mixed,
    plain,
    symbol,
)
from ir.text.printer import Printer

FORMS = Formats()


@FORMS.add(Form.ALLOC)
def _alloc(p: Printer, op: Op) -> str:
    sizes, symbols = groups(op)
    operands = f"({p.values(sizes)})" + (f"[{p.values(symbols)}]" if symbols else "")
    return f"{op.name}{operands}{p.dictionary(op, SEGMENT_SIZES)} : {p.types(op.results)}"


@FORMS.add(Form.COPY)
def _copy(p: Printer, op: Op) -> str:
    types = " to ".join(p.type(operand.type) for operand in op.operands)
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {types}"


@FORMS.add(Form.DIM)
def _dim(p: Printer, op: Op) -> str:
    return f"{op.name}{p.dictionary(op)} {p.values(op.operands)} : {p.types(op.operands[:1])}"


@FORMS.add(Form.LOAD, Form.VECTOR_LOAD)
def _load(p: Printer, op: Op) -> str:
    base, *indices = op.operands
    typed = [base] if op.syntax is Form.LOAD else [base, op.result]
    return f"{op.name} {access(p, base, indices)}{p.dictionary(op)} : {p.types(typed)}"


@FORMS.add(Form.STORE, Form.VECTOR_STORE)
def _store(p: Printer, op: Op) -> str:
    value, base, *indices = op.operands
    typed = [base] if op.syntax is Form.STORE else [base, value]
    return f"{op.name} {p.value(value)}, {access(p, base, indices)}{p.dictionary(op)} : {p.types(typed)}"


@FORMS.add(Form.GLOBAL)
def _global(p: Printer, op: Op) -> str | None:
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


@FORMS.add(Form.GET_GLOBAL)
def _get_global(p: Printer, op: Op) -> str:
    return f"{op.name} {op.attributes['name']} : {p.types(op.results)}{p.dictionary(op, 'name')}"


@FORMS.add(Form.VIEW)
def _view(p: Printer, op: Op) -> str:
    base, shift, *sizes = op.operands
    types = f"{p.type(base.type)} to {p.types(op.results)}"
    return f"{op.name} {access(p, base, [shift])}[{p.values(sizes)}]{p.dictionary(op)} : {types}"


@FORMS.add(Form.SUBVIEW)
def _subview(p: Printer, op: Op) -> str:
    base, dynamic = op.operands[0], iter(op.operands[1:])
    lists = " ".join(mixed(p, op, key, dynamic) for key in form_rules.SUBVIEW_KEYS)
    rest = p.dictionary(op, SEGMENT_SIZES, *form_rules.SUBVIEW_KEYS)
    return f"{op.name} {p.value(base)}{lists}{rest} : {p.type(base.type)} to {p.types(op.results)}"


@FORMS.add(Form.PREFETCH)
def _prefetch(p: Printer, op: Op) -> str:
    base, *indices = op.operands
    mode, cache = "write" if plain(op, "isWrite") else "read", "data" if plain(op, "isDataCache") else "instr"
    hints = f"{mode}, locality<{plain(op, 'localityHint')}>, {cache}"
    rest = p.dictionary(op, "isWrite", "localityHint", "isDataCache")
    return f"{op.name} {access(p, base, indices)}, {hints}{rest} : {p.type(base.type)}"


@FORMS.add(Form.REINTERPRET)
def _reinterpret(p: Printer, op: Op) -> str:
    base, dynamic = op.operands[0], iter(op.operands[1:])
    offset, sizes, strides = (mixed(p, op, key, dynamic) for key in form_rules.SUBVIEW_KEYS)
    rest = f"{p.dictionary(op, SEGMENT_SIZES, *form_rules.SUBVIEW_KEYS)} : {p.type(base.type)} to {p.types(op.results)}"
    return f"{op.name} {p.value(base)} to offset: {offset}, sizes: {sizes}, strides: {strides}{rest}"


@FORMS.add(Form.REGROUP)
def _regroup(p: Printer, op: Op) -> str:
    base, *sizes = op.operands
    text, shown = f"{op.name} {p.value(base)} {plain(op, 'reassociation')}", ["reassociation"]
    if form_rules.field_by_key(type(op), "static_output_shape"):
        shown.append("static_output_shape")
        text += f" output_shape {mixed(p, op, shown[-1], iter(sizes))}"
    return f"{text}{p.dictionary(op, *shown)} : {p.type(base.type)} into {p.types(op.results)}"


@FORMS.add(Form.PERMUTE)
def _permute(p: Printer, op: Op) -> str:
    axes = str(op.attributes["permutation"]).removeprefix("affine_map<").removesuffix(">")
    types = f"{p.types(op.operands)} to {p.types(op.results)}"
    return f"{op.name} {p.values(op.operands)} {axes}{p.dictionary(op, 'permutation')} : {types}"


@FORMS.add(Form.ASSUME)
def _assume(p: Printer, op: Op) -> str:
    rest = f"{p.dictionary(op, 'alignment')} : {p.types(op.operands)}"
    return f"{op.name} {p.values(op.operands)}, {plain(op, 'alignment')}{rest}"
