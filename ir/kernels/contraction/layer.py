"""A matmul or a convolution with the microkernel that runs it: how its two operands are read."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

from ir.core.dtypes import to_dtype
from ir.core.operation import Op
from ir.core.sizes import possibly, typical_value
from ir.core.types import BF16, F16, FloatType, Type
from ir.dialects import nn
from ir.kernels.builder.arithmetic import register_type
from ir.kernels.contraction import saturation, weights
from ir.kernels.contraction.geometry import Geometry, Pair
from ir.kernels.contraction.patch import spread_pitch
from ir.kernels.fusion.body import constant_of
from ir.kernels.fusion.draft import Draft
from ir.kernels.microkernels import MICROKERNELS, Microkernel
from ir.kernels.microkernels.x86 import BytesByHalves
from ir.support.lazy import Array
from ir.support.rounding import divide_up
from ir.target.host import Cpu


def choose_microkernel(
    cpu: Cpu, x: Type, weights: Type, columns: int, suits: Callable[[Microkernel], bool] = lambda _: True
) -> Microkernel | None:
    offered = (
        kind(cpu, typical_value(columns, ()))
        for kind in MICROKERNELS.all()
        if x in kind.inputs and weights in kind.weights
    )
    return next((each for each in offered if each.fits() and not each.saturates and suits(each)), None)


def is_plain(microkernel: Microkernel) -> bool:
    """Whether it reads both operands as they would be computed, one element to a lane."""
    return microkernel.depth == 1 and microkernel.staged == microkernel.accumulator


def can_pack(geometry: Geometry) -> bool:
    """Whether one constant matrix of weights serves every image."""
    op = geometry.op
    return (geometry.flat or isinstance(op, nn.Conv)) and constant_of(op.operands[1]) is not None


def has_geometry(op: Op) -> bool:
    """Whether `op`, a matmul or a convolution, is of a form that these kernels take."""
    if not all(value.shaped.count != 0 for value in (*op.operands, op.result)):
        return False
    if not isinstance(op, nn.Conv):
        return True
    if isinstance(op.y.element, FloatType):
        return op.weights.shaped.is_static
    return all(constant_of(value) is not None for value in op.operands[1:])


@dataclass(frozen=True)
class Layer:
    geometry: Geometry
    microkernel: Microkernel
    is_packed: bool
    """Whether the weights are packed at compile time. Otherwise each panel is as it is needed."""

    @staticmethod
    def find(cpu: Cpu, geometry: Geometry, is_packed: bool = True, plain: bool = False) -> Layer | None:
        """With the first microkernel that suits, if any does. With `plain`, it must be one that `is_plain`."""
        op = geometry.op

        def suits(microkernel: Microkernel) -> bool:
            if microkernel.accumulator != register_type(op.result.element) or (plain and not is_plain(microkernel)):
                return False
            if microkernel.is_for_one_row and op.result.shaped.count != geometry.columns * geometry.groups:
                return False
            if isinstance(microkernel.accumulator, FloatType):
                # A run's last step would read on into whatever follows, and a weight of zero doesn't cancel a NaN.
                return microkernel.depth == 1 or (is_packed and geometry.channels % microkernel.depth == 0)
            # Without constant weights, the zero point is subtracted as the input is staged.
            return is_packed or (microkernel.lanes > 1 and weights.holds_differences(op, microkernel.staged))

        found = choose_microkernel(cpu, geometry.x.element, op.operands[1].element, geometry.columns, suits)
        return Layer(geometry, found, is_packed) if found else None

    @staticmethod
    def of(cpu: Cpu, geometry: Geometry, is_packed: bool = True, plain: bool = False) -> Layer:
        """For an op that a generator has accepted."""
        layer = Layer.find(cpu, geometry, is_packed, plain)
        assert layer is not None
        return layer

    def fitted_to_weights(self) -> Layer:
        """With a microkernel that saturates, where these weights need so few further steps that it is faster."""
        g, own = self.geometry, self.microkernel
        if not self.is_packed or own.depth >= 4 or g.scratch_budget(own.cpu):
            return self
        offered = (kind(own.cpu, own.columns) for kind in MICROKERNELS.all() if issubclass(kind, BytesByHalves))
        layers = [
            replace(self, microkernel=replace(each, excess=saturation.excess_share(g.op, each)))
            for each in offered
            if g.x.element in each.inputs and g.op.operands[1].element in each.weights and each.fits()
        ]
        return min([self, *layers], key=lambda layer: layer.microkernel.sum_cycles(layer.steps))

    def with_microkernel(self, name: str) -> Layer:
        """The one that a schedule names, or else the one for the types."""
        own = self.microkernel
        if name == self.asked_microkernel:
            return self
        if not name:
            return Layer.of(own.cpu, self.geometry, self.is_packed)
        return replace(self, microkernel=MICROKERNELS.get(name)(own.cpu, own.columns))

    @property
    def asked_microkernel(self) -> str:
        """The name for a schedule to keep, where the types alone wouldn't lead to it."""
        return self.microkernel.name if self.microkernel.saturates else ""

    @property
    def signature(self) -> Hashable:
        return self.geometry.signature, self.microkernel, self.is_packed, self.offset

    @cached_property
    def offset(self) -> int:
        """What staging adds to each element of the input."""
        if self.is_packed:
            return weights.sign_flip(self.geometry.x.element, self.microkernel.staged)
        return -weights.zero_point_of(self.geometry.op)

    @cached_property
    def stored(self) -> Type:
        """The elements of a panel of weights."""
        g, (cpu, staged) = self.geometry, (self.microkernel.cpu, self.microkernel.staged)
        if not self.is_packed:
            return staged
        fits_cache = 2 * staged.byte_size * g.depth * g.columns * g.groups <= cpu.l2_bytes
        return self.microkernel.stored(
            g.op.operands[1].element, possibly(g.images * g.height * g.width >= 8) and fits_cache
        )

    @property
    def joins_taps(self) -> bool:
        """Whether a row of the window is one run, so that steps are padded once for all its taps."""
        g = self.geometry
        return g.channels % self.microkernel.depth != 0 and g.groups == g.dilations[1] == 1

    @property
    def runs(self) -> tuple[Pair, int]:
        """A window as rows and columns of runs that are contiguous in the input, and the length of each."""
        (rows, columns), channels = self.geometry.window, self.geometry.channels
        return ((rows, 1), columns * channels) if self.joins_taps else ((rows, columns), channels)

    @property
    def steps(self) -> int:
        """Of the microkernel, in the whole sum."""
        taps, length = self.runs
        return math.prod(taps) * divide_up(length, self.microkernel.depth)

    @cached_property
    def strides_in_place(self) -> tuple[int, ...] | None:
        """The input's strides, if the product can read it where it lies instead of from a patch."""
        g, microkernel = self.geometry, self.microkernel
        strides = g.input_strides
        if strides is None or g.is_padded or g.planes or g.x.element != microkernel.staged or self.offset:
            return None
        if microkernel.depth > 1:
            return strides if strides[g.channel_axis] == 1 and g.channels % microkernel.depth == 0 else None
        return None if isinstance(g.op, nn.Conv) and strides[1] != 1 and g.channels >= microkernel.lanes else strides

    @property
    def pixel_pitch(self) -> int:
        """The distance between neighbouring pixels in a patch."""
        g, microkernel = self.geometry, self.microkernel
        if self.joins_taps or g.scratch_budget(microkernel.cpu):
            return g.channels * g.groups
        return spread_pitch(g.channels * g.groups, microkernel.cpu, microkernel.staged)

    def as_stored(self, plain: Array) -> Array:
        """A matmul of few rows waits for its weights, so any that were half precision once are so again."""
        microkernel, stored = self.microkernel, plain.astype(to_dtype(self.stored), copy=False)
        may_narrow = isinstance(self.geometry.op, nn.MatMul) and {F16, BF16} <= set(microkernel.weights)
        is_large = stored.nbytes > microkernel.cpu.l1_bytes > 0
        return weights.narrowed(stored, microkernel.cpu) if may_narrow and is_large else stored

    def pack(self, draft: Draft, vectors: int, parts: int = 1) -> None:
        """Store the weights in the order in which they are read: by part, panel, run, step and column."""
        g, microkernel, (taps, length) = self.geometry, self.microkernel, self.runs
        view = (g.groups, g.columns, math.prod(taps), parts, length // parts)
        tiles = (1, vectors * microkernel.lanes, 1, 1, microkernel.depth)
        order = (6, 0, 2, 4, 8, *((9, 3) if microkernel.interleaves_columns else (3, 9)), 1, 5, 7)
        plain = weights.by_column(g.op)
        if isinstance(microkernel, BytesByHalves):
            layout = {"view": view, "tiles": tiles, "permutation": order}
            saturation.pack_with_excess(draft, g.op, microkernel, layout, self.steps // parts)
        else:
            weights.pack(draft, g.op, self.as_stored(plain), view, tiles, order)
        weights.fold_zero_point(draft, g.op, plain, self.offset)
