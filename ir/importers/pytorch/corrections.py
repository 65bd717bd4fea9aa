"""Translations that take the place of the exporter's own, where those differ from PyTorch."""

import math
from typing import Any

import onnx_ir
import torch
from onnxscript import opset18 as op


def _number(value: float, like: Any) -> Any:
    return op.Constant(value=onnx_ir.tensor(value, dtype=like.dtype))


def _heads_repeated(heads: Any, times: int) -> Any:
    repeated = op.Expand(op.Unsqueeze(heads, [-3]), [times, 1, 1])
    return op.Reshape(
        repeated,
        op.Concat(op.Shape(heads, end=-3), [heads.shape[-3] * times], op.Shape(heads, start=-2), axis=0),
        allowzero=1,
    )


def attention(  # type: ignore[no-untyped-def]  # The exporter takes a parameter without a type for a tensor.
    query,
    key,
    value,
    attn_mask=None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
):
    """The exporter's takes only four axes, hides NaN, and gives a query that sees no key the mean of the values."""
    zero, hidden, last = _number(0, query), _number(-math.inf, query), len(key.shape) - 1
    if is_causal:
        lengths = (op.Shape(each, start=-2, end=-1) for each in (query, key))
        bias = op.Where(op.Trilu(op.Expand(True, op.Concat(*lengths, axis=0)), upper=0), zero, hidden)
    elif attn_mask is not None:
        is_boolean = attn_mask.dtype == onnx_ir.DataType.BOOL
        bias = op.Where(attn_mask, zero, hidden) if is_boolean else op.CastLike(attn_mask, query)
    if enable_gqa:
        key, value = (_heads_repeated(each, query.shape[-3] // each.shape[-3]) for each in (key, value))
    if scale is None:
        scale = op.Reciprocal(op.Sqrt(op.Cast(op.Shape(query, start=-1), to=onnx_ir.DataType.DOUBLE)))
    elif isinstance(scale, int | float):
        scale = _number(scale, query)
    scores = op.Mul(
        op.MatMul(query, op.Transpose(key, perm=[*range(last - 1), last, last - 1])), op.CastLike(scale, query)
    )
    mixed = op.MatMul(op.Softmax(op.Add(scores, bias) if is_causal or attn_mask is not None else scores), value)
    return mixed if attn_mask is None else op.Where(op.Equal(op.ReduceMax(bias, [-1]), hidden), zero, mixed)


CORRECTIONS = {torch.ops.aten.scaled_dot_product_attention.default: attention}
