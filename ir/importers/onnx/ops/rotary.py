"""Rotary position embeddings, ONNX's and ONNX Runtime's."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.sizes import equal
from ir.dialects import nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops.attention import by_head, heads_joined
from ir.importers.vocabulary.tensor import Tensor, concat
from ir.support.errors import Error, UnsupportedError

converts = Converters()


def for_each_element(by_pair: Tensor, interleaved: bool) -> Tensor:
    """Cosines or sines of `[batch, length, pairs]` as `[batch, 1, length, 2 * pairs]`."""
    batch, length, pairs = by_pair.shape
    spread = by_pair.unsqueeze(3 if interleaved else 2)
    both = spread.broadcast(batch, length, *((pairs, 2) if interleaved else (2, pairs)))
    return both.reshape(batch, 1, length, 2 * pairs)


def rotated(x: Tensor, turns: Sequence[Tensor], interleaved: bool) -> Tensor:
    """`x` is by head, and `turns` are the cosines and sines for as many of each head's first elements as they have."""
    depth, width = x.shape[-1], turns[0].shape[-1]
    x.emit.require(width <= depth, f"cannot rotate {width} elements of a head of {depth}")
    y = x.slice(-1, 0, width).apply(nn.Rotary, *(each.cast(x.element) for each in turns), interleaved=interleaved)
    # Broadcasting writes a name that can only be 1 as that number.
    return (y if width == depth else concat([y, x.slice(-1, width, depth - width)], -1)).ensure_shape(x.shape)


def _embedded(node: Node, tables: Sequence[Tensor], heads: int) -> Tensor:
    """`tables` has the cosines and sines by position."""
    given, interleaved = node.input(), node.flag("interleaved")
    if given.rank == 3 and heads < 1:
        raise Error("an input of rank 3 needs 'num_heads'")
    x = given if given.rank == 4 else by_head(given, heads)
    width = node.int("rotary_embedding_dim", 0) or x.shape[-1]
    node.emit.require(equal(width % 2, 0), f"cannot pair up {width} elements")
    y = rotated(x, [for_each_element(each.slice(-1, 0, width // 2), interleaved) for each in tables], interleaved)
    return y if given.rank == 4 else heads_joined(y)


@converts("RotaryEmbedding", ranks=[None, None, None, 2])
def rotary_embedding(node: Node) -> Tensor:
    tables, positions = [node.input(1), node.input(2)], node.optional(3)
    node.check_ranks([None, *[2 if positions else 3] * 2])
    return _embedded(node, [each.take(positions) if positions else each for each in tables], node.int("num_heads", 0))


@converts("com.microsoft.RotaryEmbedding", ranks=[None, None, 2, 2])
def microsoft_rotary_embedding(node: Node) -> Tensor:
    x, positions = node.input(0), node.input(1)
    if node.flag("is_packed_batching") or node.float("scale", 1.0) != 1:
        raise UnsupportedError("is_packed_batching and scale are not supported")
    if positions.rank < 2:
        positions = node.scalar(1, "position_ids") + node.emit.iota(x.shape[-2], 1, 2, positions.element)
    heads = node.int("num_heads", 0) or x.shape[-1] // (2 * node.input(2).shape[1])
    return _embedded(node, [node.input(table).take(positions) for table in (2, 3)], heads)
