"""Merges ops that move elements, and sinks transposes until they meet and cancel."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.kernel import Elementwise
from ir.core.operation import Value, is_constant
from ir.core.sizes import UNBOUNDED, Size, exact_quotient, possibly
from ir.core.types import row_major_strides
from ir.dialects import nn
from ir.passes.canonicalize.matching import rebuilt, reshaped, sole_producer, transposed
from ir.passes.canonicalize.sizes import gathered_run
from ir.rewrite.rules import Rewrite, rule
from ir.support.lazy import np

Run = tuple[int, int]
"""A size and a stride. A list of runs, outermost first, visits the elements of a tensor in some order."""

_LONGEST_CHAIN = 4


@rule
def no_movement(op: nn.Reshape | nn.Broadcast | nn.Slice | nn.Pad | nn.Transpose, build: Builder) -> Rewrite:
    """An op that keeps every element in its order is a reshape, or nothing."""
    if op.x.shaped.count != op.y.shaped.count or (not isinstance(op, nn.Pad) and op.view_offset() != 0):
        return None
    return None if isinstance(op, nn.Reshape) and op.x.shape != op.shape else reshaped(build, op.x, op.y.shape)


@rule
def merge_repeats(op: nn.Reshape | nn.Broadcast | nn.Slice | nn.Transpose, build: Builder) -> Rewrite:
    match op.x.producer, op:
        case (nn.Reshape(x=x), nn.Reshape()) | (nn.Broadcast(x=x), nn.Broadcast()):
            return rebuilt(build, op, x)
        case nn.Transpose(x=x, permutation=first), nn.Transpose(permutation=second):
            return transposed(build, x, [first[axis] for axis in second])
        case nn.Slice() as first, nn.Slice() as second:
            starts = [a + b * step for a, b, step in zip(first.starts, second.starts, first.steps, strict=True)]
            steps = [
                a * b if size not in (0, 1) else 1
                for a, b, size in zip(first.steps, second.steps, second.sizes, strict=True)
            ]
            return rebuilt(build, second, first.x, starts=starts, steps=steps)
    return None


def _merged(runs: Sequence[Run]) -> list[Run]:
    merged: list[Run] = []
    for size, stride in runs:
        if merged and merged[-1][1] == size * stride:
            size *= merged.pop()[0]
        merged.append((size, stride))
    return merged


def _by_axis(runs: Sequence[Run], shape: Sequence[int]) -> list[list[Run]] | None:
    """The runs that make up each axis of `shape`, unless an axis ends where a run can't be divided."""
    pending, axes = _merged(runs)[::-1], []
    for left in shape:
        own = []
        while left != 1:
            size, stride = pending.pop()
            if (rest := exact_quotient(size, left)) is not None and rest != 1:
                pending.append((rest, stride))
                size, stride = left, stride * rest
            if (quotient := exact_quotient(left, size)) is None:
                return None
            own.append((size, stride))
            left = quotient
        axes.append(own)
    return axes


def _as_transpose(source: Sequence[int], runs: Sequence[Run], shape: Sequence[int]) -> tuple[list[int], list[int]]:
    """A shape to give `source`, and a permutation of that, which visit `runs`; ending in `shape` where they can."""
    axes = _by_axis(runs, shape)
    is_direct = axes is not None and all(len(own) <= 1 for own in axes)
    visits = [own[0] if own else (1, 0) for own in axes] if axes and is_direct else _merged(runs)
    strides = {axis: stride for axis, (size, stride) in enumerate(visits) if size != 1}
    # A stride is a multiple of all the smaller ones, which orders named sizes too.
    outside = {at: sum(exact_quotient(each, strides[at]) is not None for each in strides.values()) for at in strides}
    moved = iter(sorted(outside, key=outside.__getitem__))
    units = iter([axis for axis, (size, _) in enumerate(visits) if size == 1])
    sizes = [size for size, _ in visits]
    # Axes of size 1 can go anywhere: where `source` has them, no reshape is needed.
    model = source if Counter(source) == Counter(sizes) else sizes
    order = [next(units if size == 1 else moved) for size in model]
    return [sizes[axis] for axis in order], [order.index(axis) for axis in range(len(order))]


@rule
def shorten_chain(op: nn.Reshape | nn.Transpose, build: Builder) -> Rewrite:
    """Most chains of reshapes and transposes are one transpose, with at most a reshape on each side."""
    chain = [op]
    while len(chain) < _LONGEST_CHAIN and isinstance(earlier := chain[0].x.producer, nn.Reshape | nn.Transpose):
        chain.insert(0, earlier)
    for start in range(len(chain) - 1):
        source, runs = chain[start].x, _runs_of(chain[start:])
        if runs is None:
            continue
        if len(_merged(runs)) <= 1:
            return reshaped(build, source, op.y.shape)
        shape, permutation = _as_transpose(source.shape, runs, op.y.shape)
        length = 1 + (tuple(shape) != source.shape) + (tuple(shape[axis] for axis in permutation) != op.y.shape)
        is_private = all(each.y.has_one_use for each in chain[start:-1])
        if length < len(chain) - start and (length == 1 or is_private) and not _regroups(source.shape, shape):
            return reshaped(build, transposed(build, reshaped(build, source, shape), permutation), op.y.shape)
    return None


