"""Devices, and calls, copies and waits on them."""

from ir.dialects.dev.devices import Device, Pin, declared_devices, dialect, memory_name
from ir.dialects.dev.launch import Launch
from ir.dialects.dev.layouts import Pack, Unpack
from ir.dialects.dev.ops import KERNELS, Call, Copy, Wait

__all__ = [
    "KERNELS",
    "Call",
    "Copy",
    "Device",
    "Launch",
    "Pack",
    "Pin",
    "Unpack",
    "Wait",
    "declared_devices",
    "dialect",
    "memory_name",
]
