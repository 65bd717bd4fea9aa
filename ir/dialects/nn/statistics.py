"""What calibration leaves in a module."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ir.core.codecs import ELEMENTS
from ir.core.constraints import FLOAT, tensor
from ir.core.fields import attribute, operand, optional_attribute
from ir.core.operation import Executor, Op
from ir.dialects.nn.base import dialect


@dialect.op("statistics")
class Statistics(Op):
    """Does nothing, but records what `x` held on the calibration samples. `quantize` and `partition` remove it.

    Bytes lose least if they span `low` to `high`. `mean` and `reach` broadcast to `x`. They give each channel's
    average, and the share of the way from zero to `low` or `high` that it went at most.
    """

    x = operand(tensor(FLOAT))
    low = attribute(float)
    high = attribute(float)
    mean = optional_attribute(ELEMENTS)
    reach = optional_attribute(ELEMENTS)

    def verify(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise self.error("expects a finite range, with its low end first")
        for shape in (each.type.shape for each in (self.mean, self.reach) if each):
            pairs = zip(reversed(shape), reversed(self.x.shape), strict=False)
            if len(shape) > len(self.x.shape) or any(size not in (1, whole) for size, whole in pairs):
                raise self.error(f"expects a mean and a reach that broadcast to {list(self.x.shape)}")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        return ()
