"""Where the exporter's translation of an op differs from PyTorch, this replaces it or refuses the op.

The exporter reads a translation's signature, and takes a parameter without a type for a tensor.
"""
# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import Any

import onnx_ir
import torch
from onnxscript import opset18 as op
from torch.onnx._internal.exporter._registration import ONNXRegistry

from ir.importers.pytorch.arithmetic import TRANSLATIONS, number
from ir.importers.pytorch.failures import no_onnx_form
from ir.importers.pytorch.names import layer_of
from ir.support.errors import UnsupportedError

OPSET = 20
"""The first with `Gelu`. A later one's `Attention` is no faster: `canonicalize` finds attention in any case."""

_DISTRUSTED = (
    *("log_sigmoid", "logaddexp", "logaddexp2", "logcumsumexp"),  # They overflow.
    *("heaviside", "xlogy.Tensor", "xlogy.Scalar_Self", "xlogy.Scalar_Other"),  # They hide NaN.
    *("isclose", "isfinite"),  # They take integers for floats.
    "cross_entropy_loss",  # It overlooks label smoothing.
)
"""Without a translation, an op is decomposed by PyTorch, or else refused."""
_DISTRUSTED_FOR_DOUBLES = ("celu", "deg2rad", "elu", "hardsigmoid", "leaky_relu", "rad2deg", "selu", "sinc")
"""Their translations have constants in `f32`."""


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
    zero, hidden, last = number(0, query), number(-math.inf, query), len(key.shape) - 1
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
        scale = number(scale, query)
    scores = op.Mul(
        op.MatMul(query, op.Transpose(key, perm=[*range(last - 1), last, last - 1])), op.CastLike(scale, query)
    )
    mixed = op.MatMul(op.Softmax(op.Add(scores, bias) if is_causal or attn_mask is not None else scores), value)
    return mixed if attn_mask is None else op.Where(op.Equal(op.ReduceMax(bias, [-1]), hidden), zero, mixed)


@cache
def registry(has_doubles: bool) -> Any:
    """`torch.onnx.export` builds one anew each time, which takes longer than a small graph's translation."""
    translations = ONNXRegistry.from_torchlib(opset_version=OPSET)
    for name, translation in (TRANSLATIONS | {"scaled_dot_product_attention.default": attention}).items():
        translations.register_op(attrgetter(name)(torch.ops.aten), translation)
    for name in (*_DISTRUSTED, *(_DISTRUSTED_FOR_DOUBLES if has_doubles else ())):
        translations.functions.pop(f"aten::{name}", None)
    return translations


def operations(program: Any) -> Iterator[Any]:
    """The FX nodes that call an ATen op, those in branches and loops too."""
    graphs = (each.graph for each in program.graph_module.modules() if isinstance(each, torch.fx.GraphModule))
    return (node for graph in graphs for node in graph.nodes if hasattr(node.target, "_schema"))


def check_translatable(program: Any) -> None:
    """Refuses the arguments that the exporter overlooks."""
    for node in operations(program):
        given = dict(zip((each.name for each in node.target._schema.arguments), node.args, strict=False)) | node.kwargs
        layer = f"layer '{layer_of(node) or node.name}'"
        effect = next((given[name] for name in ("p", "dropout", "running_mean") if name in given), True)
        if ((given.get("train") or given.get("training")) and effect) or given.get("dropout_p"):
            raise UnsupportedError(f"{layer} is in training mode; call eval() on the model")
        if given.get("divisor_override") or given.get("reduce") == "mean":
            name = "reduce" if "reduce" in given else "divisor_override"
            raise UnsupportedError(f"{layer}: PyTorch's exporter cannot translate {name}={given[name]!r}")
        if node.target._schema.is_mutable and node.target.namespace != "aten":
            raise UnsupportedError(f"{layer}: {no_onnx_form(node.target.overloadpacket)}")
        if node.target.__name__.startswith("as_strided") and not _is_whole(node.args[0].meta["val"]):
            raise UnsupportedError(f"{layer}: as_strided takes only a contiguous tensor that is no part of another")


def _is_whole(tensor: Any) -> bool:
    """Whether its elements in order are its memory, as the exporter assumes."""
    return bool(tensor.is_contiguous() and tensor.numel() * tensor.element_size() == tensor.untyped_storage().nbytes())