def _regroups(shape: Sequence[int], other: Sequence[int]) -> bool:
    """Whether a reshape joins a part of one axis to another, which is a view only if the tensor is stored row-major."""
    old, new = ({1, *itertools.accumulate(each, operator.mul)} for each in (shape, other))
    return not (old <= new or new <= old)


def _runs_of(chain: Sequence[nn.Reshape | nn.Transpose]) -> list[Run] | None:
    source = chain[0].x.shape
    runs = [run for run in zip(source, row_major_strides(source), strict=True) if run[0] != 1]
    if 0 in source or any(op.x.shaped.count != op.y.shaped.count for op in chain):
        return None
    for op in chain:
        if isinstance(op, nn.Transpose):
            axes = _by_axis(runs, op.x.shape)
            if axes is None:
                return None
            runs = [run for axis in op.permutation for run in axes[axis]]
    return runs


def _inverse(permutation: Sequence[int]) -> list[int]:
    return [permutation.index(axis) for axis in range(len(permutation))]


def _untransposed(build: Builder, operands: Sequence[Value], rank: int) -> tuple[list[Value], tuple[int, ...]] | None:
    """Values that one permutation turns into `operands`, if none takes a new copy to make; and that permutation."""
    makers = (operand.producer for operand in operands if len(operand.shape) == rank)
    permutation = next((op.permutation for op in makers if isinstance(op, nn.Transpose)), None)
    if permutation is None:
        return None
    sources = []
    for operand in operands:
        op, shape = operand.producer, (1,) * (rank - len(operand.shape)) + operand.shape
        order = [axis for axis in _inverse(permutation) if shape[axis] != 1]
        if isinstance(op, nn.Transpose) and op.permutation == permutation:
            sources.append(op.x)
        elif not operand.shape:
            sources.append(operand)
        elif order == sorted(order) or is_constant(operand):
            sources.append(transposed(build, reshaped(build, operand, shape), _inverse(permutation)))
        else:
            return None
    return sources, permutation


@rule
def sink_transpose(op: Elementwise | nn.Concat | nn.Pad | nn.Reduce, build: Builder) -> Rewrite:
    found = _untransposed(build, op.operands, len(op.result.shape)) if op.name.startswith("nn.") else None
    if found is None:
        return None
    sources, permutation = found
    match op:
        case nn.Concat():
            inner = build(nn.Concat, sources, axis=permutation[op.axis])
        case nn.Pad():
            low, high = ([amounts[axis] for axis in _inverse(permutation)] for amounts in (op.low, op.high))
            inner = rebuilt(build, op, *sources, low=low, high=high)
        case nn.Reduce():
            inner = rebuilt(build, op, *sources, axes=sorted(permutation[axis] for axis in op.axes))
        case _:
            inner = rebuilt(build, op, *sources)
    return transposed(build, inner, permutation)


@rule
def tidy_concat(op: nn.Concat, build: Builder) -> Rewrite:
    parts: list[Value] = []
    for part in op.parts:
        inner = sole_producer(part)
        is_small = isinstance(inner, nn.Concat) and inner.axis == op.axis and len(inner.parts) + len(op.parts) <= 64
        parts += inner.operands if inner and is_small else [part] * (part.shaped.count != 0)
    if len(parts) == 1:
        return parts[0]
    return None if not parts or tuple(parts) == op.parts else build(nn.Concat, parts, axis=op.axis)


@rule
def gather_into_slice(op: nn.Gather, build: Builder) -> Rewrite:
    """Constant indices that are evenly spaced."""
    indices, size = op.indices.constant, op.x.shape[op.axis]
    if indices is None or op.clamps or not possibly(indices.size <= size) or not indices.size or is_constant(op.x):
        return None
    least, greatest = int(indices.min()), int(indices.max())
    if not possibly(size > max(greatest, -least - 1)) or (isinstance(size, Size) and least < 0 <= greatest):
        return None
    picks = indices.reshape(-1).astype(np.int64)
    picks = picks if isinstance(size, Size) else picks % size
    step = int(picks[1] - picks[0]) if len(picks) > 1 else 1
    if step == 0 or (np.diff(picks) != step).any() or greatest >= UNBOUNDED:
        return None
    return gathered_run(build, op, int(picks[0]) + (size if picks[0] < 0 else 0), step)
