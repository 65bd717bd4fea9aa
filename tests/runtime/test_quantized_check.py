"""`ir-run --check` on quantised models: a value may round the other way near a half, and nowhere else."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic
from support.onnx_graphs import Graph

from ir.dialects import nn
from ir.tools.run import main


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    """Checks a model whose second layer magnifies a step of its first. `error` is added to the interpreter's tanh."""
    monkeypatch.chdir(tmp_path)

    def run(error, status):
        g = Graph()
        # Half of these lie just below a half step, and the others a quarter step below.
        x = g.input(np.arctanh((np.arange(64) + np.tile([0.4999, 0.25], 32)) / 128).astype(np.float32))
        y = g.DequantizeLinear(g.QuantizeLinear(g.Tanh(x), 1 / 128, np.int8(0)), 1 / 128, np.int8(0))
        onnx.save(g.model(g.Sin(g.Mul(y, 100.0))), "model.onnx")
        np.savez("in.npz", **g.feeds)
        monkeypatch.setattr(nn.Tanh, "evaluate", lambda self, x: np.tanh(x) + np.float32(error))
        assert main(["model.onnx", "--inputs", "in.npz", "--check", "-o", "out.npz"]) == status
        return capsys.readouterr()[status]

    return run


def test_rounding_the_other_way_near_a_half_passes(check):
    text = check(1e-5, status=0)
    assert "layer by layer\n  32 of 64 quantised values lie near a half" in text


@pytest.mark.parametrize(("steps", "amount"), [(0.2, "1 step in 32 elements"), (3, "3 steps in 64 elements")])
def test_a_wrong_layer_fails_and_is_named(check, steps, amount):
    assert f"first layer to depart is 'quantizelinear_1', which differs by up to {amount}" in check(steps / 128, 1)


def test_a_wrong_layer_after_the_last_rounding_fails(check, monkeypatch):
    monkeypatch.setattr(nn.Math, "evaluate", lambda self, x: np.cos(x))
    assert "'sin_4' differs by" in check(1e-5, status=1)


@pytest.mark.parametrize(("error", "verdict"), [(1e-5, "31 of 32 quantised values lie near"), (1e-2, "up to 2 steps")])
def test_an_input_that_is_rounded_in_blocks(tmp_path, capsys, monkeypatch, error, verdict):
    g = Graph()
    x = g.Tanh(g.input(np.arctanh(np.float32([[*np.arange(31) + 0.4999, 127]]) / 128)))
    codes, scales = g.constant(g.random.integers(0, 256, (8, 1, 16), np.uint8)), g.constant(g.normal(8))
    sizes = {"K": 32, "N": 8, "block_size": 32, "accuracy_level": 4, "domain": "com.microsoft"}
    g.nodes.append(onnx.helper.make_node("MatMulNBits", [x.name, codes.name, scales.name], ["y"], **sizes))
    model = g.model(x._replace(name="y", shape=(1, 8)))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **g.feeds)
    monkeypatch.setattr(nn.Tanh, "evaluate", lambda self, x: np.tanh(x) + np.float32(error))
    status = main([str(tmp_path / "model.onnx"), "--inputs", str(tmp_path / "in.npz"), "--check"])
    assert status == (error > 1e-3) and verdict in capsys.readouterr()[status]


@pytest.mark.parametrize(("error", "status"), [(3e-4, 0), (0.1, 1)])
def test_a_loop_that_quantises_is_one_layer(tmp_path, capsys, monkeypatch, error, status):
    g = Graph(17)
    weights = g.normal(1, 32, 4) / 2, g.normal(1, 32, 8) / 3
    model = g.model(g.LSTM(g.input(g.normal(12, 1, 4)), *weights, hidden_size=8, outputs=3)[0])
    quantize_dynamic(model, tmp_path / "model.onnx")
    monkeypatch.setattr(nn.Tanh, "evaluate", lambda self, x: np.tanh(x) + np.float32(error))
    assert main([str(tmp_path / "model.onnx"), "--random-inputs", "--check"]) == status
    assert ("which quantises inside, is within", "first layer to depart is 'lstm")[status] in capsys.readouterr()[
        status
    ]
