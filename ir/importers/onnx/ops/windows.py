"""Convolutions and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ir.core.kernel import identity_of
from ir.core.sizes import Size, UnknownSize, maximum, names_in
from ir.core.types import I64
from ir.dialects import nn
from ir.importers.onnx.node import AtLeast, Converters, Node
from ir.importers.onnx.ops.integer import Dequantized, integer_conv, on_integers
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, pad_with
from ir.importers.vocabulary.windows import (
    AxisWindow,
    geometry,
    overlap_added,
    padded_by,
    same_padding,
    transposed_convolution,
)
from ir.support.errors import Error, UnsupportedError

converts = Converters()

_FEW_PHASES = 16


def tap_places(emit: TensorBuilder, windows: Sequence[AxisWindow], extents: Sequence[int]) -> list[Tensor]:
    """For each axis, the coordinate that each tap of each window covers, as `[windows, taps]`."""
    rank, sizes, places = len(windows), [window.size for window in windows], []
    steps = [window.steps(extent) for window, extent in zip(windows, extents, strict=True)]
    for axis, (window, extent) in enumerate(zip(windows, extents, strict=True)):
        shape = [1] * 2 * rank
        shape[axis], shape[rank + axis] = steps[axis], window.size
        grid = window.positions(emit, extent).reshape(*shape).broadcast(*steps, *sizes)
        places.append(grid.reshape(math.prod(steps), math.prod(sizes)).settled())
    return places


def tap_offsets(emit: TensorBuilder, windows: Sequence[AxisWindow], extents: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The flat position that each tap of each window covers, and whether it lies outside the padding."""
    offsets, inside = emit.constant(0, I64), emit.constant(True)
    for place, extent in zip(tap_places(emit, windows, extents), extents, strict=True):
        offsets, inside = offsets * extent + place.clip(0, extent - 1), inside & (place >= 0) & (place < extent)
    return offsets.settled(), inside.settled()


def explicit_windows(node: Node, sizes: Sequence[int]) -> list[AxisWindow]:
    rank = len(sizes)
    strides, dilations = (node.ints(name, None) or [1] * rank for name in ("strides", "dilations"))
    pads = node.ints("pads", None) or [0] * 2 * rank
    if not 0 < rank == len(strides) == len(dilations) == len(pads) / 2 or min(*sizes, *strides, *dilations) < 1:
        raise Error(f"it needs a positive size, stride and dilation, and two pads, for each of {rank} axes")
    return [AxisWindow(*axis) for axis in zip(sizes, strides, dilations, pads[:rank], pads[rank:], strict=True)]


def _padding_mode(node: Node) -> str:
    return node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "") or "NOTSET"


def windows_of(node: Node, x: Tensor, sizes: Sequence[int]) -> list[AxisWindow]:
    """The node's windows over `x`, with `auto_pad` worked out."""
    if len(sizes) != x.rank - 2:
        raise Error(f"a window of {list(sizes)} does not fit an input of shape {list(x.shape)}")
    windows, mode = explicit_windows(node, sizes), _padding_mode(node)
    if mode == "NOTSET":
        return windows
    if mode == "VALID":
        return [padded_by(window, 0, True) for window in windows]
    return [same_padding(*axis, mode == "SAME_UPPER") for axis in zip(windows, x.shape[2:], strict=True)]


def with_fixed_pads(x: Tensor, windows: Sequence[AxisWindow], fill: Tensor | float) -> tuple[Tensor, list[AxisWindow]]:
    """An op's pads are numbers, so those that depend on a named size become part of its input."""
    varies = [bool(names_in(window.before, window.after)) for window in windows]
    if not any(varies):
        return x, list(windows)
    pairs = list(zip(windows, varies, strict=True))
    x = pad_with(
        x, [0, 0, *(w.before * own for w, own in pairs)], [0, 0, *(w.after * own for w, own in pairs)], x.like(fill)
    )
    return x, [replace(w, before=0, after=0) if own else w for w, own in pairs]


def _kernel_shape(node: Node, weights: Tensor) -> Sequence[int]:
    if weights.rank != node.input().rank:
        raise Error(f"weights of shape {list(weights.shape)} do not fit an input of shape {list(node.input().shape)}")
    if names_in(*weights.shape[2:]):
        raise UnknownSize(f"needs numbers for the window of weights {list(weights.shape)}")
    if tuple(node.ints("kernel_shape", None) or weights.shape[2:]) != weights.shape[2:]:
        raise Error(f"kernel_shape {node.ints('kernel_shape')} is not that of its weights {list(weights.shape)}")
    return weights.shape[2:]


