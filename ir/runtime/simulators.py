"""Gives C entry points to regions and devices that are written in Python."""

from __future__ import annotations

import ctypes
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ir.codegen.artifacts import LinkUnit
from ir.core.dtypes import to_dtype
from ir.core.module import ModuleOp
from ir.core.sizes import certainly, substitute
from ir.core.types import TensorType
from ir.dialects import dev, func
from ir.passes.compile_regions import generate
from ir.runtime.tracing import function_of_words, word_count
from ir.support.errors import Error
from ir.support.lazy import Array
from ir.target.artifacts import PythonFunction
from ir.target.blame import blaming
from ir.target.compiled import FIRST_STATUS, Compiled, backend_of, compiled_of
from ir.target.device import Device, DeviceBuffer, DeviceError
from ir.target.instances import Engine, engine_for, engines_of
from ir.target.region import Buffer, Region
from ir.target.target import target_of

_RAISED = FIRST_STATUS - 1
"""The status of a call whose Python code raised an exception."""
_FIRST_TOKEN, _TOKEN_SPAN = 1 << 62, 1 << 40
"""Tokens stand for objects. No process can map such an address, and each has room for offsets."""


def _host_bytes(address: int, size: int) -> Array:
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address)) if size else np.empty(0, np.uint8)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _is_among(array: Array, buffers: Sequence[Any]) -> bool:
    return any(np.may_share_memory(array, buffer) for buffer in buffers)


def _has_room(compiled: Compiled, region: Region) -> bool:
    """Whether the region can run with the buffers on record. An earlier release may have packed it less tightly."""
    sizes = [buffer.type.byte_size for buffer in region.parameters if buffer.role == "scratch"]
    if tuple(region.constants) != compiled.constants or len(sizes) != len(compiled.scratch_sizes):
        return False
    return all(certainly(size <= room) for size, room in zip(sizes, compiled.scratch_sizes, strict=True))


class _Objects:
    """The Python objects that C code holds as pointers."""

    def __init__(self) -> None:
        self._held: dict[int, Any] = {}
        self._tokens = itertools.count(_FIRST_TOKEN, _TOKEN_SPAN)

    def store(self, slot: int, held: Any) -> None:
        token = ctypes.c_size_t.from_address(slot).value = next(self._tokens)
        self._held[token] = held

    def find(self, pointer: int, offset: int = 0) -> tuple[Any, int]:
        """The object that `pointer` lies in, and how far in. What C code made stands for itself."""
        token = pointer - pointer % _TOKEN_SPAN
        return (self._held[token], pointer - token + offset) if token in self._held else (pointer, offset)

    def release(self, pointer: int) -> Any:
        return self._held.pop(pointer)


