"""The kind `onnxruntime` in targets, tools and compiled models, and the refusals that offer it."""

import gc
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support.foreign_models import INVERSE, assert_as_peer, checked, handed, normal, parsed

import ir
from ir import api
from ir.support.plugins import temporary_plugin
from ir.tools import compile as ir_compile
from ir.tools import import_model as ir_import
from ir.tools import opt as ir_opt
from ir.tools import run as ir_run

MODEL, FEEDS = parsed(INVERSE.format("N")), {"x": normal(2, 3, 3)}
SUPPORTED = parsed("net (float[N] x) => (float[N] y) { y = Relu(x) }")
PICK = parsed("net (float[3] x, int64[1] at) => (float[1, 1] y) { [pick] y = ai.onnx.ml.ArrayFeatureExtractor(x, at) }")


class Greedy(api.Backend):
    """Claims every op, at fixed shapes."""

    name = "npu"
    patterns = (api.pattern("any", api.TensorOp),)

    def codegen(self, region):
        (op,) = region.ops
        ports = (*region.inputs, *region.outputs)

        def run(*buffers):
            arrays = dict(zip(ports, buffers, strict=True))
            arrays[op.result][...] = op.evaluate(*map(arrays.get, op.operands))

        return api.PythonFunction(run)


@pytest.fixture(autouse=True)
def npu():
    with temporary_plugin(Greedy, api.Tag("board", "npu,onnxruntime")):
        yield


@pytest.fixture
def path(tmp_path):
    onnx.save(MODEL, tmp_path / "net.onnx")
    return str(tmp_path / "net.onnx")


@pytest.mark.parametrize(
    "target",
    ["npu,onnxruntime", "npu,llvm,onnxruntime", "board", {"kind": "composite", "devices": ["npu", "onnxruntime"]}],
)
def test_other_back_ends_keep_the_rest(target, capsys):
    model = ir.compile(MODEL, target)
    assert_as_peer(model.run(FEEDS), MODEL, FEEDS)
    assert [op["backend"] for op in model.report["ops"]] == ["npu", "onnxruntime", "npu"]
    assert model.report["target"] == "npu,llvm,onnxruntime"
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        ("onnxruntime,npu", "must come last; put 'npu' before it"),
        ("board,onnxruntime", "names 'onnxruntime' twice"),
        ("onnxruntime:1", "its index can only be 0"),
        ({"kind": "onnxruntime", "threads": 2}, "has no option 'threads'"),
        ({"kind": "composite", "host": "onnxruntime"}, "not the back end 'onnxruntime'"),
        (
            {"kind": "composite", "devices": ["onnxruntime"], "exclude": ["invert"]},
            "node 'invert': .* no pin or exclusion may",
        ),
    ],
)
def test_a_wrong_target(target, fault):
    with pytest.raises(ir.Error, match=fault):
        ir.compile(MODEL, target)


@pytest.mark.parametrize(
    ("target", "advice"),
    [
        (None, 'target="onnxruntime" or --target onnxruntime'),
        ("npu,llvm", 'target="npu,onnxruntime" or --target npu,onnxruntime'),
        ({"kind": "llvm", "winograd": False}, 'add "onnxruntime" as the last of the target\'s "devices"'),
    ],
)
def test_a_refusal_spells_the_target(target, advice):
    for model in MODEL, ir.load(MODEL, target="onnxruntime"):
        with pytest.raises(ir.UnsupportedError, match=r"(?s)Inverse.*onnxruntime") as refusal:
            ir.compile(model, target)
        assert advice in str(refusal.value) and "'invert'" in str(refusal.value)


