"""Depthwise convolutions and pools, which keep each channel (or each small group of them) to itself."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

from ir.core.index import Index, Position
from ir.core.kernel import LONGEST_SUM, Lanes
from ir.core.operation import Op
from ir.core.sizes import Size
from ir.core.types import F32, I32
from ir.dialects import nn
from ir.kernels.builder.memory import Strided
from ir.kernels.contraction.geometry import Geometry
from ir.kernels.cpu.generator import is_single_precision
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.body import constant_of
from ir.kernels.fusion.draft import Draft
from ir.support.rounding import balanced_piece, divide_up
from ir.target.host import Cpu

PixelSink = Callable[[Index, Index, Index, Lanes], None]
"""Takes the values for a row of the band, a column of the image and a vector of channels."""

_UNROLLED_TAPS = 9
_OPEN_PIXELS = 6
"""At a time, in a row of unknown length. Any that are left go one by one."""


def is_channelwise(op: Op, machine: Cpu) -> bool:
    """Whether a vector of the result's channels needs only the same vector of the input's."""
    if not isinstance(op, nn.Windowed) or len(op.window) > 2 or not is_single_precision(op):
        return False
    if isinstance(op.x.shape[1], Size):
        return False
    if not isinstance(op, nn.Conv):
        # An argument is stored by plane, and only the smaller result need be transposed.
        shrinks_argument = op.x.producer is None and min(op.strides) > 1
        return (
            isinstance(op, nn.MaxPool | nn.AveragePool)
            and not shrinks_argument
            and 2 * op.x.shape[1] >= machine.lanes(F32)
        )
    outputs, depth = op.weights.shape[:2]
    fits_a_vector = depth == 1 or (depth < machine.lanes(F32) and machine.lanes(F32) % depth == 0)
    return op.groups > 1 and outputs == op.x.shape[1] and fits_a_vector and op.weights.constant is not None


def pack_window_weights(machine: Cpu, draft: Draft, geometry: Geometry) -> None:
    """By vector of channels, tap, and channel within the group."""
    if isinstance(geometry.op, nn.Conv):
        weights = constant_of(geometry.op.weights)
        assert weights is not None
        view = (weights.shape[0], geometry.channels, math.prod(geometry.window))
        draft.pack(geometry.op, 1, weights, view, (machine.lanes(F32), 1, 1), (0, 4, 5, 2, 3, 1))


def window_cycles(machine: Cpu, geometry: Geometry) -> float:
    """For one row of the result."""
    vectors = geometry.width * divide_up(geometry.groups * geometry.columns, machine.lanes(F32))
    return vectors * (geometry.depth * 0.6 + 2)


def slide(
    k: HostKernel,
    geometry: Geometry,
    view: Strided,
    first_row: Index,
    rows: int,
    first: Index,
    channels: int,
    sink: PixelSink,
) -> None:
    """Compute `rows` rows of the result from `first_row`, for the `channels` channels from `first`.

    `view` is the padded input by row, column and channel, from the first window and the first channel.
    """
    most = k.machine.registers // 2 if k.machine.registers > 16 else max(1, k.machine.registers // 2 - 1)
    pixels = min(most, _OPEN_PIXELS) if isinstance(geometry.width, Size) else balanced_piece(geometry.width, most)

    def tile(channel: Index, y: Index, x: Index, count: int) -> None:
        corner = (y * geometry.strides[0], x * geometry.strides[1], channel)
        values = _windows(k, geometry, view, corner, first + channel, count)
        for offset, value in enumerate(values):
            if isinstance(geometry.op, nn.AveragePool):
                value = value * (1 / _divisor(k, geometry, first_row + y, x + offset))
            sink(y, x + offset, channel, value)

    def vector(y: Index, start: Index, width: int) -> None:
        with k.lanes(width) as lane:
            k.in_pieces(geometry.width, pixels, partial(tile, start + lane, y))

    with k.loop(rows) as y:
        k.in_pieces(channels, k.native_width(), partial(vector, y))


def _windows(
    k: HostKernel, geometry: Geometry, view: Strided, corner: Position, channel: Index, count: int
) -> Sequence[Lanes]:
    """The sums or maxima of `count` neighbouring windows. Each input vector is loaded once for each row of taps."""
    op, (down, across), depth, lanes = geometry.op, geometry.window, geometry.channels, k.native_width()
    start = k.constant(geometry.padding, F32)
    if isinstance(op, nn.Conv) and op.bias:
        start = k.cast(k.read(op.bias, (channel,)), F32)

    def weight(tap: Index, member: int) -> Lanes:
        vector, lane = divmod(channel, lanes)
        address = ((vector * (down * across) + tap) * depth + member) * lanes + lane
        return k.memory_of(op.operands[1]).load(address)

    def taps(row: Index, columns: Sequence[Index], previous: Sequence[Lanes]) -> list[Lanes]:
        totals, inputs = list(previous), dict[Index, Lanes]()
        for member in range(depth):
            weights = [weight(row * across + column, member) for column in columns] if isinstance(op, nn.Conv) else []
            members: dict[Index, Lanes] = {}
            for pixel, (number, column) in itertools.product(range(count), enumerate(columns)):
                x = corner[1] + pixel * geometry.strides[1] + column * geometry.dilations[1]
                if x not in inputs:
                    inputs[x] = view.load((corner[0] + row * geometry.dilations[0], x, corner[2]))
                if x not in members:
                    picks = [lane - lane % depth + member for lane in range(k.width)]
                    members[x] = k.shuffle(inputs[x], inputs[x], picks) if depth > 1 else inputs[x]
                if weights:
                    totals[pixel] = k.multiply_add(members[x], weights[number], totals[pixel])
                elif totals[pixel] is start:
                    totals[pixel] = members[x]
                else:
                    totals[pixel] = k.binary("max" if isinstance(op, nn.MaxPool) else "add", totals[pixel], members[x])
        return totals

    all_columns, totals = [Index(column) for column in range(across)], [start] * count
    if down * across * depth <= _UNROLLED_TAPS:
        for row in range(down):
            totals = taps(Index(row), all_columns, totals)
        return totals
    extents = [down] if across * depth <= 3 * _UNROLLED_TAPS else [down, across]

    def step(at: Position, carried: Sequence[Lanes]) -> list[Lanes]:
        return taps(at[0], at[1:] or all_columns, carried)

    if isinstance(op, nn.MaxPool):
        return k.fold(extents, totals, step)
    return k.fold_sums(extents, totals, step, LONGEST_SUM * math.prod(extents) // geometry.depth)


def _divisor(k: HostKernel, geometry: Geometry, y: Index, x: Index) -> Lanes:
    assert isinstance(geometry.op, nn.AveragePool)
    if geometry.op.count_include_pad or not geometry.is_padded:
        return k.constant(math.prod(geometry.window), F32)

    def inside(axis: int, output: Index) -> Lanes:
        corner, dilation = output * geometry.strides[axis] - geometry.pads[axis], geometry.dilations[axis]
        first, end = (
            k.clamp((edge + dilation - 1 - corner) // dilation, 0, geometry.window[axis])
            for edge in (0, geometry.in_size[axis])
        )
        return k.from_index(end - first, I32)

    down, across = (k.once(("taps inside", *at), partial(inside, *at)) for at in enumerate((y, x)))
    return k.cast(down * across, F32)
