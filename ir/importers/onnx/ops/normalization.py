"""Normalisation layers."""

from __future__ import annotations

import math

from ir.core.sizes import equal
from ir.core.types import F32
from ir.dialects import nn
from ir.importers.onnx.node import AtLeast, Converters, Node
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import Error

converts = Converters()


def _moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    mean = x.reduce("mean", axes)
    centred = x - mean
    return mean, (centred * centred).reduce("mean", axes)


def _standardised(x: Tensor, axis: int, epsilon: float) -> Tensor:
    """Mean 0 and variance 1 over all the axes from `axis` on, which become one."""
    rows = x.flattened(axis)
    ones, zeros = (x.emit.full(rows.shape[-1:], value, x.element) for value in (1, 0))
    return rows.apply(nn.LayerNorm, ones, zeros, epsilon=epsilon)


@converts("BatchNormalization")
def batch_norm(node: Node) -> list[Tensor]:
    given, epsilon, momentum = node.input(), node.float("epsilon", 1e-5), node.float("momentum", 0.9)
    node.ignore("is_test", "spatial")
    x = given.widened()
    scale, bias, mean, variance = (node.input(position).cast(x.element) for position in range(1, 5))
    running = []
    if node.flag("training_mode"):
        current = [each.flattened() for each in _moments(x, [0, *range(2, x.rank)])]
        pairs = zip((mean, variance), current, strict=True)
        running = [(old * momentum + new * (1 - momentum)).cast(node.input(3).element) for old, new in pairs]
        mean, variance = current
    factor = scale / (variance + epsilon).apply(nn.Sqrt)
    # Without `spatial`, old opsets have a parameter for every element of a sample.
    shape = (*factor.shape, *[1] * (x.rank - 1 - factor.rank))
    mean, factor, bias = (each.reshape(*shape) for each in (mean, factor, bias))
    # The mean comes off first: scaled apart, an input that is near a large mean would cancel to noise.
    return [((x - mean) * factor + bias).cast(given.element).broadcast(*given.shape), *running]


@converts("LayerNormalization")
def layer_norm(node: Node) -> list[Tensor]:
    x, scale, bias = node.input(0), node.input(1), node.optional(2)
    axis, epsilon = x.axis(node.int("axis", -1)), node.float("epsilon", 1e-5)
    statistics = node.element("stash_type", F32)
    bias = bias or node.emit.full(x.shape[axis:], 0, x.element)
    if max(scale.rank, bias.rank) <= x.rank - axis:
        scale, bias = (each.broadcast(*x.shape[axis:]).flattened() for each in (scale, bias))
        y = x.flattened(axis).apply(nn.LayerNorm, scale, bias, epsilon=epsilon).reshape(*x.shape)
    else:
        y = _standardised(x.widened(), axis, epsilon).reshape(*x.shape)
        y = (y * scale.widened() + bias.widened()).cast(x.element)
    if not node.wants_output(1) and not node.wants_output(2):
        return [y]
    mean, variance = _moments(x.widened(), list(range(axis, x.rank)))
    return [y, mean.cast(statistics), (1 / (variance + epsilon).apply(nn.Sqrt)).cast(statistics)]


def over_root_mean_square(x: Tensor, scale: Tensor, axis: int, epsilon: float) -> Tensor:
    """Over all the axes from `axis` on. The result has the element type of `scale`."""
    axis, element = x.axis(axis), scale.element
    if x.element != element:
        x, scale = x.widened(), scale.cast(x.widened().element)
    if scale.rank <= x.rank - axis:
        y = x.flattened(axis).apply(nn.RmsNorm, scale.broadcast(*x.shape[axis:]).flattened(), epsilon=epsilon)
        return y.reshape(*x.shape).cast(element)
    ones = x.emit.full(x.shape[axis:], 1, x.widened().element)
    return (over_root_mean_square(x.widened(), ones, axis, epsilon) * scale.widened()).cast(element)


@converts("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(node: Node) -> Tensor:
    node.ignore("stash_type")
    return over_root_mean_square(node.input(0), node.input(1), node.int("axis", -1), node.float("epsilon", 1e-5))


@converts("InstanceNormalization", rounds_once=True)
def instance_norm(node: Node) -> Tensor:
    x = node.input()
    y = _standardised(x, x.axis(2), node.float("epsilon", 1e-5)).reshape(*x.shape)
    return y * node.input(1).along(1, x.rank) + node.input(2).along(1, x.rank)


@converts("GroupNormalization", ranks=[AtLeast(2)], rounds_once=True)
def group_norm(node: Node) -> Tensor:
    node.ignore("stash_type")
    x, groups = node.input(), node.int("num_groups")
    node.emit.require(
        groups > 0 and equal(x.shape[1] % groups, 0), f"cannot divide {x.shape[1]} channels into {groups} groups"
    )
    y = _standardised(
        x.reshape(x.shape[0], groups, x.shape[1] // groups * math.prod(x.shape[2:])), 2, node.float("epsilon", 1e-5)
    )
    # Opset 18 has a scale and a bias for each group; later ones have them for each channel.
    y = y.reshape(*x.shape) if node.version >= 21 else y
    return (y * node.input(1).along(1, y.rank) + node.input(2).along(1, y.rank)).reshape(*x.shape)


@converts("LpNormalization", rounds_once=True)
def lp_norm(node: Node) -> Tensor:
    x, axis, order = node.input(), node.int("axis", -1), node.int("p", 2)
    if order not in (1, 2):
        raise Error(f"p must be 1 or 2, not {order}")
    norm = abs(x).reduce("add", [axis]) if order == 1 else (x * x).reduce("add", [axis]).apply(nn.Sqrt)
    return (x / norm).where(norm.differs(0), 0)


@converts("LRN", ranks=[AtLeast(2)], positive=["size"], rounds_once=True)
def local_response_norm(node: Node) -> Tensor:
    x, size = node.input(), node.int("size")
    squares = (x * x).reshape(x.shape[0], 1, x.shape[1], math.prod(x.shape[2:]))
    window = {"kernel_shape": [size, 1], "strides": [1, 1], "dilations": [1, 1]}
    mean = squares.apply(nn.AveragePool, pads=[(size - 1) // 2, 0, size // 2, 0], count_include_pad=True, **window)
    base = mean.reshape(*x.shape) * node.float("alpha", 1e-4) + node.float("bias", 1.0)
    return x / base.apply(nn.Pow, node.float("beta", 0.75))
