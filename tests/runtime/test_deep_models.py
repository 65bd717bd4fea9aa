"""Models of many layers: the compiler's work grows in step with them, and their code comes in several objects."""

import cProfile
import pickle

import numpy as np
from onnx import helper
from support.small_models import FLOAT, write

import ir
from ir.codegen.llvm import translate
from ir.driver import compiling


def residual_chain(path, layers):
    """Gives the result for an input of ones. All the weights have one type, and the input is live throughout."""
    random, nodes, weights = np.random.default_rng(0), [], {}
    x = np.ones((4, 16), np.float32)
    for at in range(layers):
        weights[f"w{at}"] = random.standard_normal((16, 16), np.float32) / 8
        nodes.append(helper.make_node("MatMul", [f"x{at}", f"w{at}"], [f"product{at}"]))
        nodes.append(helper.make_node("Add", [f"product{at}", "x0"], [f"x{at + 1}"]))
        x = x @ weights[f"w{at}"] + 1
    write(path, nodes, [("x0", FLOAT, [4, 16])], [f"x{layers}"], weights)
    return x


def test_ten_times_the_layers_take_at_most_twelve_times_the_calls(tmp_path, monkeypatch):
    monkeypatch.setenv("IR_CACHE_BYTES", "0")
    calls = {}
    for layers in (2, 20, 200):
        expected, profile = residual_chain(tmp_path / "chain.onnx", layers), cProfile.Profile()
        model = profile.runcall(ir.compile, tmp_path / "chain.onnx")
        np.testing.assert_allclose(model(np.ones((4, 16), np.float32)), expected, atol=1e-4)
        calls[layers] = sum(entry.callcount for entry in profile.getstats())
    assert calls[200] <= 12 * calls[20]


def test_code_in_several_objects_is_linked_cached_and_pickled(tmp_path, monkeypatch):
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(translate, "_PART_BYTES", 100)
    programs, load = [], compiling.from_image
    monkeypatch.setattr(compiling, "from_image", lambda *given: programs.append(given[0]) or load(*given))
    expected = residual_chain(tmp_path / "chain.onnx", 3)
    built, cached = ir.compile(tmp_path / "chain.onnx"), ir.compile(tmp_path / "chain.onnx")
    assert len(programs[0].objects) > 1 and programs[0].objects == programs[1].objects
    for model in (built, cached, pickle.loads(pickle.dumps(built))):
        np.testing.assert_allclose(model(np.ones((4, 16), np.float32)), expected, atol=1e-5)