class Simulators:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._objects = _Objects()
        self._callbacks: list[object] = []
        self._raised: dict[int, BaseException] = {}
        """The first exception of each thread's call."""

    def raise_pending(self) -> None:
        if failure := self._raised.pop(threading.get_ident(), None):
            raise failure

    def addresses(self, unit: LinkUnit) -> dict[str, int]:
        if isinstance(unit.op, func.Func):
            return {unit.name: self._region(unit.op)}
        engines = engines_of(target_of(self._module))
        kind = unit.op.instance.partition(":")[0]
        peers = {each.device.index: each for each in engines if each.device and each.device.name == kind}
        if not peers:
            raise Error(f"{unit.owner} is Python, and no back end of the module's target has that device")
        hooks = self._hooks(peers)
        owner = next(iter(peers.values())).entry.kind
        names = {symbol: symbol.removeprefix(f"{unit.name}_") for symbol in unit.symbols}
        return {
            symbol: self._export(owner, f"running {hook}", word_count(hook), hooks[hook])
            for symbol, hook in names.items()
        }

    def _export(self, owner: str, doing: str, count: int, function: Callable[..., object]) -> int:
        """The address of a C function that takes `count` words, and returns a status."""
        raised = self._raised

        def guarded(*words: int) -> int:
            try:
                with blaming(owner, doing):
                    function(*words)
            except DeviceError as failure:
                return failure.status
            except BaseException as failure:
                raised.setdefault(threading.get_ident(), failure)
                return _RAISED
            return 0

        self._callbacks.append(callback := function_of_words(count)(guarded))
        return ctypes.cast(callback, ctypes.c_void_p).value or 0

    def _hooks(self, peers: dict[int, Engine]) -> dict[str, Callable[..., object]]:
        objects = self._objects

        def device(handle: int) -> Device:
            found: Device = objects.find(handle)[0]
            return found

        def create(index: int, slot: int) -> None:
            index &= 0xFFFFFFFF  # It is passed as an int32_t.
            made = peers[index].backend.instance(index)
            assert made is not None
            made.create()
            objects.store(slot, made)

        def copy_in(to: int, offset: int, source: int, size: int, handle: int) -> None:
            device(handle).copy_in(*objects.find(to, offset), _read_only(_host_bytes(source, size)))

        def copy_out(to: int, source: int, offset: int, size: int, handle: int) -> None:
            device(handle).copy_out(_host_bytes(to, size), *objects.find(source, offset))

        def copy(to: int, offset: int, source: int, source_offset: int, size: int, handle: int) -> None:
            device(handle).copy(*objects.find(to, offset), *objects.find(source, source_offset), size)

        def plain(name: str) -> Callable[[int], object]:
            return lambda handle: getattr(device(handle), name)()

        return {
            "create": create,
            "destroy": lambda handle: objects.release(handle).destroy(),
            "allocate": lambda size, slot, handle: objects.store(slot, device(handle).allocate(size)),
            "free": lambda memory, handle: device(handle).free(objects.release(memory)),
            "copy_in": copy_in,
            "copy_out": copy_out,
            "copy": copy,
            **{name: plain(name) for name in ("wait", "activate", "deactivate", "open", "close")},
        }

    def _region(self, function: func.Func) -> int:
        compiled, kind, target = compiled_of(function), backend_of(function), target_of(self._module)
        assert compiled is not None and kind is not None
        engine = engine_for(target, kind, compiled.device)
        first_status = compiled.failures[0].status if compiled.failures else FIRST_STATUS
        machine, are_separate = target.host.machine, bool(compiled.temporaries)
        region, artifact = generate(function, engine, machine, compiled.symbol, first_status, None, are_separate)
        body = artifact.function if isinstance(artifact, PythonFunction) else None
        if body is None or not _has_room(compiled, region):
            raise Error(f"back end '{kind}' has changed since it compiled @{function.sym_name}; compile it again")
        objects, parameters = self._objects, region.parameters
        declaration = dev.declared_devices(self._module).get(compiled.device)
        is_on_host = declaration is None or not declaration.own_memory

        buffer_words = sum(1 if buffer.is_pointer else 2 for buffer in parameters)

        def argument(buffer: Buffer, words: Iterator[int], sizes: dict[str, int]) -> Array | DeviceBuffer:
            type = TensorType(tuple(substitute(size, sizes) for size in buffer.type.shape), buffer.type.element)
            if not is_on_host:
                return DeviceBuffer(*objects.find(next(words), 0 if buffer.is_pointer else next(words)), type)
            array = _host_bytes(next(words), type.byte_size).view(to_dtype(type.element)).reshape(type.shape)
            return _read_only(array) if buffer.role in ("input", "constant") else array

        def call(*given: int) -> None:
            words, sizes = iter(given), dict(zip(region.sizes, given[buffer_words:], strict=False))
            buffers = [argument(buffer, words, sizes) for buffer in parameters]
            returned = body(*buffers, *(objects.find(word)[0] for word in given[buffer_words + len(sizes) :]))
            if is_on_host and isinstance(returned, np.ndarray) and not _is_among(returned, buffers):
                raise Error(f"the function of back end '{kind}' must write into its outputs, not return a new array")

        count = buffer_words + len(region.sizes) + (declaration is not None)
        return self._export(kind, f"running @{function.sym_name}", count, call)
