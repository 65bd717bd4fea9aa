"""Fourier transforms."""

from __future__ import annotations

import math

from ir.dialects import nn
from ir.importers.onnx.node import AtLeast, Converters, Node
from ir.importers.vocabulary.fourier import conjugate, mirrored, transformed
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import Error, UnsupportedError

converts = Converters()


def _transformed(x: Tensor, length: int, inverse: bool, one_sided: bool) -> Tensor:
    """Along the axis before the last, which holds a real part and perhaps an imaginary one."""
    if int(x.shape[-1]) not in (1, 2) or int(length) < 1:
        raise Error(f"cannot take a transform of length {length} of shape {list(x.shape)}")
    half = length // 2 + 1
    used = half if inverse and one_sided else length
    *leading, size, parts = x.shape
    x = x.pad([0, 0], [used - size, 0]).reshape(math.prod(leading), used, parts).transpose(0, 2, 1)
    if not inverse:
        y = transformed(x, half if one_sided else length)
    else:
        y = conjugate(transformed(conjugate(mirrored(x, length)), length)) / length
        y = y.slice(1, 0, 1) if one_sided else y
    return y.transpose(0, 2, 1).reshape(*leading, y.shape[2], y.shape[1])


@converts("DFT", ranks=[AtLeast(2)], rounds_once=True)
def dft(node: Node) -> Tensor:
    x, inverse, one_sided = node.input(), node.flag("inverse"), node.flag("onesided")
    axis = x.axis(node.static_int(2, "axis", since=20, default=-2 if node.version >= 20 else 1))
    length = node.static_int(1, "dft_length", default=2 * x.shape[axis] - 2 if inverse and one_sided else x.shape[axis])
    if inverse and not one_sided and int(length).bit_count() > 1:
        # ONNX's own tests expect NumPy's rounding error, where this gives the exact 0.
        raise UnsupportedError("an inverse transform is supported only with `onesided`, or for a power of two")
    return _transformed(x.move_axis(axis, -2), length, inverse, one_sided).move_axis(-2, axis)


@converts("STFT", ranks=[AtLeast(2)], rounds_once=True)
def stft(node: Node) -> Tensor:
    x, step, window = node.input(), node.static_int(1, "frame_step"), node.optional(2)
    if x.rank > 3:
        raise Error(f"its signal must have rank 2 or 3, but has shape {list(x.shape)}")
    x = x.unsqueeze(2) if x.rank == 2 else x  # PyTorch leaves out the last axis of a real signal.
    length = node.static_int(3, "frame_length", default=window.count if window else x.shape[1])
    frames = x.apply(nn.Patches, window=[int(length)], strides=[step], dilations=[1])
    return _transformed(frames * window.along(0, 2) if window else frames, length, False, node.flag("onesided", True))
