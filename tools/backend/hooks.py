"""Checks a trace of a device's hooks against the order that the device interface promises."""

from __future__ import annotations

from collections.abc import Sequence

from ir.dialects import dev
from ir.runtime.tracing import Event

_CLOSERS = {"create": "destroy", "activate": "deactivate", "open": "close"}
_INSIDE = {"activate": "create", "open": "activate", "call": "open"}
"""The innermost bracket that each must be in, of those that the device has."""


def hook_fault(device: dev.Device, events: Sequence[Event]) -> str | None:
    """`events` cover a model's whole life. The first fault, with the calls that led up to it."""
    own = [event for event in events if event.device == device.instance]
    watcher = _Watcher(device)
    for position, event in enumerate(own):
        if fault := watcher.see(event):
            return f"{fault}; the last calls were {', '.join(each.name for each in own[: position + 1][-8:])}"
    return watcher.finish()


class _Watcher:
    def __init__(self, device: dev.Device) -> None:
        self._device = device
        self._open: list[str] = []
        self._allocations: dict[int, int] = {}
        self._is_busy = False

    def see(self, event: Event) -> str | None:
        name, hooks = event.name, self._device.hooks
        if event.status:
            return f"'{name}' returned status {event.status}"
        bracket = _INSIDE.get(name, "create") if name != "create" else None
        if bracket in hooks and bracket not in self._open:
            return f"'{name}' came outside '{bracket}'"
        if name in _CLOSERS:
            if name in self._open and _CLOSERS[name] in hooks:
                return f"'{name}' came twice, with no '{_CLOSERS[name]}' between"
            self._open.append(name)
        for opener, closer in _CLOSERS.items():
            if name == closer and opener in hooks:
                if opener not in self._open:
                    return f"'{name}' came with no '{opener}'"
                self._open.remove(opener)
        if name in ("deactivate", "free", "deinit", "destroy") and self._is_busy and "wait" in hooks:
            return f"'{name}' came before the device was awaited"
        self._is_busy = name != "wait" and (self._is_busy or name in ("call", "copy_in", "copy_out", "copy"))
        if name == "free" and self._allocations.pop(event.arguments[0], None) is None:
            return "'free' was given what 'allocate' had not made"
        return self._allocated(event.made or 0, event.arguments[0]) if name == "allocate" else None

    def _allocated(self, start: int, size: int) -> str | None:
        is_address = self._device.pointer_arithmetic
        if is_address and start % self._device.alignment:
            return f"'allocate' gave {start:#x}, which is not aligned to {self._device.alignment} bytes"
        end = start + (max(size, 1) if is_address else 1)
        if any(other < end and start < other_end for other, other_end in self._allocations.items()):
            return "'allocate' gave memory that is still in use"
        self._allocations[start] = end
        return None

    def finish(self) -> str | None:
        if self._allocations:
            return f"{len(self._allocations)} allocations were never freed"
        unclosed = [name for name in self._open if _CLOSERS[name] in self._device.hooks]
        return f"'{unclosed[-1]}' had no '{_CLOSERS[unclosed[-1]]}'" if unclosed else None
