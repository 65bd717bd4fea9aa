"""Devices, and calls, copies and waits on them."""

from ir.dialects.dev.devices import Device, Pin, declared_devices, dialect, memory_name
from ir.dialects.dev.ops import Call, Copy, Wait

__all__ = ["Call", "Copy", "Device", "Pin", "Wait", "declared_devices", "dialect", "memory_name"]