def test_a_refusal_offers_only_what_can_work(path, tmp_path, capsys):
    assert ir_compile.main([path, "--name", "net", "-o", str(tmp_path / "out"), "--target", "cortex-m4"]) == 1
    assert "A plug-in can" in (text := capsys.readouterr().err) and "onnxruntime" not in text
    with pytest.raises(ir.UnsupportedError, match="output 'y': element type string") as refusal:
        ir.compile(parsed("net (float[2, 2] x) => (string y) { d = Det(x) y = Cast <to = 8> (d) }"))
    assert "onnxruntime" not in str(refusal.value)
    with pytest.raises(ir.UnsupportedError, match="onnxruntime") as refusal:
        ir.compile(parsed('net (float[2] x, bool trains) => (float[2] y) { y = Dropout(x, "", trains) }'))
    assert "plug-in" not in str(refusal.value)  # None is asked for an op that Graft knows.


@pytest.mark.parametrize(("opset", "advice"), [(6, "convert_version"), (99, "Export the model with opset 29")])
def test_a_refusal_of_an_opset_offers_another(opset, advice):
    model = parsed("net (float[2] x) => (float[2] y) { y = PRelu(x, x) }")
    model.opset_import[0].version = opset
    with pytest.raises(ir.UnsupportedError, match=advice) as refusal:
        ir.compile(model)
    assert "onnxruntime" not in str(refusal.value)


def test_too_new_an_opset_is_refused_before_any_call():
    model = parsed("net (float[N] x) => (float[N] y) { y = Relu(x) }")
    model.opset_import[0].version = 99
    with pytest.raises(ir.UnsupportedError, match=r"are not supported:\n.*opset 99"):
        ir.compile(model)


def test_load_says_how_to_give_numbers():
    with pytest.raises(ir.UnsupportedError, match=r"shapes=, or give ir.compile the model itself") as refusal:
        ir.load(parsed("net (float[1, N, 1] x) => (float[1, N, 2] y) { y = DFT(x) }"))
    assert "onnxruntime" not in str(refusal.value)


def test_a_library_cannot_have_it(path, tmp_path, capsys):
    onnx.save(SUPPORTED, supported := str(tmp_path / "supported.onnx"))
    ir.load(MODEL, {"x": (1, 3, 3)}, target="onnxruntime").save(imported := str(tmp_path / "net.mlir"))
    for arguments in [path, "--target", "onnxruntime"], [supported, "--target", "onnxruntime"], [imported]:
        assert ir_compile.main([*arguments, "--name", "net", "-o", str(tmp_path / "out")]) == 1
        assert "under the JIT" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_every_stage_is_saved_and_runs(path, tmp_path, capsys):
    flags = ["--random-inputs", "--shape", "x=2x3x3", "--dim", "N=1..4", "--check"]
    stages = tmp_path / "stages"
    assert ir_run.main([path, "--target", "onnxruntime", *flags, "--explain", "--save-stages", str(stages)]) == 0
    explained = " ".join(capsys.readouterr().out.split())
    assert (
        "invert nn.foreign onnxruntime cpu:0 onnxruntime_region0 llvm declined: op com.microsoft.Inverse" in explained
    )
    saved = sorted(stages.glob("*.mlir"))
    assert len(saved) > 8
    for stage in saved:
        assert_as_peer(ir.interpret(stage, FEEDS), MODEL, FEEDS)
    assert_as_peer(ir.compile(saved[-1]).run(FEEDS), MODEL, FEEDS)


@pytest.mark.parametrize(
    "flags", [["--check", "--per-layer"], ["--profile", "--runs", "1"], ["--measure", "--explain"]]
)
def test_ir_run_looks_into_it(path, flags, capsys):
    assert ir_run.main([path, "--target", "onnxruntime", "--random-inputs", *flags]) == 0
    assert "invert" in capsys.readouterr().out


def test_text_from_the_tools_compiles(path, tmp_path):
    assert ir_import.main([path, "--target", "onnxruntime", "-o", str(tmp_path / "imported.mlir")]) == 0
    assert ir_opt.main([path, "--partition=target=onnxruntime", "-o", str(tmp_path / "partitioned.mlir")]) == 0
    for name, target in ("imported.mlir", "npu,onnxruntime"), ("partitioned.mlir", None):
        assert_as_peer(ir.compile(tmp_path / name, target).run(FEEDS), MODEL, FEEDS)


