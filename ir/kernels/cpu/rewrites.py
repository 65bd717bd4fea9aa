"""Rules that give an op a form for which the host has a faster kernel. `fuse` applies them first."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.operation import Value
from ir.core.sizes import Size, certainly
from ir.core.types import F32, F64, I64
from ir.dialects import nn
from ir.kernels.cpu.extremes import join_extremes
from ir.kernels.cpu.image_norms import reduce_over_pixels
from ir.kernels.cpu.planar import multiply_planes
from ir.kernels.cpu.rows import suits_rows
from ir.kernels.cpu.transposing import can_transpose
from ir.rewrite.rules import Rewrite, Rule, rule
from ir.support.lazy import np
from ir.target.host import Cpu

_PASS_TAPS = 6
"""Storing and loading a result takes about as long as this many taps."""
_MOST_RUNS = 5
_LEAST_PICKS = 8
_SHORT_ROW = 48
"""Such a row would mostly wait for its logarithm, and loops take those of many rows at once."""


@rule
def separate_pool(op: nn.Pool, build: Builder) -> Rewrite:
    """Where windows overlap, a pass along each axis shares the work. The last goes last, when there is least left."""
    rank, passes, cost, growth = len(op.window), list[int](), 0.0, 1.0
    if not isinstance(op, nn.MaxPool) and op.x.element not in (F32, F64):
        return None  # Each pass would round its means.
    for axis in reversed(range(rank)):
        if (op.window[axis], op.strides[axis], *op.pads[axis::rank]) != (1, 1, 0, 0):
            passes.insert(0, axis)
            cost, growth = cost + growth * (op.window[axis] + _PASS_TAPS), growth * op.strides[axis]
    if len(passes) < 2 or cost >= math.prod(op.window) + _PASS_TAPS:
        return None
    fields, y = {name: getattr(op, name) for name in op.attribute_fields}, op.x
    for axis in passes:
        for name, plain in (("kernel_shape", 1), ("strides", 1), ("dilations", 1), ("pads", 0)):
            fields[name] = [each if at % rank == axis else plain for at, each in enumerate(getattr(op, name))]
        y = build(type(op), y, **fields)
    return y


@rule
def count_table(op: nn.Gather, build: Builder) -> Rewrite:
    """Importers check indices by picking them from 0, 1, 2..., which a kernel need not load."""
    table = op.x.constant
    if table is None or table.ndim != 1 or op.x.element != I64 or not np.array_equal(table, np.arange(len(table))):
        return None
    return build(nn.Gather, build(nn.Iota, count=len(table)), op.indices, clamps=op.clamps)


@rule
def gather_runs(op: nn.Gather, build: Builder) -> Rewrite:
    """Constant indices in a few evenly spaced runs, as for reflected padding, are slices that can be copied whole."""
    indices, size = op.indices.constant, op.x.shape[op.axis]
    if indices is None or indices.ndim != 1 or len(indices) < _LEAST_PICKS or isinstance(size, Size):
        return None
    if indices.min() < 0 or indices.max() >= size:
        return None
    steps = np.diff(indices.astype(np.int64))
    turns = np.flatnonzero(np.diff(steps)) + 1
    if len(turns) > 2 * _MOST_RUNS:
        return None
    # An index at which the step changes joins the longer of the runs on its two sides.
    ends = [0, *turns.tolist(), len(steps)]
    cuts = [turn + (turn - first > last - turn) for first, turn, last in zip(ends, ends[1:], ends[2:], strict=False)]
    runs = itertools.pairwise(sorted({0, *cuts, len(indices)}))
    parts = [_run(build, op, int(indices[a]), b - a, int(steps[a]) if b - a > 1 else 1) for a, b in runs]
    return build(nn.Concat, parts, axis=op.axis)


def _run(build: Builder, op: nn.Gather, start: int, count: int, step: int) -> Value:
    def along(others: Sequence[int], own: int) -> list[int]:
        return [own if axis == op.axis else other for axis, other in enumerate(others)]

    shape = op.x.shape
    starts, steps = along([0] * len(shape), start), along([1] * len(shape), step or 1)
    part = build(nn.Slice, op.x, starts=starts, sizes=along(shape, count if step else 1), steps=steps)
    return part if step else build(nn.Broadcast, part, shape=along(shape, count))


@rule
def log_softmax(op: nn.Sub, build: Builder) -> Rewrite:
    """Back ends see the steps that `canonicalize` leaves. The host does them all on one row before the next."""
    if not op.y.shape or certainly(op.y.shape[-1] <= _SHORT_ROW):
        return None
    match op.a.producer, op.b.producer:
        case (
            nn.Sub(a=x, b=Value(producer=nn.Reduce(kind="max") as peak)),
            nn.Math(function="log1p", x=Value(producer=nn.Add(a=ties, b=others))),
        ) if peak.x is x and peak.axes == (len(x.shape) - 1,) and suits_rows(x):
            is_peak = _counted_after_the_first(ties, peak.axes)
            if is_peak and _are_zeros_of(is_peak, op.a) and _sums_other_powers(others, op.a, is_peak, peak.axes):
                return build(nn.LogSoftmax, x)
    return None


def _is_number(value: Value, number: float) -> bool:
    return not value.shape and value.constant == number


def _counted_after_the_first(count: Value, axes: Sequence[int]) -> Value | None:
    match count.producer:
        case nn.Add(a=Value(producer=nn.Reduce(kind="add", x=Value(producer=nn.Cast(x=flags))) as total), b=first):
            return flags if total.axes == axes and _is_number(first, -1) else None
    return None


def _are_zeros_of(flags: Value, x: Value) -> bool:
    op = flags.producer
    return isinstance(op, nn.Compare) and op.predicate == "eq" and op.a is x and _is_number(op.b, 0)


def _sums_other_powers(total: Value, x: Value, is_peak: Value, axes: Sequence[int]) -> bool:
    match total.producer:
        case nn.Reduce(kind="add", x=Value(producer=nn.Select(b=Value(producer=nn.Exp() as power)) as terms)) as op:
            return op.axes == axes and power.x is x and terms.condition is is_peak and _is_number(terms.a, 0)
    return False


def rules_for(machine: Cpu) -> list[Rule]:
    rules = [log_softmax, separate_pool, count_table, gather_runs, join_extremes, reduce_over_pixels]
    return [*rules, multiply_planes] if can_transpose(machine) else rules
