"""`ir.interpret`: calls a module's entry in the interpreter, in whatever form its stage has given it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.metadata import Signature
from ir.core.module import ModuleOp
from ir.core.sizes import bind_names, parse_size
from ir.core.sizing import dimensions_of
from ir.core.types import HOST, IndexType, MemRefType, ShapedType, Type
from ir.dialects import cf, memref, rt
from ir.dialects.rt.base import INTERFACE
from ir.dialects.rt.simulator import Pointer, SimulatedDevice, bytes_of
from ir.dialects.size import BadSize
from ir.driver.carry import Carry
from ir.driver.dims import Dims, checked_dims
from ir.driver.interpreted_state import InterpretedState
from ir.driver.module import ModelLike, needs_examples, open_source
from ir.driver.shapes import described, entry_of, signature_for
from ir.driver.source import ModuleSource, load_plugins
from ir.interp import CapacityExceeded, Interpreter
from ir.runtime.carried import Values
from ir.runtime.dlpack import numpy_dtype
from ir.runtime.inputs import host_array, in_order, shape_of
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import RunError, within_memory
from ir.support.files import PathLike
from ir.support.forking import postponing_forks
from ir.support.interface import CAPACITY, INPUT, ROOM, Formula, Interface, Tensor, size_offset
from ir.support.lazy import Array
from ir.support.plugins import blaming_plugins
from ir.target.host import host_of


@postponing_forks()
def interpret(
    module: ModelLike,
    inputs: Mapping[str, Any],
    *,
    dims: Dims | None = None,
    carry: Carry | None = None,
    state: Values | None = None,
    entry: str | None = None,
    plugins: Iterable[PathLike] = (),
) -> dict[str, Array]:
    """Run a module at any stage, or the model at a path, with NumPy. It is slow, and shares no code with `compile`.

    `state` holds the carried values by input name, or none for a fresh start. The run puts the next ones there.
    """
    load_plugins(plugins)
    source = open_source(module, inputs if needs_examples(module) else None).carrying(carry)
    if dims := checked_dims(dims):
        return run_entry(Interpreter(source.module({}, entry, dims)), inputs, entry, state)
    names = source.open_inputs(entry) or ()
    shapes = {name: shape_of(name, value) for name, value in zip(names, names and in_order(names, inputs), strict=True)}
    op = source.op if isinstance(source, ModuleSource) and not (shapes or carry) else source.module(shapes, entry, {})
    return run_entry(Interpreter(op), inputs, entry, state)


def input_tensors(module: ModuleOp, entry: str | None) -> list[Tensor]:
    """As the interpreter takes them: on the host."""
    ports = signature_for(module, entry).inputs
    return [described(port.name, port.type) for port in ports]


@within_memory("interpreting the model")
@blaming_plugins()
def run_entry(
    interpreter: Interpreter, inputs: Mapping[str, Any], entry: str | None = None, state: Values | None = None
) -> dict[str, Array]:
    module = interpreter.module
    signature, ports = signature_for(module, entry), input_tensors(module, entry)
    given = list(map(host_array, ports, in_order([port.name for port in ports], inputs)))
    arrays = [np.array(array, numpy_dtype(array.dtype.name), order="C") for array in given]
    try:
        outputs = _call_with_room(interpreter, signature, arrays, InterpretedState(interpreter, state))
    except DiagnosticError as failure:
        if (
            isinstance(failure, BadSize)
            or isinstance(failure.diagnostic.op, rt.Check | cf.Assert)
            or failure.diagnostic.location.names
        ):
            raise RunError(str(failure)) from None
        raise
    finally:
        # A program of memrefs may write to its arguments.
        for original, array in zip(given, arrays, strict=True):
            if original.flags.writeable and array.tobytes() != original.astype(array.dtype, copy=False).tobytes():
                original[...] = array
    return {
        port.name: np.array(output, order="C").view(to_dtype(port.type.element))
        for port, output in zip(signature.outputs, outputs, strict=True)
    }


def _call_with_room(
    interpreter: Interpreter, signature: Signature, arrays: list[Array], state: InterpretedState
) -> list[Any]:
    """Gives the names their values, and starts again whenever a capacity proves too small."""
    module, dimensions = interpreter.module, dimensions_of(interpreter.module, signature)
    declared = {port.name: port.type.shape for port in signature.inputs}
    sizes = bind_names(declared, {name: array.shape for name, array in zip(declared, arrays, strict=True)}, dimensions)
    capacities = interpreter.capacities = {each.name: each.likely for each in dimensions if each.capacity_of}
    while True:
        interpreter.sizes = sizes | capacities
        state.lay_out(dimensions)
        try:
            if INTERFACE in module.attributes:
                outputs = _call_entry_points(interpreter, rt.interface_of(module), arrays, state)
            else:
                state.lend_to_ops()
                outputs = _call_function(interpreter, module, signature, arrays)
            state.advance()
            return outputs
        except CapacityExceeded as need:
            capacities[need.name] = max(need.count, 2 * capacities[need.name])


def _call_function(interpreter: Interpreter, module: ModuleOp, signature: Signature, arrays: list[Array]) -> list[Any]:
    function = entry_of(module, signature)
    parameters, results = function.function_type.inputs, function.function_type.results
    passed = parameters[len(arrays) :]
    if len(parameters) < len(arrays) or len(passed) + len(results) != len(signature.outputs):
        raise function.error("does not take and give what the module's 'graft.inputs' and 'graft.outputs' list")
    # A size is negative only where the run will fail.
    destinations = [
        memref.poisoned([max(interpreter.size(size), 0) for size in type.shape], type.element)
        for type in passed
        if isinstance(type, MemRefType)
    ]
    arguments = [_argument(array, type) for array, type in zip(arrays, parameters, strict=False)]
    returned, written = list(interpreter.call(function, [*arguments, *destinations])), destinations

    def output(type: ShapedType) -> Any:
        if not (written and type.is_sized):
            return (returned or written).pop(0)
        shape = list(map(interpreter.size, type.shape))
        return written.pop(0).reshape(-1)[: math.prod(shape)].reshape(shape)

    return [output(port.type) for port in signature.outputs]


def _argument(array: Array, type: Type) -> Any:
    if isinstance(type, ShapedType):
        return array.view(to_dtype(type.element))
    return int(array) if isinstance(type, IndexType) else array[()]


def _call_entry_points(
    interpreter: Interpreter, interface: Interface, arrays: list[Array], state: InterpretedState
) -> list[Array]:
    width = host_of(interpreter.module).machine.pointer_bytes

    def struct(fields: Sequence[Any]) -> Pointer:
        record = Pointer.allocate(width * len(fields))
        record.pointers.update({width * position: field for position, field in enumerate(fields)})
        return record

    def call(name: str, *structs: Pointer) -> None:
        (status,) = interpreter.call(interpreter.symbol(interpreter.module, name), structs)
        if status:
            raise RunError(f"@{name} returned status {status}", status=int(status))

    def number(formula: Formula) -> int:
        """A size is negative only where the run will fail."""
        return max(interpreter.size(cast(int, parse_size(formula))), 0) if isinstance(formula, str) else int(formula)

    def sized(port: Tensor, shape: Sequence[Formula]) -> Tensor:
        return replace(port, shape=tuple(map(number, shape)))

    pools = struct(
        [
            Pointer.to(state.pools[pool.device], pool.device)
            if pool.is_carried
            else Pointer.allocate(number(pool.bytes), pool.device)
            if pool.device == HOST or isinstance(pool.bytes, str)
            else None
            for pool in interface.pools
        ]
    )
    dims = np.array(
        [interpreter.sizes[each.name] if each.role in (INPUT, ROOM, CAPACITY) else 0 for each in interface.dims],
        np.int64,
    )
    devices = struct([SimulatedDevice(device.instance, device.hooks) for device in interface.devices])
    inputs = [_field(sized(port, port.shape), array) for port, array in zip(interface.inputs, arrays, strict=True)]
    outputs = [
        _field(sized(port, port.shape if port.room is None else [port.room]), None) for port in interface.outputs
    ]
    call(interface.init, pools, devices)
    state.fill()
    call(interface.run, *[Pointer.to(dims)] * bool(interface.dims), struct(inputs), struct(outputs), pools, devices)
    call(interface.deinit, pools, devices)
    interpreter.sizes.update(zip((each.name for each in interface.dims), dims.tolist(), strict=True))
    return [_read(sized(port, port.shape), field) for port, field in zip(interface.outputs, outputs, strict=True)]


def _field(port: Tensor, array: Array | None) -> Pointer:
    if port.is_static and array is not None:
        return Pointer.to(array, port.device)
    if port.is_static:
        return Pointer.allocate(port.byte_size, port.device)
    descriptor = Pointer.allocate(size_offset(len(port.shape)))
    if array is not None:
        descriptor.pointers[0] = Pointer.to(array)
        descriptor.memory[size_offset(0) :] = bytes_of(np.array(array.shape, np.int64))
    return descriptor


def _read(port: Tensor, field: Pointer) -> Array:
    if port.is_static:
        return field.memory[: port.byte_size].view(numpy_dtype(port.dtype)).reshape(port.shape)
    shape = field.memory[size_offset(0) :].view(np.int64).tolist()
    elements: Array = field.pointers[0].memory.view(numpy_dtype(port.dtype)).reshape(shape)
    return elements
