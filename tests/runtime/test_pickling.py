"""Every kind of model, module and error survives a pickle, in a process that has none of its files."""

import gc
import io
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import carried_models, tflite_models
from support.small_models import dense, two_lookups

import ir
from ir import api
from ir.driver.module import op_of
from ir.importers.vocabulary.steps import ShapeChanges
from ir.importers.vocabulary.tensor import DependsOnInputs
from ir.runtime import image, jit
from ir.support import held_files
from ir.support.plugins import temporary_plugin
from ir.tools import compile as compile_tool

SIZE = 256
WEIGHT_BYTES = 4 * SIZE * SIZE
EXTERNAL = {"save_as_external_data": True, "location": "weights.bin"}
PROBE = Path(__file__).parents[1] / "support" / "probe_plugin.py"
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

RECEIVER = """
import pickle, sys, ir

for stream, buffers, inputs in pickle.load(sys.stdin.buffer):
    received = pickle.loads(stream, buffers=buffers)
    run = received.run if isinstance(received, ir.Model) else lambda given: ir.interpret(received, given)
    outputs = [run(each) for each in inputs]
    pickle.dump((outputs, "ir.passes" in sys.modules), sys.stdout.buffer)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Its files are held open, as a real model's are."""
    monkeypatch.setattr(held_files, "_COPIED_BYTES", 1000)
    (tmp_path / "sender").mkdir()
    return tmp_path / "sender"


def layer_in(folder, name, rows):
    (folder / name).mkdir()
    return dense(folder / name / "model.onnx", rows, SIZE, **EXTERNAL)


def summed(folder):
    """Its inputs share a name, but may differ in size."""
    text = "summed (float[n, 256] a, float[n, 256] b) => (float[?, 256] y) { both = Add(a, b)  y = MatMul(both, w) }"
    return carried_models.saved(folder, text, w=np.random.default_rng(0).standard_normal((SIZE, SIZE), np.float32))


def in_parts(sent):
    buffers = []
    return pickle.dumps(sent, protocol=5, buffer_callback=buffers.append), [bytes(each) for each in buffers]


def check_received(folder, cases):
    """Each case is what to send and the inputs of its runs. Gives whether the receiver had the passes after each."""
    shutil.rmtree(folder)
    parcels = [(*in_parts(sent), inputs) for sent, inputs in cases.values()]
    environment = os.environ | {"IR_CACHE_DIR": str(folder.with_name("cache"))}
    answers = subprocess.check_output([sys.executable, "-c", RECEIVER], input=pickle.dumps(parcels), env=environment)
    stream, has_passes = io.BytesIO(answers), {}
    for kind, (sent, inputs) in cases.items():
        outputs, has_passes[kind] = pickle.load(stream)
        expected = [sent.run(each) if isinstance(sent, ir.Model) else ir.interpret(sent, each) for each in inputs]
        np.testing.assert_equal(outputs, expected, err_msg=kind)
    return has_passes


def test_compiled_models_arrive_without_the_compiler(folder):
    fixed, open_rows = layer_in(folder, "fixed", 2), layer_in(folder, "open", "rows")
    two, several = [{"x": fixed.input(2)}], [{"x": fixed.input(rows)} for rows in (3, 8)]
    steps = [{"x": fixed.input(2)[:, :4], "row": np.int64(1)}] * 2
    cases = {
        "fixed": (ir.compile(fixed.path, threads=2), two),
        "open": (ir.compile(open_rows.path), several),
        "listed sizes": (ir.compile(open_rows.path, dims={"rows": [3, 8]}), several),
        "with state": (ir.compile(carried_models.recurrent(folder), carry={"present.*": "past.*"}), steps),
        "calibrated": (ir.compile(open_rows.path, calibration=several), several),
        "bytes": (ir.compile(onnx.load(fixed.path).SerializeToString()), two),
    }
    assert not any(check_received(folder, cases).values())


def test_tflite_models_arrive(folder):
    file = tflite_models.Model()
    file.dense(file.input((1, 64), signature=(-1, 64)), 32)
    path = file.save(folder / "model.tflite")
    fixed = ir.compile(path)
    ((name, dtype, _),) = fixed.inputs
    one, three = ([{name: np.arange(rows * 64).reshape(rows, 64).astype(dtype)}] for rows in (1, 3))
    cases = {
        "fixed": (fixed, one),
        "open, from bytes": (ir.compile(path.read_bytes(), dims={"batch": (1, 4)}), one + three),
        "module": (ir.load(path), one),
    }
    check_received(folder, cases)


def test_modules_and_models_that_compile_later_bring_their_source(folder):
    layer, any_rank = layer_in(folder, "fixed", 2), layer_in(folder, "open", None)
    two, several = [{"x": layer.input(2)}], [{"x": layer.input(rows)} for rows in (2, 5)]
    ir.load(layer.path).save(text := folder / "model.mlir")
    (unnamed := folder / "unnamed.mlir").write_text(text.read_text().replace("<2x", "<?x"))
    cases = {
        "any rank": (ir.compile(any_rank.path), several),
        "any rank, from a proto": (ir.compile(onnx.load(any_rank.path)), two),
        "names that differ": (ir.compile(summed(folder)), [{"a": layer.input(3), "b": layer.input(1)}]),
        "unnamed sizes": (ir.compile(unnamed), several),
        "module": (ir.load(layer.path), two),
        "text": (ir.load(text), two),
        "quantised": (ir.quantize(layer.path, scheme="int4"), two),
        "lowered": (ir.run_passes(ir.load(layer.path), "canonicalize,fuse"), two),
    }
    check_received(folder, cases)


