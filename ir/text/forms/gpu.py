"""The forms of `gpu` ops. All of upstream's syntax is read; the rarer parts print in the generic form."""

from __future__ import annotations

from typing import Any

from lark import Token

from ir.core.attributes import UNIT, ArrayAttr, Attribute, IntegerAttr, OpaqueAttr
from ir.core.descriptors import SEGMENT_SIZES
from ir.core.operation import Block, Op, Region
from ir.core.types import I32, INDEX, FunctionType, OpaqueType, Type, format_results
from ir.text.forms.functions import Parameters, Results, dictionary_list, open_function
from ir.text.forms.parts import decoded, groups, plain, symbol
from ir.text.forms.reader import Attributes, FormReader, Head, Operands, Tokens
from ir.text.printer import Printer

_KERNEL, _SHARED_COUNT = "gpu.kernel", "workgroup_attributions"
_ASYNC_TOKEN = OpaqueType("!gpu.async.token")


def read_gpu_module(
    r: FormReader,
    name: Token,
    handler: Attribute | None,
    targets: Attribute | None,
    attributes: Attributes,
    body: Region,
) -> Op:
    """`gpu.module @name [#nvvm.target] attributes {...} {...}`"""
    if not body.blocks:
        body.append(Block())
    return r.make((), (), attributes, [body], sym_name=r.string(name), offloadingHandler=handler, targets=targets)


def print_gpu_module(p: Printer, op: Op) -> str | None:
    targets, body = op.attributes.get("targets"), op.regions[0]
    if "offloadingHandler" in op.attributes or not isinstance(targets, ArrayAttr | None) or body.block.arguments:
        return None
    text = f"{op.name} {symbol(op)}" + (f" {p.attribute(targets)}" if targets else "")
    return f"{text}{p.dictionary(op, 'sym_name', 'targets', prefix=' attributes ')} {p.region(body, entry_label=False)}"


def read_gpu_function_head(
    r: FormReader,
    name: Token,
    parameters: Parameters,
    results: Results,
    attributions: tuple[Parameters | None, Parameters | None],
    kernel: Token | None,
    attributes: Attributes,
) -> Head:
    """`gpu.func @name(%a: type) workgroup(%b: type) private(%c: type) kernel attributes {...} {...}`"""
    shared, private = (arrays or () for arrays in attributions)
    implied = open_function(r, name, parameters, results, [*shared, *private]) | {
        _KERNEL: UNIT if kernel else None,
        _SHARED_COUNT: IntegerAttr(len(shared)),
        "workgroup_attrib_attrs": dictionary_list(array[2] for array in shared),
        "private_attrib_attrs": dictionary_list(array[2] for array in private),
    }
    if (parameters or shared or private) and not r.file.entry_arguments:
        raise r.error(f"'{r.name}' needs a name for each of its arguments")
    return Head(r, (), (), implied, attributes)


def read_gpu_function(head: Head, body: Region) -> Op:
    return head.make([body])


def print_gpu_function(p: Printer, op: Op) -> str | None:
    type: FunctionType = plain(op, "function_type")
    body, count = op.regions[0], len(type.inputs)
    parameters, shared = body.block.arguments[:count], body.block.arguments[count:]
    if op.attributes.get(_SHARED_COUNT) != IntegerAttr(len(shared)) or op.attributes.get(_KERNEL, UNIT) != UNIT:
        return None
    text = f"{op.name} {symbol(op)}({', '.join(map(p.argument, parameters))})"
    if type.results:
        text += f" -> {format_results(type.results)}"
    if shared:
        text += f" workgroup({', '.join(map(p.argument, shared))})"
    if _KERNEL in op.attributes:
        text += " kernel"
    text += p.dictionary(op, "sym_name", "function_type", _KERNEL, _SHARED_COUNT, prefix=" attributes ")
    return f"{text} {p.region(body, entry_label=False)}"


def _dimension(axis: str) -> Attribute:
    return OpaqueAttr(f"#gpu<dim {axis}>")


def read_gpu_index(r: FormReader, axis: Token, bound: Token | None, attributes: Attributes) -> Op:
    """`gpu.thread_id x upper_bound 64`; also `gpu.block_id`, `gpu.block_dim` and `gpu.grid_dim`."""
    dimension = _dimension(r.choice(axis, ("x", "y", "z")))
    upper_bound = r.file.on_typed_number(bound, INDEX) if bound else None
    return r.make((), [INDEX], attributes, dimension=dimension, upper_bound=upper_bound)


def print_gpu_index(p: Printer, op: Op) -> str | None:
    axis, bound = decoded(op, "dimension"), decoded(op, "upper_bound")
    if op.attributes["dimension"] != _dimension(axis) or (bound and bound.type != INDEX):
        return None
    text = f"{op.name} {axis}" + (f" upper_bound {bound.value}" if bound else "")
    return text + p.dictionary(op, "dimension", "upper_bound")


def read_gpu_launch(
    r: FormReader,
    order: tuple[Token | None, Tokens | None, tuple[Token, Type] | None],
    kernel: Tokens,
    sizes: tuple[Any, ...],
    shared_bytes: Token | None,
    arguments: list[tuple[Token, Type]] | None,
    attributes: Attributes,
) -> Op:
    """`gpu.launch_func @module::@kernel blocks in (%x, %y, %z) threads in (%x, %y, %z) args(%a : type)`"""
    is_async, dependencies, stream = order
    clusters, blocks, threads, size_type = sizes
    operands: list[Operands] = [[r.use(token, _ASYNC_TOKEN) for token in dependencies or ()]]
    for triple in (blocks, threads, clusters):
        if triple is not None and len(triple) != 3:
            raise r.error(f"expected sizes for x, y and z, but found {len(triple)}")
        operands += [r.use(size, size_type or INDEX) for size in triple] if triple else [()] * 3
    operands.append(r.use(shared_bytes, I32) if shared_bytes else ())
    operands.append([r.use(*argument) for argument in arguments or ()])
    operands.append(r.use(*stream) if stream else ())
    return r.make(operands, [_ASYNC_TOKEN] if is_async else (), attributes, kernel=r.file.on_symbol_reference(kernel))


def print_gpu_launch(p: Printer, op: Op) -> str | None:
    sizes, arguments = op.operands[:6], groups(op)[-2]
    if op.results or len(op.operands) != len(sizes) + len(arguments) or any(size.type != INDEX for size in sizes):
        return None
    text = f"{op.name} {op.attributes['kernel']} blocks in ({p.values(sizes[:3])}) threads in ({p.values(sizes[3:])})"
    if arguments:
        text += f" args({', '.join(f'{p.value(value)} : {p.type(value.type)}' for value in arguments)})"
    return text + p.dictionary(op, "kernel", SEGMENT_SIZES)
