"""Models from ONNX Runtime's quantiser, in each of its forms, must reach the integer products and agree with it."""

import logging

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from support.onnx_graphs import Edge, Graph, canonical_ops, check, host_kernels, run_both, run_peer

from ir.core.types import I32


class Samples(quantization.CalibrationDataReader):
    def __init__(self, g):
        self._feeds = iter([g.feeds, *({"x0": g.normal(2, 3, 12, 12)} for _ in range(3))])

    def get_next(self):
        return next(self._feeds, None)


@pytest.fixture
def network(tmp_path, caplog):
    caplog.set_level(logging.ERROR)
    g = Graph(17)
    x = g.Relu(g.Conv(g.input(g.normal(2, 3, 12, 12)), g.normal(8, 3, 3, 3) / 5, g.normal(8), pads=[1] * 4))
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    x = g.Add(x, g.Clip(g.Conv(x, g.normal(8, 1, 3, 3) / 3, group=8, pads=[1] * 4), 0.0, 6.0))
    x = g.Concat(g.Sigmoid(x), g.AveragePool(g.LeakyRelu(x), kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    x = g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.normal(20, 16) / 4, g.normal(20), transB=1)
    x = g.MatMul(x, g.normal(20, 10) / 4)
    onnx.save(g.model(x, g.Softmax(x)), tmp_path / "float.onnx")
    return g, tmp_path / "float.onnx", tmp_path / "quantized.onnx"


def check_quantized(path, feeds, steps, pools=0):
    """Rounding may differ by one step at each layer, so allow `steps` of the result's 255.

    `pools` is how many average pools have become convolutions.
    """
    ops = canonical_ops(path)
    products = [op for op in ops if op.name in ("nn.conv", "nn.matmul")]
    assert [op.result.element for op in products] == [I32] * (4 + pools)
    tuned = [kernel for kernel in host_kernels(path) if kernel in ("integer_depthwise", "product")]
    assert sorted(tuned) == ["integer_depthwise"] * (1 + pools) + ["product"] * 3
    for results in run_both(path, feeds):
        for found, wanted in zip(results, run_peer(path, feeds), strict=True):
            np.testing.assert_allclose(found, wanted, atol=steps * max(np.ptp(wanted), 1) / 255)
    return [op.name for op in ops]


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [("QUInt8", "QInt8", True), ("QInt8", "QInt8", False), ("QUInt8", "QUInt8", False)],
)
def test_static(network, form, activations, weights, per_channel):
    g, source, path = network
    types = {"activation_type": QuantType[activations], "weight_type": QuantType[weights]}
    # The narrower range keeps ONNX Runtime's own AVX2 kernels from saturating.
    quantization.quantize_static(source, path, Samples(g), form, per_channel=per_channel, reduce_range=True, **types)
    names = check_quantized(path, g.feeds, steps=2.5, pools=1)
    assert names[: names.index("nn.matmul")].count("nn.dequantize") == 0
    assert names[names.index("nn.max_pool") - 1] == "nn.requantize"


def test_dynamic(network):
    g, source, path = network
    quantization.quantize_dynamic(source, path, weight_type=QuantType.QUInt8)
    check_quantized(path, g.feeds, steps=1)


def check_like_peer(path, feeds, tolerance):
    for results in run_both(path, feeds):
        for found, wanted in zip(results, run_peer(path, feeds), strict=True):
            np.testing.assert_allclose(found, wanted, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    ("direction", "steps", "per_channel", "lengths"),
    [("forward", 3, False, None), ("bidirectional", 9, True, None), ("bidirectional", 4, False, [4, 2])],
)
def test_a_dynamically_quantised_lstm(tmp_path, direction, steps, per_channel, lengths):
    g, sides = Graph(17), 1 + (direction == "bidirectional")
    weights = g.normal(sides, 32, 5) / 2, g.normal(sides, 32, 8) / 3, g.normal(sides, 64) / 4
    states = g.input(g.normal(sides, 2, 8) / 3), g.input(g.normal(sides, 2, 8))
    x, lengths = g.input(g.normal(steps, 2, 5)), lengths and np.int32(lengths)
    model = g.model(*g.LSTM(x, *weights, lengths, *states, hidden_size=8, direction=direction, outputs=3))
    quantization.quantize_dynamic(model, path := tmp_path / "lstm.onnx", per_channel=per_channel, reduce_range=True)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["DynamicQuantizeLSTM"]
    assert {op.result.element for op in canonical_ops(path) if op.name == "nn.matmul"} == {I32}
    # A finished sequence's state counts towards the range of the others, in a way that ONNX Runtime doesn't define.
    check_like_peer(path, g.feeds, 1e-5 if lengths is None else 1e-2)