@needs_cc
def test_libraries_and_offloaded_models_arrive(folder):
    layer, any_rank = layer_in(folder, "fixed", 2), layer_in(folder, "open", None)
    assert compile_tool.main([str(layer.path), "--name", "net", "-o", str(folder), "--shared"]) == 0
    two = [{"x": layer.input(2)}]
    with temporary_plugin():
        cases = {
            "library": (ir.compile(folder / "libnet.so"), two),
            "for a plug-in, not compiled yet": (ir.compile(any_rank.path, "probe", plugins=[PROBE]), two),
            "on a plug-in's device": (ir.compile(layer.path, "probe"), two),
            "offloaded": (ir.compile(layer.path, "c"), two),
        }
        check_received(folder, cases)


COPIES = {
    "model": (1, ir.compile),
    "module": (1, ir.load),
    "bounded": (1, lambda path: ir.compile(path, dims={"n": (1, None)})),
    "may compile again": (2, ir.compile),
}


@pytest.mark.parametrize("kind", COPIES)
def test_weights_travel_no_more_often_than_they_must_and_out_of_band(folder, kind):
    copies, make = COPIES[kind]
    sent = make(layer_in(folder, "layer", "rows").path if kind == "model" else summed(folder))
    stream, buffers = in_parts(sent)
    assert len(stream) < WEIGHT_BYTES / 4
    for size in (sum(map(len, buffers)), len(pickle.dumps(sent, protocol=4)), sys.getsizeof(sent)):
        assert copies <= size / WEIGHT_BYTES < copies + 0.25


def test_a_model_keeps_none_of_the_buffers_that_it_came_in(folder):
    layer = dense(folder / "model.onnx", None, SIZE, seed=77)
    stream, buffers = in_parts([ir.compile(layer.path), ir.compile(layer.path, shapes={"x": (2, SIZE)})])
    gc.collect()  # Or the weights would still be loaded.
    buffers = list(map(bytearray, buffers))
    models = pickle.loads(stream, buffers=buffers)
    for each in buffers:
        each[:] = bytes(len(each))
    for model in models:
        layer.assert_right(layer.input(), model.run({"x": layer.input()}))


def test_dask_tells_models_apart_without_loading_them(folder, monkeypatch):
    tokenize = pytest.importorskip("dask.base", reason="install the extra 'cluster'").tokenize
    first, other = (ir.compile(dense(folder / "model.onnx", seed=seed).path) for seed in (0, 1))
    monkeypatch.delattr(image.ModelImage, "load")
    assert tokenize(first, ensure_deterministic=True) == tokenize(first) != tokenize(other)


@pytest.mark.skipif("avx2" not in jit.cpu_features(), reason="needs the CPU extension AVX2")
def test_a_model_needs_only_the_extensions_of_its_target(folder, monkeypatch):
    layer = dense(folder / "model.onnx")
    native, portable, oldest = (pickle.dumps(ir.compile(layer.path, cpu)) for cpu in (None, "x86-64-v3", "x86-64"))
    monkeypatch.setattr(jit, "cpu_features", lambda: {"sse4.2", "avx", "avx2", "fma", "f16c"})
    layer.assert_right(layer.input(), pickle.loads(portable).run({"x": layer.input()}))
    with pytest.raises(ir.Error, match=r"compiled for a CPU with .* such as 'x86-64-v3'"):
        pickle.loads(native)
    monkeypatch.setattr(jit, "cpu_features", lambda: {"neon"})
    with pytest.raises(ir.Error, match="compiled for a CPU with sse2"):
        pickle.loads(oldest)


def raised(function, *arguments, **keywords):
    with pytest.raises(ir.Error) as caught:
        function(*arguments, **keywords)
    return caught.value


def test_errors_keep_their_kind_message_and_status_and_leave_the_module_behind(folder):
    lookups, indices = two_lookups(folder / "lookups.onnx"), np.array([0, 1, 99])
    layer = dense(folder / "model.onnx", size=SIZE)
    errors = [
        raised(ir.compile(lookups), indices, indices),
        raised(ir.compile, layer.path, shapes={"x": (2, 3)}),
        raised(ir.parse, "func.func @main(%x: f32) -> i32 { return %x : f32 }"),
        api.DeviceError(7),
        ShapeChanges({(0, 1)}),
        DependsOnInputs("a size depends on inputs", [op_of(ir.load(layer.path)).block.first.block.arguments[0]]),
    ]
    assert errors[0].status
    for error in errors:
        stream = pickle.dumps(error)
        copy = pickle.loads(stream)
        assert (type(copy), str(copy)) == (type(error), str(error))
        assert getattr(copy, "status", None) == getattr(error, "status", None)
        assert len(stream) < WEIGHT_BYTES / 4
    assert errors[2].diagnostic.op and pickle.loads(pickle.dumps(errors[2])).diagnostic.op is None
