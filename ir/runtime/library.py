"""Loads a shared library that `ir-compile --shared` wrote."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import tempfile
from pathlib import Path

from ir.runtime.executable import Executable
from ir.runtime.shared_objects import Lease
from ir.support.errors import Error
from ir.support.interface import INTERFACE_SYMBOL, NEEDS_PREFIX, Interface
from ir.target.host import native_machine

_ELF = b"\x7fELF"


def load_library(content: bytes, label: str) -> Executable:
    """It is loaded from a private copy: the loader would reuse an older library of the same path."""
    if not content.startswith(_ELF) or INTERFACE_SYMBOL.encode() not in content:
        raise Error(f"{label} is not a library that 'ir-compile --shared' wrote")
    if _section_table_end(content) > len(content):
        raise Error(f"{label} is truncated")
    _check_cpu(content, label)
    folder = tempfile.mkdtemp()
    try:
        copy = Path(folder, f"{os.urandom(8).hex()}.so")
        copy.write_bytes(content)
        library = ctypes.CDLL(str(copy))
        lease = Lease(library)
        text = ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(library, INTERFACE_SYMBOL)))
        interface = Interface.from_json(text, label)
        hooks = [f"{device.prefix}_{hook}" for device in interface.devices for hook in device.hooks]
        names = [interface.init, interface.run, interface.deinit, *(name for name in hooks if hasattr(library, name))]
        addresses = {name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names}
    except OSError as failure:
        raise Error(f"cannot load {label}: {str(failure).removeprefix(f'{copy}: ')}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Error(f"{label} is not a library that this version of 'ir-compile --shared' wrote") from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return Executable(interface, addresses, lease)


def _check_cpu(content: bytes, label: str) -> None:
    """An instruction that this CPU lacks would end the process."""
    if found := re.search(NEEDS_PREFIX.encode() + rb"(\w+)([ -~]*)\0", content):
        machine, architecture, extensions = native_machine(), found[1].decode(), found[2].decode().split()
        if not machine.triple.startswith(architecture):
            raise Error(f"{label} is for another kind of CPU: {architecture}")
        if missing := [name for name in extensions if not machine.has(name)]:
            raise Error(f"{label} uses {', '.join(missing)}, which this CPU lacks; compile it for an older CPU")


def _section_table_end(content: bytes) -> int:
    """Of a 64-bit ELF file, where the table comes last. The loader would fault on a file that is cut short."""
    offset, size, count = (int.from_bytes(content[at:end], "little") for at, end in ((40, 48), (58, 60), (60, 62)))
    return offset + size * count
