"""Runs one region's compiled code by itself, between guard bytes, to see whether it does what its ops say."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.sizes import substitute
from ir.core.sizing import substituted_type
from ir.core.types import ShapedType
from ir.dialects import dev, func
from ir.interp import Interpreter
from ir.runtime.artifacts import Artifacts
from ir.runtime.tracing import function_of_words
from ir.support.errors import RunError
from ir.support.lazy import Array
from ir.support.location import short_name
from ir.support.pages import address_of, aligned
from ir.target.compiled import backend_of, compiled_of
from ir.target.host import host_of

_GUARD_BYTES = 4096
_POISON = 0xFF
"""As a float, NaN."""


class RegionFault(RunError):
    """A region's code failed, or touched memory that it must leave alone."""


class _Guarded(NamedTuple):
    name: str
    image: Array
    """The bytes as they were handed over: guard, content, guard."""
    start: int
    size: int
    base: int
    """Its address, or its device's name for it."""
    current: Array
    """The memory itself on the host; else where it is copied back to."""


class RegionRunner:
    """Each run makes and destroys a device handle of its own."""

    def __init__(self, module: ModuleOp) -> None:
        self._artifacts = Artifacts(module)
        self._devices = dev.declared_devices(module)
        self._host_alignment = host_of(module).machine.alignment

    def run(self, function: func.Func, inputs: Sequence[Array], sizes: Mapping[str, int] | None = None) -> list[Array]:
        """`sizes` has the value of each name that the region mentions."""
        sizes = sizes or {}
        compiled = compiled_of(function)
        assert compiled is not None
        with ExitStack() as cleanups:
            run = DeviceSession(self._artifacts, self._devices.get(compiled.device), cleanups)

            def given(name: str, array: Array) -> _Guarded:
                content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
                return run.place(name, content, max(compiled.alignment, array.itemsize))

            def poisoned(name: str, size: int, alignment: int) -> _Guarded:
                return run.place(name, np.full(size, _POISON, np.uint8), max(compiled.alignment, alignment))

            results = (substituted_type(type, sizes) for type in function.function_type.results)
            types = [type for type in results if isinstance(type, ShapedType)]
            ins = [given(f"input {at}", np.asarray(array)) for at, array in enumerate(inputs)]
            outs = [poisoned(f"output {at}", type.byte_size, type.element.byte_size) for at, type in enumerate(types)]
            constants = [given(f"constant {at}", stored.array) for at, stored in enumerate(compiled.constants)]
            rooms = (substitute(size, sizes) for size in compiled.scratch_sizes)
            scratch = [poisoned("its scratch space", room, self._host_alignment) for room in rooms]
            run.hook("wait")
            state = []
            if compiled.keeps_state:
                slot = ctypes.c_size_t()
                run.call(f"{compiled.symbol}_init", *run.words(constants), ctypes.addressof(slot))
                state = [slot.value]
                cleanups.callback(run.call, f"{compiled.symbol}_deinit", *state)
            run.hook("activate")
            cleanups.callback(run.hook, "deactivate")
            run.hook("open")
            try:
                numbers = [sizes[name] for name in compiled.sizes]
                run.call(compiled.symbol, *run.words([*ins, *outs, *constants, *scratch]), *numbers, *state)
            finally:
                run.hook("close")
            run.fetch([*ins, *outs, *constants, *scratch])
            for buffer in (*outs, *scratch, *ins, *constants):
                _check_bytes(buffer, may_change=not buffer.name.startswith(("input", "constant")))
            return [
                out.current[out.start :][: out.size].copy().view(to_dtype(type.element)).reshape(type.shape)
                for out, type in zip(outs, types, strict=True)
            ]


