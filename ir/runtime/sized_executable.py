"""A loaded model with named sizes. Its pools grow when a call needs more, and so do its capacities."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ir.runtime.devices import Drivers, check_process
from ir.runtime.executable import NUMPY_ALIGNMENT, SMALL_BYTES, Context, Executable
from ir.runtime.inputs import check_count, shape_of
from ir.runtime.sizing import Demand, Shape, Sizing, site_failure
from ir.runtime.state import State
from ir.support.errors import Error, RunError
from ir.support.interface import CAPACITY, HOST, Interface, Tensor
from ir.support.pages import ARRAY_DATA, address_of, lasting, pointer_at

_REMEMBERED_SHAPES = 256
_LARGEST = 2**63 - 1


class SizedExecutable(Executable):
    def __init__(
        self, interface: Interface, addresses: Mapping[str, int], owner: object, drivers: Drivers | None = None
    ) -> None:
        super().__init__(interface, addresses, owner, drivers)
        self._sizing = Sizing(interface)
        self._capacity_dims = [each for each in interface.dims if each.role == CAPACITY]
        self._capacities: Shape = tuple(each.formula for each in self._capacity_dims)
        self._demands: dict[tuple[tuple[Shape, ...], Shape], Demand] = {}
        self._growing = [
            at for at, pool in enumerate(interface.pools) if isinstance(pool.bytes, str) and not pool.is_carried
        ]
        self._is_plain = [
            port.device == HOST and not (port.has_descriptor or port.written) for port in interface.inputs
        ]

    def _run_on(self, values: Sequence[Any], state: State | None) -> list[Any]:
        if len(values) != len(self._expected):
            check_count(self.input_names, values)
        try:
            shapes = tuple([tuple(value.shape) for value in values])
        except (AttributeError, TypeError):
            shapes = tuple(map(shape_of, self.input_names, values))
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
            try:
                return self._run_with_room(context, values, shapes, self._capacities, state)
            except _TooLarge as failure:
                # Capacities that earlier calls raised, one each, may be too much together.
                least = tuple(max(each.low, 1) for each in self._capacity_dims)
                if self._capacities == least:
                    raise failure.error from None
            try:
                return self._run_with_room(context, values, shapes, least, state)
            except _TooLarge as failure:
                raise failure.error from None
        finally:
            if context:
                idle.append(context)
            if lock:
                lock.release()

    def _run_with_room(
        self, context: Context, values: Sequence[Any], shapes: tuple[Shape, ...], capacities: Shape, state: State | None
    ) -> list[Any]:
        while True:
            demand = self._demands.get((shapes, capacities)) or self._demand(shapes, capacities, state)
            later: list[Any] = []
            self._pass_inputs(context, values, shapes, later)
            outputs = self._make_room(context, demand, later)
            if state and self._carrier:
                self._carrier.lend(state, demand.dims, context.state[0])
            context.dims[:] = demand.dims
            if not (status := self._run(*context.arguments)):
                break
            capacities = self._raised(status, context.dims[:], capacities)
        self._capacities = capacities
        for step in later:
            if callable(step):
                step()
        for at, shape in self._sizing.found_shapes:
            outputs[at] = self._trimmed(self.interface.outputs[at], outputs[at], shape(*context.dims[:]))
        return outputs

    def _demand(self, shapes: tuple[Shape, ...], capacities: Shape, state: State | None) -> Demand:
        complete = partial(self._carrier.complete, state) if state and self._carrier else None
        try:
            demand = self._sizing.demand(shapes, capacities, complete)
        except RunError as failure:
            site = self.interface.site_of(failure.status or 0)
            if site and any(each.name in site.names for each in self._capacity_dims):
                raise _TooLarge(failure) from None
            raise
        if len(self._demands) >= _REMEMBERED_SHAPES:
            self._demands.clear()
        if state is None:
            self._demands[shapes, capacities] = demand
        return demand

    def _pass_inputs(self, context: Context, values: Sequence[Any], shapes: Sequence[Shape], later: list[Any]) -> None:
        for at, (_, dtype, mask) in enumerate(self._expected):
            value = values[at]
            if not (
                self._is_plain[at]
                and type(value) is np.ndarray
                and value.dtype is dtype
                and value.flags.c_contiguous
                and not (address := pointer_at(id(value) + ARRAY_DATA).value) & mask
            ):
                port = self.interface.inputs[at]
                address = self._adapt(port if port.has_descriptor else replace(port, shape=shapes[at]), value, later)
            context.fields[at] = address

    def _make_room(self, context: Context, demand: Demand, later: list[Any]) -> list[Any]:
        """Grows the pools, and gives the outputs."""
        for at in self._growing:
            if demand.pools[at] > context.pool_bytes[at]:
                self._grow(context, at, demand)
        outputs: list[Any] = []
        at = len(self._expected)
        for (port, _, dtype, _), shape in zip(self._fresh, demand.outputs):  # noqa: B905  # the keyword is slow
            is_plain = port.device == HOST and port.alignment <= NUMPY_ALIGNMENT and -1 not in shape
            if is_plain and 0 < math.prod(shape) * dtype.itemsize < SMALL_BYTES:
                output = np.empty(shape, dtype)
                context.fields[at] = pointer_at(id(output) + ARRAY_DATA).value
            else:
                try:
                    sized = Tensor(port.name, shape, port.dtype, port.alignment, port.device)
                    context.fields[at], output = self._allocate(sized, dtype, outputs, later)
                except (Error, ValueError):
                    raise self._too_large(f"cannot allocate output '{port.name}', of shape {shape}", demand) from None
            outputs.append(output)
            at += 1
        return outputs

    def _grow(self, context: Context, at: int, demand: Demand) -> None:
        """By half at least, or a sequence that gains a token at each call would move at each."""
        pool, needed, addresses = self.interface.pools[at], demand.pools[at], context.state[0]
        wishes = dict.fromkeys([max(needed, context.pool_bytes[at] * 3 // 2), needed])
        context.memory[at], context.pool_bytes[at], addresses[at] = None, 0, 0
        for size in wishes:
            try:
                if pool.device == HOST:
                    memory: Any = lasting(size, pool.alignment)
                    addresses[at] = address_of(memory)
                else:
                    addresses[at], memory = self._devices.allocate(Tensor(pool.name, (size,), "uint8", 1, pool.device))
            except Error:
                continue
            context.memory[at], context.pool_bytes[at] = memory, size
            return
        place = f"{pool.largest}: " * bool(pool.largest)
        raise self._too_large(f"{place}cannot allocate {needed:,} bytes for the pool '{pool.name}'", demand)

    def _too_large(self, message: str, demand: Demand) -> _TooLarge:
        return _TooLarge(RunError(f"{message}, where {self._sizing.describe(demand.dims)}"))

    def _raised(self, status: int, dims: list[int], capacities: Shape) -> Shape:
        """The capacities with which to run again, if that is what `status` calls for."""
        site, values = self.interface.site_of(status), dict(zip(self._sizing.names, dims, strict=True))
        if site is None:
            raise self._devices.failure(status)
        if site.capacity is None or (count := values[site.names[0]]) <= values[site.capacity]:
            # A kernel's own check has the names only in its message.
            words = re.findall(r"[\w.]+", site.message.partition("of size ")[2])
            raise site_failure(replace(site, names=site.names or tuple(dict.fromkeys(words))), values)
        return tuple(
            max(count, min(2 * old, each.high or _LARGEST)) if each.name == site.capacity else old
            for each, old in zip(self._capacity_dims, capacities, strict=True)
        )

    def _trimmed(self, port: Tensor, room: Any, shape: Shape) -> Any:
        """A view would keep all the room alive."""
        if port.device != HOST:
            return self._devices.start_of(room, replace(port, shape=shape))
        output = room[: math.prod(shape)].reshape(shape)
        return output if 2 * output.size > room.size else output.copy()


class _TooLarge(Exception):
    def __init__(self, error: RunError) -> None:
        self.error = error
