"""Devices, and calls, copies and waits on them."""

from ir.dialects.dev.ops import Call, Copy, Device, Wait, dialect

__all__ = ["Call", "Copy", "Device", "Wait", "dialect"]
