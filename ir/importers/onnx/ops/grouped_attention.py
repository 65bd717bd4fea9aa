"""`GroupQueryAttention`, which is a whole layer of attention in the decoders that ONNX Runtime GenAI builds."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeVar

from ir.core.sizes import equal
from ir.core.types import I64
from ir.dialects import nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops.attention import by_head, for_scores, heads_joined, refuse_inputs
from ir.importers.onnx.ops.rotary import for_each_element, rotated
from ir.importers.onnx.ops.shapes import split_by
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import Error, UnsupportedError

converts = Converters()

T = TypeVar("T")

_PAST_KEY, _PAST_VALUE, _LAST_KEYS, _TOTAL, _COS, _SIN, _POSITIONS, _BIAS, _SINKS = range(3, 12)
_QUERY_NORM, _KEY_NORM = 14, 15


def _shared(node: Node, inputs: tuple[int, ...], facts: Hashable, make: Callable[[], T]) -> T:
    """What follows from `inputs` and `facts` alone is the same in every layer, and is built and checked once."""
    values = tuple(node.input(position).value if node.has_input(position) else None for position in inputs)
    key = node.emit.build.block, (values, facts)
    if key not in node.emit.made:
        node.emit.made[key] = make()
    found: T = node.emit.made[key]
    return found


def _projections(node: Node) -> list[Tensor]:
    """The new queries, keys and values, by head."""
    heads = [node.int("num_heads"), *[node.int("kv_num_heads")] * 2]
    if heads[0] % heads[1]:
        raise Error(f"cannot divide {heads[0]} heads among {heads[1]} heads of keys")
    if node.has_input(1):
        parts = [node.input(position) for position in range(3)]
    else:
        depth = node.input().shape[-1] // sum(heads)
        parts = split_by(node.input(), -1, [count * depth for count in heads])
    query, key, value = map(by_head, parts, heads)
    batch, _, length, depth = query.shape
    key, value = (each.ensure_shape([batch, heads[1], length, depth]) for each in (key, value))
    epsilon = node.float("qk_norm_epsilon", 1e-6)
    epsilons = node.float("q_norm_epsilon", epsilon), node.float("k_norm_epsilon", epsilon)
    if node.has_input(_QUERY_NORM) or node.has_input(_KEY_NORM):
        query = query.apply(nn.RmsNorm, node.input(_QUERY_NORM), epsilon=epsilons[0])
        key = key.apply(nn.RmsNorm, node.input(_KEY_NORM), epsilon=epsilons[1])
    return [query, key, value]


def _starts(node: Node, batch: int, past: int, length: int) -> Tensor:
    """Where each row's new tokens go in the cache. A prompt that is padded on the right starts at 0."""
    fault = "total_sequence_length must be the past's length plus the query's; a buffer of fixed size is not supported"
    (total,) = node.scalar(_TOTAL, "total_sequence_length").entries("'total_sequence_length'")
    if isinstance(total, Tensor):
        node.emit.check(total.equals(past + length), fault)
    else:
        node.emit.require(equal(total, past + length), fault)
    lengths = node.input(_LAST_KEYS).flattened().ensure_shape([batch]).cast(I64) + 1
    node.emit.check((lengths > 0) & (lengths <= past + length), "seqlens_k is out of range for total_sequence_length")
    return (lengths - length).maximum(0).ensure_shape([batch])


def _turns(node: Node, starts: Tensor, past: int, length: int, interleaved: bool) -> list[Tensor]:
    steps = node.emit.iota(length, 1, 2)
    positions = starts.along(0, 2) + steps
    if given := node.optional(_POSITIONS):
        # A first prompt counts on from its first position.
        counted = given.flattened().slice(0, 0, 1) + steps
        positions = counted.where(node.emit.constant(past, I64).equals(0), given)
    return [for_each_element(node.input(table).take(positions), interleaved) for table in (_COS, _SIN)]


def _sinks(node: Node, query: Tensor) -> Tensor | None:
    """A smooth softmax has sinks of zero."""
    if node.has_input(_SINKS):
        return node.input(_SINKS).reshape(query.shape[1], 1, 1)
    return query.like(0) if node.int("smooth_softmax", 0) == 1 else None


@converts(
    "com.microsoft.GroupQueryAttention",
    ranks=[3, 3, 3, 4, 4, None, None, 2, 2, 2, 4, 1],
    positive=["num_heads", "kv_num_heads"],
)
def group_query_attention(node: Node) -> list[Tensor]:
    refuse_inputs(node, {12: "k_scale", 13: "v_scale", 16: "query_seqlens"})
    for name in ("sliding_window_cache", "qk_output", "kv_cache_bit_width"):
        if node.flag(name):
            raise UnsupportedError(f"{name} is not supported")
    for name in ("k_quant_type", "v_quant_type"):
        node.choice(name, "NONE")
    query, key, value = _projections(node)
    batch, _, length, depth = query.shape
    past = node.input(_PAST_KEY).shape[2] if node.has_input(_PAST_KEY) else 0
    sizes, interleaved = (batch, past, length), node.flag("rotary_interleaved")
    starts = _shared(node, (_LAST_KEYS, _TOTAL), sizes, lambda: _starts(node, *sizes))
    if node.flag("do_rotary"):
        facts = starts.value, interleaved
        turns = _shared(node, (_COS, _SIN, _POSITIONS), facts, lambda: _turns(node, starts, past, length, interleaved))
        query, key = rotated(query, turns, interleaved), rotated(key, turns, interleaved)
    if node.has_input(_PAST_KEY):
        shape = (batch, key.shape[1], past, depth)
        key = node.input(_PAST_KEY).ensure_shape(shape).apply(nn.Append, key, starts, axis=2)
        value = node.input(_PAST_VALUE).ensure_shape(shape).apply(nn.Append, value, starts, axis=2)
    is_causal, window = node.flag("causal", True), node.int("local_window_size", -1)
    if window == 0:
        raise Error("local_window_size must be positive, or -1")
    lengths = starts + length if is_causal else node.input(_LAST_KEYS).reshape(batch).cast(I64) + 1
    lengths = lengths.ensure_shape([batch])
    bias = for_scores(node.input(_BIAS), query, key) if node.has_input(_BIAS) else None
    sinks = _sinks(node, query)
    mixed = node.emit.op(
        nn.Attention,
        query,
        key,
        value,
        [each for each in (sinks, bias, lengths) if each],
        scale=node.float("scale", 0.0) or int(depth) ** -0.5,
        causal=is_causal,
        window=max(window, 0),
        softcap=max(node.float("softcap", 0.0), 0.0),
        has_sinks=sinks is not None,
    )
    return [heads_joined(mixed), key, value]
