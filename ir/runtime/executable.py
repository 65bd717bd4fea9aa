"""A loaded model. A run is one native call, made without the GIL."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ir.runtime.devices import Devices, Drivers, check_process, lost_by_fork
from ir.runtime.dlpack import numpy_dtype
from ir.runtime.inputs import check_count, host_array
from ir.runtime.state import Carrier, State, holding
from ir.support.errors import Error
from ir.support.forking import postponing_forks, process_lock
from ir.support.interface import HOST, Interface, Tensor
from ir.support.lazy import Array
from ir.support.pages import ARRAY_DATA, CACHE_LINE, address_of, aligned, lasting, pointer_at

SMALL_BYTES = 2**15
"""An output below this size gains less from starting on a cache line than it costs to put it there."""
NUMPY_ALIGNMENT = 16

_Entry = ctypes.CFUNCTYPE(ctypes.c_int32)


class Context:
    """What one run at a time needs: the pools, and the structs that the entry points take."""

    def __init__(self, interface: Interface, handles: Any) -> None:
        self.pool_bytes = [0 if isinstance(pool.bytes, str) else pool.bytes for pool in interface.pools]
        try:
            self.memory: list[Any] = [
                lasting(size, pool.alignment) if pool.device == HOST and not pool.is_carried else None
                for pool, size in zip(interface.pools, self.pool_bytes, strict=True)
            ]
        except Error as failure:
            bounds = " and ".join(f"'{each.name}' is {each.high}" for each in interface.dims if each.high is not None)
            reason = f", which is planned for the bounds, where {bounds}" if bounds else ""
            raise Error(f"{failure} for the model's workspace{reason}") from None
        addresses = [0 if memory is None else address_of(memory) for memory in self.memory]
        self.state = ((ctypes.c_void_p * len(addresses))(*addresses), handles)
        self.fields = (ctypes.c_void_p * (len(interface.inputs) + len(interface.outputs)))()
        outputs = ctypes.byref(self.fields, len(interface.inputs) * ctypes.sizeof(ctypes.c_void_p))
        self.dims = (ctypes.c_int64 * len(interface.dims))()
        self.arguments = (*[self.dims] * bool(interface.dims), self.fields, outputs, *self.state)


def _release(idle: list[Context], deinit: Any, devices: Devices) -> None:
    while idle and not lost_by_fork(devices.declared):
        # Named, so that its pools are not freed before the call.
        context = idle.pop()
        deinit(*context.state)


class Executable:
    """Runs from several threads each get pools of their own, or take turns if the model may not be reentrant."""

    def __init__(
        self,
        interface: Interface,
        addresses: Mapping[str, int],
        owner: object,
        drivers: Drivers | None = None,
    ) -> None:
        """`owner` keeps the code at `addresses` loaded."""
        self.interface = interface
        self.built_from: Mapping[str, object] = {}
        """The state of each header and library that went into its back ends' code, by path."""
        self.input_names = tuple(port.name for port in interface.inputs)
        self.output_names = tuple(port.name for port in interface.outputs)
        self._init, self._run = _Entry(addresses[interface.init]), _Entry(addresses[interface.run])
        self._devices = Devices(interface, addresses, owner, drivers or Drivers(interface.devices))
        self._expected = [_quick_check(port) for port in interface.inputs]
        self._fresh = [(port, port.shape, numpy_dtype(port.dtype), _is_small(port)) for port in interface.outputs]
        self._idle: list[Context] = []
        finalizer = weakref.finalize(self, _release, self._idle, _Entry(addresses[interface.deinit]), self._devices)
        # A daemon thread may still be running the model at exit, and only devices need to be told.
        finalizer.atexit = bool(interface.devices)
        self._lock = None if interface.reentrant else process_lock()
        self._idle.append(self._new_context())
        self.carried_names = tuple(each.name for each in interface.carried)
        self._carrier = Carrier(interface, self._devices, self._lock) if interface.carried else None

    @postponing_forks()
    def _new_context(self) -> Context:
        context = Context(self.interface, self._devices.handles)
        if status := self._init(*context.state):
            raise self._devices.failure(status, " to load the model")
        return context

    def run(self, values: Sequence[Any], state: State | None = None) -> list[Any]:
        """The outputs for `values`, both in declared order. Without `state`, carried values start afresh."""
        if state is None and not self._carrier:
            return self._run_on(values, None)
        state = State(self.carried_names) if state is None else state
        with holding(state, self.carried_names):
            return self._run_on(values, state if self._carrier else None)

    def _run_on(self, values: Sequence[Any], state: State | None) -> list[Any]:
        """Written for speed: a tiny model takes microseconds."""
        if len(values) != len(self._expected):
            check_count(self.input_names, values)
        lock, idle = self._lock and self._lock(), self._idle
        if lock:
            check_process(self.interface.devices)
            lock.acquire()
        context = None
        try:
            try:
                context = idle.pop()
            except IndexError:
                context = self._new_context()
            fields, at = context.fields, 0
            outputs: list[Any] = []
            later: list[Any] = []
            for shape, dtype, mask in self._expected:
                value = values[at]
                if not (
                    type(value) is np.ndarray
                    and value.dtype is dtype
                    and value.shape == shape
                    and value.flags.c_contiguous
                    and not (address := pointer_at(id(value) + ARRAY_DATA).value) & mask
                ):
                    address = self._adapt(self.interface.inputs[at], value, later)
                fields[at] = address
                at += 1
            for port, shape, dtype, is_small in self._fresh:
                if is_small:
                    output = np.empty(shape, dtype)
                    fields[at] = pointer_at(id(output) + ARRAY_DATA).value
                else:
                    fields[at], output = self._allocate(port, dtype, outputs, later)
                outputs.append(output)
                at += 1
            if state and self._carrier:
                self._carrier.lend(state, [], context.state[0])
            if status := self._run(*context.arguments):
                raise self._devices.failure(status)
            for step in later:
                if callable(step):
                    step()
            return outputs
        finally:
            if context:
                idle.append(context)
            if lock:
                lock.release()

    def latest_dims(self) -> dict[str, int]:
        """Those of the run that ended last, while no other is under way."""
        return dict(zip((each.name for each in self.interface.dims), self._idle[-1].dims, strict=True))

    def _adapt(self, port: Tensor, value: Any, later: list[Any]) -> int:
        """The field for an input. `later` gains what must outlive the run, and any function to call after it."""
        if port.device != HOST:
            address, tensor = self._devices.take(port, value)
            later.append(tensor)
            return address
        given = array = host_array(port, value)
        usable = given.flags.c_contiguous and given.dtype.isnative and (given.flags.writeable or not port.written)
        if not usable or address_of(given) % port.alignment:
            array = _empty(given.shape, numpy_dtype(port.dtype), port.alignment)
            array[...] = given
            if port.written and given.flags.writeable:
                later.append(lambda: np.copyto(given, array))
        field = np.array([address_of(array), *array.shape], np.int64) if port.has_descriptor else array
        later += (array, field)
        return address_of(field)

    def _allocate(self, port: Tensor, dtype: np.dtype[Any], outputs: list[Any], later: list[Any]) -> tuple[int, Any]:
        if port.device != HOST:
            return self._devices.allocate(port)
        if port.is_static:
            output = _empty(port.shape, dtype, port.alignment)
            return address_of(output), output
        descriptor = np.zeros(1 + len(port.shape), np.int64)
        later.append(_collector(port, descriptor, outputs, len(outputs)))
        return address_of(descriptor), None


