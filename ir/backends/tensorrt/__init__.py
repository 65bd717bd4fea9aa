"""The `tensorrt` back end: each region becomes an engine at compile time, and runs on the `cuda` device's stream."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ir import api
from ir.api import nn, types
from ir.backends.cuda.device import missing_driver
from ir.backends.tensorrt import engines
from ir.backends.tensorrt.running import Runner

if TYPE_CHECKING:
    from onnx import ModelProto

_TYPES = (types.F32, types.F16, types.BF16, types.I1, types.I8, types.UI8, types.I32, types.I64)
"""Its parser would take some others for one of these."""


def _computes_on_byte_constants(model: ModelProto) -> bool:
    constants = {each.name for each in model.graph.initializer if each.data_type == each.INT8}
    others = (node for node in model.graph.node if node.op_type not in ("QuantizeLinear", "DequantizeLinear"))
    return any(constants.intersection(node.input) for node in others)


def _fits(match: api.Match, model: ModelProto) -> api.Miss | None:
    for value in (*match.inputs, *match.root.results):
        if value.element not in _TYPES:
            return api.Miss(f"TensorRT has no {value.element}")
    if isinstance(match.root, nn.Rem) and isinstance(match.result.element, types.FloatType):
        return api.Miss("a remainder that comes from a rounded quotient may be off by the divisor")
    if isinstance(match.ops[0], nn.Requantize | nn.Dequantize) and match.inputs[0].element == types.I32:
        return api.Miss("it scales the sums of an op that TensorRT does not take with it")
    refusal = engines.refusal(model)
    if not refusal and _computes_on_byte_constants(model):
        refusal = "TensorRT's builder takes a constant of i8 only to dequantise it"
    return api.Miss(refusal) if refusal else None


@dataclass(frozen=True)
class TensorRt(api.Backend):
    """Whole subgraphs on NVIDIA GPUs, through TensorRT for RTX. Compiling needs no GPU. It runs only under the JIT."""

    tf32: bool = False
    """Let products round their `f32` operands to 10 bits of fraction, for tensor cores."""

    name = "tensorrt"
    device = api.device_of("cuda")
    alignment = 256
    patterns = api.onnx_patterns(_fits, quantized=True)

    def codegen(self, region: api.Region) -> api.Artifact:
        engine = region.kept or engines.build(region.to_onnx(), self.tf32)
        assert region.device is not None
        return api.PythonFunction(Runner(engine, [buffer.name for buffer in region.parameters], region.device), engine)

    def missing(self) -> str | None:
        return engines.missing() or missing_driver()
