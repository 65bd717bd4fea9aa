"""`ir-run`, `ir-import` and `ir-opt` on models with open dimensions."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.effort import effort
from support.offloading import NPU_PLUGIN
from support.onnx_graphs import run_peer
from support.sized_library import saved_model

import ir
from ir.support.plugins import temporary_plugin
from ir.tools import compile as ir_compile
from ir.tools import import_model as ir_import
from ir.tools import opt as ir_opt
from ir.tools import run as ir_run

LAYER = "(float[batch, seq, 8] x, float[batch, 1, 4] bias) => (y) { h = MatMul(x, w) s = Add(h, bias) y = Relu(s) }"
FOLDED = "(float[n] x) => (y) { shape = Constant<value_ints = [-1, 7]>() y = Reshape(x, shape) }"
BROADCAST = "(float[n, 4] a, float[m, 4] b) => (y) { y = Add(a, b) }"


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    saved_model(tmp_path, LAYER, w=(8, 4))

    def run(command, status=0, main=ir_run.main):
        """Gives stdout, or for a failure stderr."""
        assert main(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()[status]

    return run


def assert_runs(tool, command, **shapes):
    feeds = {name: np.random.default_rng(0).standard_normal(shape, np.float32) for name, shape in shapes.items()}
    np.savez("in.npz", **feeds)
    printed = tool(f"{command} --inputs in.npz -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), run_peer("model.onnx", feeds)[0], 1e-5, 1e-5, strict=True)
    return printed


def assert_layer_runs(tool, command, batch, seq):
    return assert_runs(tool, command, x=(batch, seq, 8), bias=(batch, 1, 4))


def test_one_compilation_serves_files_of_any_size(tool, monkeypatch):
    assert_layer_runs(tool, "model.onnx", 2, 5)
    monkeypatch.delattr("ir.driver.compiling._build")
    for sizes in [(1, 1), (3, 40), (0, 2)]:
        assert_layer_runs(tool, "model.onnx", *sizes)


@pytest.mark.parametrize("mode", ["", "--interpret"])
@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("", "1, 128, 4"),
        ("--dim seq=1..20 --dim batch=2..", "2, 20, 4"),
        ("--dim seq=3,9", "1, 9, 4"),
        ("--dim seq=3,9 --shape x=2x3x8", "2, 3, 4"),
        ("--shape bias=3x1x4", "3, 128, 4"),
        ("--input bias=[[[1,2,3,4]],[[1,2,3,4]]]", "2, 128, 4"),
    ],
)
def test_random_inputs_have_sensible_sizes(tool, flags, shape, mode):
    assert tool(f"model.onnx --random-inputs {flags} {mode}").startswith(f"y: float32[{shape}]")


def test_random_inputs_meet_the_requirements(tool):
    saved_model(Path(), FOLDED)
    for mode in ("", "--interpret"):
        assert tool(f"model.onnx --random-inputs {mode}").startswith("y: float32[18, 7]")


@pytest.mark.parametrize("dims", ["--dim seq=1..", *effort([], ["--dim seq=1..9 --dim batch=1..3"]), "--dim seq=2,7"])
def test_checking_timing_and_stages_with_names(tool, dims):
    flags = "--check --bench --profile --runs 2 --explain --save-stages stages --report report.json"
    printed = assert_layer_runs(tool, f"model.onnx {dims} {flags}", 2, 7)
    assert all(part in printed for part in ("check passed", "over 2 runs", "in all"))
    (kernel,) = json.loads(Path("report.json").read_text())["profile"]
    assert kernel["work"] >= 2 * 2 * 7 * 8 * 4
    stages = sorted(Path("stages").glob("*.mlir"))
    for stage in stages[1::3]:
        assert_layer_runs(tool, f"{stage} --interpret", 3, 2)
    for stage in (stages[0], stages[-1]):
        assert_layer_runs(tool, f"{stage} --check", 1, 2)
        assert tool(f"{stage} --random-inputs --shape x=3x2x8").startswith("y: float32[3, 2, 4]")


def test_without_dims_the_stages_are_for_the_given_inputs(tool):
    assert_layer_runs(tool, "model.onnx --save-stages given", 2, 5)
    assert "sizes" not in Path("given/01-canonicalize.mlir").read_text()
    tool("model.onnx --save-stages open")
    assert_layer_runs(tool, "open/08-plan-memory.mlir", 4, 3)


@pytest.mark.parametrize("mode", ["", "--interpret", "--check", "--dim batch=1..4 --target dnnl"])
def test_bad_sizes(tool, mode):
    np.savez("in.npz", x=np.zeros((2, 5, 8), "f4"), bias=np.zeros((3, 1, 4), "f4"))
    assert "'batch' is 2" in tool(f"model.onnx --inputs in.npz {mode}", 1)
    for dims, wanted in [("1..4", "at most 4"), ("3,6", "3 or 6")]:
        message = tool(f"model.onnx --shape x=2x5x8 --random-inputs --dim seq={dims} {mode}", 1)
        assert f"dimension 'seq' must be {wanted}, but is 5" in message


@pytest.mark.parametrize("flags", ["", "--dim n=1..9 --check --profile --runs 1"])
def test_inputs_that_break_an_assumption_get_their_own_code(tool, flags):
    saved_model(Path(), BROADCAST)
    assert_runs(tool, f"model.onnx {flags}", a=(3, 4), b=(1, 4))


def test_a_back_end_with_fixed_shapes(tool):
    target = '{"kind":"composite","devices":[{"kind":"npu","weigh_costs":false}]}'
    with temporary_plugin():
        flags = f"model.onnx --target {target}"
        assert "npu" in assert_layer_runs(tool, f"{flags} --plugin {NPU_PLUGIN} --dim seq=1..9 --explain", 2, 5)
        assert "npu" in assert_layer_runs(tool, f"{flags} --dim seq=4,5 --dim batch=2 --explain --check", 2, 5)
        message = tool(f"{flags} --dim seq=1..9 --dim batch=2 --name layer -o out", 1, ir_compile.main)
    assert "npu" in message and "--dim" in message


def test_the_text_keeps_bounds_and_versions(tool):
    assert 'sizes = ["batch", "seq"]' in tool("model.onnx", main=ir_import.main)
    tool("model.onnx --dim batch=1..4 -o bounded.mlir", main=ir_import.main)
    tool("bounded.mlir --dim seq=2,3,8 -o versions.mlir", main=ir_import.main)
    assert len(re.findall("nn.matmul", Path("versions.mlir").read_text())) == 3
    assert tool("model.onnx --dim batch=1..4 --dim seq=2,3,8 --canonicalize", main=ir_opt.main).count("nn.matmul") == 3
    assert_layer_runs(tool, "versions.mlir", 4, 3)
    assert_layer_runs(tool, "versions.mlir --dim seq=2,8", 1, 8)
    assert "must be 2 or 8, but is 3" in tool("versions.mlir --dim seq=2,8 --random-inputs --shape x=1x3x8", 1)
    assert "not made for dimension 'seq' to be 4" in tool("versions.mlir --dim seq=2,4 --random-inputs", 1)
    assert "--dim is for an .onnx" in tool("versions.mlir --dim seq=2", 1, ir_opt.main)

    tool("versions.mlir --name layer -o out --shared", main=ir_compile.main)
    assert_layer_runs(tool, "out/liblayer.so", 2, 8)
    assert tool("out/liblayer.so --random-inputs --shape x=2x3x8").startswith("y: float32[2, 3, 4]")
    with pytest.raises(ir.Error, match="'seq' must be 2, 3 or 8, but is 5"):
        ir.compile("out/liblayer.so")(np.zeros((1, 5, 8), "f4"), np.zeros((1, 1, 4), "f4"))


def test_a_function_that_is_not_inlined_keeps_its_names(tool):
    rows = 'tensor<?xf32, {sizes = ["n"]}>'
    Path("called.mlir").write_text(f"""
        func.func private @negate(%x: {rows}) -> {rows} attributes {{no_inline}} {{
          %y = nn.neg %x : ({rows}) -> {rows}
          return %y : {rows}
        }}
        func.func @main(%x: {rows}) -> {rows} {{
          %y = func.call @negate(%x) : ({rows}) -> {rows}
          return %y : {rows}
        }}""")
    assert "[-1., -2.]" in tool("called.mlir --dim n=2,4 --input arg0=[1,2]")
    assert "must be 2 or 4, but is 3" in tool("called.mlir --dim n=2,4 --input arg0=[1,2,3]", 1)
