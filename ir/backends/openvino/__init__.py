"""The `openvino` back end: each region goes to OpenVINO as an ONNX model, through its C API."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Literal

import numpy as np

from ir import api
from ir.api import nn, types
from ir.backends.openvino import library

if TYPE_CHECKING:
    from onnx import ModelProto

_TYPES: dict[types.Type, str] = {types.F32: "F32", types.I1: "BOOLEAN", types.I8: "I8", types.UI8: "U8"}
"""OpenVINO computes most other types in `f32` or `i32`, without saying so."""
_FORKED = "OpenVINO cannot be used in a process that was forked after it had started; use the start method 'spawn'"
_MOVES = (nn.Reshape, nn.Transpose, nn.Concat, nn.Slice, nn.Pad, nn.MaxPool)


def _fits(match: api.Match, model: ModelProto) -> api.Miss | None:
    if isinstance(match.root, nn.Rem | nn.RoundBlocks):
        return api.Miss("OpenVINO's quotient may round to another whole number")
    is_qdq = any(node.op_type in ("QuantizeLinear", "DequantizeLinear") for node in model.graph.node)
    takes_bytes = is_qdq or (match.backend.quantized and isinstance(match.root, _MOVES))
    for value in (*match.root.results, *(value for value in match.inputs if value.constant is None)):
        if value.element not in (_TYPES if takes_bytes else (types.F32, types.I1)):
            return api.Miss(f"it does not take this op in {value.element}")
    if isinstance(match.root, nn.Cast | nn.Compare) and match.inputs[0].element not in _TYPES:
        return api.Miss(f"it does not take this op in {match.inputs[0].element}")
    refusal = library.refusal(model.SerializeToString())
    return api.Miss(f"OpenVINO cannot read it: {refusal}") if refusal else None


def _port(buffer: api.Buffer) -> str:
    shape = buffer.type.shape
    return f"{{{_TYPES[buffer.type.element]}, {{{len(shape)}, (int64_t[]){{{', '.join(map(str, shape or [1]))}}}}}}}"


@dataclass(frozen=True)
class OpenVino(api.Backend):
    """Whole subgraphs, compiled by OpenVINO for this CPU."""

    inference_precision: Literal["f32", "bf16", "f16"] = "f32"
    """What OpenVINO may compute floats in."""
    quantized: bool = False
    """Take int8 ops too. OpenVINO's results may differ from Graft's by a step, or by more on a CPU without VNNI."""

    name = "openvino"

    @property
    def patterns(self) -> tuple[api.Pattern, ...]:
        return api.onnx_patterns(_fits, self.quantized)

    def codegen(self, region: api.Region) -> api.Artifact:
        if not region.machine.triple.startswith(platform.machine()):
            raise api.Error(f"back end 'openvino' links this machine's OpenVINO, which is not for {region.machine.cpu}")
        found, here = library.find(), files(__name__)
        header = here.joinpath("runtime.h").read_text()
        runtime = api.CSource(
            header + here.joinpath("runtime.c").read_text(),
            include_dirs=[found.headers],
            libraries=[found.library.name],
            library_dirs=[found.library.parent],
        )
        model = region.constant(np.frombuffer(region.to_onnx().SerializeToString(), np.uint8))
        buffers = [buffer for buffer in region.parameters if buffer.role != "constant"]
        refused = region.failure(region.ops[0], "OpenVINO cannot compile the region that starts here")
        failed = region.failure(region.ops[0], "OpenVINO failed to run the region that starts here")
        forked = region.failure(region.ops[0], _FORKED)
        guard = f"if (graft_openvino_is_inherited()) return {forked};"
        settings = f'"{region.threads}", "{self.inference_precision}"'
        counts = f"{len(region.inputs)}, {len(buffers)}"
        function = region.c_function(
            [
                guard,
                f"void *buffers[] = {{{', '.join(f'(void *){buffer.name}' for buffer in buffers)}}};",
                f"if (graft_openvino_run(state, ports, buffers, {counts})) return {failed};",
            ],
            init=[
                guard,
                f"if (graft_openvino_load({model.name}, {model.type.count}, {settings}, state)) return {refused};",
            ],
            deinit=["graft_openvino_unload(state);"],
        )
        ports = "".join(f"    {_port(buffer)},\n" for buffer in buffers)
        text = f"{header}\nstatic const graft_openvino_port ports[] = {{\n{ports}}};\n\n{function}"
        return api.CSource(text, include_dirs=[found.headers], needs=[runtime])

    def missing(self) -> str | None:
        return library.missing() or api.missing_compiler()
