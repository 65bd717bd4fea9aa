"""Where the exporter's translation of an op differs from PyTorch, this replaces it or refuses the op.

The exporter reads a translation's signature, and takes a parameter without a type for a tensor.
"""
# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from functools import cache
from typing import Any

import onnx_ir
import torch
from onnxscript import opset18 as op
from torch.onnx._internal.exporter._registration import ONNXRegistry

from ir.importers.pytorch.names import layer_of
from ir.support.errors import UnsupportedError

OPSET = 20
"""The first with `Gelu`. A later one's `Attention` is no faster: `canonicalize` finds attention in any case."""


def _number(value: float, like: Any) -> Any:
    return op.Constant(value=onnx_ir.tensor(value, dtype=like.dtype))


def _heads_repeated(heads: Any, times: int) -> Any:
    count = op.Constant(value_ints=[heads.shape[-3] * times])
    shape = op.Concat(op.Shape(heads, end=-3), count, op.Shape(heads, start=-2), axis=0)
    return op.Reshape(op.Expand(op.Unsqueeze(heads, [-3]), [times, 1, 1]), shape, allowzero=1)


def attention(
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


def log1p(x):
    """`log(1 + x)` loses a small `x`. Kahan's quotient makes up for the rounding of the sum."""
    one = _number(1, x)
    total = op.Add(x, one)
    logarithm, rounded = op.Log(total), op.Sub(total, one)
    corrected = op.Where(op.Equal(total, one), x, op.Mul(logarithm, op.Div(x, rounded)))
    return op.Where(op.Less(x, one), corrected, logarithm)


def expm1(x):
    """`exp(x) - 1` loses a small `x`."""
    one, half = _number(1, x), op.Tanh(op.Mul(x, _number(0.5, x)))
    return op.Where(op.Less(x, one), op.Div(op.Add(half, half), op.Sub(one, half)), op.Sub(op.Exp(x), one))


def sign(x):
    """That of NaN is 0."""
    return op.Where(op.Equal(x, x), op.Sign(x), _number(0, x))


@cache
def registry() -> Any:
    """`torch.onnx.export` builds one anew each time, which takes longer than a small graph's translation."""
    translations, aten = ONNXRegistry.from_torchlib(opset_version=OPSET), torch.ops.aten
    replaced = {aten.scaled_dot_product_attention: attention, aten.log1p: log1p, aten.expm1: expm1, aten.sign: sign}
    for operator, translation in replaced.items():
        translations.register_op(operator.default, translation)
    # PyTorch decomposes what has none. The first overflows, and the second overlooks label smoothing.
    for operator in (aten.log_sigmoid, aten.cross_entropy_loss):
        translations.functions.pop(operator.default.name(), None)
    return translations


def check_translatable(program: Any) -> None:
    """Refuses the arguments that the exporter overlooks."""
    graphs = (each.graph for each in program.graph_module.modules() if isinstance(each, torch.fx.GraphModule))
    for node in (node for graph in graphs for node in graph.nodes if hasattr(node.target, "_schema")):
        given = dict(zip((each.name for each in node.target._schema.arguments), node.args, strict=False)) | node.kwargs
        layer = f"layer '{layer_of(node) or node.name}'"
        effect = next((given[name] for name in ("p", "dropout", "running_mean") if name in given), True)
        if ((given.get("train") or given.get("training")) and effect) or given.get("dropout_p"):
            raise UnsupportedError(f"{layer} is in training mode; call eval() on the model")
        if given.get("divisor_override") or given.get("reduce") == "mean":
            name = "reduce" if "reduce" in given else "divisor_override"
            raise UnsupportedError(f"{layer}: PyTorch's exporter cannot translate {name}={given[name]!r}")
