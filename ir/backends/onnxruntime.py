"""The `onnxruntime` back end: ONNX Runtime runs the nodes that Graft lacks, each in a session of its own."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from ir import api
from ir.api import nn


class OnnxRuntime(api.Backend):
    """Only the nodes of an ONNX model that Graft lacks, under the JIT. It comes last in a target."""

    name = "onnxruntime"
    takes_runtime_sizes = True
    patterns = (api.pattern("foreign", nn.Foreign, reads=["model"]),)

    def codegen(self, region: api.Region) -> api.Artifact:
        ops = [op for op in region.ops if isinstance(op, nn.Foreign)]
        ports, threads = (*region.inputs, *region.outputs), region.threads
        # `codegen` runs when the model is compiled, and again when it is loaded. A session is slow to make.
        # A forked child makes its own, since it inherits no threads.
        session_of = cache(lambda op, process: op.load(threads))

        def run(*buffers: Any) -> None:
            arrays = dict(zip(ports, buffers, strict=True))
            for op in ops:
                inputs, outputs = (list(map(arrays.get, values)) for values in (op.operands, op.results))
                session = session_of(op, os.getpid())
                arrays.update(zip(op.results, op.run(session, inputs, outputs), strict=True))

        return api.PythonFunction(run)

    def missing(self) -> str | None:
        return nn.Foreign.missing_runtime()
