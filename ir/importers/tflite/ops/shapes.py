"""Shapes, and operators that move elements to places that are known at compile time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ir.core.types import UI8
from ir.importers.tflite.fixed_point import single
from ir.importers.tflite.node import INTEGERS, Converters, Node
from ir.importers.tflite.quantization import every_byte
from ir.importers.tflite.stored import Damaged
from ir.importers.vocabulary.tensor import Tensor, concat, pad_with, stack
from ir.support.errors import UnsupportedError

converts = Converters()


@converts("SHAPE", "RANK")
def shape_of(node: Node) -> Tensor:
    if node.output.type_name not in INTEGERS:
        raise Damaged(f"it gives a shape as {node.output.dtype} values")
    x = node.input()
    return node.emit.constant(np.array(x.shape if node.kind == "SHAPE" else x.rank, object), node.output.element)


@converts("BROADCAST_ARGS", types=INTEGERS)
def broadcast_args(node: Node) -> Tensor:
    shapes = node.input(0, 1), node.input(1, 1)
    a, b = (shape.pad([max(other.count for other in shapes) - shape.count], [0], 1) for shape in shapes)
    return b.where(a.equals(1), a)


@converts("RANGE", types=INTEGERS)
def arange(node: Node) -> Tensor:
    start, limit, step = (node.integers(position, 1)[0] for position in range(3))
    return (
        node.emit.iota(node.emit.positive_part(-((start - limit) // step)), element=node.input().element) * step + start
    )


@converts("FILL")
def fill(node: Node) -> Tensor:
    return node.input(1).reshape().broadcast(*node.integers(0))


@converts("ZEROS_LIKE")
def zeros_like(node: Node) -> Tensor:
    return node.emit.full(node.input().shape, 0, node.input().element)


@converts("BROADCAST_TO")
def broadcast_to(node: Node) -> Tensor:
    return node.input().broadcast(*node.integers(1))


@converts("TILE")
def tile(node: Node) -> Tensor:
    x = node.input()
    for axis, times in enumerate(node.integers(1, x.rank)):
        x = x.unsqueeze(axis).broadcast(*x.shape[:axis], times, *x.shape[axis:]).flattened(axis, axis + 2)
    return x


@converts("RESHAPE")
def reshape(node: Node) -> Tensor:
    """Where only the run knows the second input, the output has its declared shape."""
    x, given = node.input(), node.optional(1)
    if given and given.rank == 1 and (given.sizes is not None or node.output.signature.count(-1) > 1):
        shape = node.integers(1)
    elif node.option("NewShape", ()) not in ((), (0,)):
        shape = list(node.option("NewShape"))
    else:
        shape = list(node.output.signature if node.output.signature.count(-1) == 1 else node.output.shape)
    if shape == [0] and x.count == 1:
        shape = []  # Old converters write a scalar's shape so.
    if shape.count(-1) == 1 and 0 not in shape:
        shape[shape.index(-1)] = x.count // -math.prod(shape)
    return x.reshape(*shape)


@converts("SQUEEZE")
def squeeze(node: Node) -> Tensor:
    x = node.input()
    return x.squeeze(*(node.option("SqueezeDims", ()) or (axis for axis, size in enumerate(x.shape) if int(size) == 1)))


@converts("EXPAND_DIMS")
def expand_dims(node: Node) -> Tensor:
    return node.input().unsqueeze(*node.integers(1, 1))


@converts("TRANSPOSE")
def transpose(node: Node) -> Tensor:
    x = node.input()
    return x.transpose(*map(x.axis, node.integers(1, x.rank)))


@converts("REVERSE_V2")
def reverse(node: Node) -> Tensor:
    x = node.input()
    for axis in sorted(set(map(x.axis, node.integers(1)))):
        x = x.flip(axis)
    return x


@converts("PACK")
def pack(node: Node) -> Tensor:
    return stack(node.inputs, node.option("Axis", 0))


@converts("UNPACK")
def unpack(node: Node) -> list[Tensor]:
    x, count = node.input(), len(node.operator.outputs)
    axis = x.axis(node.option("Axis", 0))
    return [part.squeeze(axis) for part in _split(x, axis, [1] * count)]


@converts("CONCATENATION")
def concatenation(node: Node) -> Tensor:
    """Only `uint8` inputs may differ from the output in scale."""
    parts = [_on_output_scale(node, position) for position in range(len(node.inputs))]
    return node.activate(concat(parts, node.option("Axis", 0)))


def _on_output_scale(node: Node, position: int) -> Tensor:
    x = node.input(position)
    if not node.is_quantized or not node.output.scales.size or not node.stored(position).scales.size:
        return x
    given, result = node.quantization(position), node.result()
    if given.zero_point == result.zero_point and math.isclose(given.scale, result.scale, rel_tol=1e-5):
        return x
    if x.element != UI8:
        raise UnsupportedError("the input and the output differ in scale or zero point")
    ratio = single(given.scale) * (1 / single(result.scale))
    return x.emit.constant(result.nearest(single(every_byte(x)) * ratio - given.zero_point * ratio)).take(x)


def _split(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    if sum(sizes) != x.shape[axis]:
        raise Damaged(f"it cannot split axis {axis} of shape {list(x.shape)} into {list(sizes)}")
    return [x.slice(axis, *part) for part in zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)]


@converts("SPLIT")
def split(node: Node) -> list[Tensor]:
    x, count = node.input(1), len(node.operator.outputs)
    axis = x.axis(*node.integers(0, 1))
    return _split(x, axis, [x.shape[axis] // count] * count)


@converts("SPLIT_V")
def split_by_sizes(node: Node) -> list[Tensor]:
    x, sizes = node.input(), node.integers(1)
    axis = x.axis(*node.integers(2, 1))
    return _split(x, axis, [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes])


def _padded(node: Node, amounts: Sequence[int], filler: Tensor | None = None) -> Tensor:
    """`amounts` has a pair for each axis. By default, the padding stands for zero."""
    x = node.input()
    if len(amounts) != 2 * x.rank or any(amount < 0 for amount in amounts):
        raise Damaged(f"it cannot pad shape {list(x.shape)} by {list(amounts)}")
    zero = node.result().zero_point if node.is_quantized and node.output.scales.size else 0
    return pad_with(x, list(amounts[::2]), list(amounts[1::2]), filler.reshape() if filler else x.like(zero))


@converts("PAD", "PADV2")
def pad(node: Node) -> Tensor:
    return _padded(node, node.integers(1), node.optional(2))


@converts("MIRROR_PAD")
def mirror_pad(node: Node) -> Tensor:
    x, is_symmetric = node.input(), node.option("Mode", "REFLECT") == "SYMMETRIC"
    amounts = node.integers(1, 2 * x.rank)
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        edge, size = int(not is_symmetric), x.shape[axis]
        start, end = x.slice(axis, edge, before), x.slice(axis, size - edge - after, after)
        x = concat([part for part in (start.flip(axis), x, end.flip(axis)) if part is x or part.count != 0], axis)
    return x


@converts("SPACE_TO_DEPTH")
def space_to_depth(node: Node) -> Tensor:
    x, block = node.input(0, 4), node.option("BlockSize")
    batch, height, width, depth = x.shape
    blocks = x.reshape(batch, height // block, block, width // block, block, depth)
    return blocks.transpose(0, 1, 3, 2, 4, 5).flattened(3)


@converts("DEPTH_TO_SPACE")
def depth_to_space(node: Node) -> Tensor:
    x, block = node.input(0, 4), node.option("BlockSize")
    blocks = x.reshape(*x.shape[:3], block, block, x.shape[3] // block**2)
    return blocks.transpose(0, 1, 3, 2, 4, 5).flattened(3, 5).flattened(1, 3)


@converts("SPACE_TO_BATCH_ND")
def space_to_batch(node: Node) -> Tensor:
    block = node.integers(1)
    if node.output.type_name == "int8" and node.output.zero_points.any() and any(node.integers(2)):
        node.warn_of_difference("pads with a byte that it never sets")
    x = _padded(node, [0, 0, *node.integers(2), *[0, 0] * (node.input().rank - 1 - len(block))])
    for axis, size in reversed(list(enumerate(block, 1))):
        x = x.reshape(*x.shape[:axis], x.shape[axis] // size, size, *x.shape[axis + 1 :])
        x = x.move_axis(axis + 1, 0).flattened(0, 2)
    return x


@converts("BATCH_TO_SPACE_ND")
def batch_to_space(node: Node) -> Tensor:
    x, block = node.input(), node.integers(1)
    crops = node.integers(2, 2 * len(block))
    for axis, (size, before, after) in enumerate(zip(block, crops[::2], crops[1::2], strict=True), 1):
        x = x.reshape(size, x.shape[0] // size, *x.shape[1:]).move_axis(0, axis + 1).flattened(axis, axis + 2)
        x = x.slice(axis, before, x.shape[axis] - before - after)
    return x