def test_calibration_runs_through_it():
    text = "net (float[4, 4] x) => (float[4, 4] y) { a = ai.onnx.ml.Binarizer(x) y = MatMul(a, w) }"
    model, feeds = parsed(text, w=normal(4, 4)), {"x": normal(4, 4)}
    quantized = ir.compile(model, "onnxruntime", calibration=[feeds])
    assert handed(quantized) == ["a"] and "nn.quantize" in [op["op"] for op in quantized.report["ops"]]
    np.testing.assert_allclose(quantized(**feeds), checked(model)(**feeds), atol=0.05)


def test_it_is_pickled():
    assert_as_peer(pickle.loads(pickle.dumps(checked(MODEL, FEEDS))).run(FEEDS), MODEL, FEEDS)


def test_each_thread_gets_its_own_result_or_error(capfd):
    model, x = ir.compile(PICK, "llvm,onnxruntime", threads=2), np.float32([5, 6, 7])

    def call(at):
        try:
            return model(x, np.int64([at])).item()
        except ir.RunError as failure:
            return str(failure)

    with ThreadPoolExecutor(4) as pool:
        for at, outcome in enumerate(pool.map(call, [at % 6 for at in range(600)])):
            if at % 6 < 3:
                assert outcome == x[at % 6]
            else:
                assert outcome.startswith("node 'pick': ai.onnx.ml.ArrayFeatureExtractor: ONNX Runtime failed: Invalid")
                assert f"({at % 6})" in outcome
    assert capfd.readouterr().err == ""


def test_one_session_serves_all_calls_with_the_models_threads(monkeypatch):
    load, sessions = api.nn.Foreign.load, []
    monkeypatch.setattr(api.nn.Foreign, "load", lambda *given: sessions.append(load(*given)) or sessions[-1])
    model = ir.compile(MODEL, "onnxruntime", threads=3)
    for rows in 1, 2:
        model(normal(rows, 3, 3))
    assert [each._session.get_session_options().intra_op_num_threads for each in sessions] == [3]


def test_a_forked_child_runs_and_frees_it():
    model = ir.compile(MODEL, "onnxruntime", threads=2)
    feeds = {"x": normal(5000, 3, 3)}
    expected = model(**feeds)
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        is_same = np.array_equal(model(**feeds), expected)
        del model
        gc.collect()
        os._exit(not is_same)
    assert os.waitpid(child, 0)[1] == 0


def test_without_the_package(monkeypatch):
    module = ir.load(MODEL, target="onnxruntime")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for model in MODEL, module:
        with pytest.raises(ir.Error, match=r"pip install 'graft-ir\[onnxruntime\]'"):
            ir.compile(model, "onnxruntime")


def test_a_supported_model_does_not_import_it_and_is_cached(tmp_path):
    onnx.save(SUPPORTED, path := tmp_path / "net.onnx")
    report = ir.compile(path, "onnxruntime").report
    assert report["ops"] == ir.compile(path).report["ops"]
    script = f"import ir, sys; ir.compile({str(path)!r}, 'onnxruntime'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"onnxruntime", "onnx", "ir.passes"}.intersection(loaded)


@pytest.mark.parametrize("names", [None, ["y"]])
def test_onnx_runtimes_way_to_call_points_to_the_session(names):
    for_each_shape = ir.compile(parsed("net (float[1, N, 1] x) => (float[1, N, 2] y) { y = DFT(x) }"))
    tied = ir.compile(parsed("net (float[N] x, float[N] z) => (float[N] y) { y = Add(x, z) }"))
    feed = {"x": normal(1, 2, 1)}
    calls = [
        ((names, feed), {}),
        ((names, feed, None), {}),
        ((names,), {"input_feed": feed}),
        ((), {"output_names": names, "input_feed": feed}),
    ]
    for model in ir.compile(SUPPORTED), tied, for_each_shape, for_each_shape:
        for by_position, by_name in calls:
            with pytest.raises(ir.Error, match=r"model.run\(feed\).* ir.InferenceSession"):
                model.run(*by_position, **by_name)
        for_each_shape.run(feed)  # From here on it takes its short cut.
