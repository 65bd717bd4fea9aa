"""ONNX Runtime's attention operators. ONNX's own `Attention` is a function, which `canonicalize` recognises."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ir.core.sizes import equal, possibly
from ir.dialects import nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops.linear import matrix_product
from ir.importers.onnx.ops.optimized import plus_optional
from ir.importers.onnx.ops.quantization import scaled_matmul
from ir.importers.onnx.ops.shapes import split_by
from ir.importers.vocabulary.tensor import Tensor, concat, stack
from ir.support.errors import Error, UnsupportedError

converts = Converters()


def refuse_inputs(node: Node, inputs: dict[int, str]) -> None:
    for position, name in inputs.items():
        if node.has_input(position):
            raise UnsupportedError(f"input '{name}' is not supported")


def by_head(x: Tensor, heads: int) -> Tensor:
    """`[batch, length, width]` as `[batch, heads, length, depth]`."""
    if x.rank != 3:
        raise UnsupportedError(f"a query, key or value of rank {x.rank} is not supported")
    batch, length, width = x.shape
    return x.reshape(batch, length, heads, width // heads).transpose(0, 2, 1, 3)


def heads_joined(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3).flattened(2)


def for_scores(mask: Tensor, query: Tensor, key: Tensor) -> Tensor:
    """`mask`, with the scores' own expressions for its sizes."""
    if mask.rank > 4:
        return mask
    sizes = zip(mask.shape, (*query.shape[:3], key.shape[2])[4 - mask.rank :], strict=True)
    return mask.broadcast(*(1 if own == 1 else size for own, size in sizes))


def _is_seen(padding: Tensor, batch: int, keys: int) -> Tensor:
    """`padding` has each sequence's length, or a flag for each key, or one for each query and key."""
    if padding.rank == 1 and possibly(equal(padding.count, batch)):
        padding = padding.ensure_shape([batch], assumed=True)
        return padding.emit.iota(keys, element=padding.element) < padding.along(0, 4)
    if padding.rank not in (2, 3) or not possibly(equal(padding.shape[-1], keys)):
        raise UnsupportedError(f"a mask of shape {list(padding.shape)} is not supported")
    padding = padding.ensure_shape([*padding.shape[:-1], keys])
    return (padding > 0).reshape(padding.shape[0], 1, padding.shape[1] if padding.rank == 3 else 1, keys)


def _attend(node: Node, parts: Sequence[Tensor], padding: Tensor | None, mask: Tensor | None, has_past: bool) -> Tensor:
    """`parts` are the queries, keys and values by head; `mask` is added to the scores."""
    query, key, value = parts
    (batch, _, length, depth), keys = query.shape, key.shape[2]
    penalty = node.float("mask_filter_value", -10000.0)
    if padding:
        term = query.like(0).where(_is_seen(padding, batch, keys), penalty)
        mask = mask + term if mask else term
    is_causal = node.flag("unidirectional") and possibly(length > 1)
    if is_causal and not has_past:
        fault = "unidirectional attention to another sequence is not supported"
        if not possibly(equal(keys, length)):
            raise UnsupportedError(fault)
        node.emit.require(equal(keys, length), fault, assumed=True)
    if is_causal:  # As a mask, which any back end's attention takes. `canonicalize` finds its band.
        is_past = node.emit.iota(keys) <= node.emit.iota(length, 0, 2) + (keys - length)
        mask = (mask or query.like(0)).where(is_past, -math.inf)
    mask, scale = mask and for_scores(mask, query, key), node.float("scale", 0.0) or int(depth) ** -0.5
    return heads_joined(node.emit.op(nn.Attention, query, key, value, mask, scale=scale))


def _self_attention(
    node: Node, projected: Tensor, padding: Tensor | None, mask: Tensor | None, past: Tensor | None
) -> list[Tensor]:
    """The result, and the present. That and `past` are the keys stacked on the values."""
    for name in ("do_rotary", "past_present_share_buffer"):
        if node.flag(name):
            raise UnsupportedError(f"{name} is not supported")
    sizes = node.ints("qkv_hidden_sizes", None) or [projected.shape[-1] // 3] * 3
    query, *parts = (by_head(part, node.int("num_heads")) for part in split_by(projected, -1, sizes))
    if not past and not any(node.proto.output[1:]):
        return [_attend(node, [query, *parts], padding, mask, has_past=False)]
    present = concat([past, stack(parts, 0)], 3) if past else stack(parts, 0)
    return [_attend(node, [query, present.at(0, 0), present.at(0, 1)], padding, mask, bool(past)), present]


@converts("com.microsoft.Attention", positive=["num_heads"])
def attention(node: Node) -> list[Tensor]:
    if not node.has_input(4):  # A cache keeps its own type, so that it can be carried.
        node.compute_in_f32()
    projected = plus_optional(node, matrix_product(node.input(0), node.input(1)), 2)
    return _self_attention(node, projected, node.optional(3), node.optional(5), node.optional(4))


@converts("com.microsoft.QAttention", positive=["num_heads"])
def quantized_attention(node: Node) -> list[Tensor]:
    projected = scaled_matmul(
        node.input(0), node.input(3), node.optional(6), node.input(1), node.input(4), node.optional(7)
    )
    bias, past = node.input(2), node.optional(8)
    results = _self_attention(node, projected + bias.widened(), node.optional(5), None, past and past.widened())
    return [each.cast(bias.element) for each in results]


def _unpacked(node: Node) -> list[Tensor]:
    """The queries, keys and values by head. Keys and values that come that way have had their bias added."""
    heads = node.int("num_heads")
    parts = [node.input(position) for position in range(3) if node.has_input(position)]
    if len(parts) < 3 and parts[-1].rank == 5:
        packed = parts.pop()
        parts += [packed.at(3, number).flattened(2) for number in range(packed.shape[3])]
    if len(parts) != 3:
        raise Error("it needs a query, a key and a value, apart or packed")
    if node.has_input(3):
        widths = [part.shape[-1] * (heads if part.rank == 4 else 1) for part in parts]
        biases = split_by(node.input(3), 0, widths)
        parts = [part if part.rank == 4 else part + bias for part, bias in zip(parts, biases, strict=True)]
    return [by_head(parts[0], heads), *(part if part.rank == 4 else by_head(part, heads) for part in parts[1:])]


@converts("com.microsoft.MultiHeadAttention", positive=["num_heads"])
def multi_head_attention(node: Node) -> list[Tensor]:
    refuse_inputs(node, {8: "past_sequence_length", 9: "cache_indirection"})
    if not node.has_input(6):  # A cache keeps its own type, so that it can be carried.
        node.compute_in_f32()
    query, key, value = _unpacked(node)
    if node.has_input(6):
        key, value = concat([node.input(6), key], 2), concat([node.input(7), value], 2)
    return [_attend(node, [query, key, value], node.optional(4), node.optional(5), node.has_input(6)), key, value]