def _quick_check(port: Tensor) -> tuple[tuple[int, ...] | None, np.dtype[Any], int]:
    """The shape, the dtype and the clear address bits of an array that needs no further look."""
    is_plain = port.device == HOST and port.is_static and not port.written
    return port.shape if is_plain else None, numpy_dtype(port.dtype), port.alignment - 1


def _is_small(port: Tensor) -> bool:
    is_plain = port.device == HOST and port.is_static
    return is_plain and port.byte_size < SMALL_BYTES and port.alignment <= NUMPY_ALIGNMENT


def _empty(shape: tuple[int, ...], dtype: np.dtype[Any], alignment: int) -> Array:
    return aligned(math.prod(shape) * dtype.itemsize, max(alignment, CACHE_LINE)).view(dtype).reshape(shape)


def _collector(port: Tensor, descriptor: Array, outputs: list[Any], position: int) -> Callable[[], None]:
    """Takes over an output that the model has allocated."""

    def collect() -> None:
        address, *shape = descriptor.tolist()
        if not address:
            raise Error(f"cannot allocate the output '{port.name}', of shape {tuple(shape)}")
        outputs[position] = array = np.empty(shape, numpy_dtype(port.dtype))
        ctypes.memmove(address_of(array), address, array.nbytes)
        ctypes.CDLL(None).free(ctypes.c_void_p(address))

    return collect
