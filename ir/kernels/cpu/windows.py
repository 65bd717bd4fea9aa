"""Depthwise convolutions and pools, which keep each channel (or each small group of them) to itself."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

from ir.core.builder import Builder
from ir.core.index import ZERO, Index, Position
from ir.core.kernel import LONGEST_SUM, Lanes
from ir.core.operation import Op, Value
from ir.core.sizes import Size, certainly
from ir.core.types import F32, I32, IntegerType
from ir.dialects import nn
from ir.kernels.builder.memory import Strided
from ir.kernels.contraction import weights
from ir.kernels.contraction.geometry import Geometry
from ir.kernels.contraction.layer import has_geometry
from ir.kernels.cpu.generator import is_single_precision
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.body import constant_of
from ir.kernels.fusion.draft import Draft
from ir.kernels.microkernels.words import BYTES
from ir.support.lazy import Array, np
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
        shrinks = max(op.strides) > 1 or certainly(2 * op.y.shaped.count <= op.x.shaped.count)
        return (
            isinstance(op, nn.MaxPool | nn.AveragePool)
            and not (shrinks and op.x.producer is None)
            and 2 * op.x.shape[1] >= machine.lanes(F32)
        )
    outputs, depth = op.weights.shape[:2]
    fits_a_vector = depth == 1 or (depth < machine.lanes(F32) and machine.lanes(F32) % depth == 0)
    return op.groups > 1 and outputs == op.x.shape[1] and fits_a_vector and op.weights.constant is not None


def is_exact_in_floats(op: Op) -> bool:
    """Whether it is a depthwise convolution of bytes. No integer instruction that keeps lanes apart is faster."""
    if not isinstance(op, nn.Conv) or op.x.element not in BYTES or len(op.window) > 2 or not has_geometry(op):
        return False
    is_depthwise = op.groups == op.x.shape[1] == op.y.shape[1] > 1
    return is_depthwise and weights.sums_are_exact_in_floats(op, weights.by_column(op))


def pack_window_weights(machine: Cpu, draft: Draft, geometry: Geometry) -> bool:
    """By vector of channels, tap, and turn of the sums. Says whether the sums may start from the bias."""
    op = geometry.op
    if not isinstance(op, nn.Conv):
        return True
    given, plain, element = constant_of(op.weights), weights.by_column(op), op.weights.element
    assert given is not None
    layout = (len(given), geometry.channels, math.prod(geometry.window)), (machine.lanes(F32), 1, 1), (0, 4, 5, 2, 3, 1)
    if not isinstance(element, IntegerType):
        turned, restore = _by_turn(given) if geometry.channels > 1 else (given, None)
        draft.pack(op, 1, turned, *layout, restore)
        return True
    draft.pack(op, 1, given.astype(np.float32), *layout, lambda build, value: build(nn.Cast, value, to=element))
    return weights.sums_are_exact_in_floats(op, plain, np.asarray(weights.fold_zero_point(draft, op, plain)))


def _by_turn(given: Array) -> tuple[Array, Callable[[Builder, Value], Value]]:
    """For each input channel and turn, the weights of the output whose sum is in that lane; and the way back."""
    depth = given.shape[1]
    lane, turn = np.indices((depth, depth))
    picks = ((lane - turn - 1) % depth * depth + lane).ravel()
    by_group = given.reshape(len(given) // depth, depth * depth, -1)

    def restore(build: Builder, value: Value) -> Value:
        value = build(nn.Reshape, value, shape=by_group.shape)
        value = build(nn.Gather, value, nn.constant(build, np.argsort(picks)), axis=1)
        return build(nn.Reshape, value, shape=given.shape)

    return by_group[:, picks].reshape(given.shape), restore


def integer_sums(k: HostKernel, sums: Lanes, bias: Lanes | None) -> Lanes:
    """Whole numbers as `i32`, plus any `bias`."""
    integers = k.cast(sums, I32)
    if bias:
        return integers + bias
    return k.with_floats(integers, lambda: sums) if sums.type == F32 else integers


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
    starts_from_bias: bool = True,
) -> None:
    """Compute `rows` rows of the result from `first_row`, for the `channels` channels from `first`.

    `view` is the padded input by row, column and channel, from the first window and the first channel.
    """
    most = k.machine.registers // 2 if k.machine.registers > 16 else max(1, k.machine.registers // 2 - 1)
    pixels = min(most, _OPEN_PIXELS) if isinstance(geometry.width, Size) else balanced_piece(geometry.width, most)

    def tile(channel: Index, y: Index, x: Index, count: int) -> None:
        corner = (y * geometry.strides[0], x * geometry.strides[1], channel)
        values = _windows(k, geometry, view, corner, first + channel, count, starts_from_bias)
        for offset, value in enumerate(values):
            if geometry.op.result.element == I32:
                bias = None if starts_from_bias else k.read(geometry.op.operands[2], (first + channel,))
                value = integer_sums(k, value, bias)
            if isinstance(geometry.op, nn.AveragePool):
                value = value * (1 / _divisor(k, geometry, first_row + y, x + offset))
            sink(y, x + offset, channel, value)

    def vector(y: Index, start: Index, width: int) -> None:
        with k.lanes(width) as lane:
            k.in_pieces(geometry.width, pixels, partial(tile, start + lane, y))

    with k.loop(rows) as y:
        k.in_pieces(channels, k.native_width(), partial(vector, y))


def _windows(
    k: HostKernel, geometry: Geometry, view: Strided, corner: Position, channel: Index, count: int, with_bias: bool
) -> Sequence[Lanes]:
    """The sums or maxima of `count` neighbouring windows. Each input vector is loaded once for each row of taps.

    In a group of several channels, the inputs stay in their lanes, and the sums go round the group's lanes in turns.
    """
    op, (down, across), depth, lanes = geometry.op, geometry.window, geometry.channels, k.native_width()
    start = k.constant(0 if isinstance(op, nn.Conv) else geometry.padding, F32)
    if isinstance(op, nn.Conv) and op.bias and with_bias:
        start = k.cast(k.read(op.bias, (channel,)), F32)

    def weight(tap: Index, turn: Index) -> Lanes:
        vector, lane = divmod(channel, lanes)
        address = ((vector * (down * across) + tap) * depth + turn) * lanes + lane
        return k.memory_of(op.operands[1]).load(address)

    def taps(turn: Index, row: Index, columns: Sequence[Index], previous: Sequence[Lanes]) -> list[Lanes]:
        totals, inputs = list(previous), dict[Index, Lanes]()
        factors = [weight(row * across + column, turn) for column in columns] if isinstance(op, nn.Conv) else []
        for pixel, (number, column) in itertools.product(range(count), enumerate(columns)):
            x = corner[1] + pixel * geometry.strides[1] + column * geometry.dilations[1]
            if x not in inputs:
                inputs[x] = view.load((corner[0] + row * geometry.dilations[0], x, corner[2]))
            if factors:
                totals[pixel] = k.multiply_add(inputs[x], factors[number], totals[pixel])
            elif totals[pixel] is start:
                totals[pixel] = inputs[x]
            else:
                totals[pixel] = k.binary("max" if isinstance(op, nn.MaxPool) else "add", totals[pixel], inputs[x])
        return totals

    def window(turn: Index, totals: Sequence[Lanes]) -> Sequence[Lanes]:
        all_columns = [Index(column) for column in range(across)]
        if down * across <= _UNROLLED_TAPS:
            for row in range(down):
                totals = taps(turn, Index(row), all_columns, totals)
            return totals
        extents = [down] if across <= 3 * _UNROLLED_TAPS else [down, across]

        def step(at: Position, carried: Sequence[Lanes]) -> list[Lanes]:
            return taps(turn, at[0], at[1:] or all_columns, carried)

        if isinstance(op, nn.MaxPool):
            return k.fold(extents, totals, step)
        return k.fold_sums(extents, totals, step, LONGEST_SUM * math.prod(extents) // geometry.depth)

    def take_turn(at: Position, totals: Sequence[Lanes]) -> Sequence[Lanes]:
        picks = [lane - lane % depth + (lane - 1) % depth for lane in range(k.width)]
        return window(at[0], [k.shuffle(total, total, picks) for total in totals])

    if depth == 1:
        return window(ZERO, [start] * count)
    return k.fold([depth], [k.widened(start, k.width)] * count, take_turn)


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
