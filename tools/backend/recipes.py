"""How to draw the operands and attributes of an op that must fit together. The op's own checks weed out the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ir.core.operation import Op, Value
from ir.core.types import F16, F32, I1, I8, I16, I32, I64, UI8, Type
from ir.dialects import nn
from ir.dialects.nn.base import accumulator_of
from ir.importers.tflite.tables import softmax_powers
from ir.support.rounding import divide_up, round_up

from .draws import Draw

SCALES = (0.013, 0.05, 0.11, 0.25)

Recipe = tuple[list[Any], dict[str, Any]]
"""An op's first operands, by field, and some of its attributes."""

RECIPES: dict[type[Op], Callable[[Draw, type[Op], Value], Recipe]] = {}


def _recipe(*kinds: type[Op]) -> Callable[[Callable[[Draw, type[Op], Value], Recipe]], None]:
    return lambda function: RECIPES.update(dict.fromkeys(kinds, function))


@_recipe(Op)
def _any(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    return [[x] if kind.operand_fields[0].arity == "many" else x], {}


# Products and windows.


def _zero_point(draw: Draw, name: str, element: Type) -> int:
    if element not in (I8, UI8):
        return 0
    return draw.pick(name, 0, 5, *((-7, -128, 127) if element == I8 else (128, 255)))


def _weights(draw: Draw, shape: Sequence[int], x: Value) -> Value:
    element = draw.pick("weights element", I8, UI8) if x.element in (I8, UI8) else x.element
    return draw.tensor("weights", shape, element, is_weight=True)


@_recipe(nn.MatMul)
def _matmul(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    batch = draw.pick("batch form", (), x.shape[:-2], draw.narrower("batch", x.shape[:-2]), (2, *x.shape[:-2]))
    weights = _weights(draw, (*batch, *x.shape[-1:], draw.size("columns")), x)
    return [x, weights], {"zero_point": _zero_point(draw, "zero_point", x.element)}


@_recipe(nn.Attention)
def _attention(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    *leading, queries, depth = x.shape
    if len(x.shape) > 2 and draw.pick("grouped", False, True):
        leading[-1] //= math.gcd(leading[-1], draw.any("group", 2, 3, 4))
    length = draw.size("keys") + queries * draw.any("past", 0, 1)
    key = draw.tensor("key", (*leading, length, depth), x.element)
    value = draw.tensor("value", (*leading, length, draw.pick("own width", depth, draw.size("width"))), x.element)
    scores = (*x.shape[:-1], length)
    kinds = (("mask", x.element), ("visible", I1))[: draw.pick("masks", 0, 1, 2)]
    masks = [draw.tensor(name, draw.narrower(name, scores), element) for name, element in kinds]
    if len(x.shape) == 4 and draw.pick("lengths", False, True):
        masks.append(draw.among("lengths", x.shape[:1], I64, range(1, length + 1), is_constant=False))
    if has_sinks := draw.pick("has_sinks", False, True):
        masks.insert(0, draw.tensor("sinks", (*x.shape[1:-2], 1, 1), x.element))
    # A masked band is a promise about the mask's values.
    fields = {"scale": draw.any("scale", 0.25, 1.0, 1.5), "masked_band": False, "has_sinks": has_sinks}
    return [x, key, value, masks], fields


def per_axis(draw: Draw, name: str, count: int, plain: int, *others: int, least: int = 1, most: int = 16) -> list[int]:
    """Mostly one number for all axes, as hardware often requires."""
    if draw.pick(f"{name} uneven", False, True):
        return [draw.number(f"{name}{axis}", None, plain, *others, least=least, most=most) for axis in range(count)]
    return [draw.number(name, plain, *others, least=least, most=most)] * count


def _window(draw: Draw, rank: int) -> tuple[list[int], dict[str, Any]]:
    window = per_axis(draw, "window", rank, 3, 1, 1, 2, 3, 5, 7)
    strides, dilations = per_axis(draw, "stride", rank, 1, 2, 2, 3), per_axis(draw, "dilation", rank, 1, 2, 3)
    spans = [(size - 1) * apart for size, apart in zip(window, dilations, strict=True)]
    same = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    free = [
        min(pad, span) for pad, span in zip(per_axis(draw, "pad", 2 * rank, 1, 0, 2, least=0), spans * 2, strict=True)
    ]
    pads = draw.pick("padding", [0] * 2 * rank, same, free, free[:rank] * 2)
    return window, {"strides": strides, "dilations": dilations, "pads": pads}


@_recipe(nn.Conv)
def _conv(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    (window, attributes), channels = _window(draw, len(x.shape) - 2), x.shape[1]
    groups = draw.pick("grouping", 1, channels, channels, math.gcd(channels, draw.number("groups", None, 2, 3, 4)))
    is_depthwise = groups == channels > 1
    outputs = groups * draw.number("multiplier", 1, 2, 3) if is_depthwise else round_up(draw.size("outputs"), groups)
    weights = _weights(draw, (outputs, channels // groups, *window), x)
    has_bias = draw.pick("bias", True, False)
    bias = draw.tensor("bias", (outputs,), accumulator_of(x.element), is_weight=True) if has_bias else None
    return [x, weights, bias], attributes | {"groups": groups, "zero_point": _zero_point(draw, "zero_point", x.element)}


@_recipe(nn.Pool)
def _pool(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    if draw.pick("global", False, False, True):
        return [x], dict.fromkeys(("strides", "dilations", "pads")) | {"kernel_shape": x.shape[2:]}
    window, attributes = _window(draw, len(x.shape) - 2)
    return [x], attributes | {"kernel_shape": window}


@_recipe(nn.Patches)
def _patches(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    window, attributes = _window(draw, len(x.shape) - 2)
    return [x], {"window": window, "strides": attributes["strides"], "dilations": attributes["dilations"]}


# Movements, rows and reductions.


def _axis(draw: Draw, x: Value, plain: int = -1) -> int:
    return draw.pick("axis", range(len(x.shape))[plain], *range(len(x.shape)))


@_recipe(nn.Clamp)
def _clamp(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    return [x], {"low": draw.pick("low", 0.0, -1.0, 1.0, -math.inf), "high": draw.pick("high", 6.0, 1.0, 2.0, math.inf)}


@_recipe(nn.Reshape, nn.EnsureShape)
def _reshape(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    cut = draw.any("cut", *range(len(x.shape) + 1))
    flat = (math.prod(x.shape[:cut]), math.prod(x.shape[cut:]))
    return [x], {"shape": draw.any("shape", flat, x.shape[::-1]) if kind is nn.Reshape else x.shape}


@_recipe(nn.Transpose)
def _transpose(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    axes = list(range(len(x.shape)))
    return [x], {"permutation": [axes.pop(draw.any(f"axis{at}", *range(len(axes)))) for at in range(len(axes))]}


@_recipe(nn.Broadcast)
def _broadcast(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    sizes = (draw.any(f"size{axis}", 1, 3) if size == 1 else size for axis, size in enumerate(x.shape))
    return [x], {"shape": [*draw.any("leading", [], [2]), *sizes]}


@_recipe(nn.Slice)
def _slice(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    spans = [
        range(size)[draw.pick(f"start{axis}", *range(size)) :: draw.pick(f"step{axis}", 1, 2, -1)]
        for axis, size in enumerate(x.shape)
    ]
    sizes = [draw.any(f"size{axis}", *range(1, len(span) + 1)) for axis, span in enumerate(spans)]
    return [x], {"starts": [span.start for span in spans], "sizes": sizes, "steps": [span.step for span in spans]}


@_recipe(nn.Concat)
def _concat(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    axis, names = _axis(draw, x), ("second", "third")[: draw.pick("parts", 1, 2)]
    shapes = {name: (*x.shape[:axis], draw.size(name), *x.shape[axis + 1 :]) for name in names}
    return [[x, *(draw.tensor(name, shape, x.element) for name, shape in shapes.items())]], {"axis": axis}


@_recipe(nn.Pad)
def _pad(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    axes = range(len(x.shape))
    amounts = {side: [draw.number(f"{side}{axis}", 0, 1, 2, least=0) for axis in axes] for side in ("low", "high")}
    return [x], amounts | {"value": draw.pick("value", 0.0, 1.0)}


@_recipe(nn.Gather)
def _gather(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    if x.element in (I8, UI8) and draw.any("is a table", False, True):
        return [draw.tensor("table", (256,), x.element, is_weight=True), x], {"axis": 0}
    axis, element = _axis(draw, x, 0), draw.pick("indices element", I64, I32)
    span, shape = range(-x.shape[axis], x.shape[axis]), draw.any("indices shape", (), (5,), (2, 3))
    return [x, draw.among("indices", shape, element, span, draw.any("constant", False, True))], {"axis": axis}


@_recipe(nn.Scatter)
def _scatter(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    indices = draw.among("indices", (3,), I64, range(x.shape[0]), draw.any("constant", False, True))
    return [x, indices, draw.tensor("updates", (3, *x.shape[1:]), x.element)], {}


@_recipe(nn.Reduce)
def _reduce(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    axes = range(len(x.shape))
    some = [axis for axis in axes if draw.any(f"axis{axis}", False, True)]
    return [x], {"axes": list(draw.any("axes", axes[-1:], axes[2:], some, some) or axes[:1])}


@_recipe(nn.Softmax, nn.Cumulative)
def _along_an_axis(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    return [x], {"axis": _axis(draw, x)}


@_recipe(nn.LayerNorm, nn.RmsNorm)
def _normalization(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    rows = (draw.tensor(field.name, x.shape[-1:], x.element, is_weight=True) for field in kind.operand_fields[1:])
    return [x, *rows], {}


# Quantised ops. Their scales suit the data, since a result that saturates would hide a fault.


def _channels(draw: Draw, x: Value) -> tuple[int, ...]:
    """The shape of a scale: one number, or one for each place along the channels or the last axis."""
    return draw.any("scale shape", (), (*x.shape[1:2], *[1] * (len(x.shape) - 2)), x.shape[-1:])


def _output_range(draw: Draw, element: Type) -> dict[str, Any]:
    zero_point = _zero_point(draw, "zero_point", element)
    low, high = draw.pick("low", None, zero_point, zero_point - 9), draw.pick("high", None, zero_point + 50)
    return {"zero_point": zero_point, "low": low, "high": high}


@_recipe(nn.Quantize, nn.Dequantize)
def _quantize(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    real, narrow = (
        (x.element, draw.pick("to", I8, UI8, I16)) if kind is nn.Quantize else (draw.pick("to", F32, F16), x.element)
    )
    shape, zero_points = _channels(draw, x), draw.pick("zero points", (0,), (0, 3, 17))
    return [x, draw.among("scale", shape, real, SCALES), draw.among("zero_point", shape, narrow, zero_points)], {}


@_recipe(nn.Requantize)
def _requantize(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    shape, to = _channels(draw, x), draw.pick("to", I8, UI8, I16)
    attributes = _output_range(draw, to) | {"to": to, "input_zero_point": _zero_point(draw, "input zero", x.element)}
    reach = max(float(np.abs(draw.case.array(x).astype(np.float64)).max()), 1)
    shift = round(math.log2(draw.pick("headroom", 128, 512) / reach))
    fractions = draw.pick("fractions", (0.53, 0.67, 0.75, 0.91), (0.5,))
    if draw.any("rounding", "half_even", "double") == "half_even":
        scales = draw.among("scale", shape, F32, [math.ldexp(each, shift) for each in fractions])
        return [x, scales, None], attributes | {"rounding": "half_even"}
    multipliers = draw.among("scale", shape, I32, [int(each * 2**31) for each in fractions])
    return [x, multipliers, draw.among("shift", shape, I32, (shift - 1, shift))], attributes | {"rounding": "double"}


@_recipe(nn.QuantizedAdd)
def _quantized_add(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    scales = {name: draw.any(name, *SCALES) for name in ("a_scale", "b_scale")}
    zero_points = {name: _zero_point(draw, name, x.element) for name in ("a_zero_point", "b_zero_point")}
    scale = max(scales.values()) * draw.any("scale", 1, 1.7)
    return [x], scales | zero_points | _output_range(draw, x.element) | {"scale": scale}


@_recipe(nn.QuantizedSoftmax)
def _quantized_softmax(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    scale = draw.any("scale", *SCALES)
    return [x, draw.case.leaf(softmax_powers(scale), is_constant=True)], {"scale": scale}


@_recipe(nn.DequantizeBlocks)
def _dequantize_blocks(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    bits, block = draw.pick("bits", 4, 2, 8), draw.number("block", 32, 16, 64, most=256)
    rows, size = draw.size("rows"), draw.size("size") + block * draw.any("blocks", 0, 1, 2)
    blocks = (rows, divide_up(size, block))
    codes = draw.tensor("codes", (*blocks, divide_up(block * bits, 8)), UI8, is_weight=True)
    zero_points = draw.among("zero_points", blocks, UI8, range(1 << bits)) if draw.pick("zeros", False, True) else None
    scales = draw.among("scales", blocks, draw.pick("real", F32, F16), SCALES)
    return [codes, scales, zero_points], {"bits": bits, "block": block, "size": size}