class DeviceSession:
    """Calls hooks and regions directly, on a handle that lasts until `cleanups` closes."""

    def __init__(self, artifacts: Artifacts, device: dev.Device | None, cleanups: ExitStack) -> None:
        self._artifacts, self._device, self._cleanups = artifacts, device, cleanups
        self._has_memory = device is not None and device.own_memory
        self._random = np.random.default_rng(0)
        self._held: list[Array] = []
        self._handle: list[int] = []
        if device:
            slot = ctypes.c_size_t()
            self.hook("create", int(device.instance.partition(":")[2]), ctypes.addressof(slot))
            self._handle = [slot.value]
            cleanups.callback(self.hook, "destroy")

    def call(self, symbol: str, *words: int) -> None:
        arguments = [*words, *self._handle]
        if status := function_of_words(len(arguments))(self._artifacts.addresses[symbol])(*arguments):
            self._artifacts.raise_pending()
            meaning = self._artifacts.describe(status)
            raise RegionFault(f"'{symbol}' returned status {status}" + (f": {meaning}" if meaning else ""))

    def hook(self, name: str, *words: int) -> None:
        if self._device and name in self._device.hooks:
            self.call(f"{self._device.prefix}_{name}", *words)

    def place(self, name: str, content: Array, alignment: int) -> _Guarded:
        """A buffer that is aligned as promised and no better. Each has other guards, so that copied ones show."""
        unit = max(_GUARD_BYTES, 2 * alignment)
        start = unit + alignment
        current = aligned(start + content.size + unit, unit)
        self._held.append(current)
        current[:] = self._random.integers(0, 256, current.size, np.uint8)
        current[start:][: content.size] = content
        image, base = current.copy(), address_of(current)
        if self._has_memory:
            slot = ctypes.c_size_t()
            self.hook("allocate", current.size, ctypes.addressof(slot))
            base = slot.value
            self._cleanups.callback(self.hook, "free", base)
            self.hook("copy_in", base, 0, address_of(current), current.size)
        return _Guarded(name, image, start, content.size, base, current)

    def words(self, buffers: Sequence[_Guarded]) -> list[int]:
        if self._device and self._has_memory and not self._device.pointer_arithmetic:
            return [word for buffer in buffers for word in (buffer.base, buffer.start)]
        return [buffer.base + buffer.start for buffer in buffers]

    def fetch(self, buffers: Sequence[_Guarded]) -> None:
        for buffer in buffers if self._has_memory else ():
            self.hook("copy_out", address_of(buffer.current), buffer.base, 0, buffer.current.size)
        self.hook("wait")


def _check_bytes(buffer: _Guarded, may_change: bool) -> None:
    changed = np.flatnonzero(buffer.current != buffer.image) - buffer.start
    if (changed >= buffer.size).any():
        raise RegionFault(f"it wrote up to {changed[-1] + 1 - buffer.size} bytes past the end of {buffer.name}")
    if (changed < 0).any():
        raise RegionFault(f"it wrote up to {-changed[0]} bytes before the start of {buffer.name}")
    if changed.size and not may_change:
        raise RegionFault(f"it wrote to {buffer.name}, at byte {changed[0]}")


Comparison = Callable[[Array, Array], str | None]
"""Says how a result, the first argument, departs from the interpreter's; None where it doesn't."""


class ComparingInterpreter(Interpreter):
    """Also gives each region's inputs to its compiled code. `departure` names the first whose results differ.

    Every region starts from the interpreter's values, so an earlier one's rounding is not held against it.
    """

    def __init__(self, module: ModuleOp, compare: Comparison) -> None:
        super().__init__(module)
        self.departure: str | None = None
        self._runner = RegionRunner(module)
        self._compare = compare

    def call(self, function: Op, arguments: Sequence[Any]) -> Sequence[Any]:
        expected = super().call(function, arguments)
        if self.departure is None and isinstance(function, func.Func) and compiled_of(function):
            self.departure = self._departure(function, arguments, expected)
        return expected

    def _departure(self, function: func.Func, arguments: Sequence[Any], expected: Sequence[Any]) -> str | None:
        names = tuple(map(short_name, function.location.names))
        nodes = f" (nodes {', '.join(names[:6])}{', ...' if len(names) > 6 else ''})" if names else ""
        subject = f"region @{function.sym_name} of back end '{backend_of(function)}'{nodes}"
        try:
            results = self._runner.run(function, arguments, self.sizes)
        except RegionFault as fault:
            return f"{subject}: {fault}"
        for at, value in enumerate(function.block.terminator.operands):
            if difference := self._compare(results[at], np.asarray(expected[at])):
                names = value.producer.location.names if value.producer else ()
                result = f"the result of '{short_name(names[0])}'" if names else f"output {at}"
                return f"{subject}: {result} {difference}"
        return None
