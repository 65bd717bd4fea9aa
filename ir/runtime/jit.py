"""Links object code into this process, with ORC."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache

from llvmlite import binding

from ir.runtime.symbols import address_in
from ir.support import processor
from ir.support.errors import Error
from ir.support.forking import HELD_ACROSS_FORKS

# Any thread takes it, as it drops a model.
HELD_ACROSS_FORKS.append(binding.ffi.lib._lock)


def cpu_features() -> frozenset[str]:
    return frozenset(name for name, is_present in processor.detect().features.items() if is_present)


@cache
def _process() -> ctypes.CDLL:
    with suppress(OSError):
        ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(None)


class Linked:
    """Code in memory. It is unloaded with this object."""

    def __init__(
        self, objects: Iterable[bytes], given: Mapping[str, int], imports: Iterable[str], exports: Iterable[str]
    ) -> None:
        """Symbols that are not `given` come from the process."""
        # ORC would name a missing symbol only on stderr.
        process = _process()
        if missing := [name for name in imports if name not in given and not address_in(process, name)]:
            raise Error(
                f"nothing defines the external symbol '{missing[0]}'; load its library with --shared-libs, "
                "or with ctypes.CDLL(path, ctypes.RTLD_GLOBAL)"
            )
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        library, exports = binding.JITLibraryBuilder().add_current_process(), list(exports)
        for code in objects:
            library.add_object_img(code)
        for name, address in given.items():
            library.import_symbol(name, address)
        for name in exports:
            library.export_symbol(name)
        # The older linker maps each section apart, and aborts when two of them land over 2 GB from each other.
        self._engine = binding.create_lljit_compiler(suppress_errors=True, use_jit_link=True)
        try:
            self._tracker = library.link(self._engine, "model")
        except RuntimeError as failure:
            raise Error(f"cannot link the compiled model: {failure}") from None
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in exports}

    def address(self, symbol: str) -> int | None:
        return self.addresses.get(symbol)
