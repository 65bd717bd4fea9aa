"""The `npu` back end: convolutions and matrix products on a simulated accelerator.

Each match becomes a program of commands, which moves tiles through the device's local memory. npu.h describes the
driver, and core.c the commands.
"""

import itertools
import math
import struct
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from ir import api
from ir.api import nn, types

LOCAL_BYTES, LANES, INSTANCES = 65536, 32, 16
MAX_WINDOW, MAX_STRIDE, MAX_TENSOR_BYTES = 11, 2, 1 << 28

# Local memory starts with a tile of sums. The rest holds weights and inputs, and later the epilogue's operands.
TILE_PIXELS = 128
TILE_BYTES = TILE_PIXELS * LANES * 4
SUMS, FIRST_OPERAND, SECOND_OPERAND = 0, TILE_BYTES, 2 * TILE_BYTES

Opcode = IntEnum("Opcode", "END LOAD STORE FILL CONVOLVE ADD CLAMP REQUANTIZE", start=0)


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
    if match.result.shape != product.result.shape:
        return "it cannot broadcast a product to a larger shape"
    if (largest := max(value.shaped.byte_size for value in (*match.inputs, product.result))) > MAX_TENSOR_BYTES:
        return f"a tensor of {largest:,} bytes is over the limit of {MAX_TENSOR_BYTES:,}"
    if isinstance(match.root, nn.Requantize) and match.root.x.owner not in match.ops:
        return "it cannot use a product as a scale or a shift"
    window_limit = _window_limit(product) if isinstance(product, nn.Conv) else None
    return window_limit or _type_limit(product, match.find(nn.Requantize))


def fits(match):
    reason = _limit(match)
    return api.Miss(reason) if reason else None


# Its programs


class View(NamedTuple):
    """A tensor in main memory, seen as [batch..., row, column, channel]."""

    slot: int
    size: int
    """Of an element."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes, and 0 along an axis that is broadcast."""


class Tile(NamedTuple):
    """A box of a view."""

    batch: tuple[int, ...]
    rows: range
    columns: range
    channels: range


def _pieces(length, most):
    """As few ranges as cover `length`, of nearly equal sizes."""
    size = math.ceil(length / math.ceil(length / most))
    return [range(start, min(start + size, length)) for start in range(0, length, size)]


def _packed(weights):
    """As [panel, tap, depth, lane]. It doesn't depend on the input's shape, so a model's versions share it."""
    *_, depth, outputs = weights.shape
    panels = [weights[..., each.start : each.stop].reshape(-1, depth, len(each)) for each in _pieces(outputs, LANES)]
    return np.stack([np.pad(panel, [(0, 0), (0, 0), (0, LANES - panel.shape[-1])]) for panel in panels])


