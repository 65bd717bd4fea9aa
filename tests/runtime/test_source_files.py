"""Whatever happens to a model's files after it is loaded, it gives the first answer or a clear error."""

import contextlib
import io
import os
import pickle

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.isolation import outcomes
from support.small_models import FLOAT, dense, write

import ir
from ir.importers import onnx as onnx_importer
from ir.support import held_files
from ir.support.plugins import temporary_plugin
from ir.tools import compile as compile_tool

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}


@pytest.fixture(autouse=True)
def large_files(tmp_path, monkeypatch):
    """All but the smallest are held open, as a real model's are."""
    ir.parse("")  # Load the parser's tables from the usual cache first.
    monkeypatch.setattr(held_files, "_COPIED_BYTES", 1000)
    # A text is not cached while a plug-in is loaded, as one of another test's may be.
    monkeypatch.setattr("ir.driver.files.loaded_plugins", tuple)
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path / "cache"))


def onnx_file(folder, seed):
    return dense(folder / "model.onnx", rows=None, seed=seed)


def external_data(folder, seed):
    return dense(folder / "model.onnx", rows=None, seed=seed, **EXTERNAL)


def text_file(folder, seed):
    layer = dense(folder / "model.onnx", rows=7, seed=seed)
    ir.load(layer.path).save(path := folder / "model.mlir")
    path.write_text(path.read_text().replace("<7x", "<?x"))
    return layer._replace(path=path)


CHANGES = {
    "renamed over": lambda path, other: other.replace(path),
    "deleted": lambda path, other: path.unlink(),
    "overwritten": lambda path, other: path.write_bytes(other.read_bytes()),
    "truncated": lambda path, other: os.truncate(path, 0),
    "overwritten in secret": lambda path, other: (
        (times := path.stat()),
        path.write_bytes(other.read_bytes()),
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns)),
    ),
}


def models(tmp_path, make):
    for name in ("first", "other"):
        (tmp_path / name).mkdir()
    make(tmp_path / "other", 1)
    return make(tmp_path / "first", 0)


def change(tmp_path, how):
    for path in (tmp_path / "first").iterdir():
        CHANGES[how](path, tmp_path / "other" / path.name)


def assert_right(layer, model, rows):
    layer.assert_right(layer.input(rows), model.run({"x": layer.input(rows)}))


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("how", CHANGES)
@pytest.mark.parametrize("make", [onnx_file, external_data, text_file])
def test_a_model_with_an_open_batch(tmp_path, make, how, is_cached):
    layer = models(tmp_path, make)
    if is_cached:
        assert_right(layer, ir.compile(layer.path), 1)
    model = ir.compile(layer.path)
    assert_right(layer, model, 1)
    change(tmp_path, how)
    assert_right(layer, model, 1)
    if how in ("renamed over", "deleted") or (make is text_file and not is_cached):
        assert_right(layer, model, 2)
        assert_right(layer, pickle.loads(pickle.dumps(model)), 3)
    else:
        for use in (lambda: model(layer.input(2)), lambda: pickle.dumps(model)):
            with pytest.raises(ir.Error, match=r"(model.onnx|weights.bin|model.safetensors)'.* has changed"):
                use()


@pytest.mark.parametrize("how", CHANGES)
@pytest.mark.parametrize("make", [external_data, text_file])
def test_a_change_before_the_first_call(tmp_path, make, how):
    layer = models(tmp_path, make)
    model = ir.compile(layer.path)
    change(tmp_path, how)
    ((_, _, failure),) = outcomes(lambda rows: assert_right(layer, model, rows), [1])
    assert failure is None if how in ("renamed over", "deleted") else "has changed" in str(failure)


@pytest.mark.parametrize("how", ["overwritten", "truncated"])
@pytest.mark.parametrize("make", [onnx_file, external_data, text_file])
def test_a_module_and_a_model_of_fixed_shape(tmp_path, make, how):
    layer, shapes = models(tmp_path, make), {"x": (2, 16)}
    module, model = ir.load(layer.path, shapes), ir.compile(layer.path, shapes=shapes)
    ir.interpret(module, {"x": layer.input()})
    change(tmp_path, how)
    assert_right(layer, model, 2)
    assert_right(layer, ir.compile(module, threads=3), 2)
    layer.assert_right(layer.input(), ir.interpret(module, {"x": layer.input()}))


