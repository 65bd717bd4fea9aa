"""Loads TensorRT's bindings, asks its parser what it accepts, and builds engines."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ir import api

if TYPE_CHECKING:
    from onnx import ModelProto

_BINDINGS, _CUDA_RUNTIME = "tensorrt_rtx_bindings", "libcudart.so.13"
_NOISE = re.compile(r"Assertion failed: |status.is_success\(\): | In \w+ at /[^)]*|\[checkMacros.*")
"""Parts of the parser's messages: its own source, and that there is no GPU."""
_errors = threading.local()


@cache
def bindings() -> Any:
    # TensorRT looks for the CUDA runtime by name, which finds the wheel's copy only once that is loaded.
    wheels = importlib.util.find_spec("nvidia")
    folders = (wheels and wheels.submodule_search_locations) or ()
    copies = [str(path) for folder in folders for path in Path(folder).glob(f"*/lib/{_CUDA_RUNTIME}")]
    try:
        ctypes.CDLL(copies[0] if copies else _CUDA_RUNTIME, ctypes.RTLD_GLOBAL)
        return importlib.import_module(_BINDINGS)
    except (ImportError, OSError) as failure:
        raise api.Error(f"TensorRT for RTX does not load ({failure}): run pip install 'graft-ir[tensorrt]'") from None


def missing() -> str | None:
    try:
        bindings()
    except api.Error as failure:
        return str(failure)
    return None


@cache
def logger() -> Any:
    """It prints nothing, and keeps each thread's first error for `failure`. TensorRT wants one for the process."""
    trt = bindings()

    def log(_: object, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.ERROR):
            vars(_errors).setdefault("first", message)

    return type("Logger", (trt.ILogger,), {"log": log})()


def _take_error() -> str:
    return str(vars(_errors).pop("first", "it gives no reason"))


def failure(doing: str) -> api.Error:
    return api.Error(f"TensorRT cannot {doing}: {_take_error()}")


class _Network:
    def __init__(self, model: ModelProto) -> None:
        trt = bindings()
        self.builder = trt.Builder(logger())
        self.network = self.builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        self._parser = trt.OnnxParser(self.network, logger())  # It owns the weights.
        self.refusal = self._parse(model)
        _take_error()

    def _parse(self, model: ModelProto) -> str | None:
        if not self._parser.parse(model.SerializeToString()):
            error = self._parser.get_error(0)
            reason = " ".join(_NOISE.sub("", error.desc()).split())
            return f"TensorRT's parser refuses {error.node_operator() or 'it'}" + f": {reason}" * (reason != "false")
        if any(self.network.get_input(at).is_shape_tensor for at in range(self.network.num_inputs)):
            return "TensorRT wants one of its operands on the host"
        for at, port in enumerate(model.graph.output):
            if list(self.network.get_output(at).shape) != [dim.dim_value for dim in port.type.tensor_type.shape.dim]:
                return "TensorRT cannot tell the shape of its result"
        return None


def refusal(model: ModelProto) -> str | None:
    """Why TensorRT doesn't accept a model. None where it is not installed: generating the code then says so."""
    with suppress(api.Error):
        return _Network(model).refusal
    return None


def build(model: ModelProto, tf32: bool) -> bytes:
    """An engine for all the GPUs that TensorRT builds for by default. It makes their kernels as it loads."""
    trt, parsed = bindings(), _Network(model)
    if parsed.refusal:
        raise api.Error(parsed.refusal)
    config = parsed.builder.create_builder_config()
    config.set_flag(trt.BuilderFlag.STRICT_NANS)
    (config.set_flag if tf32 else config.clear_flag)(trt.BuilderFlag.TF32)
    engine = parsed.builder.build_serialized_network(parsed.network, config)
    if engine is None:
        raise failure("build an engine for the region that starts here; exclude the op that it names")
    return bytes(engine)
