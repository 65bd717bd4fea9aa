"""The `tensorrt` back end. Engines are really built; without a GPU, a stand-in for TensorRT's runtime runs them."""

import re

import numpy as np
import pytest
from support.gpu_cases import CASES, Graph
from support.offloading import EXAMPLES, run_program

import ir
from ir import api
from ir.analysis.report import report_of
from ir.backends.cuda.device import missing_driver
from ir.backends.tensorrt import engines
from ir.dialects import nn
from ir.driver.lowering import lower
from ir.driver.options import Options

needs_tensorrt = pytest.mark.skipif(engines.missing() is not None, reason=str(engines.missing()))
TARGET = "tensorrt,cuda,llvm"


def mixed(g):
    """The gather is `cuda`'s, between two regions of TensorRT's."""
    rows = g(nn.Gather, g(nn.Relu, g.linear(g.input(6, 8), 8)), g.given(np.array([5, 0, -1])))
    return g(nn.Softmax, rows, axis=1)


def like(real):
    """For a stand-in's method: each call must fit one of the signatures that pybind11 gives the real one."""
    kinds = {"str": str, "typing.SupportsInt": int, "typing_extensions.Buffer": bytes}
    lists = re.findall(rf"{real.__name__}\(self: [\w.]+(.*)\) ->", real.__doc__)
    required = [[kinds.get(kind) for kind in re.findall(r", \w+: ([\w.]+)(?=,|$)", each)] for each in lists]

    def checking(method):
        def checked(self, *arguments):
            assert method.__name__ == real.__name__
            assert list(map(type, arguments)) in required
            return method(self, *arguments)

        return checked

    return checking


@pytest.fixture
def built(monkeypatch):
    """The model of each engine that has been built."""
    models, build = {}, engines.build

    def recording(model, tf32):
        models[engine := build(model, tf32)] = model
        return engine

    monkeypatch.setattr(engines, "build", recording)
    return models


@pytest.fixture
def runtime(driver, built, monkeypatch):
    """ONNX Runtime runs the engine's model, on the stand-in driver's memory, when the stream gets to it."""
    trt, ort = engines.bindings(), pytest.importorskip("onnxruntime")

    class Context:
        def __init__(self, model):
            self.session, self.addresses = ort.InferenceSession(model.SerializeToString()), {}

        @like(trt.IExecutionContext.set_tensor_address)
        def set_tensor_address(self, name, memory):
            self.addresses[name] = memory
            return memory % 256 == 0

        @like(trt.IExecutionContext.execute_async_v3)
        def execute_async_v3(self, stream):
            inputs, outputs = (
                {port.name: self.array(port) for port in ports}
                for ports in (self.session.get_inputs(), self.session.get_outputs())
            )
            run = lambda: list(map(np.copyto, outputs.values(), self.session.run(None, inputs)))  # noqa: E731
            driver._get("stream", stream).append(run)
            return True

        def array(self, port):
            return driver.memory(self.addresses[port.name], 4 * np.prod(port.shape)).view("f4").reshape(port.shape)

    class Runtime:
        def __init__(self, logger):
            assert isinstance(logger, trt.ILogger)

        @like(trt.Runtime.deserialize_cuda_engine)
        def deserialize_cuda_engine(self, engine):
            self.model = built[engine]
            return self

        @like(trt.ICudaEngine.create_execution_context)
        def create_execution_context(self):
            return Context(self.model)

    monkeypatch.setattr(trt, "Runtime", Runtime)


