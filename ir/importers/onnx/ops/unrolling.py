"""Chooses between a loop and copies of its body."""

from __future__ import annotations

from ir.core.sizes import Size
from ir.core.types import I64
from ir.importers.onnx.node import EnclosingGraph
from ir.importers.vocabulary.steps import Step, Stepped, looped
from ir.importers.vocabulary.tensor import Tensor, stack
from ir.support.errors import UnsupportedError

MOST_UNROLLED = 6
"""Past this many steps a loop compiles faster, and runs as fast."""

_MOST_COPIES = 2048


def check_unrollable(count: int) -> None:
    if count > _MOST_COPIES:
        raise UnsupportedError(f"a loop that must be unrolled to more than {_MOST_COPIES} steps is not supported")


def repeated(scope: EnclosingGraph, count: int, states: list[Tensor], step: Step) -> Stepped:
    """The last states, and each output with the steps as a new first axis."""
    if isinstance(count, Size):
        return looped(scope.emit, count, states, step)
    if count > MOST_UNROLLED:
        try:
            with scope.tentatively():
                return looped(scope.emit, count, states, step, may_unroll=count <= _MOST_COPIES)
        except UnsupportedError:
            pass  # A body whose shapes depend on the step can still be unrolled.
    check_unrollable(count)
    scope.spend(count)
    rows = []
    for number in range(count):
        states, outputs = step(scope.emit.constant(number, I64), states)
        rows.append(outputs)
    return states, [stack(parts, 0) for parts in zip(*rows, strict=True)]
