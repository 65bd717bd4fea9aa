"""What the methods for a matmul or a convolution share. They are rivals, so they must form the same groups."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

from ir.core.operation import Op, Value, is_constant
from ir.core.types import FloatType
from ir.dialects import nn
from ir.kernels.contraction.geometry import geometry_of
from ir.kernels.contraction.layer import Layer, can_pack, has_geometry
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.fusion.generator import S
from ir.target.host import Cpu

_ONE_BLOCK = (32, 1 << 16)
"""The rows, or the elements, of a left operand that is unlikely to be cut into blocks."""
_THIN = 4
"""Fewer rows or columns than this make a product thin."""


def _is_thin(layer: Layer) -> bool:
    """Whether general loops do better, with their vectors along the sum or the pixels instead of the columns."""
    g, op = layer.geometry, layer.geometry.op
    if not isinstance(op.result.element, FloatType) or layer.microkernel.lanes == 1:
        return False
    if isinstance(op, nn.Conv):
        is_pointwise = g.flat and g.groups == 1
        return g.columns < _THIN and (is_pointwise or (g.groups > 1 and (bool(g.planes) or not layer.is_packed)))
    is_dot = g.columns == 1 or (g.has_weights_by_column and not layer.is_packed and g.height < _THIN)
    return is_dot and g.depth >= 2 * layer.microkernel.lanes


def _is_quantized_by_range(x: Value) -> bool:
    """Then its floats are in memory already, since their range had to be found first."""
    return isinstance(op := x.producer, nn.Quantize) and not is_constant(op.scale)


class Contraction(HostGenerator[S]):
    anchors: ClassVar[tuple[type[Op], ...]] = (nn.MatMul, nn.Conv)
    rivalry = "contraction"
    takes_named_sizes = True
    keeps_precision: ClassVar[bool] = False
    """Whether it leaves floats as they are, where the host's `precision` would let it round them."""

    def layer_of(self, op: Op) -> Layer | None:
        """At typical sizes, for an op that is not planned yet; None where this method doesn't apply."""
        geometry = geometry_of(op)
        return Layer.find(self.layer_machine, geometry.typical(self.dimensions), can_pack(geometry))

    @property
    def layer_machine(self) -> Cpu:
        return replace(self.machine, precision="f32") if self.keeps_precision else self.machine

    @abstractmethod
    def fastest(self, layer: Layer, threads: int) -> tuple[float, S | None]:
        """The fastest schedule and its cycles; None and infinity where there is none."""

    def accepts(self, op: Op) -> bool:
        return has_geometry(op) and (layer := self.layer_of(op)) is not None and not _is_thin(layer)

    def cycles(self, op: Op, group: nn.Fused | None = None) -> float:
        layer = self.layer_of(op)
        return self.fastest(layer, self.threads_for(group))[0] if layer else math.inf

    def choose(self, op: Op, group: nn.Fused) -> tuple[Layer, S]:
        layer = self.layer_of(op)
        assert layer is not None
        _, schedule = self.fastest(layer, self.threads_for(group))
        assert schedule is not None
        return layer, schedule

    def lane_axis(self, op: Op) -> int:
        return 1 if isinstance(op, nn.Conv) else len(op.result.shape) - 1

    def takes_prologue(self, op: Op, operand: int) -> bool:
        x, batch = op.operands[0], op.result.shape[:-2]
        if isinstance(x.element, FloatType):
            return operand == 0 and (isinstance(op, nn.Conv) or x.shape[:-2] == batch)
        if operand == 0 and isinstance(op, nn.MatMul) and _is_quantized_by_range(x):
            return x.shape[:-2] == batch and not self.machine.is_microcontroller
        # What computes any other integer input is wider than it, and would stay in memory for longer.
        if operand == 0 or isinstance(op, nn.Conv) or op.operands[1].shape[:-2] != batch:
            return False
        rows = geometry_of(op).height
        return self.typical(rows) <= _ONE_BLOCK[0] or self.typical(rows * x.shape[-1]) <= _ONE_BLOCK[1]
