"""What the integer kernels share: a layer's geometry, its constants, and the way from its sums to its result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ir.core.builder import Builder
from ir.core.index import Index, Position, broadcast_position
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.types import I8, I16, I32, UI8, Type
from ir.dialects import arith, nn
from ir.dialects.nn.quantized import Requantize, bounds_of
from ir.kernels.cpu.geometry import geometry_of
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.draft import Draft
from ir.support.lazy import Array, np
from ir.target.host import Cpu

_SMALL_BYTES = 64 * 1024
_SMALL_PATCH_BYTES = (512, 8192)
"""For a pointwise layer, and for one that stages the pixels at a block's edge twice."""


def is_integer_layer(op: Op) -> bool:
    """Whether a convolution or a matmul applies constant, narrow weights to bytes."""
    x, weights, *_ = op.operands
    if x.element not in (I8, UI8) or weights.element not in (I8, UI8, I16):
        return False
    if any(value.constant is None for value in op.operands[1:]) or 0 in (*x.shape, *weights.shape):
        return False
    if isinstance(op, nn.Conv):
        return len(op.window) <= 2 and bounds_of(x.element)[0] <= op.zero_point <= bounds_of(x.element)[1]
    return geometry_of(op).flat


class Layer:
    """An anchor's geometry. An image of one column is turned into one row, along which windows are contiguous."""

    def __init__(self, op: Op) -> None:
        assert isinstance(op, nn.Conv | nn.MatMul)
        self.op = op
        self.x = op.operands[0]
        self.padding = op.zero_point
        """The value that surrounds the image."""
        g = geometry_of(op)
        if isinstance(op, nn.Conv) and isinstance(pad := self.x.producer, nn.Pad):
            # `fold_zero_point` put it there. Patches do the padding, as they would have for the op's own.
            self.x, self.padding = pad.x, int(pad.value)
            sizes, pads = (*pad.x.shape[2:], 1), (*pad.low[2:], 0)
            g = replace(geometry_of(op, may_flatten=False), in_size=(sizes[0], sizes[1]), pads=(pads[0], pads[1]))
        self._upright = self.geometry = g
        self._is_turned = g.width == g.in_size[1] == g.window[1] == 1 and not g.pads[1]
        if self._is_turned:
            pairs = {name: getattr(g, name)[::-1] for name in ("in_size", "window", "strides", "dilations", "pads")}
            self.geometry = replace(g, height=1, width=g.height, **pairs)

    @property
    def bias_holder(self) -> Op | None:
        """The op whose last operand is the bias: a convolution itself, or the addition that follows a matmul."""
        op = self.op
        if isinstance(op, nn.Conv):
            return op if op.bias else None
        user = next(iter(op.y.users))
        if isinstance(user, nn.Add) and op.y.has_one_use and user.a is op.y and user.b.shape == op.y.shape[-1:]:
            return user
        return None

    @property
    def sums(self) -> Value:
        """The products with their bias, once the layer is planned."""
        return (self.bias_holder or self.op).result

    @property
    def footprint(self) -> int:
        """The bytes of the input, the weights and a result of bytes."""
        return sum(math.prod(value.shape) for value in (self.x, self.op.operands[1], self.op.y))

    @property
    def is_small(self) -> bool:
        """Whether scratch space that is sized for the caches would be much of the model's memory."""
        return self.footprint < _SMALL_BYTES

    def patch_budget(self, machine: Cpu) -> int:
        """The bytes of input worth staging at a time."""
        return _SMALL_PATCH_BYTES[self.geometry.window != (1, 1)] if self.is_small else machine.l1_bytes // 2

    def input_position(self, image: Index, y: Index, x: Index, channel: Index) -> Position:
        return self._upright.input_position(image, *((x, y) if self._is_turned else (y, x)), channel)

    def result_position(self, image: Index, y: Index, x: Index, channel: Index) -> Position:
        return self._upright.result_position(image, *((x, y) if self._is_turned else (y, x)), channel)

    def flip(self, staged: Type) -> int:
        """What staging adds to each element, where an instruction wants bytes of the other signedness."""
        return bounds_of(staged)[0] - bounds_of(self.x.element)[0] if staged in (I8, UI8) else 0

    def weights(self, draft: Draft) -> Array:
        """By output channel, place in the window, and input channel."""
        stored = draft.constant(self.op.operands[1])
        assert stored is not None
        return np.moveaxis(stored, 1, -1) if isinstance(self.op, nn.Conv) else stored.reshape(stored.shape[-2:]).T

    def pack_weights(
        self, draft: Draft, weights: Array, view: Sequence[int], tiles: Sequence[int], order: Sequence[int]
    ) -> None:
        """Store `weights`, which are those of `Layer.weights` in any type that holds them."""
        original = self.op.operands[1].shaped

        def restore(build: Builder, unpacked: Value) -> Value:
            last = weights.ndim - 1
            permutation = (0, last, *range(1, last)) if isinstance(self.op, nn.Conv) else (1, 0)
            value = build(nn.Transpose, unpacked, permutation=permutation)
            if value.shape != original.shape:
                value = build(nn.Reshape, value, shape=original.shape)
            return value if value.element == original.element else build(nn.Cast, value, to=original.element)

        draft.pack(self.op, 1, weights, view, tiles, order, restore)

    def fold_zero_point(self, draft: Draft, weights: Array, staged: Type) -> Array:
        """Kernels multiply the input as it is, with its zero point for padding, and make up for that in the bias.

        The body is rewritten to say so, and keeps its meaning. Gives the new bias.
        """
        op, offset = self.op, self.op.zero_point + self.flip(staged)
        start: Array = (weights.reshape(len(weights), -1).sum(1, dtype=np.int64) * -offset).astype(np.int32)
        if isinstance(op, nn.Conv) and any(op.pads):
            rank = len(op.window)
            low, high = (0, 0, *op.pads[:rank]), (0, 0, *op.pads[rank:])
            op.replace_operand(op.x, Builder.before(op)(nn.Pad, op.x, low=low, high=high, value=op.zero_point))
            op.pads = (0,) * (2 * rank)
        op.zero_point = -self.flip(staged)
        holder = self.bias_holder
        bias = draft.constant(holder.operands[-1]) if holder else None
        if holder is None or bias is None:
            holder, bias = self._add_bias(draft.add_constant(np.zeros_like(start))), np.zeros_like(start)
        start += bias
        draft.pack(holder, len(holder.operands) - 1, start, start.shape, (1,), (0, 1))
        return start

    def _add_bias(self, bias: Value) -> Op:
        op = self.op
        if isinstance(op, nn.Conv):
            op.set_operands((*op.operands, bias))
            return op
        users = list(op.y.users)
        holder = Builder.after(op).op(nn.Add, op.y, bias)
        for user in users:
            user.replace_operand(op.y, holder.y)
        return holder

    def requantization(self) -> Requantize | None:
        """The fixed-point requantisation that the sums go straight to."""
        sums = self.sums
        user = next(iter(sums.users))
        if not (isinstance(user, Requantize) and sums.has_one_use and user.x is sums and user.y.shape == sums.shape):
            return None
        return user if user.shift and not user.input_zero_point else None

    def only_shrinks(self, draft: Draft) -> bool:
        """Whether the requantisation always shifts right by two or more, which takes half the instructions."""
        op = self.requantization()
        shift = draft.constant(op.operands[2]) if op else None
        return op is not None and op.to != I32 and shift is not None and bool((shift <= -2).all())


