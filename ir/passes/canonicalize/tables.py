"""Works out any elementwise function from bytes to bytes at compile time, for all 256 arguments."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.kernel import Elementwise
from ir.core.operation import Op, Value, is_constant
from ir.dialects import nn
from ir.dialects.nn.quantized import bounds_of
from ir.passes.canonicalize.grids import BYTES, bytes_behind, grid_of, requantized, unclamped
from ir.passes.canonicalize.matching import scalar
from ir.rewrite.rules import Rewrite, rule
from ir.support.lazy import Array, np

_MOST_OPS = 32


def _is_look_up(op: Op) -> bool:
    if not isinstance(op, nn.Gather) or op.clamps:
        return False
    return op.x.shape == (256,) and is_constant(op.x) and op.indices.element in BYTES


def function_behind(op: Op, stops: Sequence[Value] = ()) -> tuple[Value, list[Op]] | None:
    """The one tensor that each element of `op`'s result comes from, and the ops on the way from it, in order.

    The search ends at bytes that no table made, at what no elementwise op made, and at `stops`.
    """
    sources: set[Value] = set()
    steps: dict[Op, None] = {}

    def visit(step: Op, depth: int) -> bool:
        for value in step.operands[_is_look_up(step) :]:
            maker = value.producer
            if maker in steps or (is_constant(value) and scalar(value) is not None):
                continue
            is_step = isinstance(maker, Elementwise) and maker.dialect is nn.dialect and value.element not in BYTES
            if maker is None or value in stops or not (is_step or _is_look_up(maker)):
                sources.add(value)
            elif depth + len(steps) > _MOST_OPS or not visit(maker, depth + 1):
                return False
        steps[step] = None
        return len(sources) <= 1

    if not visit(op, 0) or not sources:
        return None
    (source,) = sources
    return (source, list(steps)) if source.shape == op.result.shape else None


def tabulate(source: Value, steps: Sequence[Op], arguments: Array) -> Array:
    """The result of the last of `steps`, for each of the `arguments` that `source` may hold."""
    known = {source: arguments}

    def read(value: Value) -> Array:
        return known[value] if value in known else np.asarray(value.constant).reshape(-1)[:1]

    with np.errstate(all="ignore"):
        for step in steps:
            first = step.operands[0].constant if _is_look_up(step) else read(step.operands[0])
            known[step.result] = step.evaluate(first, *map(read, step.operands[1:]))
    return known[steps[-1].result]


@rule
def function_of_bytes(op: nn.Quantize, build: Builder) -> Rewrite:
    """An activation between a `dequantize` and a `quantize`, however many ops it is written as."""
    found = function_behind(op) if op.y.element in BYTES else None
    if found is None or found[0].element not in BYTES:
        return None
    x, steps = found
    # In this order a gather finds them, since a negative index counts from the end.
    arguments = np.arange(256).astype(to_dtype(x.element))
    table = tabulate(x, steps, arguments)
    low, high = int(table.min()), int(table.max())
    if x.element == op.y.element and np.array_equal(table, arguments.clip(low, high)):
        return x if (low, high) == bounds_of(x.element) else build(nn.Clamp, x, low=low, high=high)
    inner, limits = unclamped(op.x)
    behind, grid = bytes_behind(inner), grid_of(op)
    if behind and grid and behind[0] is x:
        # A change of scale is cheaper than a look-up, where it rounds every byte alike.
        y = requantized(build, op, grid, x, behind[1].scale, limits, behind[1].zero_point)
        if y and y.producer and np.array_equal(tabulate(x, [y.producer], arguments), table):
            return y
    return build(nn.Gather, nn.constant(build, table), x)
