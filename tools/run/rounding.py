"""Judges layers that quantise, where a value close to a half step may round either way."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir.core.operation import Op, is_constant
from ir.dialects import nn
from ir.support.errors import counted
from ir.support.lazy import Array
from ir.support.location import short_name

from .layers import Layer
from .limits import compare, largest, limit_for, precision_of

BYTE_STEP = 2 / 255
"""One step of a byte that spans both signs, as a share of the largest value."""
Rounder = nn.Quantize | nn.RoundBlocks


def rounds(*ops: Op) -> bool:
    """Whether one of `ops` quantises floats that are computed at run time, or is a loop or a branch that does."""
    return any(isinstance(each, Rounder) and not is_constant(each.x) for op in ops for each in op.walk())


def steps_between(op: Op, x: Array, found: Array, expected: Array) -> Array:
    step = op.scales(x) if isinstance(op, nn.RoundBlocks) else 1
    return np.nan_to_num(np.rint(np.abs(found.astype(np.float64) - expected) / step))


def misrounding(
    layer: Layer, operands: Sequence[Array], found: Array, expected: Array, tolerance: float | None
) -> str | None:
    """For a layer that ends in a `Rounder`: how it differs, beyond what an error within the limit would explain."""
    x, *parameters = operands
    slack = np.asarray(limit_for(x, precision_of(*layer.ops), tolerance) * largest(x), x.dtype)
    steps = steps_between(layer.root, x, found, expected)
    if isinstance(layer.root, nn.RoundBlocks):
        is_wrong = np.abs(found.astype(np.float64) - x) > layer.root.scales(x) / 2 + slack
    else:
        ends = [layer.root.evaluate(x + sign * slack, *parameters) for sign in (-1, 1)]
        is_wrong = (found < np.minimum(*ends)) | (found > np.maximum(*ends))
    if not is_wrong.any():
        return None
    at = np.unravel_index((steps * is_wrong).argmax(), steps.shape)
    amount = f"up to {counted(int(steps[at]), 'step')} in {counted(int(is_wrong.sum()), 'element')}"
    return f"differs by {amount}: at {list(map(int, at))} it is {found[at]}, not {expected[at]}"


class Rounding:
    """Sees every layer that `rounds`, and keeps the first fault."""

    def __init__(self, tolerance: float | None) -> None:
        self._tolerance = tolerance
        self._values = self._moved = 0
        self._inside = ""
        self.fault: str | None = None

    def judge(self, layer: Layer, operands: Sequence[Array], found: Array, expected: Array) -> None:
        name = short_name(layer.name)
        if isinstance(layer.root, Rounder):
            fault = misrounding(layer, operands, found, expected, self._tolerance)
            self._values += found.size
            self._moved += int(np.count_nonzero(steps_between(layer.root, operands[0], found, expected)))
        else:
            # The compiled code can't show what it rounds inside a loop or a step.
            is_close, text = compare(found, expected, max(self._tolerance or 0, BYTE_STEP))
            fault = None if is_close else text
            self._inside += f"\n  a result of '{name}', which quantises inside, {text}"
        if fault and not self.fault:
            self.fault = f"the first layer to depart is '{name}', which {fault}"

    def summary(self) -> str:
        moved = f"{self._moved:,} of {self._values:,} quantised values lie near a half and round the other way"
        return self.fault or moved + self._inside
