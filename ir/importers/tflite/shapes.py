"""Operators that move elements without changing them."""

from __future__ import annotations

import math

from ir.core.operation import Value
from ir.dialects import nn
from ir.importers.tflite.node import Node, quantization_of
from ir.importers.tflite.reader import Damaged
from ir.support.errors import UnsupportedError


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Damaged(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def reshape(node: Node) -> Value:
    x = node.value(0)
    if node.has_input(1) and node.input(1).data is not None:
        shape = node.integers(1)
    elif node.option("NewShape", ()) not in ((), (0,)):
        shape = list(node.option("NewShape"))
    else:
        shape = list(node.output.signature if node.output.signature.count(-1) == 1 else node.output.shape)
    if shape.count(-1) == 1 and 0 not in shape:
        shape[shape.index(-1)] = x.shaped.count // -math.prod(shape)
    return node.build(nn.Reshape, x, shape=shape)


def squeeze(node: Node) -> Value:
    x = node.value(0)
    axes = {axis_of(axis, len(x.shape)) for axis in node.option("SqueezeDims", ())}
    dropped = axes or {axis for axis, size in enumerate(x.shape) if size == 1}
    return node.build(nn.Reshape, x, shape=[size for axis, size in enumerate(x.shape) if axis not in dropped])


def expand_dims(node: Node) -> Value:
    x, axes = node.value(0), node.integers(1)
    if len(axes) != 1:
        raise Damaged(f"it has {len(axes)} axes instead of one")
    axis = axis_of(axes[0], len(x.shape) + 1)
    return node.build(nn.Reshape, x, shape=[*x.shape[:axis], 1, *x.shape[axis:]])


def transpose(node: Node) -> Value:
    x = node.value(0)
    return node.build(nn.Transpose, x, permutation=[axis_of(axis, len(x.shape)) for axis in node.integers(1)])


def pad(node: Node) -> Value:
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


def concatenation(node: Node) -> Value:
    positions = range(max(len(node.operator.inputs), 1))
    for position in positions:
        node.keep_quantization(position)
    parts = [node.value(position) for position in positions]
    return node.activate(node.build(nn.Concat, parts, axis=axis_of(node.option("Axis", 0), len(parts[0].shape))))
