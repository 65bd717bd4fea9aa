"""Does for tensors of named sizes what folding does for fixed ones, and removes `nn.ensure_shape` where it can."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.kernel import Movement, TensorOp, identity_of
from ir.core.operation import Op, Value
from ir.core.sizes import Size, certainly, equal, possibly
from ir.core.sizing import names_used_by
from ir.dialects import nn, size
from ir.passes.canonicalize.matching import filled, is_empty, rebuilt, reshaped, scalar
from ir.rewrite.rules import Rewrite, rule


def _splat(build: Builder, op: Op, source: Value) -> Value:
    """The result of `op`, all of it the one number of `source`, bit for bit."""
    source = source.producer.x if isinstance(source.producer, nn.Broadcast) else source
    assert source.constant is not None
    return build(nn.Broadcast, nn.constant(build, source.constant.flat[0]), shape=op.result.shape)


@rule
def empty_tensor(op: TensorOp, build: Builder) -> Rewrite:
    """A result that is empty, or is made from nothing, needn't wait for the op's operands."""
    if len(op.results) != 1 or not any(map(is_empty, op.operands + op.results)):
        return None
    if not names_used_by(op) or (isinstance(op, nn.Broadcast) and op.x.constant is not None):
        return None
    if is_empty(op.result):
        return filled(build, op.result, 0, op.result.shape)
    match op:
        case nn.Reduce() if is_empty(op.x):
            number = float("nan") if op.kind == "mean" else identity_of(op.kind, op.x.element)  # type: ignore[arg-type]
        case nn.Pad() if is_empty(op.x):
            number = op.value
        case nn.MatMul() if op.a.shape[-1] == 0:
            number = 0
        case _:
            return None
    return filled(build, op.result, number, op.result.shape)


@rule
def moved_splat(op: Movement, build: Builder) -> Rewrite:
    x = op.operands[0]
    if scalar(x) is None or not names_used_by(op) or (isinstance(op, nn.Broadcast) and not x.shape):
        return None
    return _splat(build, op, x)


@rule
def needless_ensure_shape(op: nn.EnsureShape, build: Builder) -> Rewrite:
    """What it needs is on record already, so an op that states its own sizes can state these."""
    if op.x.shape == op.shape:
        return op.x
    match op.x.producer:
        case nn.EnsureShape(x=x) if all(map(possibly, map(equal, x.shape, op.shape))):
            return rebuilt(build, op, x)
        case nn.Slice() as part:
            return rebuilt(build, part, part.x, sizes=op.shape)
        case nn.Iota():
            return build(nn.Iota, count=op.shape[0])
        case nn.Broadcast(x=x) as repeated if all(
            old in (1, new) for old, new in zip(x.shape[::-1], op.shape[::-1], strict=False)
        ):
            return rebuilt(build, repeated, x, shape=op.shape)
    return None


@rule
def gather_by_iota(op: nn.Gather, build: Builder) -> Rewrite:
    """Such as the rows of a table of positions, from `past` on."""
    if op.clamps:
        return None
    indices, start = op.indices, 0
    while isinstance(indices.producer, nn.Reshape):
        indices = indices.producer.x
    if isinstance(shift := indices.producer, nn.Add) and shift.a.shape == indices.shape:
        offset = shift.b.producer.x if isinstance(shift.b.producer, nn.Reshape) else shift.b
        starts = offset.producer.values if isinstance(offset.producer, nn.Sizes) else [scalar(offset)]
        if len(starts) != 1 or not isinstance(starts[0], int | Size) or not certainly(starts[0] >= 0):
            return None
        indices, start = shift.a, starts[0]
    if not isinstance(indices.producer, nn.Iota) or not possibly(
        start + op.indices.shaped.count <= op.x.shape[op.axis]
    ):
        return None
    return gathered_run(build, op, start, 1)


def gathered_run(build: Builder, op: nn.Gather, start: int, step: int) -> Value:
    """A slice in place of a gather whose indices go from `start` by `step`."""
    shape = op.x.shape
    starts, sizes, steps = [0] * len(shape), list(shape), [1] * len(shape)
    starts[op.axis], sizes[op.axis], steps[op.axis] = start, op.indices.shaped.count, step
    run = build.op(nn.Slice, op.x, starts=starts, sizes=sizes, steps=steps)
    for condition, _ in run.requirements():
        size.require(Builder.before(run), condition, f"an index is out of range for an axis of size {shape[op.axis]}")
    return reshaped(build, run.y, op.y.shape)
