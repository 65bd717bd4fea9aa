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

    Bytes lose least if they span `low` to `high`. `mean` broadcasts to `x`, and is the average of each channel.
    """

    x = operand(tensor(FLOAT))
    low = attribute(float)
    high = attribute(float)
    mean = optional_attribute(ELEMENTS)

    def verify(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise self.error("expects a finite range, with its low end first")
        shape = self.mean.type.shape if self.mean else ()
        pairs = zip(reversed(shape), reversed(self.x.shape), strict=False)
        if len(shape) > len(self.x.shape) or any(size not in (1, whole) for size, whole in pairs):
            raise self.error(f"expects a mean that broadcasts to {list(self.x.shape)}")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        return ()
