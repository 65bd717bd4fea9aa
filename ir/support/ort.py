"""Runs a small ONNX model on ONNX Runtime, in the caller's own buffers."""

from __future__ import annotations

import ctypes
import importlib
import math
import os
import re
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ir.support.errors import Error
from ir.support.lazy import Array, np

_MOST_INLINE_BYTES = 1024
"""Shape inference reads only the constants that lie in the model itself."""
_FATAL_ONLY = 4
_BOILERPLATE = re.compile(
    r"^\[ONNXRuntimeError\] : \d+ : \w+ : |Error in execution: |Exception during initialization: |Fatal error: "
    r"|ONNX Runtime only \*guarantees.*(?=Current official)"
    r"|Non-zero status code returned while running \S+ node. Name:'.*?' Status Message: "
    r"|/\S+\.(cc|h):\d+ [^(]*\(.*?\)( const)?( \[with .*?\])? |\S+\.(cc|h):\d+ \w+ "
)
"""What its messages say of its own source code and policies."""


class OrtError(Error):
    """ONNX Runtime is missing, or has failed."""


class Output(NamedTuple):
    """What ONNX Runtime infers."""

    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    shape: list[int | str | None]
    """Empty for a scalar, and also where the rank is unknown."""


def missing() -> str | None:
    try:
        importlib.import_module("onnxruntime")
    except ImportError as failure:
        return f"ONNX Runtime does not import ({failure}): run pip install 'graft-ir[onnxruntime]'"
    return None


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as failure:  # Its exceptions share no other base.
        raise OrtError(f"ONNX Runtime {what}: {' '.join(_BOILERPLATE.sub('', str(failure)).split())}") from None


class Session:
    """Several threads may run it at once."""

    def __init__(self, model: bytes, constants: Sequence[Array | None], threads: int | None = None) -> None:
        """An input that has a constant becomes an initializer. Without `threads`, it is made for one run or a few."""
        if reason := missing():
            raise OrtError(reason)
        import onnx

        self._ort = ort = importlib.import_module("onnxruntime")
        # Programs put `ir.InferenceSession` in the place of the package's own.
        session_class = importlib.import_module("onnxruntime.capi.onnxruntime_inference_collection").InferenceSession
        options = ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, threads or 1
        # Between runs, the cores and the memory are for the rest of the model.
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if threads is None:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        with _explaining("cannot load it"):
            proto = onnx.ModelProto.FromString(model)
            self._inputs = [(each.name, each.type.tensor_type.elem_type) for each in proto.graph.input]
            self._outputs = [(each.name, each.type.tensor_type.elem_type) for each in proto.graph.output]
            self._constants = [None if each is None else np.require(each, requirements="C") for each in constants]
            for at, ((name, code), array) in reversed(list(enumerate(zip(self._inputs, self._constants, strict=True)))):
                if array is not None:
                    del proto.graph.input[at]
                    self._initialize(proto.graph.initializer.add(name=name, data_type=code), array, options)
            self._session = session_class(proto.SerializeToString(), options, ["CPUExecutionProvider"])
        weakref.finalize(self, _keep_if_inherited, self._session, os.getpid())

    def _initialize(self, tensor: Any, array: Array, options: Any) -> None:
        tensor.dims.extend(array.shape)
        if array.nbytes <= _MOST_INLINE_BYTES:
            tensor.raw_data = array.tobytes()
            return
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value="in memory")
        bits = array.view(f"u{array.itemsize}")
        value = self._ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, tensor.data_type)
        options.add_external_initializers([tensor.name], [value])

    @property
    def outputs(self) -> list[Output]:
        return [Output(each.type, each.shape) for each in self._session.get_outputs()]

    def run(
        self, inputs: Sequence[Array | None], outputs: Sequence[Array | np.dtype[Any]], seconds: float | None = None
    ) -> list[Array]:
        """An output is an array to fill, whose shape must be right, or the dtype of one to make.

        Inputs that are constants are not looked at. A run that takes more than `seconds` is stopped.
        """
        binding, options, dense = self._session.io_binding(), self._ort.RunOptions(), []
        options.log_severity_level = _FATAL_ONLY
        with _explaining("failed"), _stopping(options, seconds):
            for (name, code), array, constant in zip(self._inputs, inputs, self._constants, strict=True):
                if array is not None and constant is None:
                    dense.append(array := np.require(array, requirements="C"))
                    binding.bind_input(name, "cpu", 0, code, array.shape, array.ctypes.data)
            for (name, code), output in zip(self._outputs, outputs, strict=True):
                if isinstance(output, np.ndarray):
                    binding.bind_output(name, "cpu", 0, code, output.shape, output.ctypes.data)
                else:
                    binding.bind_output(name)
            self._session.run_with_iobinding(binding, options)
            return [
                output if isinstance(output, np.ndarray) else _as_array(binding, at, output)
                for at, output in enumerate(outputs)
            ]


def _keep_if_inherited(session: object, maker: int) -> None:
    """Freeing a session waits for its threads, which a forked child lacks."""
    if os.getpid() != maker:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


@contextmanager
def _stopping(options: Any, seconds: float | None) -> Iterator[None]:
    if seconds is None:
        yield
        return
    timer = threading.Timer(seconds, setattr, (options, "terminate", True))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _as_array(binding: Any, position: int, dtype: np.dtype[Any]) -> Array:
    """Without a copy. ONNX Runtime's own conversion lacks `bfloat16`."""
    value = binding.get_outputs()[position]
    shape = value.shape()
    if not (size := math.prod(shape) * dtype.itemsize):
        return np.empty(shape, dtype)
    memory: Any = (ctypes.c_uint8 * size).from_address(value.data_ptr())
    memory.owners = binding, value
    return np.frombuffer(memory, dtype).reshape(shape)
