"""The forms of modules, functions and calls, and the one that Graft's own ops share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lark import Token

from ir.core import attributes as builtin
from ir.core.attributes import Attribute, DictAttr, StringAttr
from ir.core.facts import Trait
from ir.core.operation import Block, Op, Region
from ir.core.types import FunctionType, Type
from ir.support.location import Location
from ir.text.forms.parts import plain, spaced, symbol, typed_values
from ir.text.forms.reader import Attributes, FormReader, Head, Tokens, TypedValues
from ir.text.op_names import SHORT_NAMES
from ir.text.printer import Printer
from ir.text.read_operations import BlockArgument

Parameters = Sequence[tuple[Token | None, Type, Attributes, Location | None]]
Results = list[tuple[Type, Attributes]] | None

_EMPTY = DictAttr(())
_VISIBILITIES = ("public", "private", "nested")


def _with_blocks(kind: type[Op], regions: list[Region]) -> list[Region]:
    """`{ }` is one empty block, for an op that needs no terminator and can't do without a block."""
    if Trait.NO_TERMINATOR in kind.traits:
        for field, region in zip(kind.region_fields, regions, strict=False):
            if not region.blocks and not field.may_be_empty:
                region.append(Block())
    return regions


def _short_name(op: Op) -> str:
    """MLIR leaves out the dialect of a `func` op directly inside a function."""
    parent = op.parent_op
    short = op.name.partition(".")[2]
    is_inside = parent is not None and parent.name == "func.func"
    return short if is_inside and SHORT_NAMES.get(short) == op.name else op.name


def read_functional(
    r: FormReader, operands: Tokens, attributes: Attributes, type: FunctionType, regions: list[Region]
) -> Op:
    """`%r = nn.add %a, %b {attributes} : (types) -> types`, then any regions. All of Graft's own ops."""
    kind, values = r.kind, r.uses(operands, type.inputs)
    stored = dict(attributes.entries) if attributes else {}
    return kind(values, type.results, stored, _with_blocks(kind, regions), r.file.place(r.name))


def print_functional(p: Printer, op: Op) -> str | None:
    if Trait.NO_TERMINATOR in op.traits and not all(region.blocks for region in op.regions):
        return None
    text = f"{op.name}{spaced(p.values(op.operands))}{p.dictionary(op)} : {p.signature(op)}"
    return text + "".join([f" {p.region(region)}" for region in op.regions])


def read_module(r: FormReader, symbol: Token | None, attributes: Attributes, body: Region) -> Op:
    """`module @name attributes {...} {...}`"""
    regions = _with_blocks(r.kind, [body])
    return r.make((), (), attributes, regions, sym_name=r.string(symbol))


def print_module(p: Printer, op: Op) -> str:
    name = op.name if op.parent_op and op.parent_op.name != op.name else "module"
    named = f" {symbol(op)}" if "sym_name" in op.attributes else ""
    attributes = p.dictionary(op, "sym_name", prefix=" attributes ")
    return f"{name}{named}{attributes} {p.region(op.regions[0], entry_label=False)}"


def dictionary_list(written: Iterable[Attributes]) -> Attribute | None:
    """The attributes of each parameter or result, or None if none has any."""
    items = tuple(dictionary or _EMPTY for dictionary in written)
    return builtin.ArrayAttr(items) if any(item.entries for item in items) else None


def open_function(
    r: FormReader, symbol: Token, parameters: Parameters, results: Results, more_arguments: Parameters = ()
) -> dict[str, Attribute | None]:
    """Name the arguments of the body that follows, and give the attributes that the signature stands for."""
    arguments = [*parameters, *more_arguments]
    named = [BlockArgument(token, type, location) for token, type, _, location in arguments if token]
    if named and len(named) != len(arguments):
        raise r.error("either all of a function's arguments have names, or none has")
    r.file.entry_arguments, r.file.next_is_isolated = named, True
    type = FunctionType(tuple(item[1] for item in parameters), tuple(item[0] for item in results or ()))
    return {
        "sym_name": r.string(symbol),
        "function_type": builtin.TypeAttr(type),
        "arg_attrs": dictionary_list(item[2] for item in parameters),
        "res_attrs": dictionary_list(item[1] for item in results or ()),
    }


def read_function_head(
    r: FormReader,
    visibility: Token | None,
    symbol: Token,
    parameters: Parameters,
    results: Results,
    attributes: Attributes,
) -> Head:
    """`func.func private @name(%a: type) -> type attributes {...} {...}`"""
    implied = open_function(r, symbol, parameters, results)
    implied["sym_visibility"] = StringAttr(r.choice(visibility, _VISIBILITIES)) if visibility else None
    return Head(r, (), (), implied, attributes)


def read_function(head: Head, body: Region | None) -> Op:
    r = head.reader
    r.file.entry_arguments, r.file.next_is_isolated = None, False
    if body is not None and not body.blocks:
        raise r.error("expected non-empty function body; a declaration has no braces")
    return head.make([body or Region()])


def print_function(p: Printer, op: Op) -> str:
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


def read_call(r: FormReader, callee: Token, operands: Tokens, attributes: Attributes, type: FunctionType) -> Op:
    """`func.call @name(%a) : (types) -> types`"""
    reference = builtin.SymbolRefAttr(r.file.name(callee))
    return r.make([r.uses(operands, type.inputs)], type.results, attributes, callee=reference)


def print_call(p: Printer, op: Op) -> str:
    callee = f"{op.attributes['callee']}({p.values(op.operands)})"
    return f"{_short_name(op)} {callee}{p.dictionary(op, 'callee')} : {p.signature(op)}"


def read_return(r: FormReader, attributes: Attributes, values: TypedValues) -> Op:
    """`func.return %a, %b : types`; also `scf.yield` and `gpu.barrier`."""
    return r.make([r.uses(*values)], (), attributes)


def print_return(p: Printer, op: Op) -> str:
    return f"{_short_name(op)}{p.dictionary(op)}{typed_values(p, op.operands)}"
