"""The operators of ONNX Runtime's own that its optimisers and quantisers write. It is the oracle."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from support.onnx_graphs import Edge, Graph, canonical_ops, run_both, run_peer

import ir
from ir.core.types import I32


class Optimized(Graph):
    """ONNX can't infer these operators' types, so each node names those of its outputs."""

    def __init__(self):
        super().__init__(17)
        self.outputs = []

    def add(self, op, *operands, outputs=("f4",), domain="com.microsoft", **attributes):
        edges = [each if each is None or isinstance(each, Edge) else self.constant(each) for each in operands]
        names = [f"{op}_{len(self.nodes)}_{at}" if dtype else "" for at, dtype in enumerate(outputs)]
        self.nodes.append(
            helper.make_node(op, [e.name if e else "" for e in edges], names, domain=domain, **attributes)
        )
        self.outputs += [Edge(name, None, np.dtype(dtype)) for name, dtype in zip(names, outputs, strict=True) if name]

    def random_input(self, *shape):
        return self.input(self.normal(*shape))

    def whole(self):
        model = self.model(*self.outputs)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def check(self):
        expected = run_peer(self.whole(), self.feeds)
        for results in run_both(self.whole(), self.feeds):
            for edge, found, wanted in zip(self.outputs, results, expected, strict=True):
                np.testing.assert_allclose(found, wanted, 2e-5, 2e-5, err_msg=edge.name, strict=True)


def test_activations_and_products():
    g = Optimized()
    x, image, weights = g.random_input(3, 8), g.random_input(1, 4, 5, 5), g.normal(4, 4, 3, 3)
    g.add("Gelu", x)
    g.add("BiasGelu", x, g.normal(8))
    g.add("FastGelu", x, g.normal(8))
    g.add("QuickGelu", x)
    g.add("FusedGemm", x, g.normal(5, 8), g.normal(5), transB=1, activation="LeakyRelu", activation_alpha=0.2)
    g.add("FusedConv", image, weights, g.normal(4), image, pads=[1] * 4, activation="Relu")
    g.add("FusedConv", image, weights, activation="Clip", activation_params=[-1.0, 2.0])
    g.add("FusedMatMul", g.random_input(2, 8, 3), x, transA=1, transB=1, alpha=0.5)
    g.add("FusedMatMul", g.random_input(3, 2, 4), g.random_input(5, 2, 4), transBatchA=1, transBatchB=1, transB=1)
    g.check()


def test_normalisations():
    g = Optimized()
    x, skip, with_sum = g.random_input(2, 5, 8), g.random_input(2, 5, 8), ("f4", None, None, "f4")
    g.add("SkipLayerNormalization", x, skip, g.normal(8), g.normal(8), g.normal(8), outputs=with_sum)
    g.add("SkipLayerNormalization", x, g.normal(1, 5, 8), g.normal(8), epsilon=0.5)
    g.add("SkipSimplifiedLayerNormalization", x, skip, g.normal(8), g.normal(8), outputs=with_sum)
    g.add("SimplifiedLayerNormalization", x, g.normal(5, 8), axis=1, domain="")
    ids, segments, mask = (g.input(g.random.integers(0, most, (2, 5), np.int32)) for most in (9, 2, 2))
    words, places, rest = g.normal(9, 8), g.normal(11, 8), [g.normal(8), g.normal(8)]
    g.add("EmbedLayerNormalization", ids, segments, words, places, g.normal(2, 8), *rest, mask, outputs=("f4", "i4"))
    g.add("EmbedLayerNormalization", ids, None, words, places, None, *rest, None, ids, outputs=("f4", "i4", "f4"))
    g.check()


@pytest.mark.parametrize("mask", [None, [5, 2], [[1, 1, 0, 1, 1], [1, 0, 0, 0, 0]], np.tri(5)[None].repeat(2, 0)])
def test_attention(mask):
    g = Optimized()
    x, mask = g.random_input(2, 5, 8), None if mask is None else g.input(np.int32(mask))
    g.add("Attention", x, g.normal(8, 36) / 3, g.normal(36), mask, num_heads=3, unidirectional=1)
    sizes = {"qkv_hidden_sizes": [8, 8, 6], "scale": 0.2, "mask_filter_value": -3.0}
    g.add("Attention", x, g.normal(8, 22) / 3, g.normal(22), mask, None, g.normal(1, 2, 5, 5), num_heads=2, **sizes)
    g.add("MultiHeadAttention", g.random_input(2, 5, 8), x, g.normal(2, 5, 4), g.normal(20), mask, num_heads=2)
    data, weights = g.random.integers(0, 256, (2, 5, 8), np.uint8), g.random.integers(-60, 60, (8, 24), np.int8)
    g.add("QAttention", g.input(data), weights, g.normal(24), 0.01, 0.02, mask, np.uint8(120), np.int8(0), num_heads=2)
    assert [op.name for op in canonical_ops(g.whole())].count("nn.attention") == 4
    g.check()


def test_attention_to_the_past():
    g = Optimized()
    parts, past = [g.random_input(2, 3, 8) for _ in range(3)], [g.random_input(2, 2, 4, 4) for _ in range(2)]
    g.add("MultiHeadAttention", *parts, None, None, None, *past, num_heads=2, unidirectional=1, outputs=["f4"] * 3)
    layer = parts[0], g.normal(8, 24), g.normal(24), np.int32([[1] * 7, [0, 0, *[1] * 5]])
    g.add("Attention", *layer, g.normal(2, 2, 2, 4, 4), num_heads=2, unidirectional=1, outputs=["f4"] * 2)
    g.check()


def test_dynamically_quantised_products_use_integers():
    g = Optimized()
    data, weights = g.random.integers(0, 256, (2, 3, 8), np.uint8), g.random.integers(0, 256, (8, 5), np.uint8)
    scales, zeros = abs(g.normal(5)) / 100, g.random.integers(100, 150, 5, np.uint8)
    g.add("DynamicQuantizeMatMul", g.random_input(2, 3, 8), weights, scales, zeros, g.normal(5))
    g.add("MatMulIntegerToFloat", g.input(data), weights, 0.02, 0.01, g.input(np.uint8(99)), np.uint8(128))
    choices = [g.input(data), 0.1, np.uint8(3), data[0], 0.3, np.uint8(200)]
    g.add("QLinearWhere", g.input(data % 3 == 0), *choices, 0.7, np.uint8(128), outputs=["u1"])
    assert [op.result.element for op in canonical_ops(g.whole()) if op.name == "nn.matmul"] == [I32] * 2
    g.check()


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_weights_quantised_in_blocks(bits):
    g = Optimized()
    x, sizes = g.random_input(2, 3, 40), {"K": 40, "N": 5, "block_size": 16, "bits": bits}
    weights, scales = g.random.integers(0, 256, (5, 3, 2 * bits), np.uint8), g.normal(5, 3) / 2**bits
    g.add("MatMulNBits", x, weights, scales, None, None, g.normal(5), **sizes)
    g.add("MatMulNBits", x, weights, scales, g.random.integers(0, 256, (5, -(-3 * bits // 8)), np.uint8), **sizes)
    g.check()


@pytest.mark.parametrize("bits", [4, 8])
def test_accuracy_level_four_rounds_the_input_to_bytes(bits):
    g = Optimized()
    x, sizes = g.random_input(3, 64), {"K": 64, "N": 20, "block_size": 32, "bits": bits}
    weights, scales = g.random.integers(0, 256, (20, 2, 4 * bits), np.uint8), g.normal(20, 2) / 2**bits
    for level in (1, 4):
        g.add("MatMulNBits", x, weights, scales, accuracy_level=level, **sizes)
    blocks = g.feeds[x.name].reshape(3, 2, 32)
    step = abs(blocks).max(-1, keepdims=True) / 127
    rounded, _ = run_peer(g.whole(), {x.name: (np.rint(blocks / step) * step).reshape(3, 64)})
    for exact, found in run_both(g.whole(), g.feeds):
        np.testing.assert_allclose(found, rounded, atol=1e-5)
        assert abs(found - exact).max() > 1e-3


def test_weights_in_blocks_of_the_wrong_size():
    g = Optimized()
    g.add("MatMulNBits", g.random_input(1, 32), np.zeros((4, 1, 16), np.uint8), g.normal(3), K=32, N=4, block_size=32)
    with pytest.raises(ir.Error, match=r"'scales' must have 4 elements, as \[4, 1\], not shape \[3\]"):
        run_both(g.whole(), g.feeds)


def test_weights_in_the_formats_of_bitsandbytes():
    g = Optimized()
    packed, scales = g.random.integers(0, 256, 83, np.uint8), g.normal(11)
    for format in (0, 1):
        g.add("MatMulBnb4", g.random_input(2, 3, 33), packed, scales, K=33, N=5, block_size=16, quant_type=format)
    g.check()


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.uint8])
def test_a_table_in_blocks(dtype):
    g, per_byte = Optimized(), 2 if dtype == np.uint8 else 1
    table, zeros = (g.random.integers(0, 256, (7, size // per_byte)).astype(dtype) for size in (64, 4))
    ids = g.input([[6, 0, -2]])
    g.add("GatherBlockQuantized", table, ids, g.normal(7, 4), block_size=16)
    g.add("GatherBlockQuantized", table, ids, g.normal(7, 4), zeros, block_size=16, gather_axis=0, quantize_axis=1)
    g.check()
    assert {op.y.shape for op in canonical_ops(g.whole()) if op.name == "nn.dequantize_blocks"} == {(1, 3, 64)}


def test_half_precision_products_add_their_bias_before_they_round():
    g, bias = Optimized(), np.float16([-60000])
    x, sevens = g.input(np.full((2, 3, 16), 50, np.float16)), np.full((1, 1, 8), 0xFF, np.uint8)
    g.add("MatMulNBits", x, sevens, np.float16([16]), None, None, bias, K=16, N=1, block_size=16, outputs=["f2"])
    a, b, scale = g.input(np.full((2, 3, 1), 100, np.uint8)), np.uint8([[56]]), np.float16(4)
    g.add("MatMulIntegerToFloat", a, b, scale, scale, None, None, bias, outputs=["f2"])
    for results in run_both(g.whole(), g.feeds):
        for found in results:
            np.testing.assert_array_equal(found, np.full((2, 3, 1), 89600 - 60000, np.float16), strict=True)