@needs_tensorrt
def test_it_shares_cudas_memory_and_stream_and_builds_each_engine_once(runtime, built, tmp_path):
    graph = Graph(mixed)
    ir.Module(lower(graph.module(), Options(TARGET), until="compile-regions")).save(tmp_path / "built.mlir")
    assert len(built) == 2
    engines.build = None  # The fixture puts it back.
    model = ir.compile(tmp_path / "built.mlir")
    assert [op["backend"] for op in model.report["ops"]] == [*["tensorrt"] * 3, "cuda", "tensorrt"]
    assert [(copy["from"], copy["to"]) for copy in model.report["copies"]] == [
        *[("cpu:0", "cuda:0")] * 2,
        ("cuda:0", "cpu:0"),
    ]
    for _ in range(2):
        graph.check(list(model.run(graph.inputs).values()))


@needs_tensorrt
def test_it_declines_what_the_parser_refuses():
    def build(g):
        bits, wide = g.given(np.arange(4, dtype=np.int32)), g.given(np.ones(4))
        return [g(nn.Xor, bits, g.given(np.ones(4, np.int32))), g(nn.Exp, wide)]

    xor, exp = report_of(lower(Graph(build).module(), Options(TARGET), until="partition"))["ops"]
    assert xor["declined"][0]["reason"].startswith("TensorRT's parser refuses BitwiseXor")
    assert exp["declined"][0]["reason"] == "TensorRT has no f64"


@needs_tensorrt
def test_it_leaves_cuda_the_constants_of_bytes_that_its_builder_refuses():
    def build(g):
        table, x = g.constant(g.integers(np.int8, 256)), g.given(g.integers(np.int8, 4, 4))
        return [g(nn.Gather, table, x), g(nn.Pad, x, low=[0, 1], high=[2, 0], value=1.0)]

    ops = report_of(lower(Graph(build).module(), Options(TARGET), until="compile-regions"))["ops"]
    assert [op["backend"] for op in ops] == ["cuda", "cuda"]
    assert all("a constant of i8" in op["declined"][0]["reason"] for op in ops)


@needs_tensorrt
def test_a_symmetric_int8_convolution_builds_as_qdq(built):
    def build(g):
        scale, zero = g.constant(np.float32(0.05)), g.constant(np.int8(0))
        x, weights = g(nn.Quantize, g.input(1, 16, 8, 8), scale, zero), g.constant(g.integers(np.int8, 16, 16, 3, 3))
        sums = g(nn.Conv, x, weights, g.constant(np.arange(16, dtype=np.int32)))
        scales = g.constant(np.linspace(1e-3, 2e-3, 16, dtype=np.float32).reshape(16, 1, 1))
        return g(nn.Dequantize, g(nn.Requantize, sums, scales, to=api.types.I8, low=0), scale, zero)

    lower(Graph(build).module(), Options(TARGET), until="compile-regions")
    (model,) = built.values()
    assert {"QuantizeLinear", "DequantizeLinear", "Conv"} <= {node.op_type for node in model.graph.node}


@needs_tensorrt
def test_it_cannot_be_part_of_a_c_library(tmp_path):
    status, printed = run_program(
        "ir-compile", EXAMPLES / "layer.mlir", "--target", TARGET, "--name", "layer", "-o", tmp_path
    )
    assert (status, "runs only under the JIT" in printed) == (1, True), printed


def test_missing_bindings_say_what_to_install(monkeypatch):
    monkeypatch.setattr(engines, "_BINDINGS", "no_such_bindings")
    monkeypatch.setattr(engines, "bindings", engines.bindings.__wrapped__)
    with pytest.raises(api.Error, match=r"can't run here: TensorRT .* pip install 'graft-ir\[tensorrt\]'"):
        ir.compile(EXAMPLES / "layer.mlir", TARGET)


@pytest.mark.gpu
@pytest.mark.skipif(missing_driver() is not None, reason="needs an NVIDIA GPU")
@needs_tensorrt
@pytest.mark.parametrize("build", [mixed, *CASES.values()], ids=lambda build: build.__name__)
def test_on_real_hardware(build):
    graph = Graph(build)
    model = ir.compile(graph.module(), TARGET)
    for _ in range(3):
        graph.check(list(model.run(graph.inputs).values()), 1e-4)
