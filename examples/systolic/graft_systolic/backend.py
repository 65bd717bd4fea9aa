"""The `systolic` back end: every product of a model, in bf16 or int8, on a simulated systolic array."""

import math

from ir import api
from ir.api import nn, types

from .simulator import LOCAL_BYTES, SIDE, SUMS, SystolicArray

LOCAL = api.LocalMemory(LOCAL_BYTES, granule=(SIDE, SIDE, SIDE))


def fits(match):
    product, last = match.ops[0], match.root
    if not (product.a.element == product.b.element in SUMS):
        return api.Miss(f"it multiplies bf16 or i8, and this is {product.a.element} by {product.b.element}")
    if isinstance(last, nn.Requantize) and (last.shift or last.input_zero_point):
        return api.Miss("it requantises only by a float scale, from sums with no zero point")
    return LOCAL.check(match)


class Instructions:
    """What the array does for each action on a tile."""

    def __init__(self, array, given):
        self.array, self.given = array, given
        self.fill, self.wait = array.fill, array.barrier

    def memory(self, buffer):
        memory, offset, _ = self.given[buffer.name]
        return memory[offset + buffer.offset :]

    def load(self, source, target):
        self.array.load(self.memory(source.buffer), source, target)

    def store(self, source, target):
        self.array.store(self.memory(target.buffer), source, target)

    def compute(self, tile):
        array, (product, *epilogue) = self.array, tile.step.ops
        array.multiply(tile.sums, *tile.operands(product), product.zero_point, clear=tile.is_first)
        if not tile.is_last:
            return
        for op in epilogue:
            if isinstance(op, nn.Add):
                array.add(tile.sums, *filter(None, tile.operands(op)))
            elif isinstance(op, nn.Requantize):
                array.rescale(tile.sums, tile.operands(op)[1], op.zero_point)
                array.clamp(tile.sums, *op.bounds)
            else:
                array.clamp(tile.sums, 0, math.inf)
        array.convert(tile.result, tile.sums)


class Systolic(api.Backend):
    """A simulated array of 32 x 32 multipliers, for bf16 and int8."""

    name = "systolic"
    device = SystolicArray
    stepwise = True
    prepare = (api.expand(nn.Conv), api.expand(nn.Attention))
    precision = (types.BF16, types.I8)
    patterns = (
        api.pattern("dense", api.optional(nn.Relu | nn.Requantize), api.optional(nn.Add), nn.MatMul, check=fits),
    )

    def codegen(self, region):
        tilings = [LOCAL.tile(step) for step in region.steps]
        names = [buffer.name for buffer in region.parameters]

        def run(*arguments):
            *buffers, array = arguments
            for tiling in tilings:
                array.submit(tiling.run, Instructions(array, dict(zip(names, buffers, strict=True))))

        return api.PythonFunction(run)