class Program:
    """The commands for one step. A matrix product is a 1 x 1 convolution over one row of pixels."""

    def __init__(self, step):
        self.step, self.product = step, step.ops[0]
        self.is_integer = step.result.element == types.I8
        weights = self.product.operands[1].constant
        if isinstance(self.product, nn.Conv):
            self.weights = weights.transpose(2, 3, 1, 0)
            self.steps, self.pads = self.product.strides, self.product.pads[:2]
        else:
            self.weights = weights.reshape(1, 1, *weights.shape[-2:])
            self.steps, self.pads = (1, 1), (0, 0)
        self.commands, self.packed_weights = bytearray(), _packed(self.weights)
        self.slots = {}
        """The values that it names. Slot 0 is the program, and slot 1 the weights."""
        self.x = self.view(self.product.operands[0])

    def view(self, value, shape=None):
        size = value.element.byte_size
        shape = list(shape or value.shape)
        strides = [size * math.prod(value.shape[axis + 1 :]) * (each > 1) for axis, each in enumerate(value.shape)]
        strides = [0] * (len(shape) - len(strides)) + strides
        for axes, filler in ((shape, 1), (strides, 0)):
            if isinstance(self.product, nn.Conv):
                axes.append(axes.pop(1))
            else:
                axes.insert(-2, filler)
        return View(self.slots.setdefault(value, 2 + len(self.slots)), size, tuple(shape), tuple(strides))

    def emit(self, opcode, *operands):
        layout = "".join("f" if isinstance(operand, float) else "i" for operand in operands)
        self.commands += struct.pack(f"<i{layout}", opcode, *operands)

    def transfer(self, opcode, view, tile, near, near_strides):
        corner = (*tile.batch, *(span.start for span in tile[1:]))
        far = sum(index * stride for index, stride in zip(corner, view.strides, strict=True))
        self.emit(opcode, view.slot, far, near, view.size, *map(len, tile[1:]), *view.strides[-3:], *near_strides)

    def transfer_tile(self, opcode, view, tile, near):
        self.transfer(opcode, view, tile, near, (len(tile.columns) * LANES * 4, LANES * 4, 4))

    def load_weights(self, depths, channels):
        """Gather a block in local memory, as the multipliers read it: [height, width, depth, lane]."""
        _, taps, depth, _ = self.packed_weights.shape
        panel = channels.start // len(_pieces(self.weights.shape[-1], LANES)[0])
        row = LANES * self.packed_weights.itemsize
        far, run = (panel * taps * depth + depths.start) * row, len(depths) * row
        self.emit(Opcode.LOAD, 1, far, FIRST_OPERAND, 1, *(1, taps, run), *(0, depth * row, 1), *(0, run, 1))
        return taps * run

    def reach(self, axis, outputs):
        """The input rows (axis 0) or columns (axis 1) that some outputs read, padding included."""
        first, last = (index * self.steps[axis] - self.pads[axis] for index in (outputs[0], outputs[-1]))
        return range(first, last + self.weights.shape[axis])

    def load_input(self, patch, near):
        """Padding is filled with the zero point, so that it adds nothing."""
        pixel = len(patch.channels) * self.x.size
        line = len(patch.columns) * pixel
        rows, columns = (
            range(max(span.start, 0), min(span.stop, size))
            for span, size in zip(patch[1:3], self.x.shape[-3:-1], strict=True)
        )
        if (rows, columns) != patch[1:3]:
            self.emit(Opcode.FILL, near, len(patch.rows) * line, self.product.zero_point)
        if rows and columns:
            near += (rows.start - patch.rows.start) * line + (columns.start - patch.columns.start) * pixel
            inside = patch._replace(rows=rows, columns=columns)
            self.transfer(Opcode.LOAD, self.x, inside, near, (line, pixel, self.x.size))

    def accumulate(self, tile, depths):
        window = self.weights.shape[:2]
        near = FIRST_OPERAND + self.load_weights(depths, tile.channels)
        self.load_input(Tile(tile.batch, self.reach(0, tile.rows), self.reach(1, tile.columns), depths), near)
        sizes = (len(tile.rows), len(tile.columns), len(depths), *window, *self.steps)
        self.emit(Opcode.CONVOLVE, self.is_integer, SUMS, near, FIRST_OPERAND, *sizes, self.product.zero_point)

    def finish(self, tile):
        """Apply the bias and the ops that follow the product, while the sums are still in local memory."""
        pixels, shape = len(tile.rows) * len(tile.columns), self.step.result.shape

        def add(view):
            self.transfer_tile(Opcode.LOAD, view, tile, FIRST_OPERAND)
            self.emit(Opcode.ADD, self.is_integer, SUMS, FIRST_OPERAND, pixels)

        if isinstance(self.product, nn.Conv) and self.product.bias:
            add(self.view(self.product.bias, shape)._replace(strides=(0, 0, 0, 4)))
        for before, op in itertools.pairwise(self.step.ops):
            if isinstance(op, nn.Add):
                add(self.view(op.b if op.a is before.result else op.a, shape))
            elif isinstance(op, nn.Requantize):
                self.transfer_tile(Opcode.LOAD, self.view(op.scale, shape), tile, FIRST_OPERAND)
                self.transfer_tile(Opcode.LOAD, self.view(op.shift, shape), tile, SECOND_OPERAND)
                self.emit(Opcode.REQUANTIZE, SUMS, FIRST_OPERAND, SECOND_OPERAND, pixels, op.zero_point, *op.bounds)
            else:
                with np.errstate(over="ignore"):
                    bounds = np.float32((op.low, op.high) if isinstance(op, nn.Clamp) else (0, math.inf))
                self.emit(Opcode.CLAMP, SUMS, pixels, *bounds.tolist())

    def generate(self):
        y = self.view(self.step.result)
        *batch, height, width, outputs = y.shape
        columns = _pieces(width, TILE_PIXELS)
        rows = _pieces(height, TILE_PIXELS // len(columns[0]))
        # The sum over input channels is cut into parts whose weights and inputs fit beside the sums.
        patch_pixels = len(self.reach(0, rows[0])) * len(self.reach(1, columns[0]))
        channel_bytes = (patch_pixels + math.prod(self.weights.shape[:2]) * LANES) * self.x.size
        parts = _pieces(self.x.shape[-1], (LOCAL_BYTES - TILE_BYTES) // channel_bytes)
        for tile in map(Tile._make, itertools.product(np.ndindex(*batch), rows, columns, _pieces(outputs, LANES))):
            self.emit(Opcode.FILL, SUMS, len(tile.rows) * len(tile.columns) * LANES * 4, 0)
            for depths in parts:
                self.accumulate(tile, depths)
            self.finish(tile)
            self.transfer_tile(Opcode.STORE, y, tile, SUMS)
        self.emit(Opcode.END)


def submission(step):
    """The C statement that queues a step. Its program and weights are constants, so they go over once, at load."""
    program, region = Program(step), step.region
    program.generate()
    slots = [
        region.constant(np.frombuffer(data, np.uint8)) for data in (program.commands, program.packed_weights.tobytes())
    ]
    slots += map(region.buffer, program.slots)
    table = ", ".join(f"{{{slot.c_argument}}}" for slot in slots)
    return f"if ((status = npu_submit((npu_buffer[]){{{table}}}, {len(slots)}, handle))) return status;"


# The back end

PRODUCT, ACTIVATION, ADD = nn.Conv | nn.MatMul, api.optional(nn.Relu | nn.Clamp), api.optional(nn.Add)


@dataclass(frozen=True)
class Npu(api.Backend):
    """A simulated accelerator for convolutions and matrix products, in f32 and int8."""

    weigh_costs: bool = True
    """Whether to hand back a region that does not repay its copies."""

    name = "npu"
    device = NpuDevice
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
        return api.CSource(_read("npu.h") + region.c_function(["int32_t status;", *map(submission, region.steps)]))
