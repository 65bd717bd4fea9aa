"""The handles of a loaded model's devices, and the tensors that callers keep on them."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ir.runtime.dlpack import DeviceArray
from ir.runtime.inputs import device_tensor
from ir.support.errors import Error, RunError
from ir.support.forking import is_inherited
from ir.support.interface import DeviceInstance, Interface, Tensor
from ir.support.lazy import Array
from ir.support.pages import address_of, aligned

if TYPE_CHECKING:
    from ir.target.device import Device

_EXPLANATION_BYTES = 4096


class Drivers:
    """What only the back ends know about their devices. A model runs without them too."""

    def __init__(self, declared: Iterable[DeviceInstance] = ()) -> None:
        self._declared = declared

    @cached_property
    def devices(self) -> dict[str, Device]:
        """By instance."""
        from ir.target.backend import device_kinds  # Most loads never need the compiler.

        made = ((each, kind(each.index)) for each in self._declared for kind in device_kinds(each.kind))
        return {each.instance: device for each, device in made if device.prefix == each.prefix}

    def raise_pending(self) -> None:
        """Raise the exception, if any, that made a simulator in Python fail."""

    def meanings(self, status: int) -> Iterable[str | None]:
        return (device.statuses.get(status) or device.describe(status) for device in self.devices.values())

    def describe(self, status: int) -> str:
        """What a region or a device means by `status`, if it says."""
        return " or ".join(dict.fromkeys(filter(None, self.meanings(status))))


def lost_by_fork(devices: Iterable[DeviceInstance]) -> DeviceInstance | None:
    """One whose driver was started before this process was forked, and would hang or fail if it were called."""
    for device in devices:
        if is_inherited(device.kind):
            from ir.target.backend import device_kinds

            if not all(kind.survives_fork for kind in device_kinds(device.kind)):
                return device
    return None


def check_process(devices: Iterable[DeviceInstance]) -> None:
    """Call this before their drivers."""
    if lost := lost_by_fork(devices):
        raise RunError(
            f"device {lost.instance} cannot be used in a process that was forked after its driver had started; "
            "start the process with multiprocessing's 'spawn' method"
        )


class Devices:
    """The handles last as long as this object, which every output on a device refers to."""

    def __init__(self, interface: Interface, addresses: Mapping[str, int], owner: object, drivers: Drivers) -> None:
        """`owner` keeps the code at `addresses` loaded."""
        check_process(interface.devices)
        self.declared = interface.devices
        self._interface, self._addresses, self._drivers = interface, addresses, drivers
        self._by_name = {device.instance: (at, device) for at, device in enumerate(interface.devices)}
        self.handles = (ctypes.c_void_p * len(interface.devices))()
        created: list[tuple[Any, ctypes.c_void_p]] = []
        self._finalizer = weakref.finalize(self, _destroy, interface.devices, created, (owner, drivers))
        self._finalizer.atexit = bool(interface.devices)
        for position, device in enumerate(interface.devices):
            if "create" in device.hooks:
                handle = ctypes.c_void_p()
                self._call(device, "create", ctypes.c_int32(device.index), ctypes.byref(handle))
                self.handles[position] = handle
                created += [(self._hook(device, "destroy"), handle)] if "destroy" in device.hooks else []

    def failure(self, status: int, doing: str = "", device: DeviceInstance | None = None) -> RunError:
        """The error for a status that is not 0."""
        self._drivers.raise_pending()
        if site := self._interface.site_of(status):
            return RunError(str(site), status=status)
        names = [device.instance] if device else list(self._by_name)
        subject = f"device {' or '.join(names)}" if names else "an offloaded region"
        meaning = self._drivers.describe(status)
        parts = [f"{subject} failed{doing} with status {status}", meaning, *map(self._explanation, names)]
        return RunError(": ".join(filter(None, parts)), status=status)

    def _explanation(self, instance: str) -> str:
        position, device = self._by_name[instance]
        text = ctypes.create_string_buffer(_EXPLANATION_BYTES)
        if "explain" in device.hooks and (handle := self.handles[position]):
            self._hook(device, "explain")(text, ctypes.c_size_t(len(text) - 1), ctypes.c_void_p(handle))
        return text.value.decode(errors="replace").strip()

    def _hook(self, device: DeviceInstance, hook: str) -> Any:
        name = f"{device.prefix}_{hook}"
        if name not in self._addresses:
            raise Error(f"device {device.instance} needs the function '{name}', which is not available")
        return ctypes.CFUNCTYPE(ctypes.c_int32)(self._addresses[name])

    def _call(self, device: DeviceInstance, hook: str, *arguments: Any) -> None:
        if status := self._hook(device, hook)(*arguments):
            raise self.failure(status, f" in '{hook}'", device)

    def take(self, port: Tensor, value: Any) -> tuple[int, object]:
        """The address of an input on a device, and what keeps it valid."""
        position, device = self._by_name[port.device]
        known = self._drivers.devices.get(port.device)
        stream = known.stream(self.handles[position] or 0) if known else None
        tensor = device_tensor(port, value, self._interface.dlpack_device(port), stream)
        address = tensor.data + tensor.byte_offset
        if not (address % port.alignment if device.pointer_arithmetic else tensor.byte_offset):
            return address, tensor
        # The device copies it to where the model can take it.
        start, array = self.allocate(port)
        ends = ctypes.c_void_p(start), ctypes.c_size_t(0), ctypes.c_void_p(tensor.data)
        sizes = ctypes.c_size_t(tensor.byte_offset), ctypes.c_size_t(port.byte_size)
        self._call(device, "copy", *ends, *sizes, ctypes.c_void_p(self.handles[position]))
        return start, (tensor, array)

    def allocate(self, port: Tensor) -> tuple[int, DeviceArray]:
        position, device = self._by_name[port.device]
        buffer, handle = ctypes.c_void_p(), ctypes.c_void_p(self.handles[position])
        self._call(device, "allocate", ctypes.c_size_t(max(port.byte_size, 1)), ctypes.byref(buffer), handle)
        array = DeviceArray(buffer.value or 0, port, self._interface.dlpack_device(port))
        weakref.finalize(array, self._free, device, buffer, handle)
        return buffer.value or 0, array

    def upload(self, port: Tensor, address: int, source: Array) -> None:
        ends = ctypes.c_void_p(address), ctypes.c_size_t(0), ctypes.c_void_p(address_of(source))
        self._transfer(port, "copy_in", *ends)

    def download(self, port: Tensor, address: int) -> Array:
        """As bytes."""
        copy = aligned(port.byte_size)
        self._transfer(
            port, "copy_out", ctypes.c_void_p(address_of(copy)), ctypes.c_void_p(address), ctypes.c_size_t(0)
        )
        return copy

    def _transfer(self, port: Tensor, hook: str, *ends: Any) -> None:
        """Copy as many bytes as `port` has, and wait for them."""
        position, device = self._by_name[port.device]
        handle = ctypes.c_void_p(self.handles[position])
        if port.byte_size:
            self._call(device, hook, *ends, ctypes.c_size_t(port.byte_size), handle)
        if "wait" in device.hooks:
            self._call(device, "wait", handle)

    def start_of(self, room: DeviceArray, port: Tensor) -> DeviceArray:
        """The first elements of `room`, in memory of their own if the device can copy them there."""
        if "copy" not in self._by_name[port.device][1].hooks:
            view = DeviceArray(room.data, port, self._interface.dlpack_device(port))
            view.base = room
            return view
        address, array = self.allocate(port)
        ends = ctypes.c_void_p(address), ctypes.c_size_t(0), ctypes.c_void_p(room.data), ctypes.c_size_t(0)
        self._transfer(port, "copy", *ends)
        return array

    def _free(self, device: DeviceInstance, buffer: ctypes.c_void_p, handle: ctypes.c_void_p) -> None:
        if not lost_by_fork([device]):
            self._hook(device, "free")(buffer, handle)


def _destroy(
    devices: Iterable[DeviceInstance], created: list[tuple[Any, ctypes.c_void_p]], keep_loaded: object
) -> None:
    for destroy, handle in () if lost_by_fork(devices) else reversed(created):
        destroy(handle)
