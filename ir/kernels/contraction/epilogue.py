"""The way from a contraction's sums to its result, while they are still in registers."""

from __future__ import annotations

from ir.core.index import ZERO, Index, Position, broadcast_position
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.types import I32, IntegerType
from ir.dialects import arith, nn
from ir.kernels.contraction.geometry import Geometry
from ir.kernels.contraction.nest import Block
from ir.kernels.contraction.tile import Sink
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.body import constant_of


def bias_holder(op: Op) -> Op | None:
    """The op whose last operand is the bias: a convolution itself, or the addition after an integer matmul."""
    if isinstance(op, nn.Conv):
        return op if op.bias else None
    if not isinstance(op, nn.MatMul):
        return None
    user, y = next(iter(op.result.users)), op.result
    is_bias = isinstance(user, nn.Add) and y.has_one_use and user.a is y and user.b.shape == y.shape[-1:]
    return user if is_bias and isinstance(y.element, IntegerType) else None


def _requantization(op: Op) -> nn.Requantize | None:
    """The fixed-point requantisation that the sums of `op` go straight to."""
    sums = (bias_holder(op) or op).result
    user = next(iter(sums.users))
    if not (isinstance(user, nn.Requantize) and sums.has_one_use and user.x is sums and user.y.shape == sums.shape):
        return None
    return user if user.shift and not user.input_zero_point else None


def only_shrinks(op: Op) -> bool:
    """Whether that requantisation always shifts right by two or more, which takes half the instructions."""
    last = _requantization(op)
    shift = constant_of(last.operands[2]) if last else None
    return last is not None and last.to != I32 and shift is not None and bool((shift <= -2).all())


class Epilogue:
    """Adds the bias, applies the rest of the kernel's body, and stores the outcome."""

    def __init__(self, k: HostKernel, geometry: Geometry, only_shrinks: bool = False) -> None:
        self.k = k
        self.geometry = geometry
        holder = bias_holder(geometry.op)
        self._bias = holder.operands[-1] if holder else None
        self.sums: Value = (holder or geometry.op).result
        """The products with their bias."""
        self._requantize = _requantization(geometry.op) if only_shrinks else None

    def bias(self, channel: Index) -> Lanes | None:
        return self.k.read(self._bias, (channel,)) if self._bias else None

    def sink(self, block: Block, first: Index) -> Sink:
        """For the pixels of `block`, in row-major order, and the channels from `first`."""

        def position(pixel: Index, column: Index) -> Position:
            y, x = block.place(pixel)
            return self.geometry.result_position(block.image, block.top + y, block.left + x, first + column)

        def prefetch(pixel: Index, column: Index) -> None:
            self.k.prefetch_result(self.sums, position(pixel, column))

        return Sink(
            lambda pixel, column, sums: self.store(position(pixel, column), sums),
            lambda column: self.bias(first + column),
            prefetch if self.k.threads > 1 else None,  # Another core may hold those lines.
        )

    def prepare(self, channel: Index) -> None:
        """Load the scale of a channel, for all the pixels that follow."""
        if op := self._requantize:
            self._factors(op, self.geometry.result_position(ZERO, ZERO, ZERO, channel))

    def _factors(self, op: nn.Requantize, position: Position) -> tuple[Lanes, Lanes]:
        """The multiplier, and one less than the shift to the right."""
        k = self.k
        multiplier, shift = (k.read(value, broadcast_position(position, value.shape)) for value in op.operands[1:])
        return multiplier, k.once(("places", shift.value), lambda: ~shift)

    def store(self, position: Position, sums: Lanes) -> None:
        """`sums` include the bias."""
        value, lanes = self._shortcut(position, sums)
        self.k.finish(value, position, lanes)

    def follow(self, position: Position, sums: Lanes, end: Value) -> Lanes:
        """The element of `end`, a later value of the same shape."""
        return self.k.follow(*self._shortcut(position, sums), end, position)

    def _shortcut(self, position: Position, sums: Lanes) -> tuple[Value, Lanes]:
        """The value from which the ops' own definitions take over, and its element."""
        k, op = self.k, self._requantize
        if op is None:
            return self.sums, sums
        multiplier, places = self._factors(op, position)
        product = k.multiply_high(sums, multiplier)
        low, high = op.bounds
        if low < op.zero_point:
            # Halves round away from zero. Where negative numbers are clamped anyway, it doesn't matter how.
            product = product + (product >> 31)
        halves = k.apply(arith.ShRSI, (product, places), I32)
        rounded = (halves + (2 * op.zero_point + 1)) >> 1
        return op.y, k.cast(k.minimum(k.maximum(rounded, low), high), op.to)
