"""The public functions, and what they do with good and bad arguments."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from support.small_models import dense, two_lookups

import ir

SQUARE = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = nn.mul %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}"""
X = np.arange(4, dtype=np.float32)


@pytest.fixture
def layer(tmp_path):
    return dense(tmp_path / "dense.onnx")


def test_calls_by_name_and_by_position(layer):
    model, x = ir.compile(ir.load(layer.path)), layer.input()
    layer.assert_right(x, model.run({"x": x}))
    layer.assert_right(x, dict(zip(["y", "total"], model(x), strict=True)))
    layer.assert_right(x, dict(zip(["y", "total"], model(x=x), strict=True)))
    layer.assert_right(x, ir.interpret(ir.load(layer.path), {"x": x}))
    assert ir.compile(ir.parse(SQUARE))(X).tolist() == [0, 1, 4, 9]


def test_outputs_are_the_callers_to_keep():
    model = ir.compile(ir.parse(SQUARE))
    first, second = model(X), model(X + 1)
    del model
    assert (first.tolist(), second.tolist()) == ([0, 1, 4, 9], [1, 4, 9, 16])


def test_a_module_is_never_changed(layer):
    module = ir.load(layer.path)
    before = str(module)
    ir.compile(module, threads=2)
    assert "nn.fused" in str(ir.run_passes(module, "builtin.module(canonicalize,fuse)"))
    assert str(module) == before


def test_save_and_load(layer, tmp_path):
    ir.load(layer.path).save(tmp_path / "saved.mlir")
    assert (tmp_path / "saved.safetensors").exists()
    layer.assert_right(layer.input(), ir.compile(tmp_path / "saved.mlir").run({"x": layer.input()}))


@pytest.mark.parametrize("name", ["MODEL.ONNX", "no extension, ü"])
def test_the_format_is_found_under_any_name(layer, name):
    path = layer.path.rename(layer.path.with_name(name))
    layer.assert_right(layer.input(), ir.compile(path).run({"x": layer.input()}))


def test_the_report_has_the_fixed_keys(layer):
    report = ir.compile(layer.path, pools="sram:100000").report
    assert {"ops", "copies", "pools", "thread_scratch_bytes"} <= report.keys()
    assert [op["name"] for op in report["ops"]] == ["project", "clamp", "double"]
    assert report["pools"][0]["name"] == "sram"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 0}, "threads must be a whole number"),
        ({"threads": 1.5}, "threads must be a whole number"),
        ({"target": "nonesuch"}, "unknown target kind 'nonesuch'"),
        ({"target": "cortex-m4"}, "cannot run code for 'cortex-m4'"),
        ({"target": "cortex-m4", "threads": 2}, "has no threads"),
        ({"pools": 7}, "pools are written"),
        ({"entry": "mian"}, "did you mean 'main'"),
        ({"shapes": [1]}, "shapes must be a dictionary"),
        ({"shapes": {"arg0": (5,)}}, "cannot have shape"),
        ({"shapes": {"arg0": "4"}}, "sequence of integers"),
        ({"plugins": ["absent.py"]}, "does not exist"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ir.Error, match=message):
        ir.compile(ir.parse(SQUARE), **options)


@pytest.mark.parametrize(
    ("source", "message"),
    [(3, "expected a module"), ("absent.onnx", "cannot read"), (SQUARE, "ir.parse"), ("a\0b", "null character")],
)
def test_bad_sources(source, message):
    with pytest.raises(ir.Error, match=message):
        ir.compile(source)


def test_choices_that_come_too_late():
    module = ir.run_passes(ir.parse(SQUARE), "partition{target=llvm},fuse,legalize,bufferize,plan-memory")
    with pytest.raises(ir.Error, match="conflicts"):
        ir.compile(module, target="c")
    with pytest.raises(ir.Error, match="planned already"):
        ir.compile(module, pools="sram:64")
    with pytest.warns(UserWarning, match="lowered for 1 thread.*ir-opt --threads 2"):
        assert ir.compile(module, threads=2)(X).tolist() == [0, 1, 4, 9]


@pytest.mark.parametrize(("faulty", "node"), [("words", "word_lookup"), ("places", "place_lookup")])
def test_an_index_out_of_range_names_its_node(tmp_path, faulty, node):
    module = ir.load(two_lookups(tmp_path / "lookups.onnx"))
    good = {"words": np.array([0, 9, -10]), "places": np.array([1, 2, 3])}
    bad = good | {faulty: np.array([0, 10, 1])}
    legal = ir.run_passes(module, "fuse,legalize")
    unpacked = ir.parse(str(ir.run_passes(legal, "bufferize,plan-memory,lower-builtin,unpacked-api")))
    model = ir.compile(module)
    for run in (model.run, *(lambda inputs, m=m: ir.interpret(m, inputs) for m in (module, legal, unpacked))):
        with pytest.raises(ir.RunError, match=f"node '{node}'.*out of range"):
            run(bad)
        assert run(good)["a"][:, 0].tolist() == [0, 72, 0]


def test_pickled_models_and_modules_need_no_file(layer):
    pickles = [pickle.dumps(each) for each in (ir.compile(layer.path, threads=2), ir.load(layer.path))]
    layer.path.unlink()
    model, module = map(pickle.loads, pickles)
    layer.assert_right(layer.input(), pickle.loads(pickle.dumps(model)).run({"x": layer.input()}))
    layer.assert_right(layer.input(), ir.interpret(module, {"x": layer.input()}))
    assert model.report["ops"][0]["name"] == "project"


def test_importing_the_package_loads_nothing_heavy():
    script = "import ir, sys; print({'numpy', 'llvmlite', 'onnx', 'lark'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


def test_names_need_no_recorded_entry():
    module = ir.parse("""
    module attributes {graft.inputs = [{name = "pixels", type = tensor<2xf32>}]} {
      func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
        return %x : tensor<2xf32>
      }
    }""")
    for outputs in (ir.compile(module).run({"pixels": [1, 2]}), ir.interpret(module, {"pixels": [1, 2]})):
        assert outputs["out0"].tolist() == [1, 2]
