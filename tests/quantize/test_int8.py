"""`ir.quantize` with calibration: which ops become integers, and how close the result stays."""

import numpy as np
import pytest
from support.float_models import converted, convnet, encoder, error, ops_of, samples_for
from support.onnx_graphs import Graph

import ir
from ir.api import Quantization, nn
from ir.core.types import F32, I8, I32, FloatType


def float_ops(module):
    return [op.name for op in ops_of(module) if isinstance(op.result.element, FloatType)]


@pytest.mark.parametrize(
    "constraints",
    [None, Quantization(fixed_point=True), Quantization(symmetric=True, per_tensor=True, powers_of_two=True)],
)
def test_a_network_is_integers_from_end_to_end(constraints):
    g, original = convnet()
    module = ir.quantize(original, samples_for(g), constraints=constraints)
    assert float_ops(module) == ["nn.dequantize"]
    assert {"nn.quantized_add", "nn.gather", "nn.max_pool", "nn.concat"} <= {op.name for op in ops_of(module)}
    assert error(module, original, g.feeds) < (0.06 if constraints and constraints.symmetric else 0.03)
    compiled, interpreted = ir.compile(module, threads=1).run(g.feeds), ir.interpret(module, g.feeds)
    np.testing.assert_array_equal(*compiled.values(), *interpreted.values())


def test_constraints_hold():
    g, original = convnet()
    strict = Quantization(symmetric=True, per_tensor=True, powers_of_two=True)
    ops = ops_of(ir.quantize(original, samples_for(g), constraints=strict))
    assert {op.zero_point for op in ops if isinstance(op, nn.Conv | nn.MatMul | nn.Requantize | nn.QuantizedAdd)} == {0}
    assert {op.operands[0].element for op in ops if isinstance(op, nn.Conv | nn.MatMul)} == {I8}
    scales = [op.scale.constant for op in ops if isinstance(op, nn.Requantize) and isinstance(op.x.producer, nn.Conv)]
    assert len(scales) >= 3 and all(scale.size == 1 and np.frexp(scale)[0] == 0.5 for scale in scales)


def test_a_reduced_range():
    g, original = convnet()
    module = ir.quantize(original, samples_for(g), constraints=Quantization(reduce_range=True))
    weights = [op.operands[1].constant for op in ops_of(module) if isinstance(op, nn.Conv | nn.MatMul)]
    assert max(abs(each).max() for each in weights) == 64
    assert error(module, original, g.feeds) < 0.05


def test_fixed_point_has_only_tflites_arithmetic():
    g, original = convnet()
    ops = ops_of(ir.quantize(original, samples_for(g), constraints=Quantization(fixed_point=True)))
    assert {op.rounding for op in ops if isinstance(op, nn.Requantize)} == {"double"}
    assert not any(op.half_even for op in ops if isinstance(op, nn.QuantizedAdd))
    assert sum(isinstance(op, nn.QuantizedAveragePool) for op in ops) == 3


def test_the_result_prints_and_saves(tmp_path):
    g, original = convnet()
    module = ir.quantize(original, samples_for(g))
    module.save(tmp_path / "int8.mlir")
    for again in (ir.parse(str(module)), ir.load(tmp_path / "int8.mlir")):
        np.testing.assert_equal(ir.interpret(again, g.feeds), ir.interpret(module, g.feeds))


@pytest.mark.parametrize(("selector", "floats"), [("conv_0", 1), ("nn.matmul", 1), ("conv_*", 4), ("nn.*", 5)])
def test_ops_are_kept_in_float(selector, floats):
    g, original = convnet()
    module = ir.quantize(original, samples_for(g), keep_float=selector)
    assert sum(name in ("nn.conv", "nn.matmul") for name in float_ops(module)) == floats
    assert error(module, original, g.feeds) < 0.03


def test_open_dimensions_stay_open_and_an_iterator_is_read_once():
    g, original = encoder()
    module = ir.quantize(original, ({"x0": g.normal(1 + n % 2, 20 + n, 64)} for n in range(6)))
    model = ir.compile(module, threads=1)
    assert model.inputs[0].shape == ("batch", "length", 64)
    assert [op.result.element for op in ops_of(module) if isinstance(op, nn.MatMul)] == [I32] * 2
    assert "nn.layer_norm" in float_ops(module)
    assert error(model, original, {"x0": g.normal(3, 5, 64)}) < 0.03


