"""A region's function while it is being written: where its kernels, their buffers and their sizes are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ir import api
from ir.backends.gpu.device import Handle, Word, i64
from ir.backends.gpu.sizes import size_reader


class RegionCall:
    """The region's state holds what the device's `load` gave, and then each pool after the first."""

    def __init__(
        self,
        code: api.HostFunction,
        region: api.Region,
        program: api.gpu.Program,
        places: Mapping[api.Value, api.Buffer],
        scratch_alignment: int,
    ) -> None:
        assert region.device is not None
        self.code, self.program, self._places = code, program, places
        *self.arguments, self._state, handle = code.parameters
        self.handle, self.prefix = Handle(code, handle), region.device.prefix
        given = iter(self.arguments)
        self._buffers = {
            buffer.name: (next(given), i64(0) if buffer.is_pointer else next(given)) for buffer in region.parameters
        }
        if scratch := self._buffers.get("scratch"):
            self._buffers["scratch"] = _aligned(code, *scratch, region.device.pointer_arithmetic, scratch_alignment)
        self._names = {name: next(given) for name in region.sizes}
        self.size = size_reader(code, self._names)
        self._numbers = {kernel: number for number, kernel in enumerate(program.kernels, 1)}

    @contextmanager
    def apart(self) -> Iterator[None]:
        """For the inside of a branch: the sizes that are computed there are of no use after it."""
        outer, self.size = self.size, size_reader(self.code, self._names)
        yield
        self.size = outer

    @property
    def loaded_program(self) -> str:
        return self.code.load("ptr", self.code.load("ptr", self._state))

    def loaded(self, kernel: api.gpu.Kernel) -> str:
        return self.code.load("ptr", self.code.word(self.code.load("ptr", self._state), self._numbers[kernel]))

    def place(self, buffer: api.Value | api.gpu.Temporary) -> tuple[str, str]:
        """An allocation, and an offset in it."""
        if buffer is api.gpu.STATUS:
            return self.handle.get(Word.STATUS_BUFFER), i64(0)
        if isinstance(buffer, api.Value):
            return self._buffers[self._places[buffer].name]
        if buffer.pool:
            return self.code.load("ptr", self.code.word(self._state, buffer.pool)), i64(buffer.offset)
        base, offset = self._buffers["scratch"]
        return base, self.code.binary("add", offset, self.size(buffer.offset))


def _aligned(code: api.HostFunction, base: str, offset: str, is_pointer: bool, alignment: int) -> tuple[str, str]:
    """The device asks little alignment of its buffers, so that most views are free. Scratch space gets more here."""
    start = code.convert("ptrtoint", base, "i64") if is_pointer else offset
    return base, code.binary("add", offset, code.binary("and", code.binary("sub", i64(0), start), i64(alignment - 1)))
