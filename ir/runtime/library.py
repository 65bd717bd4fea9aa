"""Loads a shared library that `ir-compile --shared` wrote. It needs NumPy, but neither LLVM nor the compiler."""

from __future__ import annotations

import ctypes
import re

from ir.runtime import extensions
from ir.runtime.executable import Executable
from ir.runtime.loading import load_executable
from ir.runtime.shared_objects import SharedObject
from ir.support.errors import Error
from ir.support.interface import INTERFACE_SYMBOL, NEEDS_PREFIX, Interface
from ir.support.processor import architecture

_ELF = b"\x7fELF"


def load_library(content: bytes, label: str) -> Executable:
    if not content.startswith(_ELF) or INTERFACE_SYMBOL.encode() not in content:
        raise Error(f"{label} is not a library that 'ir-compile --shared' wrote")
    if _section_table_end(content) > len(content):
        raise Error(f"{label} is truncated")
    _check_cpu(content, label)
    try:
        library = SharedObject(content, {})
    except Error as failure:
        raise Error(f"cannot load {label}: {failure}") from None
    try:
        text = ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(library.library, INTERFACE_SYMBOL)))
        interface = Interface.from_json(text, label)
        entries = {name: library.address(name) for name in (interface.init, interface.run, interface.deinit)}
    except (ValueError, KeyError, TypeError, AttributeError):
        entries = {}
    if not (entries and all(entries.values())):
        raise Error(f"{label} is not a library that this version of 'ir-compile --shared' wrote")
    hooks = [f"{device.prefix}_{hook}" for device in interface.devices for hook in device.hooks]
    addresses = {name: address for name in (*entries, *hooks) if (address := library.address(name))}
    return load_executable(interface, addresses, library)


def _check_cpu(content: bytes, label: str) -> None:
    """An instruction that this CPU lacks would end the process."""
    if found := re.search(NEEDS_PREFIX.encode() + rb"(\w+)([ -~]*)\0", content):
        kind, used = found[1].decode(), found[2].decode().split()
        if kind != architecture():
            raise Error(f"{label} is for another kind of CPU: {kind}")
        if missing := [name for name in used if name not in extensions.present()]:
            raise Error(f"{label} uses {', '.join(missing)}, which this CPU lacks; compile it for an older CPU")


def _section_table_end(content: bytes) -> int:
    """Of a 64-bit ELF file, where the table comes last. The loader would fault on a file that is cut short."""
    offset, size, count = (int.from_bytes(content[at:end], "little") for at, end in ((40, 48), (58, 60), (60, 62)))
    return offset + size * count
