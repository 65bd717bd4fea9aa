"""The `npu` back end: convolutions and matrix products on a simulated accelerator.

Graft cuts each match into tiles that fit the device's local memory, and `Commands` says how to move and compute one.
npu.h describes the driver, and core.c the commands.
"""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from ir import api
from ir.api import nn, types

LOCAL_BYTES, LANES, INSTANCES = 65536, 32, 16
MAX_WINDOW, MAX_STRIDE, MAX_TENSOR_BYTES = 11, 2, 1 << 28

# The operands of ADD and REQUANTIZE are whole tiles, so two at the top of local memory are kept for broadcasting.
TILE_PIXELS = 64
SPARES = tuple(LOCAL_BYTES - count * TILE_PIXELS * LANES * 4 for count in (2, 1))
LOCAL = api.LocalMemory(SPARES[0], granule=(1, 1, LANES), largest=(TILE_PIXELS, 4096, LANES), channels_last=True)


# The device


@cache
def _read(name):
    """A C file with the header in place of its #include, so that a compiled module names no path."""
    text = Path(__file__).with_name(name).read_text("utf-8")
    return text if name == "npu.h" else text.replace('#include "npu.h"', _read("npu.h"))


class NpuDevice(api.Device):
    name = prefix = "npu"
    own_memory = True
    alignment = 16
    hooks = (
        *("create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy"),
        *("wait", "activate", "deactivate", "open", "close"),
    )
    statuses: ClassVar = {
        1: "the NPU is out of memory",
        2: "a buffer does not belong to this NPU",
        3: "an access is out of bounds",
        4: "a command is malformed",
        5: "the NPU is not in the state that the call needs",
        6: "there is no NPU with that index",
    }

    def driver(self):
        flags = ["-std=c99", "-O3", "-fno-strict-aliasing"]
        heapless = api.CSource(_read("driver.c") + _read("core.c"), flags=flags)
        return api.CSource(_read("hosted.c"), needs=[heapless])

    def copy_seconds(self, size):
        return 0.5e-6 + size / 32e9


# What it can run


def _window_limit(conv):
    if len(conv.window) != 2:
        return f"only 2-D convolutions are supported, and this one is {len(conv.window)}-D"
    if conv.groups != 1:
        return f"a convolution in {conv.groups} groups is not supported"
    if max(conv.dilations) > 1:
        return f"dilation {max(conv.dilations)} is not supported"
    if max(conv.strides) > MAX_STRIDE:
        return f"stride {max(conv.strides)} is over the limit of {MAX_STRIDE}"
    if max(conv.window) > MAX_WINDOW:
        return f"a window of {max(conv.window)} is over the limit of {MAX_WINDOW}"
    return None


def _type_limit(product, requantize):
    x, weights = (value.element for value in product.operands[:2])
    if not x == weights == (types.I8 if requantize else types.F32):
        return f"it multiplies f32, or i8 that is then requantised, and this is {x} by {weights}"
    if product.zero_point not in (range(-128, 128) if requantize else [0]):
        return f"zero point {product.zero_point} is not supported on {x}"
    if requantize and requantize.rounding != "double":
        return f"it rounds as TFLite does, not '{requantize.rounding}'"
    if requantize and (requantize.to != types.I8 or requantize.input_zero_point):
        return "it requantises only to i8, and from sums with no zero point"
    return None


def _limit(match):
    product = match.ops[0]
    weights = product.operands[1]
    if weights.constant is None:
        return "the weights must be constant"
    if isinstance(product, nn.MatMul) and math.prod(weights.shape[:-2]) != 1:
        return "the weights must be one matrix, not a batch"
    if (largest := max(value.shaped.byte_size for value in (*match.inputs, product.result))) > MAX_TENSOR_BYTES:
        return f"a tensor of {largest:,} bytes is over the limit of {MAX_TENSOR_BYTES:,}"
    if isinstance(match.root, nn.Requantize) and match.root.x.owner not in match.ops:
        return "it cannot use a product as a scale or a shift"
    window_limit = _window_limit(product) if isinstance(product, nn.Conv) else None
    return window_limit or _type_limit(product, match.find(nn.Requantize))


def fits(match):
    reason = _limit(match)
    return api.Miss(reason) if reason else LOCAL.check(match)


# Its commands


def command(opcode, *operands, buffer=None):
    """The C statement that queues a command. Its operands are numbers, or C expressions."""
    words = ", ".join(map(str, (f"NPU_{opcode}", *operands)))
    slot = buffer.c_argument if buffer else "NULL, 0"
    call = f"npu_issue((uint32_t[NPU_COMMAND_WORDS]){{{words}}}, (npu_buffer){{{slot}}}, handle)"
    return f"if ((status = {call})) return status;"


