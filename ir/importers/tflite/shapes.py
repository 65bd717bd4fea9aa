"""Operators that move elements without changing them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ir.core.dtypes import from_dtype
from ir.core.operation import Value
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
    return nn.constant(node.build, np.array(node.value(0).shape), from_dtype(node.output.dtype))


def _sliced(node: OperatorNode, x: Value, picks: Sequence[range]) -> Value:
    node.keep_quantization(0)
    starts, steps = [pick.start if pick else 0 for pick in picks], [pick.step for pick in picks]
    return node.build(nn.Slice, x, starts=starts, sizes=[len(pick) for pick in picks], steps=steps)


def slice_by_size(node: OperatorNode) -> Value:
    x, starts, sizes = node.value(0), node.integers(1), node.integers(2)
    if not len(starts) == len(sizes) == len(x.shape) or min(sizes, default=0) < -1:
        raise Damaged(f"it cannot take sizes {sizes} at {starts} from shape {list(x.shape)}")
    axes = zip(starts, sizes, x.shape, strict=True)
    return _sliced(node, x, [range(start, whole if size == -1 else start + size) for start, size, whole in axes])


def strided_slice(node: OperatorNode) -> Value:
    x, (begins, ends, steps) = node.value(0), map(node.integers, (1, 2, 3))
    if any(node.option(field, 0) for field in ("EllipsisMask", "NewAxisMask", "Offset")):
        raise UnsupportedError("an ellipsis, a new axis, or ends that are offsets")
    if not len(begins) == len(ends) == len(steps) <= len(x.shape) or 0 in steps:
        raise Damaged(f"it cannot go from {begins} to {ends} by {steps} in shape {list(x.shape)}")
    picks, dropped = [range(size) for size in x.shape], set()
    for axis, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        is_open, is_endless, drops = (node.option(f"{mask}Mask", 0) >> axis & 1 for mask in _SLICE_MASKS)
        picks[axis] = picks[axis][None if is_open else begin : None if is_endless or drops else end : step]
        if drops:
            picks[axis] = picks[axis][:1]
            dropped.add(axis)
    shape = [len(pick) for axis, pick in enumerate(picks) if axis not in dropped]
    return node.build(nn.Reshape, _sliced(node, x, picks), shape=shape)


def pack(node: OperatorNode) -> Value:
    parts = _parts(node)
    axis = axis_of(node.option("Axis", 0), len(parts[0].shape) + 1)
    widened = [node.build(nn.Reshape, x, shape=[*x.shape[:axis], 1, *x.shape[axis:]]) for x in parts]
    return node.build(nn.Concat, widened, axis=axis)


def squeeze(node: OperatorNode) -> Value:
    x = node.value(0)
    axes = {axis_of(axis, len(x.shape)) for axis in node.option("SqueezeDims", ())}
    dropped = axes or {axis for axis, size in enumerate(x.shape) if size == 1}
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