def conv_geometry(node: Node, x: Tensor, weights: Tensor, fill: Tensor | float) -> tuple[Tensor, dict[str, Any]]:
    """The input and the attributes of an `nn.conv`. `fill` is the input's zero."""
    windows, groups = windows_of(node, x, _kernel_shape(node, weights)), node.int("group", 1)
    if names_in(x.shape[1], weights.shape[1]):
        x = x.ensure_shape([x.shape[0], weights.shape[1] * groups, *x.shape[2:]])
    x, windows = with_fixed_pads(x, windows, fill)
    return x, {"groups": groups, **geometry(windows)}


@converts("Conv")
def conv(node: Node) -> Tensor:
    x, weights, bias = node.input(0), node.input(1), node.optional(2)

    def exactly(left: Dequantized, right: Dequantized, bias: Tensor | None) -> Tensor:
        padded, attributes = conv_geometry(node, left.x, weights, left.zero_point)
        return integer_conv(padded, left.zero_point, right.x, right.zero_point, bias, attributes)

    if integers := on_integers(x, weights, bias, 0, exactly):
        return integers
    x, attributes = conv_geometry(node, x, weights, 0)
    return node.emit.op(nn.Conv, x, weights, bias, **attributes)


@converts("ConvTranspose", ranks=[AtLeast(3), AtLeast(3)], positive=["group"], rounds_once=True)
def conv_transpose(node: Node) -> Tensor:
    x, weights, bias, groups = node.input(0), node.input(1), node.optional(2), node.int("group", 1)
    windows, extents = explicit_windows(node, _kernel_shape(node, weights)), x.shape[2:]
    channels, depth, *sizes = weights.shape
    x = x.ensure_shape([x.shape[0], channels, *extents])
    weights = weights.reshape(groups, channels // groups, depth, *sizes).move_axis(1, 2)
    weights = weights.reshape(groups * depth, channels // groups, *sizes)

    def convolve(taps: Tensor, attributes: dict[str, Any]) -> Tensor:
        return x.apply(nn.Conv, taps, groups=groups, **attributes)

    starts, wanted = _transposed_crop(node, windows, extents)
    windows = [replace(window, before=start) for window, start in zip(windows, starts, strict=True)]
    if _has_few_phases(weights, windows):
        taps = weights.move_axis(1, -1).reshape(weights.count // weights.shape[1], weights.shape[1], *[1] * len(sizes))
        columns = convolve(taps, geometry([AxisWindow(1, 1, 1, 0, 0)] * len(sizes))).reshape(
            x.shape[0], groups * depth, *sizes, *extents
        )
        y = overlap_added(columns, windows, wanted)
    else:
        y = transposed_convolution(x, weights, windows, wanted, convolve, groups)
    return y + bias.along(1, y.rank) if bias else y


def _has_few_phases(weights: Tensor, windows: Sequence[AxisWindow]) -> bool:
    """Whether a channel for each phase would not fill a vector, while one for each tap is still cheap to sum."""
    outputs, depth, *sizes = weights.shape
    phases, taps = outputs * math.prod(window.stride for window in windows), outputs * math.prod(sizes)
    return not names_in(outputs, depth) and phases < min(taps, _FEW_PHASES) and 4 * taps <= depth


def _transposed_crop(node: Node, windows: Sequence[AxisWindow], extents: Sequence[int]) -> tuple[list[int], list[int]]:
    """Where the result starts in the whole transposed convolution, and its size, on each spatial axis."""
    extras, mode = node.ints("output_padding", None) or [0] * len(windows), _padding_mode(node)
    axes = zip(windows, extents, extras, strict=True)
    full = [(extent - 1) * window.stride + window.reach + extra for window, extent, extra in axes]
    wanted = node.ints("output_shape", [])[-len(windows) :]
    if not wanted and mode.startswith("SAME"):
        wanted = [extent * window.stride for window, extent in zip(windows, extents, strict=True)]
    if wanted:
        axes = zip(windows, full, wanted, strict=True)
        return [padded_by(w, maximum(whole - size, 0), mode == "SAME_UPPER").before for w, whole, size in axes], wanted
    windows = [padded_by(window, 0, True) for window in windows] if mode == "VALID" else windows
    return [w.before for w in windows], [whole - w.before - w.after for w, whole in zip(windows, full, strict=True)]


def _pooling_windows(node: Node, x: Tensor) -> tuple[list[AxisWindow], list[AxisWindow]]:
    """The declared windows, and the same with the further padding that `ceil_mode` asks for."""
    declared = windows_of(node, x, node.ints("kernel_shape"))
    if not node.flag("ceil_mode") or _padding_mode(node) != "NOTSET":
        return declared, declared
    extended = []
    for window, extent in zip(declared, x.shape[2:], strict=True):
        if isinstance(extent, Size):
            # The most that any extent needs. With more, the last window would start in the padding.
            after = min(window.after + window.stride - 1, window.reach - 1)
            extended.append(replace(window, after=after))
            continue
        short = -(extent + window.before + window.after - window.reach) % window.stride
        longer = replace(window, after=window.after + short)
        if (longer.steps(extent) - 1) * window.stride >= extent + window.before:
            # The last window must start inside the input or its leading padding.
            longer = replace(window, after=max(longer.after - window.stride, 0))
        extended.append(longer)
    return declared, extended


def _pool(kind: type[nn.Pool], x: Tensor, windows: Sequence[AxisWindow], **attributes: Any) -> Tensor:
    if kind is nn.MaxPool or attributes.get("count_include_pad"):
        x, windows = with_fixed_pads(x, windows, identity_of("max", x.element) if kind is nn.MaxPool else 0)
    elif any(names_in(window.before, window.after) for window in windows):
        ones = x.emit.full([1, 1, *x.shape[2:]], 1, x.widened().element)
        total, share = (_pool(kind, each, windows, count_include_pad=True) for each in (x.widened(), ones))
        return (total / share).cast(x.element)
    return x.apply(kind, kernel_shape=[window.size for window in windows], **geometry(windows), **attributes)


@converts("MaxPool")
def max_pool(node: Node) -> list[Tensor]:
    x, column_major = node.input(), node.flag("storage_order")
    _, windows = _pooling_windows(node, x)
    y = _pool(nn.MaxPool, x, windows)
    return [y, _winners(x, y, windows, column_major)] if node.wants_output(1) else [y]


def _winners(x: Tensor, y: Tensor, windows: Sequence[AxisWindow], column_major: bool) -> Tensor:
    """The flat position in `x` of the first element of each window that equals its maximum in `y`."""
    extents, pixels = x.shape[2:], math.prod(x.shape[2:])
    offsets, inside = tap_offsets(x.emit, windows, extents)
    planes = math.prod(x.shape[:2])
    values = x.reshape(planes, pixels).take(offsets, 1)
    wins = (values.equals(y.reshape(planes, offsets.shape[0], 1)) | values.differs(values)) & inside
    # Within a window, row-major offsets rise with the taps.
    first = offsets.where(wins, pixels - 1).reduce("min", [2])
    if column_major:
        first = (
            x.emit.iota(pixels).reshape(*extents[::-1]).transpose(*range(len(extents))[::-1]).flattened().take(first)
        )
    return (first + x.emit.iota(planes, 0, 3) * pixels).reshape(*y.shape)


@converts("AveragePool")
def average_pool(node: Node) -> Tensor:
    return averaged(node, node.input())


def averaged(node: Node, x: Tensor) -> Tensor:
    counts_padding = node.flag("count_include_pad")
    declared, windows = _pooling_windows(node, x)
    if counts_padding and declared != windows:
        if any(window.dilation > 1 for window in windows):
            # ONNX's own test counts what `ceil_mode` adds here, and ONNX Runtime does not.
            refusal = UnknownSize if node.has_open_shapes else UnsupportedError  # It may add nothing.
            raise refusal("count_include_pad with both ceil_mode and dilations is not supported")
        # The declared padding counts, but not what `ceil_mode` adds.
        x = x.pad([w.before for w in declared], [min(d.after, w.after) for d, w in zip(declared, windows, strict=True)])
        pairs = zip(declared, windows, strict=True)
        return _pool(nn.AveragePool, x, [replace(w, before=0, after=max(w.after - d.after, 0)) for d, w in pairs])
    return _pool(nn.AveragePool, x, windows, count_include_pad=counts_padding)


@converts("LpPool", positive=["p"], rounds_once=True)
def lp_pool(node: Node) -> Tensor:
    x, order = node.input(), node.int("p", 2)
    _, windows = _pooling_windows(node, x)
    mean = _pool(nn.AveragePool, abs(x).apply(nn.Pow, order), windows, count_include_pad=True)
    return (mean * math.prod(window.size for window in windows)).apply(nn.Pow, 1 / order)


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node) -> Tensor:
    x = node.input()
    return x.reduce("max" if node.proto.op_type == "GlobalMaxPool" else "mean", range(2, x.rank))


@converts("GlobalLpPool", positive=["p"], rounds_once=True)
def global_lp_pool(node: Node) -> Tensor:
    x, order = node.input(), node.int("p", 2)
    total = abs(x).apply(nn.Pow, order).reduce("add", range(2, x.rank))
    return total.apply(nn.Pow, 1 / order)
