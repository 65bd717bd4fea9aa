"""What both methods share: which keys a query sees, and how a product becomes a score."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ir.core.index import ZERO, Index, Position, broadcast_position
from ir.core.kernel import Lanes
from ir.core.operation import Value
from ir.core.types import F32, I1, I64
from ir.dialects import nn
from ir.dialects.nn.attention import HIDING
from ir.kernels.cpu.kernel import HostKernel


def key_head(op: nn.Attention, head: Position) -> Position:
    """The keys and values for a `head` of queries."""
    return (*head[:-1], head[-1] // op.group) if op.grouped else head


def band(k: HostKernel, op: nn.Attention, head: Position, query: Index) -> tuple[Index, Index]:
    """The first key in the band of `query`, and the one past its last."""
    queries, keys = op.query.shape[-2], op.key.shape[-2]
    end = Index(keys)
    if op.lengths:
        length = k.minimum(k.maximum(k.read(op.lengths, head[:1]), op.least_length), keys)
        end = k.to_index(length, keys + 1)
    if op.causal:
        end += query + 1 - queries
    return k.clamp(end - op.window, 0, keys) if op.window else ZERO, end


def span(k: HostKernel, op: nn.Attention, head: Position, heads: int, first: Index, count: int) -> tuple[Index, Index]:
    """Like `band`, for `count` queries from `first` on, in `heads` neighbouring heads."""
    start, end = band(k, op, head, first)[0], band(k, op, head, first + count - 1)[1]
    if not op.masked_band:
        return start, end
    mask, keys = op.masks[op.has_sinks], op.key.shape[-2]

    def sees_own_key(at: Position, all_do: Sequence[Lanes]) -> list[Lanes]:
        own_head, query = (*head[:-1], head[-1] + at[0]) if head else (), first + at[1]
        place = broadcast_position((*own_head, query, band(k, op, head, query)[1] - 1), mask.shape)
        return [all_do[0] & (k.cast(k.read(mask, place), F32) > HIDING / 16)]

    # If a query's own key is hidden too, it may be left with none, and then it weighs them all.
    (is_enough,) = k.fold([heads, count], [k.constant(1, I1)], sees_own_key)
    start, end = (
        k.to_index(k.select(is_enough, k.from_index(near, I64), far), keys + 1)
        for near, far in ((start, 0), (end, keys))
    )
    return start, end


def masked(k: HostKernel, op: nn.Attention, product: Lanes, read: Callable[[Value], Lanes]) -> Lanes:
    """The score for the `product` of a scaled query and a key. `read` gives a mask's element for them."""
    score = product if op.scales[1] == 1 else product * op.scales[1]
    if op.softcap:
        score = k.function("tanh", score * (1 / op.softcap)) * op.softcap
    if op.visible:
        score = k.select(read(op.visible), score, 0)
    return score + k.cast(read(op.mask), F32) if op.mask else score


def sink_of(k: HostKernel, op: nn.Attention, head: Position) -> Lanes:
    """Where a query's peak starts. Without sinks, that is -inf."""
    if not op.sinks:
        return k.constant(-math.inf, F32)
    return k.cast(k.read(op.sinks, broadcast_position((*head, ZERO, ZERO), op.sinks.shape)), F32)


def as_weight(k: HostKernel, op: nn.Attention, power: Lanes) -> Lanes:
    """A NaN that is dropped here stays in the denominator, where it turns all the query's weights to zero."""
    return k.select(power >= 0, power, 0) if op.drops_nan else power


def greater(k: HostKernel, score: Lanes, peak: Lanes) -> Lanes:
    """A NaN may be dropped here: the exponentials spread it anyway."""
    return k.select(score > peak, score, peak)
