"""Samples, `calibration=`, the cache and the tools' flags."""

import numpy as np
import onnx
import pytest
from support.float_models import convnet_graph, encoder, error, samples_for
from support.onnx_graphs import Graph

import ir
from ir.driver import calibrating
from ir.tools import compile as ir_compile
from ir.tools import import_model as ir_import
from ir.tools import run as ir_run

X = np.linspace(-1, 1, 8, dtype="f4").reshape(2, 4)


@pytest.fixture
def layer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path / "cache"))
    g = Graph()
    onnx.save(g.model(g.MatMul(g.input(X), g.normal(4, 3))), "layer.onnx")
    return "layer.onnx"


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (None, {}, "int8 needs calibration samples"),
        ([], {}, "there are no calibration samples"),
        (iter(()), {}, "there are no calibration samples"),
        ({"x0": X}, {}, "an iterable of dictionaries of inputs"),
        ([X], {}, "sample 0: expected a dictionary of inputs"),
        ([{"x0": X}, {"x0": X * np.nan}], {}, "sample 1: input 'x0' holds NaN"),
        (iter([{"x0": X}, {"x0": X + np.inf}]), {}, "sample 1: input 'x0' holds an infinity"),
        ([{"x0": X}, {}], {}, "sample 1: missing input 'x0'"),
        ([{"x": X}], {}, "sample 0: the model has no input 'x'"),
        ([{"x0": X.T}], {}, "sample 0: input 'x0' must have shape"),
        ([{"x0": X.astype("f8")}], {}, "sample 0: input 'x0' must have dtype float32"),
        ([{"x0": "text"}], {}, "sample 0: input 'x0' must hold numbers"),
        ([{"x0": X}], {"scheme": "int4"}, "int4 takes no calibration samples"),
        (None, {"scheme": "int3"}, "must be int8, int8-dynamic or int4, not 'int3'"),
        (None, {"scheme": "int4", "keep_float": ["matmul_9"]}, "'matmul_9' matches no node.*did you mean 'matmul_0'"),
        (None, {"scheme": "int4", "keep_float": 3}, "keep_float takes"),
        ([{"x0": X}], {"constraints": "symmetric"}, "constraints are an ir.api.Quantization"),
    ],
)
def test_bad_arguments(layer, samples, options, message):
    with pytest.raises(ir.Error, match=message):
        ir.quantize(layer, samples, **options)


def test_a_late_stage_is_refused(layer):
    with pytest.raises(ir.Error, match="at a stage before 'partition'"):
        ir.quantize(ir.run_passes(ir.load(layer), "builtin.module(canonicalize,partition)"), scheme="int4")


def test_the_cache_knows_the_samples(layer, monkeypatch):
    wide, narrow = (ir.compile(layer, calibration=[{"x0": X * size}])(X) for size in (1, 0.25))
    np.testing.assert_allclose(wide, ir.compile(layer)(X), atol=0.03)
    assert abs(narrow).max() < abs(wide).max() / 2
    np.testing.assert_array_equal(ir.compile(layer, calibration=iter([{"x0": X * 0.25}]))(X), narrow)
    monkeypatch.delattr(calibrating, "calibrate")
    np.testing.assert_array_equal(ir.compile(layer, calibration=[{"x0": X.copy()}])(X), wide)


@pytest.mark.parametrize("sizes", [{"shapes": {"x0": (2, 7, 64)}}, {"dims": {"batch": [2], "length": [7, 9]}}])
def test_samples_need_not_have_the_shapes_that_are_compiled_for(sizes):
    g, original = encoder()
    model = ir.compile(original, threads=1, calibration=[{"x0": g.normal(1, n, 64)} for n in (50, 90)], **sizes)
    assert 1e-3 < error(model, original, g.feeds) < 0.03


def test_tools_agree(layer):
    np.savez("samples.npz", x0=np.stack([X, -X]))
    np.save("x.npy", X)
    (wanted,) = ir.interpret(ir.quantize(layer, [{"x0": X}, {"x0": -X}]), {"x0": X}).values()
    assert ir_import.main([layer, "--quantize", "int8", "--calibration", "samples.npz", "-o", "int8.mlir"]) == 0
    for model in (["int8.mlir"], [layer, "--calibration", "samples.npz"]):
        assert ir_run.main([*model, "--input", "x0=x.npy", "--check", "-o", "y.npz"]) == 0
        np.testing.assert_array_equal(*np.load("y.npz").values(), wanted)


def test_a_microcontroller_gets_fixed_point(layer, tmp_path):
    g, y = convnet_graph()
    onnx.save(g.model(y), "net.onnx")
    np.savez("samples.npz", x0=[sample["x0"] for sample in samples_for(g, 2)])
    flags = ["--calibration", "samples.npz", "--target", "cortex-m4", "--save-stages", "stages"]
    assert ir_compile.main(["net.onnx", "--name", "net", "-o", "out", *flags]) == 0
    assert 'rounding = "double"' in (tmp_path / "stages/01-canonicalize.mlir").read_text()
    assert (tmp_path / "out/libnet.a").exists()


@pytest.mark.parametrize(
    ("arrays", "flags", "message"),
    [
        ({"x0": X[:0]}, [], "holds no calibration samples"),
        ({}, [], "holds no calibration samples"),
        ({"x0": X}, [], "sample 0: input 'x0' must have shape"),
        ({"x0": 1.0}, [], "needs a first axis"),
        ({"x0": [X], "mask": [X, X]}, [], "1 for 'x0', 2 for 'mask'"),
        (None, [], "is not an .npz file"),
        ({"x0": [X]}, ["--quantize", "int4"], "int4 takes no --calibration"),
    ],
)
def test_bad_files(layer, tmp_path, capsys, arrays, flags, message):
    (tmp_path / "samples.npz").write_text("text") if arrays is None else np.savez("samples.npz", **arrays)
    assert ir_import.main([layer, "--calibration", "samples.npz", "-o", "out.mlir", *flags]) != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.mlir").exists()