def test_quantised_embeddings(tmp_path):
    g = Graph(17)
    ids = [g.input(g.random.integers(0, limit, (2, 5), np.int32)).name for limit in (9, 2, 2)]
    tables = [g.constant(g.normal(*shape)).name for shape in ((9, 8), (6, 8), (2, 8), (8,), (8,))]
    inputs, outputs = (
        [*ids[:2], *tables, ids[2]],
        [Edge("y", (2, 5, 8), np.dtype("f4")), Edge("n", (2,), np.dtype("i4"))],
    )
    g.nodes.append(onnx.helper.make_node("EmbedLayerNormalization", inputs, ["y", "n"], domain="com.microsoft"))
    model = g.model(*outputs)
    model.opset_import.add(domain="com.microsoft", version=1)
    quantization.quantize_dynamic(model, path := tmp_path / "embed.onnx", weight_type=QuantType.QUInt8)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["QEmbedLayerNormalization"]
    check_like_peer(path, g.feeds, 1e-5)


@pytest.mark.parametrize("bias_scale", [0.1 * 0.02, 0.5])
def test_an_activation_becomes_the_bounds(bias_scale):
    g = Graph()
    x = g.DequantizeLinear(g.input(g.random.integers(0, 256, (1, 4, 5, 5), np.uint8)), 0.1, np.uint8(120))
    weights = g.DequantizeLinear(g.random.integers(-20, 20, (6, 4, 1, 1), np.int8), 0.02, np.int8(0))
    y = g.Conv(x, weights, g.DequantizeLinear(g.random.integers(-9, 9, 6, np.int32), bias_scale))
    model = g.model(g.QuantizeLinear(g.Clip(y, 0.0, 6.0), 0.05, np.uint8(30)))
    conv, *rest = canonical_ops(model)
    assert conv.zero_point == 120
    if bias_scale != 0.5:
        assert [(op.name, op.bounds) for op in rest] == [("nn.requantize", (30, 150))]
    for (found,) in run_both(model, g.feeds):
        assert abs(found.astype(int) - run_peer(model, g.feeds)[0]).max() <= 1


def test_weights_in_blocks_stay_codes():
    g = Graph()
    weights = g.DequantizeLinear(
        g.random.integers(-8, 8, (512, 160), np.int8), g.normal(16, 160), axis=0, block_size=32
    )
    y = g.MatMul(g.input(g.normal(2, 512) / 100), weights)
    assert [op.name for op in canonical_ops(g.model(y))] == ["nn.dequantize_blocks", "nn.transpose", "nn.matmul"]
    assert canonical_ops(g.model(y))[0].bits == 4
    check(g, y, tolerance=1e-4)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("axis", "block"), [(0, 16), (1, 5), (-1, 64)])
def test_blocks_along_either_axis_with_zero_points(dtype, axis, block):
    g, blocks = Graph(), [40, 40]
    blocks[axis] = -(-40 // block)
    numbers, zeros = (g.random.integers(0, 256, shape).astype(dtype) for shape in ((40, 40), blocks))
    weights = g.DequantizeLinear(numbers, g.normal(*blocks) / 100, zeros, axis=axis, block_size=block)
    x = g.input(g.normal(3, 40))
    check(g, g.MatMul(x, weights), g.Gemm(x, weights, transB=1), g.Gather(weights, g.input([7, -1])), tolerance=1e-4)
