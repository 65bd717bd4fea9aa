"""Tries a device's memory hooks by themselves, since a graph may never need one of them, or only at offset 0."""

from __future__ import annotations

import ctypes
from contextlib import ExitStack

import numpy as np

from ir.core.module import ModuleOp
from ir.dialects import dev
from ir.passes.partition.outlining import declare_devices
from ir.runtime.artifacts import Artifacts
from ir.runtime.regions import DeviceSession
from ir.support.lazy import Array
from ir.support.pages import address_of
from ir.target.instances import engines_of
from ir.target.parsing import parse_target
from ir.target.target import set_target

_SIZE = 1031
_SPANS = ((0, 0, 64), (256, 512, 256), (3, 701, 129))
"""Each copy's offset in its destination, its offset in its source, and its bytes."""


def memory_fault(target: str) -> str | None:
    """The first hook that misplaces bytes, on the device of a target with one back end."""
    module, parsed = ModuleOp.empty(), parse_target(target)
    set_target(module, parsed)
    (engine,) = engines_of(parsed)
    declare_devices(module, [engine], [engine.instance])
    with ExitStack() as cleanups:
        session = DeviceSession(Artifacts(module), dev.declared_devices(module)[engine.instance], cleanups)
        first, second = (_Mirrored(session, cleanups, seed) for seed in range(2))
        session.hook("activate")
        cleanups.callback(session.hook, "deactivate")
        if not second.is_intact():
            return "'copy_out' did not give back the bytes that 'copy_in' was given"
        if not first.is_intact():
            return "'allocate' gave memory that is still in use"
        for to, source, size in _SPANS:
            if not np.array_equal(first.read(source, size), first.mirror[source:][:size]):
                return f"'copy_out' of {size} bytes from offset {source} gave other bytes"
            first.write(to, ~first.mirror[to:][:size])
            if not first.is_intact():
                return f"'copy_in' of {size} bytes to offset {to} did not write exactly those"
            session.hook("copy", first.base, to, second.base, source, size)
            first.mirror[to:][:size] = second.mirror[source:][:size]
            if not (first.is_intact() and second.is_intact()):
                return f"'copy' of {size} bytes from offset {source} to offset {to} did not write exactly those"
    return None


class _Mirrored:
    """An allocation on the device, with what it should hold."""

    def __init__(self, session: DeviceSession, cleanups: ExitStack, seed: int) -> None:
        self._session = session
        slot = ctypes.c_size_t()
        session.hook("allocate", _SIZE, ctypes.addressof(slot))
        self.base = slot.value
        cleanups.callback(session.hook, "free", self.base)
        self.mirror: Array = np.empty(_SIZE, np.uint8)
        self.write(0, np.random.default_rng(seed).integers(0, 256, _SIZE, np.uint8))

    def write(self, offset: int, content: Array) -> None:
        self._session.hook("copy_in", self.base, offset, address_of(content), content.size)
        self._session.hook("wait")
        self.mirror[offset:][: content.size] = content

    def read(self, offset: int, size: int) -> Array:
        content = np.zeros(size, np.uint8)
        self._session.hook("copy_out", address_of(content), self.base, offset, size)
        self._session.hook("wait")
        return content

    def is_intact(self) -> bool:
        return np.array_equal(self.read(0, _SIZE), self.mirror)
