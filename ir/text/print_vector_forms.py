"""Prints the custom forms that work on vectors."""

from __future__ import annotations

from ir.core import attributes as builtin
from ir.core.descriptors import SEGMENT_SIZES
from ir.core.forms import Form
from ir.core.operation import Op, Value
from ir.text import form_rules
from ir.text.print_parts import (
    Formats,
    access,
    decoded,
    flags_and_attributes,
    groups,
    mixed,
    plain,
    spaced,
    typed_values,
)
from ir.text.printer import Printer

FORMS = Formats()


@FORMS.add(Form.MASKED_LOAD, Form.MASKED_STORE)
def _masked(p: Printer, op: Op) -> str:
    base, *indices, mask, value = op.operands
    types = p.types([base, mask, value]) + (f" into {p.types(op.results)}" if op.results else "")
    return f"{op.name} {access(p, base, indices)}, {p.values([mask, value])}{p.dictionary(op)} : {types}"


def _transfer_attributes(p: Printer, op: Op, base: Value, vector: Value) -> str:
    defaults = form_rules.transfer_defaults(base.type, vector.type)
    return p.dictionary(op, SEGMENT_SIZES, *(key for key, value in defaults.items() if op.attributes[key] == value))


@FORMS.add(Form.TRANSFER_READ)
def _transfer_read(p: Printer, op: Op) -> str:
    (base,), indices, padding, mask = groups(op)
    rest = f"{_transfer_attributes(p, op, base, op.result)} : {p.types([base, op.result])}"
    return f"{op.name} {access(p, base, indices)}, {p.values(padding + mask)}{rest}"


@FORMS.add(Form.TRANSFER_WRITE)
def _transfer_write(p: Printer, op: Op) -> str:
    (value,), (base,), indices, mask = groups(op)
    rest = f"{_transfer_attributes(p, op, base, value)} : {p.types([value, base])}"
    return f"{op.name} {p.value(value)}, {access(p, base, indices)}{', ' if mask else ''}{p.values(mask)}{rest}"


@FORMS.add(Form.EXTRACT)
def _extract(p: Printer, op: Op) -> str:
    source = p.value(op.operands[0]) + mixed(p, op, "static_position", iter(op.operands[1:]))
    types = f"{p.types(op.results)} from {p.types(op.operands[:1])}"
    return f"{op.name} {source}{p.dictionary(op, 'static_position')} : {types}"


@FORMS.add(Form.INSERT)
def _insert(p: Printer, op: Op) -> str:
    operands = f"{p.values(op.operands[:2])} {mixed(p, op, 'static_position', iter(op.operands[2:]))}"
    types = f"{p.types(op.operands[:1])} into {p.types(op.results)}"
    return f"{op.name} {operands}{p.dictionary(op, 'static_position')} : {types}"


@FORMS.add(Form.SHUFFLE)
def _shuffle(p: Printer, op: Op) -> str:
    lanes = list(plain(op, "mask").values)
    return f"{op.name} {p.values(op.operands)} {lanes}{p.dictionary(op, 'mask')} : {p.types(op.operands)}"


@FORMS.add(Form.REDUCTION)
def _reduction(p: Printer, op: Op) -> str:
    types = f"{p.types(op.operands[:1])} into {p.types(op.results)}"
    return f"{op.name} <{decoded(op, 'kind')}>, {p.values(op.operands)}{flags_and_attributes(p, op, 'kind')} : {types}"


@FORMS.add(Form.RESULT_TYPE)
def _result_type(p: Printer, op: Op) -> str:
    return f"{op.name}{spaced(p.values(op.operands))}{p.dictionary(op)} : {p.types(op.results)}"


@FORMS.add(Form.CONSTANT_MASK)
def _constant_mask(p: Printer, op: Op) -> str:
    bounds = list(plain(op, "mask_dim_sizes").values)
    return f"{op.name} {bounds}{p.dictionary(op, 'mask_dim_sizes')} : {p.types(op.results)}"


@FORMS.add(Form.TRANSPOSE)
def _transpose(p: Printer, op: Op) -> str:
    rest = f"{p.dictionary(op, 'permutation')} : {p.types(op.operands)} to {p.types(op.results)}"
    return f"{op.name} {p.values(op.operands)}, {list(plain(op, 'permutation').values)}{rest}"


@FORMS.add(Form.INSERT_SLICE)
def _insert_slice(p: Printer, op: Op) -> str:
    types = f"{p.types(op.operands[:1])} into {p.types(op.results)}"
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {types}"


@FORMS.add(Form.INTERLEAVE)
def _interleave(p: Printer, op: Op) -> str:
    types = f"{p.types(op.operands[:1])} -> {p.types(op.results[:1])}"
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {types}"


@FORMS.add(Form.GATHER)
def _gather(p: Printer, op: Op) -> str:
    base, *indices, steps, mask, value = op.operands
    types = p.types([base, steps, mask, value])
    if op.results:
        types += f" {'into' if op.result.type == value.type else '->'} {p.types(op.results)}"
    operands = f"{access(p, base, indices)} [{p.value(steps)}], {p.values([mask, value])}"
    return f"{op.name} {operands}{p.dictionary(op)} : {types}"


@FORMS.add(Form.MULTI_REDUCTION)
def _multi_reduction(p: Printer, op: Op) -> str:
    operands = f"<{decoded(op, 'kind')}>, {p.values(op.operands)}{p.dictionary(op, 'kind', 'reduction_dims')}"
    types = f"{p.types(op.operands[:1])} to {p.types(op.results)}"
    return f"{op.name} {operands} {list(plain(op, 'reduction_dims').values)} : {types}"


@FORMS.add(Form.OUTER_PRODUCT)
def _outer_product(p: Printer, op: Op) -> str:
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {p.types(op.operands[:2])}"


@FORMS.add(Form.CONTRACT)
def _contract(p: Printer, op: Op) -> str:
    traits = {key: value for key, value in op.attributes.items() if key in ("indexing_maps", "kind")}
    traits["iterator_types"] = builtin.to_attribute(decoded(op, "iterator_types"))
    types = f"{p.types(op.operands[:2])} into {p.types(op.results)}"
    return f"{op.name} {builtin.DictAttr.of(traits)} {p.values(op.operands)}{p.dictionary(op, *traits)} : {types}"


@FORMS.add(Form.PRINT)
def _print(p: Printer, op: Op) -> str:
    text = f"{op.name}{typed_values(p, op.operands)}"
    if "stringLiteral" in op.attributes:
        text += f" str {op.attributes['stringLiteral']}"
    # Always said where there is nothing else, or the next op's results would be taken for an operand.
    if "punctuation" in op.attributes or text == op.name:
        text += f" punctuation <{decoded(op, 'punctuation') or 'newline'}>"
    return text + p.dictionary(op, "stringLiteral", "punctuation")
