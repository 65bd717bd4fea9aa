"""Prints the custom forms of loops and conditionals."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.descriptors import SEGMENT_SIZES
from ir.core.forms import Form
from ir.core.operation import Op, Region, Value
from ir.core.types import INDEX
from ir.text import form_rules
from ir.text.print_parts import (
    Formats,
    groups,
    mixed,
    plain,
    typed_values,
)
from ir.text.printer import Printer

FORMS = Formats()


def _body(p: Printer, region: Region) -> str:
    """A region whose empty `yield` is implied."""
    last = region.block.terminator
    is_implied = not last.operands and not last.attributes and not (p.options.debuginfo and p.location(last.location))
    return p.region(region, entry_label=False, left_out=last if is_implied else None)


def _bindings(p: Printer, arguments: Sequence[Value], values: Sequence[Value]) -> str:
    pairs = zip(arguments, values, strict=True)
    return f"({', '.join(f'{p.value(argument)} = {p.value(value)}' for argument, value in pairs)})"


@FORMS.add(Form.FOR)
def _for(p: Printer, op: Op) -> str:
    counter, *carried = op.regions[0].block.arguments
    lower, upper, step = map(p.value, op.operands[:3])
    unsigned = " unsigned" if "unsignedCmp" in op.attributes else ""
    text = f"{op.name}{unsigned} {p.value(counter)} = {lower} to {upper} step {step}"
    if carried:
        text += f" iter_args{_bindings(p, carried, op.operands[3:])} -> ({p.types(op.results)})"
    if counter.type != INDEX:
        text += f" : {p.type(counter.type)}"
    return f"{text} {_body(p, op.regions[0])}{p.dictionary(op, 'unsignedCmp')}"


@FORMS.add(Form.IF)
def _if(p: Printer, op: Op) -> str:
    results = f" -> ({p.types(op.results)})" if op.results else ""
    text = f"{op.name} {p.values(op.operands)}{results} {_body(p, op.regions[0])}"
    return text + (f" else {_body(p, op.regions[1])}" if op.regions[1].blocks else "") + p.dictionary(op)


@FORMS.add(Form.WHILE)
def _while(p: Printer, op: Op) -> str:
    before, after = op.regions
    bindings = f" {_bindings(p, before.block.arguments, op.operands)}" if op.operands else ""
    regions = f"{p.region(before, entry_label=False)} do {p.region(after)}"
    return f"{op.name}{bindings} : {p.signature(op)} {regions}{p.dictionary(op, prefix=' attributes ')}"


@FORMS.add(Form.CONDITION)
def _condition(p: Printer, op: Op) -> str:
    return f"{op.name}({p.value(op.operands[0])}){p.dictionary(op)}{typed_values(p, op.operands[1:])}"


@FORMS.add(Form.PARALLEL)
def _parallel(p: Printer, op: Op) -> str:
    counters, lower, upper, steps, initial = map(p.values, (op.regions[0].block.arguments, *groups(op)))
    reduced = f" init ({initial}) -> ({p.types(op.results)})" if initial else ""
    text = f"{op.name} ({counters}) = ({lower}) to ({upper}) step ({steps}){reduced}"
    return f"{text} {p.region(op.regions[0], entry_label=False)}{p.dictionary(op, SEGMENT_SIZES)}"


@FORMS.add(Form.REDUCE)
def _reduce(p: Printer, op: Op) -> str:
    reduced = f"({typed_values(p, op.operands).lstrip()}) {', '.join(map(p.region, op.regions))}" if op.operands else ""
    return f"{op.name}{reduced}{p.dictionary(op)}"


@FORMS.add(Form.FORALL)
def _forall(p: Printer, op: Op) -> str | None:
    body, dynamic = op.regions[0], iter(op.operands)
    last = body.block.terminator
    if op.results or last.attributes or last.regions[0].block.first or p.options.debuginfo:
        return None
    counters = p.values(body.block.arguments)
    lower, upper, steps = (mixed(p, op, key, dynamic, "()") for key in form_rules.FORALL_KEYS)
    starts, _, strides = (set(plain(op, key).values) for key in form_rules.FORALL_KEYS)
    bounds = f"in {upper}" if (starts, strides) == ({0}, {1}) else f"= {lower} to {upper} step {steps}"
    region = p.region(body, entry_label=False, left_out=last)
    return f"{op.name} ({counters}) {bounds} {region}{p.dictionary(op, SEGMENT_SIZES, *form_rules.FORALL_KEYS)}"


@FORMS.add(Form.EXECUTE)
def _execute(p: Printer, op: Op) -> str:
    results = f" -> ({p.types(op.results)})" if op.results else ""
    no_inline = " no_inline" if "no_inline" in op.attributes else ""
    return f"{op.name}{results}{no_inline} {p.region(op.regions[0])}{p.dictionary(op, 'no_inline')}"


@FORMS.add(Form.SWITCH)
def _switch(p: Printer, op: Op) -> str:
    results = f" -> {p.types(op.results)}" if op.results else ""
    lines = [f"{op.name} {p.values(op.operands)}{p.dictionary(op, 'cases')}{results}"]
    cases = zip(plain(op, "cases").values, op.regions[1:], strict=True)
    lines += [f"case {value} {p.region(region)}" for value, region in cases]
    return f"\n{p.indent}".join([*lines, f"default {p.region(op.regions[0])}"])
