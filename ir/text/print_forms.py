"""Prints the custom forms of verified ops. Each function is named for its form."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ir.core import attributes as builtin
from ir.core.attribute_base import quote
from ir.core.elements import ElementsAttr
from ir.core.facts import Trait
from ir.core.fields import SEGMENT_SIZES
from ir.core.forms import Form
from ir.core.operation import Op, Region, Value
from ir.core.types import I1, INDEX, FunctionType, TensorType
from ir.text import form_rules
from ir.text.printer import Printer

Format = Callable[[Printer, Op], str | None]
FORMS: dict[Form, Format] = {}


def _prints(*forms: Form) -> Callable[[Format], Format]:
    def add(function: Format) -> Format:
        FORMS.update(dict.fromkeys(forms, function))
        return function

    return add


def _plain(op: Op, key: str, default: Any = None) -> Any:
    return builtin.from_attribute(op.attributes[key]) if key in op.attributes else default


def _symbol(op: Op) -> str:
    return str(builtin.SymbolRefAttr(_plain(op, "sym_name")))


def _groups(op: Op) -> list[tuple[Value, ...]]:
    return [field.values(op) for field in op.operand_fields]


def _spaced(text: str) -> str:
    return f" {text}" if text else ""


def _typed_values(p: Printer, values: Sequence[Value]) -> str:
    return f" {p.values(values)} : {p.types(values)}" if values else ""


def _short_name(op: Op) -> str:
    """MLIR leaves out the dialect of a `func` op directly inside a function."""
    parent = op.parent_op
    short = op.name.partition(".")[2]
    is_inside = parent is not None and parent.name == "func.func"
    return short if is_inside and form_rules.SHORT_NAMES.get(short) == op.name else op.name


def _decoded(op: Op, key: str) -> Any:
    field = form_rules.field_by_key(type(op), key)
    return field.read(op) if field and key in op.attributes else None


def _flags(p: Printer, op: Op, *left_out: str) -> str:
    """The flags, and then the other attributes."""
    if not op.attributes:
        return ""
    words = {
        form_rules.EXACT: "exact" if _decoded(op, form_rules.EXACT) else None,
        form_rules.ROUNDING: _decoded(op, form_rules.ROUNDING),
    }
    for key in form_rules.FLAG_SETS:
        if (flags := _decoded(op, key)) is not None:
            words[key] = form_rules.format_flags(key, flags)
    shown = {key: word for key, word in words.items() if word}
    return _spaced(" ".join(shown.values())) + p.dictionary(op, *shown, *left_out)


@_prints(Form.FUNCTIONAL)
def _functional(p: Printer, op: Op) -> str | None:
    if Trait.NO_TERMINATOR in op.traits and not all(region.blocks for region in op.regions):
        return None
    text = f"{op.name}{_spaced(p.values(op.operands))}{p.dictionary(op)} : {p.signature(op)}"
    return text + "".join([f" {p.region(region)}" for region in op.regions])


@_prints(Form.MODULE)
def _module(p: Printer, op: Op) -> str:
    name = op.name if op.parent_op and op.parent_op.name != op.name else "module"
    symbol = f" {_symbol(op)}" if "sym_name" in op.attributes else ""
    attributes = p.dictionary(op, "sym_name", prefix=" attributes ")
    return f"{name}{symbol}{attributes} {p.region(op.regions[0], entry_label=False)}"


@_prints(Form.FUNCTION)
def _function(p: Printer, op: Op) -> str:
    type: FunctionType = _plain(op, "function_type")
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
    text = f"{op.name}{_spaced(_plain(op, 'sym_visibility', ''))} {_symbol(op)}({', '.join(parameters)})"
    text += (f" -> {results}" if results else "") + p.dictionary(op, *shown, prefix=" attributes ")
    return f"{text} {p.region(body, entry_label=False)}" if body.blocks else text


@_prints(Form.CALL)
def _call(p: Printer, op: Op) -> str:
    callee = f"{op.attributes['callee']}({p.values(op.operands)})"
    return f"{_short_name(op)} {callee}{p.dictionary(op, 'callee')} : {p.signature(op)}"


@_prints(Form.RETURN)
def _return(p: Printer, op: Op) -> str:
    return f"{_short_name(op)}{p.dictionary(op)}{_typed_values(p, op.operands)}"


@_prints(Form.CONSTANT)
def _constant(p: Printer, op: Op) -> str | None:
    value = op.attributes["value"]
    if getattr(value, "type", None) != op.result.type or (
        isinstance(value, builtin.OpaqueAttr) and value.text[0] == '"'
    ):
        return None
    return f"{op.name}{p.dictionary(op, 'value')} {p.attribute(value)}"


@_prints(Form.SAME_TYPE)
def _same_type(p: Printer, op: Op) -> str | None:
    first = op.operands[0].type
    if op.results[0].type is not first and op.results[0].type != first and op.infer() != op.results[0].type:
        return None
    differ = len(op.results) > 1 and op.results[-1].type != first
    types = p.types(op.results) if differ else p.type(first)
    return f"{op.name} {p.values(op.operands)}{_flags(p, op)} : {types}"


@_prints(Form.OPERANDS)
def _operands(p: Printer, op: Op) -> str:
    return f"{op.name} {p.values(op.operands)}{_flags(p, op)} : {p.types(op.operands)}"


@_prints(Form.COMPARE)
def _compare(p: Printer, op: Op) -> str:
    rest = f"{_flags(p, op, 'predicate')} : {p.types(op.operands[:1])}"
    return f"{op.name} {_decoded(op, 'predicate')}, {p.values(op.operands)}{rest}"


@_prints(Form.SELECT)
def _select(p: Printer, op: Op) -> str:
    typed = op.operands[1:2] if op.operands[0].type == I1 else op.operands[:2]
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {p.types(typed)}"


@_prints(Form.CAST)
def _cast(p: Printer, op: Op) -> str:
    return f"{op.name} {p.values(op.operands)}{_flags(p, op)} : {p.types(op.operands)} to {p.types(op.results)}"


def _body(p: Printer, region: Region) -> str:
    """A region whose empty `yield` is implied."""
    last = region.block.terminator
    is_implied = not last.operands and not last.attributes and not (p.options.debuginfo and p.location(last.location))
    return p.region(region, entry_label=False, left_out=last if is_implied else None)


def _bindings(p: Printer, arguments: Sequence[Value], values: Sequence[Value]) -> str:
    pairs = zip(arguments, values, strict=True)
    return f"({', '.join(f'{p.value(argument)} = {p.value(value)}' for argument, value in pairs)})"


@_prints(Form.FOR)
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


@_prints(Form.IF)
def _if(p: Printer, op: Op) -> str:
    results = f" -> ({p.types(op.results)})" if op.results else ""
    text = f"{op.name} {p.values(op.operands)}{results} {_body(p, op.regions[0])}"
    return text + (f" else {_body(p, op.regions[1])}" if op.regions[1].blocks else "") + p.dictionary(op)


@_prints(Form.WHILE)
def _while(p: Printer, op: Op) -> str:
    before, after = op.regions
    bindings = f" {_bindings(p, before.block.arguments, op.operands)}" if op.operands else ""
    regions = f"{p.region(before, entry_label=False)} do {p.region(after)}"
    return f"{op.name}{bindings} : {p.signature(op)} {regions}{p.dictionary(op, prefix=' attributes ')}"


@_prints(Form.CONDITION)
def _condition(p: Printer, op: Op) -> str:
    return f"{op.name}({p.value(op.operands[0])}){p.dictionary(op)}{_typed_values(p, op.operands[1:])}"


def _access(p: Printer, base: Value, indices: Sequence[Value]) -> str:
    return f"{p.value(base)}[{p.values(indices)}]"


def _mixed(p: Printer, op: Op, key: str, dynamic: Iterator[Value]) -> str:
    static = _plain(op, key).values
    return f"[{', '.join(p.value(next(dynamic)) if at == form_rules.DYNAMIC_INDEX else str(at) for at in static)}]"


@_prints(Form.ALLOC)
def _alloc(p: Printer, op: Op) -> str:
    sizes, symbols = _groups(op)
    operands = f"({p.values(sizes)})" + (f"[{p.values(symbols)}]" if symbols else "")
    return f"{op.name}{operands}{p.dictionary(op, SEGMENT_SIZES)} : {p.types(op.results)}"


@_prints(Form.COPY)
def _copy(p: Printer, op: Op) -> str:
    types = " to ".join(p.type(operand.type) for operand in op.operands)
    return f"{op.name} {p.values(op.operands)}{p.dictionary(op)} : {types}"


@_prints(Form.DIM)
def _dim(p: Printer, op: Op) -> str:
    return f"{op.name}{p.dictionary(op)} {p.values(op.operands)} : {p.types(op.operands[:1])}"


@_prints(Form.LOAD, Form.VECTOR_LOAD)
def _load(p: Printer, op: Op) -> str:
    base, *indices = op.operands
    typed = [base] if op.syntax is Form.LOAD else [base, op.result]
    return f"{op.name} {_access(p, base, indices)}{p.dictionary(op)} : {p.types(typed)}"


@_prints(Form.STORE, Form.VECTOR_STORE)
def _store(p: Printer, op: Op) -> str:
    value, base, *indices = op.operands
    typed = [base] if op.syntax is Form.STORE else [base, value]
    return f"{op.name} {p.value(value)}, {_access(p, base, indices)}{p.dictionary(op)} : {p.types(typed)}"


@_prints(Form.GLOBAL)
def _global(p: Printer, op: Op) -> str | None:
    type, initial = _plain(op, "type"), op.attributes.get("initial_value")
    if isinstance(initial, ElementsAttr) and initial.type == TensorType(type.shape, type.element):
        value = f" = {p.elements(initial)}"
    elif initial in (None, builtin.UNIT):
        value = "" if initial is None else " = uninitialized"
    else:
        return None
    visibility = f" {quote(_plain(op, 'sym_visibility'))}" if "sym_visibility" in op.attributes else ""
    constant = " constant" if "constant" in op.attributes else ""
    rest = p.dictionary(op, "sym_name", "sym_visibility", "constant", "type", "initial_value")
    return f"{op.name}{visibility}{constant} {_symbol(op)} : {p.type(type)}{value}{rest}"


@_prints(Form.GET_GLOBAL)
def _get_global(p: Printer, op: Op) -> str:
    return f"{op.name} {op.attributes['name']} : {p.types(op.results)}{p.dictionary(op, 'name')}"


@_prints(Form.VIEW)
def _view(p: Printer, op: Op) -> str:
    base, shift, *sizes = op.operands
    types = f"{p.type(base.type)} to {p.types(op.results)}"
    return f"{op.name} {_access(p, base, [shift])}[{p.values(sizes)}]{p.dictionary(op)} : {types}"


@_prints(Form.SUBVIEW)
def _subview(p: Printer, op: Op) -> str:
    base, dynamic = op.operands[0], iter(op.operands[1:])
    lists = " ".join(_mixed(p, op, key, dynamic) for key in form_rules.SUBVIEW_KEYS)
    rest = p.dictionary(op, SEGMENT_SIZES, *form_rules.SUBVIEW_KEYS)
    return f"{op.name} {p.value(base)}{lists}{rest} : {p.type(base.type)} to {p.types(op.results)}"


@_prints(Form.PREFETCH)
def _prefetch(p: Printer, op: Op) -> str:
    base, *indices = op.operands
    access, cache = "write" if _plain(op, "isWrite") else "read", "data" if _plain(op, "isDataCache") else "instr"
    hints = f"{access}, locality<{_plain(op, 'localityHint')}>, {cache}"
    rest = p.dictionary(op, "isWrite", "localityHint", "isDataCache")
    return f"{op.name} {_access(p, base, indices)}, {hints}{rest} : {p.type(base.type)}"


@_prints(Form.MASKED_LOAD, Form.MASKED_STORE)
def _masked(p: Printer, op: Op) -> str:
    base, *indices, mask, value = op.operands
    types = p.types([base, mask, value]) + (f" into {p.types(op.results)}" if op.results else "")
    return f"{op.name} {_access(p, base, indices)}, {p.values([mask, value])}{p.dictionary(op)} : {types}"


def _transfer_attributes(p: Printer, op: Op, base: Value, vector: Value) -> str:
    defaults = form_rules.transfer_defaults(base.type, vector.type)
    return p.dictionary(op, SEGMENT_SIZES, *(key for key, value in defaults.items() if op.attributes[key] == value))


@_prints(Form.TRANSFER_READ)
def _transfer_read(p: Printer, op: Op) -> str:
    (base,), indices, padding, mask = _groups(op)
    rest = f"{_transfer_attributes(p, op, base, op.result)} : {p.types([base, op.result])}"
    return f"{op.name} {_access(p, base, indices)}, {p.values(padding + mask)}{rest}"


@_prints(Form.TRANSFER_WRITE)
def _transfer_write(p: Printer, op: Op) -> str:
    (value,), (base,), indices, mask = _groups(op)
    rest = f"{_transfer_attributes(p, op, base, value)} : {p.types([value, base])}"
    return f"{op.name} {p.value(value)}, {_access(p, base, indices)}{', ' if mask else ''}{p.values(mask)}{rest}"


@_prints(Form.EXTRACT)
def _extract(p: Printer, op: Op) -> str:
    source = p.value(op.operands[0]) + _mixed(p, op, "static_position", iter(op.operands[1:]))
    types = f"{p.types(op.results)} from {p.types(op.operands[:1])}"
    return f"{op.name} {source}{p.dictionary(op, 'static_position')} : {types}"


@_prints(Form.INSERT)
def _insert(p: Printer, op: Op) -> str:
    operands = f"{p.values(op.operands[:2])} {_mixed(p, op, 'static_position', iter(op.operands[2:]))}"
    types = f"{p.types(op.operands[:1])} into {p.types(op.results)}"
    return f"{op.name} {operands}{p.dictionary(op, 'static_position')} : {types}"


@_prints(Form.SHUFFLE)
def _shuffle(p: Printer, op: Op) -> str:
    lanes = ", ".join(map(str, _plain(op, "mask").values))
    return f"{op.name} {p.values(op.operands)} [{lanes}]{p.dictionary(op, 'mask')} : {p.types(op.operands)}"


@_prints(Form.REDUCTION)
def _reduction(p: Printer, op: Op) -> str:
    types = f"{p.types(op.operands[:1])} into {p.types(op.results)}"
    return f"{op.name} <{_decoded(op, 'kind')}>, {p.values(op.operands)}{_flags(p, op, 'kind')} : {types}"


@_prints(Form.RESULT_TYPE)
def _result_type(p: Printer, op: Op) -> str:
    return f"{op.name}{_spaced(p.values(op.operands))}{p.dictionary(op)} : {p.types(op.results)}"
