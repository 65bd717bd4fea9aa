"""Finds the entry of a module, and fixes the open dimensions of one that was written as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ir.core import metadata
from ir.core.dtypes import to_dtype
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.sizes import Dimension, Size, bind_names, names_in
from ir.core.sizing import dimensions_of
from ir.core.symbols import lookup
from ir.core.types import DYNAMIC, FunctionType, ShapedType, TensorType, Type
from ir.core.verifier import verify
from ir.dialects import arith, carry, func
from ir.driver.bounds import bound_names, fix_names
from ir.driver.dims import Bounds, Declared
from ir.rewrite import manager
from ir.rewrite.staging import has_passed
from ir.support.errors import Error, did_you_mean
from ir.support.interface import Dim, Tensor


def _is_open(type: Type) -> bool:
    """A memref's sizes can be left to the run; a tensor's only if they have names."""
    return isinstance(type, TensorType) and not type.is_sized


def signature_for(module: ModuleOp, entry: str | None) -> metadata.Signature:
    name = entry.removeprefix("@") if entry else None
    if has_passed(module, "bufferize") and metadata.ENTRY in module.attributes:
        recorded = metadata.signature_of(module).function
        if name not in (None, recorded):
            raise Error(f"the entry cannot be @{name} now: the module has been lowered for @{recorded}")
    return metadata.signature_of(module, name)


def entry_of(module: ModuleOp, signature: metadata.Signature) -> func.Func:
    entry = lookup(module, signature.function)
    if not isinstance(entry, func.Func) or entry.is_declaration:
        raise Error(f"the module's entry, @{signature.function}, is not a function with a body")
    signature.check(entry, entry.function_type)
    return entry


def open_inputs(module: ModuleOp, entry: str | None = None) -> list[str] | None:
    """The names of all its inputs, if one of them is a tensor with an open dimension."""
    signature = signature_for(module, entry)
    is_open = any(map(_is_open, entry_of(module, signature).function_type.inputs))
    return [port.name for port in signature.inputs] if is_open else None


def declared_by(module: ModuleOp, entry: str | None) -> Declared:
    signature = signature_for(module, entry)
    inputs, outputs = (
        tuple(described(port.name, port.type) for port in ports) for ports in (signature.inputs, signature.outputs)
    )
    kept = carry.own_names(module) - names_in(*(size for port in signature.inputs for size in port.type.shape))
    dims = (input_dim(each) for each in dimensions_of(module, signature) if not (each.capacity_of or each.name in kept))
    return Declared(inputs, outputs, tuple(dims), carried=tuple(each.input for each in carry.declarations_of(module)))


def described(name: str, type: ShapedType) -> Tensor:
    return Tensor(name, tuple(str(n) if isinstance(n, Size) else n for n in type.shape), to_dtype(type.element).name)


def input_dim(dimension: Dimension) -> Dim:
    return Dim(dimension.name, low=dimension.low, high=dimension.high, typical=dimension.likely, sizes=dimension.sizes)


def fix_shapes(
    module: ModuleOp, shapes: Mapping[str, Sequence[int]], entry: str | None = None, bounds: Mapping[str, Bounds] = {}
) -> None:
    """Give the entry's tensors `shapes`, and infer the rest. A shape that is known already must agree."""
    if bounds:
        bound_names(module, signature_for(module, entry), bounds)
    if not shapes:
        return
    signature = signature_for(module, entry)
    function, ports = entry_of(module, signature), {port.name: port for port in signature.inputs}
    for name, shape in shapes.items():
        if name not in ports:
            hint = did_you_mean(str(name), ports) or f"; its inputs are {', '.join(ports) or 'none'}"
            raise Error(f"a shape is given for '{name}', but the model has no such input{hint}")
        declared = ports[name].type
        if len(shape) != declared.rank or any(
            a not in (b, DYNAMIC) and not isinstance(a, Size) for a, b in zip(declared.shape, shape, strict=True)
        ):
            raise Error(f"input '{name}' is declared {declared}, so it cannot have shape {tuple(shape)}")
    named = {name: ports[name].type.shape for name in shapes}
    if values := bind_names(named, shapes, dimensions_of(module, signature)):
        fix_names(module, signature, values)
        signature = signature_for(module, entry)
        ports = {port.name: port for port in signature.inputs}
    changed = False
    for port, argument in zip(signature.inputs, function.block.arguments, strict=False):
        if _is_open(argument.type) and port.name in shapes:
            argument.type = argument.shaped.with_shape(shapes[port.name])
            ports[port.name], changed = replace(port, type=port.type.with_shape(shapes[port.name])), True
    if not changed:
        return
    if function.find_all(func.Call):
        manager.run(module, "inline")
    for op in function.walk():
        _refine(op)
    returned = [value.type for value in function.block.terminator.operands]
    function.function_type = FunctionType(tuple(value.type for value in function.block.arguments), tuple(returned))
    outputs = [
        replace(port, type=port.type.with_shape(type.shape)) if isinstance(type, ShapedType) else port
        for port, type in zip(signature.outputs, returned, strict=True)
    ]
    metadata.Signature(signature.function, tuple(ports.values()), tuple(outputs)).record(module)
    verify(module)


def _refine(op: Op) -> None:
    if any(_is_open(result.type) for result in op.results) and not any(_is_open(value.type) for value in op.operands):
        # A cast of `arith` infers nothing, since only its text gives its element type. It keeps the shape.
        inferred = op.infer() or (op.operands[0].type if op.dialect is arith.dialect and op.operands else ())
        for result, type in zip(op.results, (inferred,) if isinstance(inferred, Type) else inferred, strict=False):
            if _is_open(result.type) and isinstance(type, TensorType):
                result.type = result.shaped.with_shape(type.shape)
