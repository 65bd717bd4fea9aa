"""Prints the custom forms of functions and arithmetic. Each function is named for its form."""

from __future__ import annotations

from ir.core import attributes as builtin
from ir.core.facts import Trait
from ir.core.forms import Form
from ir.core.operation import Op
from ir.core.types import I1, FunctionType
from ir.text import form_rules
from ir.text.print_parts import (
    Formats,
    decoded,
    flags_and_attributes,
    plain,
    spaced,
    symbol,
    typed_values,
)
from ir.text.printer import Printer

FORMS = Formats()


def _short_name(op: Op) -> str:
    """MLIR leaves out the dialect of a `func` op directly inside a function."""
    parent = op.parent_op
    short = op.name.partition(".")[2]
    is_inside = parent is not None and parent.name == "func.func"
    return short if is_inside and form_rules.SHORT_NAMES.get(short) == op.name else op.name


@FORMS.add(Form.FUNCTIONAL)
def _functional(p: Printer, op: Op) -> str | None:
    if Trait.NO_TERMINATOR in op.traits and not all(region.blocks for region in op.regions):
        return None
    text = f"{op.name}{spaced(p.values(op.operands))}{p.dictionary(op)} : {p.signature(op)}"
    return text + "".join([f" {p.region(region)}" for region in op.regions])


@FORMS.add(Form.MODULE)
def _module(p: Printer, op: Op) -> str:
    name = op.name if op.parent_op and op.parent_op.name != op.name else "module"
    named = f" {symbol(op)}" if "sym_name" in op.attributes else ""
    attributes = p.dictionary(op, "sym_name", prefix=" attributes ")
    return f"{name}{named}{attributes} {p.region(op.regions[0], entry_label=False)}"


@FORMS.add(Form.FUNCTION)
def _function(p: Printer, op: Op) -> str:
    type: FunctionType = plain(op, "function_type")
    shown = ["sym_name", "sym_visibility", "function_type"]

    def dictionaries(key: str, count: int) -> list[str]:
        stored = op.attributes.get(key)
        texts = [p.attribute(item) for item in stored.items] if isinstance(stored, builtin.ArrayAttr) else []
        if all(text == "{}" for text in texts):
            return [""] * count
        shown.append(key)
        return ["" if text == "{}" else f" {text}" for text in texts]

    body = op.regions[0]
    inputs, outputs = dictionaries("arg_attrs", len(type.inputs)), dictionaries("res_attrs", len(type.results))
    if body.blocks:
        parameters = list(map(p.argument, body.block.arguments, inputs))
    else:
        parameters = [p.type(input) + text for input, text in zip(type.inputs, inputs, strict=True)]
    results = ", ".join(p.type(result) + text for result, text in zip(type.results, outputs, strict=True))
    if len(outputs) > 1 or any(outputs) or results.startswith("("):
        results = f"({results})"
    text = f"{op.name}{spaced(plain(op, 'sym_visibility', ''))} {symbol(op)}({', '.join(parameters)})"
    text += (f" -> {results}" if results else "") + p.dictionary(op, *shown, prefix=" attributes ")
    return f"{text} {p.region(body, entry_label=False)}" if body.blocks else text


@FORMS.add(Form.CALL)
def _call(p: Printer, op: Op) -> str:
    callee = f"{op.attributes['callee']}({p.values(op.operands)})"
    return f"{_short_name(op)} {callee}{p.dictionary(op, 'callee')} : {p.signature(op)}"


@FORMS.add(Form.RETURN)
def _return(p: Printer, op: Op) -> str:
    return f"{_short_name(op)}{p.dictionary(op)}{typed_values(p, op.operands)}"


@FORMS.add(Form.CONSTANT)
def _constant(p: Printer, op: Op) -> str | None:
    value = op.attributes["value"]
    if getattr(value, "type", None) != op.result.type or (
        isinstance(value, builtin.OpaqueAttr) and value.text[0] == '"'
    ):
        return None
    return f"{op.name}{p.dictionary(op, 'value')} {p.attribute(value)}"


@FORMS.add(Form.SAME_TYPE)
def _same_type(p: Printer, op: Op) -> str | None:
    first = op.operands[0].type
    if op.results[0].type is not first and op.results[0].type != first and op.infer() != op.results[0].type:
        return None
    if any(operand.type is not first and operand.type != first for operand in op.operands):
        return None
    differ = len(op.results) > 1 and op.results[-1].type != first
    types = p.types(op.results) if differ else p.type(first)
    return f"{op.name} {p.values(op.operands)}{flags_and_attributes(p, op)} : {types}"


@FORMS.add(Form.OPERANDS)
def _operands(p: Printer, op: Op) -> str:
    return f"{op.name} {p.values(op.operands)}{flags_and_attributes(p, op)} : {p.types(op.operands)}"


@FORMS.add(Form.COMPARE)
def _compare(p: Printer, op: Op) -> str:
    rest = f"{flags_and_attributes(p, op, 'predicate')} : {p.types(op.operands[:1])}"
    return f"{op.name} {decoded(op, 'predicate')}, {p.values(op.operands)}{rest}"


@FORMS.add(Form.SELECT)
def _select(p: Printer, op: Op) -> str:
    typed = op.operands[1:2] if op.operands[0].type == I1 else op.operands[:2]
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {p.types(typed)}"


@FORMS.add(Form.CLAMP)
def _clamp(p: Printer, op: Op) -> str | None:
    value, *limits = op.operands
    if any(other.type != value.type for other in (*limits, op.result)):
        return None
    return f"{op.name} {p.value(value)} to [{p.values(limits)}]{flags_and_attributes(p, op)} : {p.type(value.type)}"


@FORMS.add(Form.CAST)
def _cast(p: Printer, op: Op) -> str:
    types = f"{p.types(op.operands)} to {p.types(op.results)}"
    return f"{op.name} {p.values(op.operands)}{flags_and_attributes(p, op)} : {types}"
