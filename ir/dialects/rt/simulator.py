"""The interpreter's pointers and devices.

A simulated device that has a `wait` hook is as late as it may be: it does nothing until it is awaited. So a
plan that reuses a buffer too early gives a wrong value here, whatever the real device's timing.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ir.core.attributes import from_attribute
from ir.core.module import enclosing_module
from ir.core.operation import Executor, Op, Value
from ir.core.sizing import substituted_type
from ir.core.types import HOST, I8, ShapedType
from ir.dialects import memref
from ir.support.lazy import Array, np

SIMULATES = "rt.simulates"
"""On the declaration of a device's hook or of a region's code: what the interpreter does in its place."""


def bytes_of(buffer: Array) -> Array:
    """The memory of a dense buffer."""
    return buffer.reshape(-1).view(np.uint8)


def typed(op: Op, memory: Array, start: int, type: ShapedType) -> Array:
    """Bytes of `memory` as a buffer of `type`."""
    end = start + type.byte_size
    if start < 0 or end > memory.size:
        raise op.error(f"is out of bounds: bytes {start} to {end} of {memory.size}")
    return memref.as_elements(memory[start:end], type.shape, type.element)


def kernel_arguments(op: Op, buffers: Sequence[Array], parameters: Sequence[Value]) -> list[Array]:
    """The bytes of each buffer, as the type of the parameter that takes it."""
    arguments = []
    for buffer, parameter in zip(buffers, parameters, strict=False):
        data, type = bytes_of(np.ascontiguousarray(buffer)), parameter.shaped
        whole = type if type.is_static else type.with_shape([data.size // type.element.byte_size])
        arguments.append(typed(op, data, 0, whole))
    return arguments


def pool_memory(executor: Executor, user: Op, name: str, size: int) -> Array:
    pool = executor.symbol(user, name)
    if pool not in executor.state or executor.state[pool].size != size:
        executor.state[pool] = memref.poisoned((size,), I8)
    memory: Array = executor.state[pool]
    return memory


class Pointer(NamedTuple):
    """The value of an `!rt.ptr` that points into memory; a null pointer is None."""

    memory: Array
    pointers: dict[int, Any]
    """The pointers that are stored in the memory, by offset."""
    offset: int = 0
    device: str = HOST

    @staticmethod
    def to(buffer: Array, device: str = HOST) -> Pointer:
        return Pointer(bytes_of(buffer), {}, 0, device)

    @staticmethod
    def allocate(size: int, device: str = HOST) -> Pointer:
        return Pointer.to(memref.poisoned((size,), I8), device)

    def advanced(self, distance: int) -> Pointer:
        return self._replace(offset=self.offset + distance)


def dereference(op: Op, pointer: Any, type: ShapedType, device: str = HOST, offset: int = 0) -> Array:
    """The buffer at `pointer`, as code that runs on `device` sees it."""
    if not isinstance(pointer, Pointer):
        raise op.error("uses a pointer that points at no memory")
    if pointer.device != device:
        raise op.error(f"uses memory of {pointer.device} as memory of {device}")
    return typed(op, pointer.memory, pointer.offset + offset, type)


class SimulatedDevice:
    """The value of a device's handle."""

    def __init__(self, instance: str, hooks: Sequence[str]) -> None:
        self.instance = instance
        self._is_asynchronous = "wait" in hooks
        self._queue: deque[Callable[[], None]] = deque()

    def issue(self, work: Callable[[], None]) -> None:
        self._queue.append(work)
        if not self._is_asynchronous:
            self.wait()

    def wait(self) -> None:
        while self._queue:
            self._queue.popleft()()


def device_named(executor: Executor, user: Op, instance: str) -> SimulatedDevice:
    """The device that the module declares as `instance`."""
    key = (SimulatedDevice, instance)
    if key not in executor.state:
        declarations = (
            {name: from_attribute(value) for name, value in op.attributes.items()}
            for op in enclosing_module(user).block
            if "instance" in op.attributes
        )
        hooks = next((found.get("hooks", ()) for found in declarations if found["instance"] == instance), ())
        executor.state[key] = SimulatedDevice(instance, hooks)
    device: SimulatedDevice = executor.state[key]
    return device


def issue_copy(device: SimulatedDevice, source: Array, destination: Array) -> None:
    device.issue(lambda: np.copyto(bytes_of(destination), bytes_of(source)))


def issue_region(
    executor: Executor, device: SimulatedDevice, region: Op, inputs: Sequence[Array], outputs: Sequence[Array]
) -> None:
    def work() -> None:
        results = [np.array(result) for result in executor.call(region, inputs)]
        for output, result in zip(outputs, results, strict=True):
            output[...] = result

    device.issue(work)


def _device_of(arguments: Sequence[Any]) -> SimulatedDevice:
    handle = arguments[-1] if arguments else None
    return handle if isinstance(handle, SimulatedDevice) else SimulatedDevice(HOST, ())


def simulate_region(executor: Executor, call: Op, region: Op, form: dict[str, Any], arguments: Sequence[Any]) -> None:
    """Do what the C function of `region` would. `form` is that function's `rt.simulates` attribute."""
    device, pending = _device_of(arguments), iter(arguments)
    memory = device.instance if form.get("own_memory") else HOST
    type: Any = substituted_type(from_attribute(region.attributes["function_type"]), executor.sizes)
    buffers = [
        dereference(call, next(pending, None), buffer, memory, next(pending, 0) if form.get("offsets") else 0)
        for buffer in (*type.inputs, *type.results)
    ]
    issue_region(executor, device, region, buffers[: len(type.inputs)], buffers[len(type.inputs) :])


def simulate_hook(call: Op, hook: str | None, arguments: Sequence[Any]) -> None:
    """Do what a hook of the device interface would."""
    device = _device_of(arguments)

    def span(pointer: Any, offset: int, size: int, where: str = device.instance) -> Array:
        return dereference(call, pointer, ShapedType((size,), I8), where, offset)

    match hook, arguments[:-1]:
        case "allocate", (size, slot):
            slot.pointers[slot.offset] = Pointer.allocate(size, device.instance)
        case "copy_in", (to, to_offset, source, size):
            issue_copy(device, span(source, 0, size, HOST), span(to, to_offset, size))
        case "copy_out", (to, source, source_offset, size):
            issue_copy(device, span(source, source_offset, size), span(to, 0, size, HOST))
        case "copy", (to, to_offset, source, source_offset, size):
            issue_copy(device, span(source, source_offset, size), span(to, to_offset, size))
        case "wait", ():
            device.wait()
