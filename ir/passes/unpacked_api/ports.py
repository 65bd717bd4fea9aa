"""Describes the model's inputs and outputs for its callers."""

from __future__ import annotations

from ir.analysis.carried import formula
from ir.core.attributes import IntegerAttr
from ir.core.dtypes import to_dtype
from ir.core.facts import Access
from ir.core.metadata import Port, Signature
from ir.core.operation import Value
from ir.core.sizes import names_in
from ir.core.types import MemRefType
from ir.dialects import func
from ir.dialects.mem.base import ARGUMENT_ALIGNMENT
from ir.dialects.memref.base import memref_type
from ir.passes.unpacked_api.dims import Dims
from ir.support.graphs import reachable
from ir.support.interface import Tensor


def describe_ports(signature: Signature, entry: func.Func, dims: Dims) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """The entry takes a memref for each input and then each output, but returns those outputs that have a `?`."""
    arguments, results = entry.block.arguments, entry.function_type.results
    passed = len(arguments) - len(signature.inputs)
    if (
        passed < 0
        or passed + len(results) != len(signature.outputs)
        or not all(isinstance(type, MemRefType) for type in (*entry.function_type.inputs, *results))
        or any(type.is_sized for type in results if isinstance(type, MemRefType))
    ):
        raise entry.error("must take a memref for each input and output, as it does after 'bufferize'")
    written = _written(entry)

    def describe(port: Port, type: MemRefType, argument: Value | None = None, is_input: bool = False) -> Tensor:
        stated = entry.arg_attrs[argument.index].get(ARGUMENT_ALIGNMENT) if argument and entry.arg_attrs else None
        alignment = max(stated.value if isinstance(stated, IntegerAttr) else 1, type.element.byte_size)
        dtype = to_dtype(port.type.element).name
        is_written = is_input and argument in written
        shape, room = type.shape, None
        if port.type.is_sized and not names_in(*port.type.shape).isdisjoint(dims.defined):
            shape, room = port.type.shape, formula(dims.most(type.byte_size) // type.element.byte_size)
        shape = tuple(map(formula, shape))
        return Tensor(port.name, shape, dtype, alignment, type.device, port.scale, port.zero_point, is_written, room)

    inputs = [
        describe(port, memref_type(value), value, True)
        for port, value in zip(signature.inputs, arguments, strict=False)
    ]
    destinations, returned = iter(arguments[len(inputs) :]), iter(results)
    outputs = []
    for port in signature.outputs:
        destination = next(destinations, None) if port.type.is_sized or not results else None
        type = destination.type if destination else next(returned, None)
        if not isinstance(type, MemRefType):
            raise entry.error(f"has no buffer for the output '{port.name}'")
        outputs.append(describe(port, type, destination))
    return tuple(inputs), tuple(outputs)


def _written(entry: func.Func) -> set[Value]:
    """The buffers that the entry may write, directly or through a view."""
    sources: dict[Value, list[Value]] = {}
    written = []
    for op in entry.walk():
        written += [value for value, access in op.effects() if Access.WRITE in access]
        for value, source in op.aliases():
            sources.setdefault(value, []).append(source)
    return set(reachable(written, lambda value: sources.get(value, ())))
