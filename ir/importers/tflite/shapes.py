"""Operators that move elements without changing them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ir.core.dtypes import from_dtype
from ir.core.operation import Value
from ir.core.sizes import certainly
from ir.dialects import nn
from ir.importers.tflite.node import OperatorNode, quantization_of
from ir.importers.tflite.reader import Damaged
from ir.support.errors import UnsupportedError

_SLICE_MASKS = ("Begin", "End", "ShrinkAxis")


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Damaged(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def reshape(node: OperatorNode) -> Value:
    x = node.value(0)
    if node.has_input(1) and len(node.input(1).shape) == 1:
        shape = node.integers(1)
    elif node.option("NewShape", ()) not in ((), (0,)):
        shape = list(node.option("NewShape"))
    else:
        shape = list(node.output.signature if node.output.signature.count(-1) == 1 else node.output.shape)
    if shape == [0] and x.shaped.count == 1:
        shape = []  # Old converters write a scalar's shape so.
    if shape.count(-1) == 1 and 0 not in shape:
        shape[shape.index(-1)] = x.shaped.count // -math.prod(shape)
    return node.build(nn.Reshape, x, shape=shape)


def shape_of(node: OperatorNode) -> Value:
    if node.output.type_name not in ("INT32", "INT64"):
        raise Damaged(f"it gives a shape as {node.output.dtype} values")
    x, element = node.value(0), from_dtype(node.output.dtype)
    if x.shaped.is_static:
        return nn.constant(node.build, np.array(x.shape), element)
    return node.build(nn.Cast, node.build(nn.Sizes, values=x.shape), to=element)


def _sliced(node: OperatorNode, x: Value, picks: Sequence[range | None]) -> Value:
    """None takes a whole axis, whose size may be open."""
    node.keep_quantization(0)
    starts, steps = [pick.start if pick else 0 for pick in picks], [1 if pick is None else pick.step for pick in picks]
    sizes = [whole if pick is None else len(pick) for pick, whole in zip(picks, x.shape, strict=True)]
    return node.build(nn.Slice, x, starts=starts, sizes=sizes, steps=steps)


def slice_by_size(node: OperatorNode) -> Value:
    x, starts, sizes = node.value(0), node.integers(1), node.integers(2)
    if not len(starts) == len(sizes) == len(x.shape) or any(size < -1 for size in sizes):
        raise Damaged(f"it cannot take sizes {sizes} at {starts} from shape {list(x.shape)}")
    node.keep_quantization(0)
    counts = [whole - start if size == -1 else size for start, size, whole in zip(starts, sizes, x.shape, strict=True)]
    counts = [0 if certainly(count < 0) else count for count in counts]
    starts = [0 if count == 0 else start for start, count in zip(starts, counts, strict=True)]
    return node.build(nn.Slice, x, starts=starts, sizes=counts, steps=[1] * len(counts))


def strided_slice(node: OperatorNode) -> Value:
    x, (begins, ends, steps) = node.value(0), map(node.integers, (1, 2, 3))
    if any(node.option(field, 0) for field in ("EllipsisMask", "NewAxisMask", "Offset")):
        raise UnsupportedError("an ellipsis, a new axis, or ends that are offsets")
    if not len(begins) == len(ends) == len(steps) <= len(x.shape) or 0 in steps:
        raise Damaged(f"it cannot go from {begins} to {ends} by {steps} in shape {list(x.shape)}")
    picks: list[range | None] = [None] * len(x.shape)
    dropped = set()
    for axis, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        is_open, is_endless, drops = (node.option(f"{mask}Mask", 0) >> axis & 1 for mask in _SLICE_MASKS)
        if drops or step != 1 or not ((is_open or begin == 0) and (is_endless or end == x.shape[axis])):
            pick = range(x.shape[axis])[None if is_open else begin : None if is_endless or drops else end : step]
            picks[axis] = pick[:1] if drops else pick
        if drops:
            dropped.add(axis)
    y = _sliced(node, x, picks)
    return node.build(nn.Reshape, y, shape=[size for axis, size in enumerate(y.shape) if axis not in dropped])


def pack(node: OperatorNode) -> Value:
    parts = _parts(node)
    axis = axis_of(node.option("Axis", 0), len(parts[0].shape) + 1)
    widened = [node.build(nn.Reshape, x, shape=[*x.shape[:axis], 1, *x.shape[axis:]]) for x in parts]
    return node.build(nn.Concat, widened, axis=axis)


def squeeze(node: OperatorNode) -> Value:
    x = node.value(0)
    axes = {axis_of(axis, len(x.shape)) for axis in node.option("SqueezeDims", ())}
    dropped = axes or {axis for axis, size in enumerate(x.shape) if int(size) == 1}
    return node.build(nn.Reshape, x, shape=[size for axis, size in enumerate(x.shape) if axis not in dropped])


def expand_dims(node: OperatorNode) -> Value:
    x, axes = node.value(0), node.integers(1)
    if len(axes) != 1:
        raise Damaged(f"it has {len(axes)} axes instead of one")
    axis = axis_of(axes[0], len(x.shape) + 1)
    return node.build(nn.Reshape, x, shape=[*x.shape[:axis], 1, *x.shape[axis:]])


def transpose(node: OperatorNode) -> Value:
    x = node.value(0)
    return node.build(nn.Transpose, x, permutation=[axis_of(axis, len(x.shape)) for axis in node.integers(1)])


def pad(node: OperatorNode) -> Value:
    is_quantized, amounts = node.is_quantized(0), node.integers(1)
    node.keep_quantization(0)
    filler: float = quantization_of(node.output).zero_point if is_quantized else 0
    if node.has_input(2):
        node.is_quantized(2)
        node.keep_quantization(2)
        given = node.input(2).data
        if given is None or given.size != 1:
            raise UnsupportedError("a padding value that is not one constant")
        filler = given.item()
    return node.build(nn.Pad, node.value(0), low=amounts[::2], high=amounts[1::2], value=filler)


def _parts(node: OperatorNode) -> list[Value]:
    positions = range(max(len(node.operator.inputs), 1))
    for position in positions:
        node.keep_quantization(position)
    return [node.value(position) for position in positions]


def concatenation(node: OperatorNode) -> Value:
    parts = _parts(node)
    return node.activate(node.build(nn.Concat, parts, axis=axis_of(node.option("Axis", 0), len(parts[0].shape))))
