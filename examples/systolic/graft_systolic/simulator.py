"""A systolic array of 32 x 32 multipliers, with 256 KiB of local memory and a DMA engine that works beside it.

An instruction's operands are `api.Box`es: an address, a shape, strides and an element type.
"""

from typing import ClassVar

import numpy as np

from ir import api
from ir.api import types

SIDE, LOCAL_BYTES = 32, 256 * 1024
OUT_OF_BOUNDS, BAD_INSTRUCTION = 1, 2
SUMS = {types.BF16: types.F32, types.I8: types.I32}
"""What it multiplies, and the type in which it adds up the products."""


def _view(box, memory):
    try:
        return box.view(memory)
    except (TypeError, ValueError):
        raise api.DeviceError(OUT_OF_BOUNDS) from None


def _require(is_valid):
    if not is_valid:
        raise api.DeviceError(BAD_INSTRUCTION)


class SystolicArray(api.Device):
    name = "systolic"
    own_memory = True
    alignment = 64
    statuses: ClassVar = {OUT_OF_BOUNDS: "an access is out of bounds", BAD_INSTRUCTION: "an instruction is malformed"}

    # The driver. Copies and programs run in order, but only once the host waits.

    def create(self):
        self._jobs, self._transfers = [], []
        self._local = np.full(LOCAL_BYTES, 0xFF, np.uint8)

    def allocate(self, size):
        return np.full(size, 0xFF, np.uint8)

    def free(self, memory):
        pass

    def copy_in(self, memory, offset, source):
        self.copy(memory, offset, source, 0, source.size)

    def copy_out(self, destination, memory, offset):
        self.copy(destination, 0, memory, offset, destination.size)

    def copy(self, memory, offset, source, source_offset, size):
        self.submit(np.copyto, memory[offset:][:size], source[source_offset:][:size])

    def submit(self, program, *arguments):
        """`program` is a function that gives instructions."""
        self._jobs.append((program, arguments))

    def wait(self):
        jobs, self._jobs, self._transfers = self._jobs, [], []
        with np.errstate(all="ignore"):
            for program, arguments in jobs:
                program(*arguments)

    # The DMA engine. It is as slow as it may be: nothing has moved until the next barrier.

    def load(self, memory, source, target):
        self._transfers.append((_view(target, self._local), _view(source, memory)))

    def store(self, memory, source, target):
        self._transfers.append((_view(target, memory), _view(source, self._local)))

    def fill(self, target, value):
        self._transfers.append((_view(target, self._local), value))

    def barrier(self):
        for target, source in self._transfers:
            target[...] = source
        self._transfers.clear()

    # The array, and the vector unit that finishes its sums. Both work only in local memory.

    def multiply(self, sums, a, b, zero_point, clear):
        """`sums += (a - zero_point) @ b`, for matrices that are made of whole blocks."""
        _require(a.element == b.element and sums.element == SUMS.get(a.element))
        _require(not any(size % SIDE for size in (*a.shape[-2:], *b.shape[-2:])))
        # Doubles hold every sum of bytes exactly, and NumPy multiplies them much faster than integers.
        wide = np.float64 if a.element == types.I8 else np.float32
        total, a, b = (_view(box, self._local) for box in (sums, a, b))
        product = ((a.astype(wide) - zero_point) @ b.astype(wide)).astype(total.dtype)
        total[...] = product if clear else total + product

    def add(self, sums, addend):
        total = _view(sums, self._local)
        total += _view(addend, self._local).astype(total.dtype)

    def clamp(self, sums, low, high):
        total = _view(sums, self._local)
        total[...] = np.clip(total, low, high)

    def rescale(self, sums, scale, zero_point):
        """Multiply integer sums by an f32, and round halves to even."""
        _require((sums.element, scale.element) == (types.I32, types.F32))
        total = _view(sums, self._local)
        whole = np.rint(total.astype(np.float32) * _view(scale, self._local))
        total[...] = np.clip(whole + zero_point, -(2**30), 2**30)

    def convert(self, target, sums):
        _view(target, self._local)[...] = _view(sums, self._local)
