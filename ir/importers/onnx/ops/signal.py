"""Fourier transforms, as products with a constant matrix."""

from __future__ import annotations

import numpy as np

from ir.core.sizes import Size
from ir.importers.onnx.node import AtLeast, Converters, Node
from ir.importers.vocabulary.tensor import Tensor, table_size
from ir.importers.vocabulary.windows import AxisWindow
from ir.support.errors import Error, UnsupportedError

converts = Converters()


def _transformed(x: Tensor, length: int, inverse: bool, one_sided: bool) -> Tensor:
    """Along the axis before the last, which holds a real part and perhaps an imaginary one."""
    if int(x.shape[-1]) not in (1, 2) or int(length) < 1:
        raise Error(f"cannot take a transform of length {length} of shape {list(x.shape)}")
    half = length // 2 + 1
    used = half if inverse else length
    if isinstance(x.shape[-2], Size):
        x = x.pad([0, 0], [used - x.shape[-2], 0])
    x = x.slice(-2, 0, min(x.shape[-2], used))
    (*leading, size, parts), outputs = x.shape, half if one_sided and not inverse else length
    table_size(4 * max(size, 1) * outputs)
    turns = np.outer(np.arange(size), np.arange(outputs)) % length / length
    roots = np.exp(2j * np.pi * turns) / length if inverse else np.exp(-2j * np.pi * turns)
    if inverse:
        # Every bin but the first and the middle one also stands for its mirror image.
        roots *= np.where(np.arange(size) * 2 % length, 2, 1)[:, None]
    factors = np.stack([roots, roots * 1j][:parts], 1)
    matrix = np.stack([factors.real] if inverse else [factors.real, factors.imag], -1)
    y = x.reshape(1, *leading, size * parts) @ matrix.reshape(size * parts, outputs * matrix.shape[-1])
    return y.reshape(*leading, outputs, matrix.shape[-1])


@converts("DFT", ranks=[AtLeast(2)], rounds_once=True)
def dft(node: Node) -> Tensor:
    x, inverse, one_sided = node.input(), node.flag("inverse"), node.flag("onesided")
    if inverse and not one_sided:
        # A matrix rounds differently from an FFT, and here by more than ONNX's own tests allow.
        raise UnsupportedError("an inverse transform is supported only with `onesided`")
    axis = x.axis(node.static_int(2, "axis", since=20, default=-2 if node.version >= 20 else 1))
    length = node.static_int(1, "dft_length", default=2 * x.shape[axis] - 2 if inverse else x.shape[axis])
    return _transformed(x.move_axis(axis, -2), length, inverse, one_sided).move_axis(-2, axis)


@converts("STFT", ranks=[AtLeast(2)], rounds_once=True)
def stft(node: Node) -> Tensor:
    x, step, window = node.input(), node.static_int(1, "frame_step"), node.optional(2)
    if x.rank > 3:
        raise Error(f"its signal must have rank 2 or 3, but has shape {list(x.shape)}")
    x = x.unsqueeze(2) if x.rank == 2 else x  # PyTorch leaves out the last axis of a real signal.
    length = node.static_int(3, "frame_length", default=window.count if window else x.shape[1])
    frames = x.take(AxisWindow(length, step, 1, 0, 0).positions(node.emit, x.shape[1]), 1)
    return _transformed(frames * window.along(0, 2) if window else frames, length, False, node.flag("onesided", True))
