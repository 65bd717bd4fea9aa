"""The forms of loops and conditionals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lark import Token

from ir.core import attributes as builtin
from ir.core.attributes import DenseArrayAttr
from ir.core.descriptors import SEGMENT_SIZES
from ir.core.facts import Trait
from ir.core.operation import Block, Op, Region, Value
from ir.core.types import I1, I64, INDEX, FunctionType, Type
from ir.text.forms.parts import groups, mixed, plain, typed_values
from ir.text.forms.reader import Attributes, FormReader, Head, Tokens, TypedValues
from ir.text.op_names import custom_op
from ir.text.printer import Printer
from ir.text.read_operations import BlockArgument

Bindings = list[tuple[Token, Token]]

_TERMINATORS = {"parallel": "reduce", "forall": "forall.in_parallel"}
_FORALL_KEYS = ("staticLowerBound", "staticUpperBound", "staticStep")


def _terminated(r: FormReader, region: Region | None) -> Region:
    """Add the terminator that a region may leave out."""
    if region is None:
        return Region()
    block = region.blocks[-1] if region.blocks else region.append(Block())
    if block.last is None or Trait.TERMINATOR not in block.last.traits:
        terminator = custom_op(f"{r.name.partition('.')[0]}.{_TERMINATORS.get(r.kind.syntax or '', 'yield')}")
        if terminator is not None:
            bodies = [Region([Block()]) for field in terminator.region_fields if not field.repeats]
            block.append(terminator(regions=bodies, location=r.file.place(r.name)))
    return region


def _body(p: Printer, region: Region) -> str:
    """A region whose empty `yield` is implied."""
    last = region.block.terminator
    is_implied = not last.operands and not last.attributes and not (p.options.debuginfo and p.location(last.location))
    return p.region(region, entry_label=False, left_out=last if is_implied else None)


def _bind(r: FormReader, bindings: Bindings, types: Sequence[Type], first: list[BlockArgument]) -> list[Value]:
    if len(bindings) != len(types):
        raise r.error(f"the loop carries {len(bindings)} values, but has types for {len(types)}")
    r.file.entry_arguments = first + [BlockArgument(pair[0], type) for pair, type in zip(bindings, types, strict=True)]
    return r.uses([initial for _, initial in bindings], types)


def _bindings(p: Printer, arguments: Sequence[Value], values: Sequence[Value]) -> str:
    pairs = zip(arguments, values, strict=True)
    return f"({', '.join(f'{p.value(argument)} = {p.value(value)}' for argument, value in pairs)})"


def read_for_head(r: FormReader, unsigned: Token | None, counter: Token, *rest: Any) -> Head:
    """`scf.for %i = %a to %b step %c iter_args(%x = %y) -> (type) {...}`"""
    *bounds, (bindings, types), counter_type = rest
    values = r.uses(bounds, [counter_type or INDEX] * 3)
    initial = _bind(r, bindings or [], types or [], [BlockArgument(counter, counter_type or INDEX)])
    return Head(r, [*values, initial], types or (), {"unsignedCmp": builtin.UNIT if unsigned else None})


def read_loop(head: Head, body: Region, attributes: Attributes) -> Op:
    """What follows the head of a `for`, a `parallel` or a `forall`."""
    return head.make([_terminated(head.reader, body)], attributes)


def print_for(p: Printer, op: Op) -> str:
    counter, *carried = op.regions[0].block.arguments
    lower, upper, step = map(p.value, op.operands[:3])
    unsigned = " unsigned" if "unsignedCmp" in op.attributes else ""
    text = f"{op.name}{unsigned} {p.value(counter)} = {lower} to {upper} step {step}"
    if carried:
        text += f" iter_args{_bindings(p, carried, op.operands[3:])} -> ({p.types(op.results)})"
    if counter.type != INDEX:
        text += f" : {p.type(counter.type)}"
    return f"{text} {_body(p, op.regions[0])}{p.dictionary(op, 'unsignedCmp')}"


def read_if(
    r: FormReader, test: Token, types: list[Type] | None, yes: Region, no: Region | None, attributes: Attributes
) -> Op:
    """`scf.if %c -> type {...} else {...}`"""
    regions = [_terminated(r, yes), _terminated(r, no)]
    return r.make([r.use(test, I1)], types or (), attributes, regions)


def print_if(p: Printer, op: Op) -> str:
    results = f" -> ({p.types(op.results)})" if op.results else ""
    text = f"{op.name} {p.values(op.operands)}{results} {_body(p, op.regions[0])}"
    return text + (f" else {_body(p, op.regions[1])}" if op.regions[1].blocks else "") + p.dictionary(op)


def read_while_head(r: FormReader, bindings: Bindings | None, type: FunctionType) -> Head:
    """`scf.while (%x = %y) : (types) -> types {...} do {...}`"""
    return Head(r, [_bind(r, bindings or [], type.inputs, [])], type.results, {})


def read_while(head: Head, before: Region, after: Region, attributes: Attributes) -> Op:
    return head.make([before, after], attributes)


def print_while(p: Printer, op: Op) -> str:
    before, after = op.regions
    bindings = f" {_bindings(p, before.block.arguments, op.operands)}" if op.operands else ""
    regions = f"{p.region(before, entry_label=False)} do {p.region(after)}"
    return f"{op.name}{bindings} : {p.signature(op)} {regions}{p.dictionary(op, prefix=' attributes ')}"


def read_condition(r: FormReader, test: Token, attributes: Attributes, values: TypedValues) -> Op:
    """`scf.condition(%c) %a : type`"""
    return r.make([r.use(test, I1), r.uses(*values)], (), attributes)


def print_condition(p: Printer, op: Op) -> str:
    return f"{op.name}({p.value(op.operands[0])}){p.dictionary(op)}{typed_values(p, op.operands[1:])}"


def _count(r: FormReader, counters: Tokens, *bounds: Tokens) -> None:
    if any(len(each) != len(counters) for each in bounds):
        raise r.error(f"expected a bound and a step for each of the loop's {len(counters)} counters")
    r.file.entry_arguments = [BlockArgument(counter, INDEX) for counter in counters]


def read_parallel_head(r: FormReader, counters: Tokens, *rest: Any) -> Head:
    """`scf.parallel (%i) = (%a) to (%b) step (%c) init (%x) -> type {...}`"""
    *bounds, initial, types = rest
    _count(r, counters, *bounds)
    return Head(r, [*map(r.indices, bounds), r.uses(initial, types)], types or (), {})


def print_parallel(p: Printer, op: Op) -> str:
    counters, lower, upper, steps, initial = map(p.values, (op.regions[0].block.arguments, *groups(op)))
    reduced = f" init ({initial}) -> ({p.types(op.results)})" if initial else ""
    text = f"{op.name} ({counters}) = ({lower}) to ({upper}) step ({steps}){reduced}"
    return f"{text} {p.region(op.regions[0], entry_label=False)}{p.dictionary(op, SEGMENT_SIZES)}"


def read_reduce(
    r: FormReader, values: Tokens | None, types: list[Type] | None, regions: list[Region] | None, attributes: Attributes
) -> Op:
    """`scf.reduce(%a : type) {...}`"""
    return r.make([r.uses(values, types)], (), attributes, regions or ())


def print_reduce(p: Printer, op: Op) -> str:
    reduced = f"({typed_values(p, op.operands).lstrip()}) {', '.join(map(p.region, op.regions))}" if op.operands else ""
    return f"{op.name}{reduced}{p.dictionary(op)}"


def read_forall_head(r: FormReader, counters: Tokens, *bounds: Tokens) -> Head:
    """`scf.forall (%i) = (0) to (%n) step (2) {...}`"""
    _count(r, counters, *bounds)
    dynamic, static = zip(*map(r.mixed, bounds), strict=True)
    return Head(r, [*dynamic, ()], (), dict(zip(_FORALL_KEYS, static, strict=True)))


def read_counted_forall_head(r: FormReader, counters: Tokens, counts: Tokens) -> Head:
    """`scf.forall (%i, %j) in (4, %n) {...}`"""
    zeros, ones = ([r.name.update(value=number)] * len(counters) for number in "01")
    return read_forall_head(r, counters, zeros, counts, ones)


def print_forall(p: Printer, op: Op) -> str | None:
    body, dynamic = op.regions[0], iter(op.operands)
    last = body.block.terminator
    if op.results or last.attributes or last.regions[0].block.first or p.options.debuginfo:
        return None
    counters = p.values(body.block.arguments)
    lower, upper, steps = (mixed(p, op, key, dynamic, "()") for key in _FORALL_KEYS)
    starts, _, strides = (set(plain(op, key).values) for key in _FORALL_KEYS)
    bounds = f"in {upper}" if (starts, strides) == ({0}, {1}) else f"= {lower} to {upper} step {steps}"
    region = p.region(body, entry_label=False, left_out=last)
    return f"{op.name} ({counters}) {bounds} {region}{p.dictionary(op, SEGMENT_SIZES, *_FORALL_KEYS)}"


def read_execute_region(
    r: FormReader, types: list[Type] | None, no_inline: Token | None, body: Region, attributes: Attributes
) -> Op:
    """`scf.execute_region -> type {...}`"""
    return r.make((), types or (), attributes, [body], no_inline=builtin.UNIT if no_inline else None)


def print_execute_region(p: Printer, op: Op) -> str:
    results = f" -> ({p.types(op.results)})" if op.results else ""
    no_inline = " no_inline" if "no_inline" in op.attributes else ""
    return f"{op.name}{results}{no_inline} {p.region(op.regions[0])}{p.dictionary(op, 'no_inline')}"


def read_index_switch(r: FormReader, selector: Token, attributes: Attributes, *rest: Any) -> Op:
    """`scf.index_switch %i -> type case 1 {...} default {...}`"""
    types, cases, default = rest
    regions = [_terminated(r, region) for region in (default, *(region for _, region in cases))]
    values = DenseArrayAttr(I64, tuple(r.file.int64(value) for value, _ in cases))
    return r.make([r.use(selector, INDEX)], types or (), attributes, regions, cases=values)


def print_index_switch(p: Printer, op: Op) -> str:
    results = f" -> {p.types(op.results)}" if op.results else ""
    lines = [f"{op.name} {p.values(op.operands)}{p.dictionary(op, 'cases')}{results}"]
    cases = zip(plain(op, "cases").values, op.regions[1:], strict=True)
    lines += [f"case {value} {p.region(region)}" for value, region in cases]
    return f"\n{p.indent}".join([*lines, f"default {p.region(op.regions[0])}"])
