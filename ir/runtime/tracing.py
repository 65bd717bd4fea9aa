"""Records every call that a loaded model makes to its devices' hooks and to its regions."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ir.codegen.artifacts import LinkUnit
from ir.core.module import enclosing_module
from ir.dialects import dev
from ir.target.compiled import compiled_of

_HOOK_ARGUMENTS = {"create": 2, "allocate": 3, "free": 2, "copy_in": 5, "copy_out": 5, "copy": 6, "explain": 3}
"""The other hooks take only the handle."""


class Event(NamedTuple):
    name: str
    """A hook's name; or, for a region's functions, "call", "init" or "deinit"."""
    device: str | None
    """The instance whose handle it was given."""
    arguments: tuple[int, ...]
    status: int
    made: int | None = None
    """What `create` or `allocate` gave back."""


_events: ContextVar[list[Event] | None] = ContextVar("events", default=None)


@contextmanager
def tracing() -> Iterator[list[Event]]:
    """Models that are loaded inside the block add to the list, for as long as they live."""
    events: list[Event] = []
    token = _events.set(events)
    try:
        yield events
    finally:
        _events.reset(token)


def word_count(hook: str) -> int:
    return _HOOK_ARGUMENTS.get(hook, 1)


def function_of_words(count: int) -> type:
    """Every argument of the device interface fits a machine word."""
    return ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_size_t] * count)


def interpose(units: Sequence[LinkUnit], addresses: dict[str, int]) -> list[object]:
    """While `tracing`, change `addresses` to recording wrappers, and give what keeps those alive."""
    events = _events.get()
    if events is None:
        return []
    instances: dict[tuple[str, int], str] = {}
    wrappers: list[object] = []

    def wrap(symbol: str, name: str, count: int, device: dev.Device | None) -> None:
        real = function_of_words(count)(addresses[symbol])
        kind = device.instance.partition(":")[0] if device else ""

        def record(*words: int) -> int:
            status: int = real(*words)
            gives = name in ("create", "allocate") and not status
            made = ctypes.c_size_t.from_address(words[1]).value if gives else None
            if name == "create":
                instance = instances[kind, made or 0] = f"{kind}:{words[0] & 0xFFFFFFFF}"
            else:
                instance = instances.get((kind, words[-1]), device.instance) if device else ""
            events.append(Event(name, instance or None, words, status, made))
            return status

        wrappers.append(wrapper := function_of_words(count)(record))
        addresses[symbol] = ctypes.cast(wrapper, ctypes.c_void_p).value or 0

    for unit in units:
        if isinstance(unit.op, dev.Device):
            for symbol in unit.symbols:
                hook = symbol.removeprefix(f"{unit.name}_")
                wrap(symbol, hook, word_count(hook), unit.op)
        elif compiled := compiled_of(unit.op):
            device, type = dev.declared_devices(enclosing_module(unit.op)).get(compiled.device), unit.op.function_type
            width = 2 if device and device.own_memory and not device.pointer_arithmetic else 1
            last = compiled.keeps_state + (device is not None)
            buffers = len(type.inputs) + len(type.results) + len(compiled.constants) + len(compiled.scratch_sizes)
            words = buffers * width + len(compiled.sizes)
            counts = {"call": words + last, "init": len(compiled.constants) * width + last, "deinit": last}
            for symbol, (name, count) in zip(unit.symbols, counts.items(), strict=False):
                wrap(symbol, name, count, device)
    return wrappers