def test_small_files_are_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(held_files, "_COPIED_BYTES", 2**20)
    layer, descriptors = models(tmp_path, external_data), len(os.listdir("/proc/self/fd"))
    model = ir.compile(layer.path)
    change(tmp_path, "overwritten")
    assert_right(layer, model, 2)
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_external_data_in_a_branch(tmp_path):
    def branch(name, value):
        constant = helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.full(300, value, "f")))
        return helper.make_graph([constant], name, [], [helper.make_tensor_value_info(name, FLOAT, [300])])

    choice = helper.make_node("If", ["c"], ["w"], then_branch=branch("a", 1), else_branch=branch("b", 2))
    inputs = [("c", onnx.TensorProto.BOOL, []), ("x", FLOAT, ["batch", 300])]
    nodes = [choice, helper.make_node("Add", ["x", "w"], ["y"])]
    write(tmp_path / "a.onnx", nodes, inputs, ["y"], {}, convert_attribute=True, **EXTERNAL)
    model = ir.compile(tmp_path / "a.onnx")
    (tmp_path / "weights.bin").unlink()
    assert set(model(np.array(False), np.zeros((2, 300), np.float32)).flat) == {2}


def test_a_relative_path_outlives_the_working_directory(tmp_path, monkeypatch):
    layer = models(tmp_path, external_data)
    monkeypatch.chdir(tmp_path / "first")
    model = ir.compile("model.onnx")
    monkeypatch.chdir(tmp_path / "other")
    assert_right(layer, model, 2)


def test_a_file_that_changes_while_it_is_read(tmp_path, monkeypatch):
    layer, read = dense(tmp_path / "a.onnx"), onnx_importer.import_model
    with monkeypatch.context() as patch, pytest.raises(ir.Error, match="has changed"):
        patch.setattr(onnx_importer, "import_model", lambda *a, **k: dense(layer.path, seed=1) and read(*a, **k))
        ir.compile(layer.path)
    assert_right(dense(layer.path), ir.compile(layer.path), 2)


def test_cache_entries_and_libraries_may_be_cut_short(tmp_path):
    layer = dense(tmp_path / "a.onnx", size=512)
    with contextlib.redirect_stdout(io.StringIO()):
        assert compile_tool.main([str(layer.path), "--name", "net", "-o", str(tmp_path), "--shared"]) == 0

    def run(source, target=None):
        ir.compile(source, target)
        model = ir.compile(source, target)
        for path in [*(tmp_path / "cache").glob("*/*"), *[source] * (source != layer.path)]:
            os.truncate(path, 0)
        assert_right(layer, model, 2)

    cases = [(layer.path,), (layer.path, "c"), (tmp_path / "libnet.so",)]
    assert [failure for _, _, failure in outcomes(lambda case: run(*case), cases)] == [None] * 3


PLUGIN = """
from ir import api

class Filler(api.Backend):
    name = "filler"
    patterns = (api.pattern("neg", api.nn.Neg),)

    def codegen(self, region):
        return api.CSource(region.c_function(["out0[0] = VALUE + 10;"]), includes=["value.h"])
"""


def test_a_plug_in_and_its_header(tmp_path):
    write(tmp_path / "a.onnx", [helper.make_node("Neg", ["x"], ["y"])], [("x", FLOAT, ["n"])], ["y"], {})
    (plugin := tmp_path / "filler.py").write_text(PLUGIN)
    (header := tmp_path / "value.h").write_text("#define VALUE 1\n")
    with temporary_plugin():
        model = ir.compile(tmp_path / "a.onnx", "filler", plugins=[plugin])
        plugin.write_text(PLUGIN.replace("10", "20"))
        assert [model(np.zeros(size, np.float32))[0] for size in (1, 2)] == [11, 11]
        header.write_text("#define VALUE 22\n")
        with pytest.raises(ir.Error, match=r"value\.h' has changed since the model was first compiled"):
            model(np.zeros(3, np.float32))
