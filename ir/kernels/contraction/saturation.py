"""Exact products by a microkernel whose 16-bit subtotals could overflow.

The weights that share a subtotal are cut down until no input can make it overflow. What is cut off, the excess, is
multiplied in further steps. Weights of 7 bits need a few of those for each vector of columns.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ir.core.builder import Builder
from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.kernels.contraction import weights
from ir.kernels.fusion.draft import Draft
from ir.kernels.microkernels.x86 import BytesByHalves
from ir.support.lazy import Array, np

_MOST_WEIGHT = (1 << 15) // 255
"""A subtotal fits 16 bits if its positive weights sum to no more than this, and its negative ones too."""
_SAMPLE = (8, 512)
"""The vectors of columns, and their depth, from which the excess is estimated."""
_LEVELS = 32
"""Of that estimate. Layers with the same one share a plan."""


def _safe_part(shared: Array) -> Array:
    """As much of each weight as fits, where those along the last axis share a subtotal."""

    def capped(sizes: Array) -> Array:
        totals = np.minimum(np.maximum(sizes, 0).cumsum(-1, np.int16), _MOST_WEIGHT)
        return np.asarray(np.diff(totals, prepend=np.int16(0)))

    wide = shared.astype(np.int16)
    return (capped(wide) - capped(-wide)).astype(np.int8)


def _overflows(shared: Array) -> Array:
    """For each step, whether any of its subtotals could."""
    terms = np.moveaxis(shared, -1, 0).astype(np.int16, order="C")  # NumPy is slow to sum a short last axis.
    twice_the_worst = abs(terms).sum(0, np.int16) + abs(terms.sum(0, np.int16))
    return np.asarray((twice_the_worst > 2 * _MOST_WEIGHT).reshape(len(shared), -1).any(1))


def _by_subtotal(steps: Array) -> Array:
    """From step, column, word, half and byte to step, column, half, and the weights that share a subtotal."""
    count, columns, depth = steps.shape
    return steps.reshape(count, columns, depth // 4, 2, 2).swapaxes(2, 3).reshape(count, columns, 2, depth // 2)


def _split(steps: Array) -> tuple[Array, Array, Array]:
    """Weights by step, column and depth as safe steps, the numbers of the steps with an excess, and that excess."""
    safe, (_, columns, depth) = np.array(steps), steps.shape

    def safe_part(unsafe: Array) -> Array:
        part = _safe_part(_by_subtotal(unsafe))
        return part.reshape(-1, columns, 2, depth // 4, 2).swapaxes(2, 3).reshape(unsafe.shape)

    pending = np.flatnonzero(_overflows(_by_subtotal(safe)))
    safe[pending] = safe_part(steps[pending])
    rest, numbers, excess = steps[pending] - safe[pending], [pending[:0]], [safe[:0]]
    while len(pending):
        numbers.append(pending)
        excess.append(safe_part(rest))
        rest = rest - excess[-1]
        is_left = rest.any((1, 2))
        pending, rest = pending[is_left], rest[is_left]
    return safe, np.concatenate(numbers), np.concatenate(excess)


def excess_share(op: Op, microkernel: BytesByHalves) -> float:
    """About how many further steps there are for each ordinary one."""
    (vectors, most), plain, width, depth = _SAMPLE, weights.by_column(op), microkernel.lanes, microkernel.depth
    starts = np.unique(np.linspace(0, max(0, len(plain) - width), vectors).astype(int))
    sample = np.stack([plain[start : start + width].reshape(min(width, len(plain)), -1)[:, :most] for start in starts])
    sample = np.pad(sample, ((0, 0), (0, 0), (0, -sample.shape[-1] % depth)))
    steps = sample.reshape(*sample.shape[:2], -1, depth).swapaxes(1, 2).reshape(-1, sample.shape[1], depth)
    return math.ceil(_LEVELS * float(_overflows(_by_subtotal(steps)).mean())) / _LEVELS


def pack_with_excess(
    draft: Draft, op: Op, microkernel: BytesByHalves, layout: Mapping[str, Sequence[int]], panel_steps: int
) -> None:
    """Store the weights of `op` as safe steps and their excess. `layout` is for `nn.unpack`, and ends in a step.

    An `i32` table says where the excess of each vector of each panel starts, and then where each of its steps belongs.
    """
    plain, lanes, depth = weights.by_column(op), microkernel.lanes, microkernel.depth
    safe, numbers, excess = _split(nn.Unpack.pack(plain, **layout).reshape(-1, lanes, depth))
    vectors = layout["tiles"][1] // lanes
    owners = numbers // (panel_steps * vectors) * vectors + numbers % vectors
    order = np.argsort(owners, kind="stable")
    numbers, excess = numbers[order], excess[order]
    starts = np.searchsorted(owners[order], np.arange(len(safe) // panel_steps + 1))

    def unpacked(build: Builder, steps: Value) -> Value:
        """A vector of columns has all their first words, and then all their second."""
        count = steps.shape[0]
        by_word = {"view": (count * lanes, depth), "tiles": (lanes, 4), "permutation": (0, 2, 1, 3)}
        return build(nn.Unpack, steps, shape=(count, lanes, depth), **by_word)

    def packed(steps: Array) -> Array:
        return steps.reshape(-1, lanes, depth // 4, 4).swapaxes(1, 2).reshape(len(steps), -1)

    def restore(build: Builder, value: Value) -> Value:
        value = unpacked(build, value)
        if len(numbers):
            table = draft.add_constant(np.concatenate([starts, numbers]).astype(np.int32))
            whole = build(nn.Unpack, table, shape=table.shape, view=table.shape, tiles=(1,), permutation=(0, 1))
            places = build(nn.Slice, whole, starts=[len(starts)], sizes=[len(numbers)], steps=[1])
            value = build(nn.Scatter, value, places, unpacked(build, draft.add_constant(packed(excess))), kind="add")
        return weights.from_columns(build, op, build(nn.Unpack, value, shape=plain.shape, **layout))

    draft.replace_operand(op, 1, packed(safe), restore)