class Finish:
    """Applies the rest of the kernel's body to a layer's sums, and stores the outcome."""

    def __init__(self, k: HostKernel, layer: Layer, only_shrinks: bool) -> None:
        self.k = k
        self.layer = layer
        self._requantize = layer.requantization() if only_shrinks else None
        assert layer.bias_holder is not None
        self.starts = k.memory_of(layer.bias_holder.operands[-1])
        """What the sums of each channel start from."""

    def prepare(self, channel: Index) -> None:
        """Load the scale of a channel, for all the pixels that follow."""
        if op := self._requantize:
            self._factors(op, self.layer.result_position(Index(), Index(), Index(), channel))

    def _factors(self, op: Requantize, position: Position) -> tuple[Lanes, Lanes]:
        """The multiplier, and one less than the shift to the right."""
        k = self.k
        multiplier, shift = (k.read(value, broadcast_position(position, value.shape)) for value in op.operands[1:])
        places: Lanes | None = k.recall(("places", shift.value))
        if places is None:
            places = ~shift
            k.remember(("places", shift.value), places)
        return multiplier, places

    def store(self, position: Position, sums: Lanes) -> None:
        k, op = self.k, self._requantize
        if op is None:
            return k.finish(self.layer.sums, position, sums)
        multiplier, places = self._factors(op, position)
        product = k.multiply_high(sums, multiplier)
        low, high = op.bounds
        if low < op.zero_point:
            # Halves round away from zero. Where negative numbers are clamped anyway, it doesn't matter how.
            product = product + (product >> 31)
        halves = k.apply(arith.ShRSI, (product, places), I32)
        rounded = (halves + (2 * op.zero_point + 1)) >> 1
        k.finish(op.y, position, k.cast(k.minimum(k.maximum(rounded, low), high), op.to))
