"""The `dnnl` back end: convolution, matmul and pooling on oneDNN 3, with the ops that follow them as post-ops."""

from __future__ import annotations

from dataclasses import dataclass

from ir import api
from ir.api import nn
from ir.backends.dnnl import library
from ir.backends.dnnl.generator import TableWriter
from ir.backends.dnnl.layers import ACTIVATIONS, layer_of
from ir.backends.dnnl.query import is_refused


def _is_layer(match: api.Match) -> api.Miss | None:
    if match.backend.keep_nan and any(isinstance(op, nn.Relu | nn.Clamp | nn.MaxPool) for op in match.ops):
        return api.Miss("oneDNN's maximum drops NaN, and keep_nan is set")
    layer = layer_of(match)
    if isinstance(layer, api.Miss):
        return layer
    return api.Miss("oneDNN has no primitive for this window") if is_refused(layer) else None


_ACTIVATION, _ADD, _CONV = api.optional(tuple(ACTIVATIONS)), api.optional(nn.Add), api.op(nn.Conv)


@dataclass(frozen=True)
class Dnnl(api.Backend):
    """Convolution, matmul and pooling on oneDNN 3."""

    keep_nan: bool = False
    """Decline ReLU, clamp and max pooling, where oneDNN turns NaN into a number."""

    name = "dnnl"
    stepwise = True
    alignment = 64  # Its SSE kernels fault on a buffer that is not aligned.
    patterns = (
        api.pattern("conv_swish", api.op(nn.Mul, _CONV, api.op(nn.Sigmoid, _CONV)), check=_is_layer),
        api.pattern("conv", _ACTIVATION, _ADD, _ADD, nn.Conv, check=_is_layer),
        api.pattern("matmul", _ACTIVATION, _ADD, _ADD, nn.MatMul, check=_is_layer),
        api.pattern("pool", _ACTIVATION, nn.MaxPool | nn.AveragePool, check=_is_layer),
        api.pattern("global_pool", _ACTIVATION, nn.Reduce, check=_is_layer),
    )

    def codegen(self, region: api.Region) -> api.Artifact:
        return TableWriter(region).source()

    def missing(self) -> str | None:
        return library.missing() or api.missing_compiler()