def dense(weights, bias, x):
    g = Graph()
    return g, converted(g, g.Add(g.MatMul(g.input(x), weights.astype("f4")), bias.astype("f4")))


def test_the_bias_makes_up_for_rounded_weights():
    """Every weight but the first rounds down by 0.4 of a step, and the inputs are all near 1."""
    random = np.random.default_rng(0)
    weights = np.vstack([np.full((1, 4), 127), random.integers(-3, 3, (255, 4)) + 0.4])
    draws = random.uniform(0.9, 1.1, (9, 16, 256)).astype("f4")
    g, original = dense(weights, np.ones(4), draws[0])
    assert error(ir.quantize(original, [{"x0": x} for x in draws[1:]]), original, g.feeds) < 0.01


def test_a_rare_outlier_does_not_set_the_range():
    random = np.random.default_rng(0)
    draws = random.standard_normal((8, 2048, 64)).astype("f4")
    draws[3, 0, 0] = 40
    _, original = dense(random.standard_normal((64, 4)), np.ones(4), draws[0])
    (quantize,) = (
        op for op in ops_of(ir.quantize(original, [{"x0": x} for x in draws])) if isinstance(op, nn.Quantize)
    )
    assert 9 < quantize.scale.constant * 255 < 30


@pytest.mark.parametrize("size", [0, 1e-12])
def test_a_dead_channel_keeps_its_bias(size):
    x = np.random.default_rng(0).standard_normal((4, 8)).astype("f4")
    g, original = dense(np.ones((8, 2)) * [size, 1], np.array([3, 1]), x)
    (y,) = ir.interpret(ir.quantize(original, [g.feeds]), g.feeds).values()
    np.testing.assert_allclose(y[:, 0], 3, rtol=1e-6)


def test_samples_of_zeros_give_finite_results():
    g, original = convnet()
    module = ir.quantize(original, [{"x0": np.zeros_like(g.feeds["x0"])}])
    assert np.isfinite(*ir.interpret(module, g.feeds).values()).all()


def test_a_convolution_with_a_computed_bias():
    g = Graph()
    original = converted(g, g.Conv(g.input(g.normal(1, 4, 5, 5)), g.normal(3, 4, 3, 3), g.input(9 * g.normal(3))))
    module = ir.quantize(original, [g.feeds])
    assert "nn.conv" not in float_ops(module) and error(module, original, g.feeds) < 0.02


def test_a_strong_channel_after_a_layer_norm_leaves_the_others_their_steps():
    g = Graph()
    strengths = np.array([40] + [1] * 31, "f4")
    x = g.LayerNormalization(g.input(g.normal(64, 32)), strengths)
    original = converted(g, g.MatMul(x, g.normal(32, 16) / strengths[:, None]))
    assert error(ir.quantize(original, samples_for(g)), original, g.feeds) < 0.1


def test_an_activation_spends_no_steps_where_it_is_flat():
    g = Graph()
    hidden = g.Tanh(g.MatMul(g.input(g.normal(64, 16)), 8 * g.normal(16, 16)))
    original = converted(g, g.MatMul(hidden, g.normal(16, 4)))
    (table,) = (op.x.constant for op in ops_of(ir.quantize(original, [g.feeds])) if isinstance(op, nn.Gather))
    assert len(set(table.tolist())) > 100


def test_half_precision():
    g = Graph()
    hidden = g.Relu(g.MatMul(g.input(g.normal(32, 16, dtype="f2")), g.normal(16, 16, dtype="f2")))
    original = converted(g, g.MatMul(hidden, g.normal(16, 4, dtype="f2")))
    module = ir.quantize(original, [g.feeds])
    assert float_ops(module) == ["nn.cast", "nn.dequantize", "nn.cast"]
    assert error(module, original, g.feeds) < 0.03


def test_a_layer_that_overflows_stays_float():
    g = Graph()
    original = converted(g, g.MatMul(g.Exp(g.input(100 * g.normal(8, 8))), g.normal(8, 8)))
    with pytest.warns(UserWarning, match="node 'matmul_1': leaving 1 layer in float"):
        assert ops_of(ir.quantize(original, [g.feeds]))[-1].result.element == F32


def test_quantizing_twice_changes_nothing():
    g, original = convnet()
    once = ir.quantize(original, samples_for(g))
    with pytest.warns(UserWarning, match="may be quantised already"):
        np.testing.assert_equal(ir.interpret(ir.quantize(once, [g.feeds]), g.feeds), ir.interpret(once, g.feeds))
