"""A known number of steps that carry states and give outputs to stack: unrolled, or as `scf.for` loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ir.core.operation import Block, Region
from ir.core.types import I64
from ir.dialects import arith, mem, nn, scf
from ir.importers.onnx.node import EnclosingGraph
from ir.importers.onnx.tensor import Tensor, TensorBuilder, concat, stack, types_of, values_of
from ir.support.errors import UnsupportedError

MOST_UNROLLED = 6
"""Past this many steps a loop compiles faster, and runs as fast."""

_MOST_IN_ONE_LOOP = 16
_MOST_COPIES = 2048

Stepped = tuple[list[Tensor], list[Tensor]]
"""The new states, and the outputs."""
Step = Callable[[Tensor, list[Tensor]], Stepped]
"""Takes the step's number and the states."""


def check_steady(before: Sequence[Tensor], after: Sequence[Tensor]) -> None:
    if types_of(before) != types_of(after):
        raise UnsupportedError("a loop whose values change shape from step to step is not supported")


def check_unrollable(count: int) -> None:
    if count > _MOST_COPIES:
        raise UnsupportedError(f"a loop that must be unrolled to more than {_MOST_COPIES} steps is not supported")


def repeated(scope: EnclosingGraph, count: int, states: list[Tensor], step: Step) -> Stepped:
    """The last states, and each output with the steps as a new first axis."""
    if count > MOST_UNROLLED:
        try:
            with scope.tentatively():
                return looped(scope.emit, count, states, step)
        except UnsupportedError:
            pass  # A body whose shapes depend on the step can still be unrolled.
    check_unrollable(count)
    scope.spend(count)
    rows = []
    for number in range(count):
        states, outputs = step(scope.emit.constant(number, I64), states)
        rows.append(outputs)
    return states, [stack(parts, 0) for parts in zip(*rows, strict=True)]


def looped(emit: TensorBuilder, count: int, states: list[Tensor], step: Step) -> Stepped:
    """Storing a step's output copies those that its loop has so far, so many steps get loops within loops."""
    if count <= _MOST_IN_ONE_LOOP:
        return _loop(emit, count, states, step)
    root = min(math.isqrt(count), _MOST_IN_ONE_LOOP)
    inner = next((size for size in range(root, root // 2, -1) if count % size == 0), root)
    outer, rest = divmod(count, inner)

    def run_of(first: Tensor, length: int, states: list[Tensor]) -> Stepped:
        return _loop(emit, length, states, lambda number, states: step(first + number, states))

    states, runs = looped(emit, outer, states, lambda number, states: run_of(number * inner, inner, states))
    outputs = [each.flattened(0, 2) for each in runs]
    if not rest:
        return states, outputs
    states, last = run_of(emit.constant(outer * inner, I64), rest, states)
    return states, [concat(parts, 0) for parts in zip(outputs, last, strict=True)]


def _loop(emit: TensorBuilder, count: int, states: list[Tensor], step: Step) -> Stepped:
    block = Block([I64, *types_of(states)])
    with emit.inside(block):
        number = Tensor(emit, emit.build(mem.FromScalar, block.arguments[0]))
        following, outputs = step(number, emit.tensors(block.arguments[1:]))
        check_steady(states, following)
        for output in outputs:
            stacked = Tensor(emit, block.add_argument(output.value.shaped.with_shape((count, *output.shape))))
            following = [*following, stacked.apply(nn.Scatter, number.reshape(1), output.unsqueeze(0))]
        emit.build.op(scf.Yield, values_of(following))
    initial = [*states, *(emit.full([count, *output.shape], 0, output.element) for output in outputs)]
    bounds = [arith.constant(emit.build, bound, I64) for bound in (0, count, 1)]
    results = emit.tensors(emit.build.op(scf.For, *bounds, values_of(initial), regions=[Region([block])]).results)
    return results[: len(states)], results[len(states) :]
