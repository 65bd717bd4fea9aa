"""A stage is a group of a cascade, cut into stripes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.stripes import StripeRules, Stripes
from ir.kernels.fusion.body import is_cheap
from ir.kernels.fusion.generator import Generators
from ir.passes.cascades.needs import Need, first_long_axis, trace_needs
from ir.support.rounding import balanced_piece, divide_up


@dataclass(frozen=True, eq=False)
class Stage:
    """Rows are numbered on through all the images, and so are stripes."""

    group: nn.Fused
    generator: HostGenerator[Any]
    rules: StripeRules
    stripes: Stripes
    needs: dict[Value, Need | None]

    @staticmethod
    def of(group: nn.Fused, generators: Generators[Any], rows: int) -> Stage | None:
        """With even stripes of at most `rows` rows, or of one granule. None if the group must run whole."""
        generator, values = generators.named(group.kernel), (*group.operands, *group.results)
        is_plain = len(group.results) == 1 and all(value.shaped.is_static and value.shaped.count for value in values)
        if not is_plain or not isinstance(generator, HostGenerator) or len(shape := group.result.shape) not in (3, 4):
            return None
        anchors = [op for op in generator.anchors_of(group) if op.operands and _computes(op)]
        rules = generator.stripe_rules(generator.anchors_of(group), generator.schedule_of(group))
        for axis in range(1, len(shape)) if rules else ():
            assert rules is not None
            granules = balanced_piece(divide_up(shape[axis], rules.granule), divide_up(rows, rules.granule))
            stripes = Stripes(axis, shape[0], shape[axis], granules * rules.granule, rules.granule)
            if shape[axis] > 1 and _runs_by_rows(group, anchors, stripes, needs := trace_needs(group, stripes)):
                return Stage(group, generator, rules, stripes, needs)
        return None

    @property
    def result(self) -> Value:
        return self.group.result

    @property
    def row_bytes(self) -> int:
        return self.result.shaped.byte_size // self.all_rows

    @property
    def all_rows(self) -> int:
        return self.stripes.images * self.stripes.height

    @property
    def may_roll(self) -> bool:
        """Whether each row of the result is one run of memory."""
        return math.prod(self.result.shape[1 : self.stripes.axis]) == 1

    @cached_property
    def written(self) -> list[tuple[int, int]]:
        """For each stripe, its first row and the one after its last."""
        need = self.needs[self.group.body.block.terminator.operands[0]]
        assert need is not None
        return self._in_all_images(need, self.stripes.height)

    def reads(self, position: int, source: Stage) -> list[tuple[int, int]]:
        """For each stripe, the rows that it reads of an operand, which is the result of `source`."""
        need = self.needs.get(self.group.body.block.arguments[position])
        is_aligned = source.stripes.images == self.stripes.images
        if need and is_aligned and need.axis == source.stripes.axis and need.image_axis in (None, 0):
            return self._in_all_images(need, source.stripes.height)
        return [(0, source.all_rows)] * len(self.written)

    def _in_all_images(self, need: Need, height: int) -> list[tuple[int, int]]:
        spans, starts = list(zip(need.first.tolist(), need.end.tolist(), strict=True)), range(self.stripes.images)
        return [(image * height + first, image * height + end) for image in starts for first, end in spans]


def _computes(op: Op) -> bool:
    return not is_cheap(op) and not isinstance(op, nn.Unpack)


def _runs_by_rows(group: nn.Fused, anchors: list[Op], stripes: Stripes, needs: dict[Value, Need | None]) -> bool:
    """Whether the stripes are cut across the first long axis of each anchor's pixels, as kernels take them to be."""
    if not anchors:
        # Any axis would do, so take one along which an operand can be handed over.
        wanted = ((needs.get(argument), argument.shape) for argument in group.body.block.arguments)
        is_along = any(need and need.axis == first_long_axis(shape, 1) for need, shape in wanted)
        return is_along and stripes.axis < len(group.result.shape) - 1
    for op in anchors:
        need, shape = needs.get(op.results[0]), op.results[0].shape
        if not isinstance(op, nn.Windowed | nn.MatMul) or len(shape) > 4 or not need or not needs[op.operands[0]]:
            return False
        if need.axis != first_long_axis(shape, 2 if isinstance(op, nn.Windowed) else 1) or shape[0] != stripes.images:
            return False
    assert need is not None
    return shape[need.axis] == stripes.height and need.first.tolist() == stripes.tops
