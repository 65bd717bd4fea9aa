"""The `openvino` back end."""

import gc
import multiprocessing

import numpy as np
import pytest
from support.c_programs import Library
from support.gpu_cases import CASES, Graph, residual_network
from support.offloading import EXAMPLES, left_to_host, run_program

import ir
from ir.backends.openvino import OpenVino
from ir.core.types import I1
from ir.dialects import nn

needs_openvino = pytest.mark.skipif(OpenVino().missing() is not None, reason=str(OpenVino().missing()))


@needs_openvino
@pytest.mark.parametrize("name", ["encoder", "residual_network", "pools", "hidden_keys"])
def test_networks_match_the_interpreter_in_f32(name):
    graph = Graph(CASES[name])
    model = ir.compile(graph.module(), "openvino", threads=2)
    assert any(op["backend"] == "openvino" for op in model.report["ops"])
    for _ in range(2):
        graph.check(list(model.run(graph.inputs).values()))


@needs_openvino
def test_what_it_would_get_wrong_stays_on_the_host():
    def build(g):
        wide = g.given(np.array([1 << 40, 3]))
        x, indices = g.input(4, 2), g.given(np.array([1], np.int32))
        return [g(nn.Add, wide, wide), g(nn.Gather, x, indices), g(nn.Rem, x, g.input(2))]

    (_, wide), (_, gather), (_, remainder) = left_to_host(ir.compile(Graph(build).module(), "openvino").report)
    assert wide == "it does not take this op in i64"
    assert gather.startswith("an index out of range must stop the run")
    assert "quotient" in remainder


@needs_openvino
def test_nan_is_true_and_in_no_order():
    def build(g):
        a, b = g.given(np.float32([np.nan, 1, 0, 2])), g.given(np.float32([1, np.nan, 0, 1]))
        return [*(g(nn.Compare, a, b, predicate=each) for each in ("gt", "ge", "lt", "le")), g(nn.Cast, a, to=I1)]

    graph = Graph(build)
    model = ir.compile(graph.module(), "openvino")
    assert left_to_host(model.report) == []
    assert np.array(model(*graph.arrays)).tolist() == [[0, 0, 0, 1], [0, 0, 1, 1], [0] * 4, [0, 0, 1, 0], [1, 1, 0, 1]]


@needs_openvino
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_and_may_drop_a_model():
    graph = Graph(lambda g: g(nn.MatMul, g.input(256, 256), g.input(256, 256)))
    models = [ir.compile(graph.module(), "openvino", threads=2)]
    graph.check([models[0](*graph.arrays)])

    def in_child():
        with pytest.raises(ir.RunError, match=r"forked after it had started.*spawn"):
            models[0](*graph.arrays)
        models.clear()
        gc.collect()

    gc.collect()  # Or the child would free what other tests have left.
    (child := multiprocessing.get_context("fork").Process(target=in_child)).start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@needs_openvino
def test_a_quantized_model_is_taken_only_when_asked():
    graph = Graph(residual_network)
    module = ir.quantize(graph.module(), [graph.inputs])
    (expected,) = ir.interpret(module, graph.inputs).values()
    for quantized, backend in ((False, "llvm"), (True, "openvino")):
        model = ir.compile(module, {"kind": "openvino", "quantized": quantized})
        assert {op["backend"] for op in model.report["ops"] if op["op"] == "nn.conv"} == {backend}
        (found,) = model.run(graph.inputs).values()
        assert abs(found - expected).max() < 0.2 * abs(expected).max()


@needs_openvino
def test_in_a_c_library(tmp_path):
    graph = Graph(residual_network)
    graph.save(tmp_path / "model.mlir")
    graph.check(Library(tmp_path / "model.mlir", tmp_path, devices=["openvino"]).run(*graph.arrays).outputs)


@needs_openvino
def test_ir_backend_check_passes(tmp_path):
    status, printed = run_program("ir-backend", "check", "openvino", "--graphs", 4, folder=tmp_path)
    assert status == 0, printed


def test_a_missing_library_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("INTEL_OPENVINO_DIR", str(tmp_path))
    with pytest.raises(ir.Error, match=r"can't run here: OpenVINO .* pip install --no-deps openvino"):
        ir.compile(EXAMPLES / "layer.mlir", "openvino")


@needs_openvino
def test_another_architecture_is_an_error(tmp_path):
    flags = ("--target", "openvino,cortex-m4", "--name", "layer", "-o", tmp_path)
    status, printed = run_program("ir-compile", EXAMPLES / "layer.mlir", *flags)
    assert (status, "OpenVINO, which is not for cortex-m4" in printed) == (1, True), printed
