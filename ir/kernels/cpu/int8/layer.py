"""What the integer kernels share: a layer's geometry, its constants, and the way from its sums to its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ir.core.builder import Builder
from ir.core.index import Index, Position, broadcast_position
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.types import I8, I16, I32, UI8, Type
from ir.dialects import arith, nn
from ir.dialects.nn.quantized import Requantize
from ir.kernels.cpu.generator import Draft
from ir.kernels.cpu.geometry import geometry_of
from ir.kernels.cpu.kernel import Kernel
from ir.support.lazy import Array, np


def is_integer_layer(op: Op) -> bool:
    """Whether a convolution or a matmul applies constant, narrow weights to bytes."""
    x, weights, *_ = op.operands
    if x.element not in (I8, UI8) or weights.element not in (I8, UI8, I16):
        return False
    if any(value.constant is None for value in op.operands[1:]) or 0 in (*x.shape, *weights.shape):
        return False
    least = -128 if x.element == I8 else 0
    if not least <= Layer.zero_point_of(op) < least + 256:
        return False
    return len(op.window) <= 2 if isinstance(op, nn.Conv) else geometry_of(op).flat


class Layer:
    """An anchor's geometry. An image of one column is turned into one row, along which windows are contiguous."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.x = op.operands[0]
        self.zero_point = self.zero_point_of(op)
        self._upright = self.geometry = g = geometry_of(op)
        self._is_turned = g.width == g.in_size[1] == g.window[1] == 1 and not g.pads[1]
        if self._is_turned:
            pairs = {name: getattr(g, name)[::-1] for name in ("in_size", "window", "strides", "dilations", "pads")}
            self.geometry = replace(g, height=1, width=g.height, **pairs)

    @staticmethod
    def zero_point_of(op: Op) -> int:
        assert isinstance(op, nn.Conv | nn.MatMul)
        return op.zero_point

    def input_position(self, image: Index, y: Index, x: Index, channel: Index) -> Position:
        return self._upright.input_position(image, *((x, y) if self._is_turned else (y, x)), channel)

    def result_position(self, image: Index, y: Index, x: Index, channel: Index) -> Position:
        return self._upright.result_position(image, *((x, y) if self._is_turned else (y, x)), channel)

    def bias_of(self, staged: Type) -> int:
        """What staging adds to each element, where an instruction wants bytes of the other signedness."""
        return {(I8, UI8): 128, (UI8, I8): -128}.get((self.x.element, staged), 0)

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

    def fold_zero_point(self, draft: Draft, weights: Array, staged: Type) -> None:
        """Kernels multiply the input as it is, with its zero point for padding, and make up for that in the bias.

        The body says so in ops, so that it keeps its meaning. Call this after `pack_weights`.
        """
        op, offset = self.op, self.zero_point + self.bias_of(staged)
        excess = (weights.reshape(len(weights), -1).sum(1, dtype=np.int64) * offset).astype(np.int32)
        if isinstance(op, nn.MatMul):
            op.zero_point = -self.bias_of(staged)
            if excess.any():
                users = list(op.y.users)
                corrected = Builder.after(op)(nn.Sub, op.y, draft.add_constant(excess))
                for user in users:
                    user.replace_operand(op.y, corrected)
            return
        assert isinstance(op, nn.Conv)
        if op.bias is None:
            op.set_operands((*op.operands, draft.add_constant(np.zeros_like(excess))))
        bias = draft.constant(op.operands[2])
        assert bias is not None

        def restore(build: Builder, start: Value) -> Value:
            wide = build(nn.Cast, op.weights, to=I32)
            sums = build(nn.Reduce, wide, kind="add", axes=list(range(1, len(wide.shape))))
            sums = build(nn.Mul, build(nn.Reshape, sums, shape=start.shape), nn.constant(build, offset, I32))
            return build(nn.Add, start, sums)

        draft.pack(op, 2, bias - excess, bias.shape, (1,), (0, 1), restore)

    def requantization(self) -> Requantize | None:
        """The fixed-point requantisation that the sums go to, perhaps by way of a bias."""
        value = self.op.result
        while value.has_one_use:
            (user,) = value.users
            if not isinstance(user, nn.Add | nn.Sub | Requantize) or user.result.shape != value.shape:
                break
            if isinstance(user, Requantize):
                return user if user.x is value and user.shift and not user.input_zero_point else None
            value = user.result
        return None

    def only_shrinks(self, draft: Draft) -> bool:
        """Whether the requantisation always shifts right by two or more, which takes half the instructions."""
        op = self.requantization()
        shift = draft.constant(op.operands[2]) if op else None
        return op is not None and op.to != I32 and shift is not None and bool((shift <= -2).all())


class Finish:
    """Adds the bias to a layer's sums, applies the rest of the kernel's body, and stores the outcome."""

    def __init__(self, k: Kernel, layer: Layer, only_shrinks: bool) -> None:
        self.k = k
        self.layer = layer
        self._requantize = layer.requantization() if only_shrinks else None
        bias = layer.op.operands[2].producer if isinstance(layer.op, nn.Conv) else None
        self._starts = k.memory_of(bias.operands[0]) if bias else None

    def start(self, channel: Index) -> Lanes:
        """What the sums of a channel start from."""
        return self._starts.load(channel) if self._starts else self.k.constant(0, I32)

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
        k, op, anchor = self.k, self._requantize, self.layer.op.result
        if op is None:
            return k.finish(anchor, position, sums)
        multiplier, places = self._factors(op, position)
        product = k.multiply_high(k.follow(anchor, sums, op.x, position), multiplier)
        low, high = op.bounds
        if low < op.zero_point:
            # Halves round away from zero. Where negative numbers are clamped anyway, it doesn't matter how.
            product = product + (product >> 31)
        halves = k.apply(arith.ShRSI, (product, places), I32)
        rounded = (halves + (2 * op.zero_point + 1)) >> 1
        k.finish(op.y, position, k.cast(k.minimum(k.maximum(rounded, low), high), op.to))
