"""A plug-in whose devices put off every call and copy until they are awaited, and log their copies."""

import numpy as np

from ir import api
from ir.core.dtypes import to_dtype

COPIES_WITHIN = []
"""The size of each copy from one buffer of a device to another."""


class Late(api.Device):
    name = "late"
    own_memory = True
    alignment = 32

    def create(self):
        self.queue = []

    def allocate(self, size):
        return np.full(size, 0xFF, np.uint8)

    def free(self, memory):
        pass

    def copy_in(self, memory, offset, source):
        self.queue.append(lambda: np.copyto(memory[offset:][: source.size], source))

    def copy_out(self, destination, memory, offset):
        self.queue.append(lambda: np.copyto(destination, memory[offset:][: destination.size]))

    def copy(self, memory, offset, source, source_offset, size):
        COPIES_WITHIN.append(size)
        self.queue.append(lambda: np.copyto(memory[offset:][:size], source[source_offset:][:size]))

    def wait(self):
        while self.queue:
            self.queue.pop(0)()


def _array(buffer):
    assert buffer.offset % Late.alignment == 0
    raw = buffer.memory[buffer.offset :][: buffer.type.byte_size]
    return raw.view(to_dtype(buffer.type.element)).reshape(buffer.type.shape)


class LateBackend(api.Backend):
    """Subtracts."""

    name = "late"
    device = Late
    takes_runtime_sizes = True
    patterns = (api.pattern("sub", api.nn.Sub),)

    def codegen(self, region):
        def run(*arguments):
            *buffers, device = arguments
            buffers = [each for each in buffers if not isinstance(each, int)]  # Without the sizes.
            arrays = dict(zip(ports, map(_array, buffers), strict=True))
            device.queue.append(lambda: subtract(arrays))

        def subtract(arrays):
            values = dict(arrays)
            for op in region.block:
                if op.results:
                    values[op.result] = op.evaluate(*(values[operand] for operand in op.operands))
            for output in outputs:
                arrays[output][...] = values[output]

        outputs = region.block.terminator.operands
        ports = [*region.block.arguments, *outputs]
        return api.PythonFunction(run)


class SramBackend(api.Backend):
    """Negates, on the host, and reaches only the pool `sram`."""

    name = "sram_only"
    alignment = 256
    pools = ("sram",)
    patterns = (api.pattern("neg", api.nn.Neg),)

    def codegen(self, region):
        def run(source, target):
            assert source.ctypes.data % self.alignment == 0 == target.ctypes.data % self.alignment
            np.negative(source, out=target)

        return api.PythonFunction(run)