def transfer(opcode, far, near):
    operands = (1, far.offset, near.offset, near.element.byte_size, *near.shape, *far.strides, *near.strides)
    return command(opcode, *operands, buffer=far.buffer)


def when(condition, commands):
    return [f"if ({condition}) {{", *(f"    {each}" for each in commands), "}"]


def image(box, product):
    """A box of local memory as [row, column, channel]. A matrix is one row of pixels, and a bias one pixel."""

    def picked(numbers, filler):
        is_image = isinstance(product, nn.Conv) and len(numbers) > 1
        return (*numbers[2:], numbers[1]) if is_image else (filler, *(filler, *numbers)[-2:])

    return box._replace(shape=picked(box.shape, 1), strides=picked(box.strides, 0))


class Commands:
    """What each action on a tile is, in C. The queue runs in order, so there is nothing to wait for."""

    def load(self, source, target):
        return transfer("LOAD", source, target)

    def store(self, source, target):
        return transfer("STORE", target, source)

    def fill(self, target, value):
        return command("FILL", target.offset, target.shape[0] * target.element.byte_size, value)

    def wait(self):
        return []

    def compute(self, tile):
        """A matrix product is a 1 x 1 convolution."""
        product = tile.step.ops[0]
        x, weights, *_ = tile.operands(product)
        sums, depth = image(tile.sums, product), image(x, product).shape[-1]
        rows, columns, _ = sums.shape
        window = (*product.window, *product.strides) if isinstance(product, nn.Conv) else (1, 1, 1, 1)
        operands = (sums.offset, x.offset, weights.offset, rows, columns, depth, *window, product.zero_point)
        return [
            *when(tile.is_first, [command("FILL", sums.offset, rows * columns * LANES * 4, 0)]),
            command("CONVOLVE", int(x.element == types.I8), *operands),
            *when(tile.is_last, self.finish(tile, product, sums)),
        ]

    def finish(self, tile, product, sums):
        """Apply the bias and the ops that follow the product, while the sums are still in local memory."""
        pixels = sums.shape[0] * sums.shape[1]

        def spread(box, spare):
            return transfer("MOVE", image(box, product), sums._replace(offset=spare))

        for op in tile.step.ops:
            operands = list(filter(None, tile.operands(op)))
            if isinstance(op, nn.Requantize):
                yield from map(spread, operands, SPARES)
                yield command("REQUANTIZE", sums.offset, *SPARES, pixels, op.zero_point, *op.bounds)
            elif isinstance(op, nn.Relu | nn.Clamp):
                with np.errstate(over="ignore"):
                    bounds = np.float32((op.low, op.high) if isinstance(op, nn.Clamp) else (0, math.inf))
                yield command("CLAMP", sums.offset, pixels, *map(hex, bounds.view(np.uint32)))
            else:
                for addend in operands[2:] if op is product else operands:
                    yield spread(addend, SPARES[0])
                    yield command("ADD", int(sums.element == types.I32), sums.offset, SPARES[0], pixels)
        yield transfer("MOVE", sums, image(tile.result, product))


# The back end

PRODUCT, ACTIVATION, ADD = nn.Conv | nn.MatMul, api.optional(nn.Relu | nn.Clamp), api.optional(nn.Add)


@dataclass(frozen=True)
class Npu(api.Backend):
    """A simulated accelerator for convolutions and matrix products, in f32 and int8."""

    weigh_costs: bool = True
    """Whether to hand back a region that does not repay its copies."""

    name = "npu"
    device = NpuDevice
    stepwise = True
    patterns = (
        api.pattern("int8_product", nn.Requantize, ADD, PRODUCT, check=fits),
        api.pattern("float_product", ACTIVATION, ADD, ADD, PRODUCT, check=fits),
    )

    def instance(self, index):
        if index >= INSTANCES:
            raise api.Error(f"there is no npu:{index}; the last one is npu:{INSTANCES - 1}")
        return NpuDevice(index)

    def missing(self):
        return api.missing_compiler()

    def estimate(self, match):
        """For the hardware that is simulated: 1,024 multipliers at 1 GHz (four times as many for int8), with idle
        lanes where the channels don't fill them, and 64 GB/s to main memory."""
        if not self.weigh_costs:
            return None
        product = match.ops[0]
        channels = product.result.shape[1 if isinstance(product, nn.Conv) else -1]
        multiplications = product.work() / 2 / channels * math.ceil(channels / LANES) * LANES
        rate = 1024e9 * (4 if match.result.element == types.I8 else 1)
        traffic = sum(value.shaped.byte_size for value in (*match.inputs, match.result))
        return 0.5e-6 + max(multiplications / rate, traffic / 64e9)

    def codegen(self, region):
        loops = [line for step in region.steps for line in LOCAL.tile(step).c_statements(Commands())]
        return api.CSource(_read("npu.h") + region.c_function(["int32_t status;", *loops]))
