"""Products of quantised tensors, as the integer `nn.conv` and `nn.matmul` that have fast kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ir.core.sizes import possibly
from ir.core.types import F32, I8, I16, I32, UI8
from ir.dialects import nn
from ir.importers.vocabulary.tensor import Tensor, pad_with
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array

_LONGEST_SUM = 2**31 // (2 * 255 * 255)
"""Up to this many terms, a sum of products of bytes leaves half of an `i32` for its bias."""


def _whole_number(zero_point: Tensor) -> int | None:
    known = zero_point.known if zero_point.count == 1 else None
    return None if known is None else int(known.item())


def _centred(x: Tensor, zero_point: Tensor) -> Tensor:
    """`x - zero_point`, as `i8` where it is a constant that fits."""
    if x.element not in (I8, UI8):
        raise UnsupportedError(f"a quantised product of {x.element} values is not supported")
    values, zeros = x.known, zero_point.known
    if zeros is not None and x.element == I8 and not zeros.any():
        return x
    if values is None or zeros is None:
        return (x.cast(I16) - zero_point.cast(I16)).reshape(*x.shape)
    difference = (values.astype(np.int16) - zeros).reshape(x.shape)
    fits = difference.min(initial=0) >= -128 and difference.max(initial=0) <= 127
    return x.emit.constant(difference, I8 if fits else I16)


def integer_matmul(a: Tensor, a_zero: Tensor, b: Tensor, b_zero: Tensor) -> Tensor:
    weights, zero_point = _centred(b, b_zero), _whole_number(a_zero)
    if zero_point is not None:
        return a.apply(nn.MatMul, weights, zero_point=zero_point)
    # A zero point that is known only at run time comes off afterwards, so that `a` stays in bytes.
    return a @ weights - a_zero.cast(I32) * weights.cast(I32).reduce("add", [-2])


def integer_conv(
    x: Tensor, x_zero: Tensor, weights: Tensor, weights_zero: Tensor, bias: Tensor | None, attributes: Mapping[str, Any]
) -> Tensor:
    weights, zero_point = _centred(weights, weights_zero), _whole_number(x_zero)
    if zero_point is not None:
        return x.emit.op(nn.Conv, x, weights, bias, zero_point=zero_point, **attributes)
    # As for a matrix; but first it must be the padding, so that every window holds it equally often.
    x_zero, pads, rank = x_zero.reshape(), attributes["pads"], x.rank - 2
    padded = pad_with(x, [0, 0, *pads[:rank]], [0, 0, *pads[rank:]], x_zero) if any(pads) else x
    total = x.emit.op(nn.Conv, padded, weights, bias, **{**attributes, "pads": [0] * 2 * rank})
    return total - x_zero.cast(I32) * weights.cast(I32).reduce("add", range(1, x.rank)).along(1, x.rank)


def requantized(total: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    scale, number = scale.reshape() if scale.count == 1 else scale, _whole_number(zero_point)
    if number is None:
        return (total.cast(F32) * scale).apply(nn.Quantize, 1, zero_point.reshape())
    return total.apply(nn.Requantize, scale, to=zero_point.element, zero_point=number)


class Dequantized(NamedTuple):
    """What a DequantizeLinear took."""

    x: Tensor
    scale: Tensor
    zero_point: Tensor

    @staticmethod
    def behind(y: Tensor) -> Dequantized | None:
        """Looks through a transpose, which is how Gemm's weights arrive."""
        op = y.value.producer
        if isinstance(op, nn.Transpose) and (inner := Dequantized.behind(Tensor(y.emit, op.x))):
            padded = (each.reshape(*[1] * (y.rank - each.rank), *each.shape) for each in inner)
            return Dequantized(*(each.transpose(*op.permutation) for each in padded))
        if isinstance(op, nn.Dequantize) and y.element == F32 and op.x.shape == y.shape:
            return Dequantized(*y.emit.tensors(op.operands))
        return None

    def varies_only_on(self, axis: int | None) -> bool:
        shapes = ((1,) * (self.x.rank - each.rank) + each.shape for each in (self.scale, self.zero_point))
        return all(size == 1 or at == axis for shape in shapes for at, size in enumerate(shape))


def on_integers(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    axis: int,
    product: Callable[[Dequantized, Dequantized, Tensor | None], Tensor],
) -> Tensor | None:
    """A product of two dequantised tensors, plus `bias`, if it can be done on their integers.

    `axis` is that of `weights` which the result's channels come from; `product` takes an `i32` bias.
    """
    left, right = Dequantized.behind(x), Dequantized.behind(weights)
    if not left or not right or not {left.x.element, right.x.element} <= {I8, UI8}:
        return None
    terms = math.prod(weights.shape[1:]) if axis == 0 else weights.shape[-2]
    if not left.varies_only_on(None) or not right.varies_only_on(axis) or possibly(terms > _LONGEST_SUM):
        return None
    left = Dequantized(left.x, left.scale.reshape(), left.zero_point.reshape())
    scale = left.scale * right.scale.flattened()
    if (known := scale.known) is not None and not (np.isfinite(known) & (abs(known) >= 2**-126)).all():
        return None
    whole_bias = bias and _integer_bias(bias, scale, _greatest_sums(right, axis))
    total = product(left, right, whole_bias)
    channels = 1 if axis == 0 else total.rank - 1
    y = total.apply(nn.Dequantize, scale.along(channels, total.rank) if scale.count != 1 else scale.reshape(), 0)
    return y + bias.along(channels, y.rank) if bias and not whole_bias else y


def _greatest_sums(weights: Dequantized, axis: int) -> Array | int:
    """For each channel. Quantisers give one whose weights are all but zero a bias that nearly fills an `i32`."""
    values, zeros = weights.x.known, weights.zero_point.known
    if values is None or zeros is None:
        return 2**30
    sizes = np.moveaxis(abs(values.astype(np.int16) - zeros), axis, 0)
    return np.asarray(255 * sizes.sum(tuple(range(1, sizes.ndim)), np.int64))


def _integer_bias(bias: Tensor, scale: Tensor, greatest_sums: Array | int) -> Tensor | None:
    """The integers behind `bias`, if they are on the product's own scale, as quantisers make them, or are zero."""
    if (known := bias.known) is not None and not known.any():
        return bias.emit.constant(np.zeros(known.shape), I32)
    found = Dequantized.behind(bias)
    if found is None or found.x.element != I32:
        return None
    values, own, zero_point, wanted = (each.known for each in (*found, scale))
    if values is None or own is None or zero_point is None or wanted is None or zero_point.any():
        return None
    is_small = (abs(values.astype(np.int64)) + greatest_sums < 2**31).all()
    return found.x if is_small and np.allclose(own, wanted, rtol=1e-6, atol=0) else None
