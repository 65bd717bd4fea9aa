"""A back end that knows only the plain forms of ops keeps them, where Graft has a fused or an integer form."""

import numpy as np
import pytest
from onnx import helper
from support.accelerators import assert_same, backend, lowered, reasons, run_both
from support.decoders import empty_past, plain_decoder
from support.networks import module, placed, weights
from support.onnx_graphs import Graph

import ir
from ir import api
from ir.api import nn, types
from ir.importers.onnx import import_model


def kinds(report, name):
    return [kind for _, kind in placed(report, name)]


@pytest.mark.parametrize("options", [{}, {"window": 2, "guarded": True}])
def test_a_decoder_reaches_it_as_masked_attention_and_arithmetic(plug, options):
    plug(backend("sim", nn.Attention, nn.Mul, nn.Add))
    model = plain_decoder(layers=1, **options)
    past = {name: np.ones((1, 2, 2, 16), "f") for name in empty_past(model)}
    given = past | {"input_ids": np.array([[1, 2, 3]]), "attention_mask": np.array([[0, 1, 1, 1, 1]])}
    source = ir.Module(import_model(model, {name: array.shape for name, array in given.items()}))
    compiled = ir.compile(source, "sim", threads=1)
    assert_same(compiled.run(given), ir.interpret(source, given))
    assert "nn.attention" in kinds(compiled.report, "sim")
    assert not {"nn.rms_norm", "nn.rotary"} & set(kinds(compiled.report, "llvm"))


TRIANGLE = np.where(np.tri(3, 4, 1), 0, -np.inf)


@pytest.mark.parametrize(
    ("heads", "masks", "fields"),
    [
        (2, (), {}),
        (4, (TRIANGLE,), {"causal": True, "masked_band": True}),
        (2, (np.where([[0], [1], [1]], TRIANGLE, -np.inf),), {"drops_nan": True}),
        (2, (np.array([0, -np.inf, 0, 0]), np.array([True, False, True, True])), {}),
    ],
    ids=["grouped", "masked_band", "drops_nan", "visible"],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_attention_loses_the_fields_that_it_can(plug, heads, masks, fields):
    def layers(at, *operands):
        constants = [nn.constant(at(""), mask, types.I1 if mask.dtype == bool else types.F32) for mask in masks]
        return at("attention")(nn.Attention, *operands, constants, **fields)

    plug(backend("sim", nn.Attention))
    shapes = (2, 4, 3, 5), (2, heads, 4, 5), (2, heads, 4, 6)
    given = {f"arg{at}": np.random.default_rng(at).normal(size=shape).astype("f") for at, shape in enumerate(shapes)}
    if len(masks) == 2:
        given["arg1"][:, :, 1] = np.nan
    assert kinds(run_both(module(layers, *shapes), "sim", given).report, "sim") == ["nn.attention"]


def test_sinks_outlast_the_fields_that_attention_loses(plug):
    def layers(at, x, sinks, mask):
        visible = nn.constant(at(""), np.array([True, False, True]), types.I1)
        return at("attention")(nn.Attention, x, x, x, [sinks, mask, visible], has_sinks=True)

    plug(backend("sim", api.pattern("attend", nn.Attention, reads=("sinks",))))
    assert kinds(run_both(module(layers, (2, 3, 4), (2, 1, 1), (3,)), "sim").report, "sim") == ["nn.attention"]


def test_capped_attention_gives_up_its_products(plug):
    plug(backend("sim", nn.MatMul))
    source = module(lambda at, x: at("attention")(nn.Attention, x, x, x, [], softcap=2.0), (2, 3, 4))
    assert kinds(run_both(source, "sim").report, "sim") == ["nn.matmul"] * 2


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_opens_only_for_a_back_end_that_takes_a_part(plug, interleaved):
    def layers(at, x):
        return at("rotary")(nn.Rotary, x, weights(at(""), (3, 6)), weights(at(""), (6,)), interleaved=interleaved)

    never = api.pattern("mul", nn.Mul, check=lambda match: api.Miss("no room"))
    plug(backend("sim", nn.Mul), backend("fussy", never), backend("other", nn.MatMul))
    source = module(layers, (2, 3, 6))
    assert kinds(run_both(source, "sim").report, "sim") == ["nn.mul"] * 2
    report = run_both(source, "fussy,other").report
    assert kinds(report, "llvm") == ["nn.rotary"]
    assert reasons(report, "rotary")[1] == ("other", "no pattern for nn.rotary")


def test_a_decoders_causal_flag_is_a_mask(plug):
    plug(backend("sim", nn.Attention))
    g = Graph()
    x = g.input(g.normal(1, 4, 8))
    model = g.model(g.Identity(x))
    attributes = {"domain": "com.microsoft", "num_heads": 2, "unidirectional": 1}
    model.graph.node[0].CopyFrom(helper.make_node("MultiHeadAttention", [x.name] * 3, ["identity_0"], **attributes))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    assert kinds(run_both(ir.Module(import_model(model)), "sim").report, "sim") == ["nn.attention"]
    (attention,) = lowered(ir.Module(import_model(model)), "llvm", "canonicalize").find_all(nn.Attention)
    assert attention.causal and not attention.masks


def between_bytes(layer):
    g = Graph()
    x, y = (g.DequantizeLinear(g.input(g.random.integers(0, 255, (1, 2, 4, 4), "u1")), s) for s in (0.02, 0.03))
    return g, ir.Module(import_model(g.model(g.QuantizeLinear(layer(g, x, y), 0.037, np.uint8(3)))))


@pytest.mark.parametrize(
    ("kind", "layer"),
    [
        (nn.Add, lambda g, x, y: g.Relu(g.Add(x, y))),
        (nn.Mul, lambda g, x, y: g.Mul(x, y)),
        (nn.Sigmoid, lambda g, x, y: g.Sigmoid(x)),
        (nn.AveragePool, lambda g, x, y: g.AveragePool(x, kernel_shape=[3, 3])),
        (nn.Reduce, lambda g, x, y: g.GlobalAveragePool(x)),
        (nn.Concat, lambda g, x, y: g.Concat(x, y, axis=1)),
    ],
)
def test_a_qdq_op_stays_in_floats_only_for_a_back_end_that_takes_it_so(plug, kind, layer):
    def floats(match):
        return None if match.result.element == types.F32 else api.Miss("only f32")

    plug(backend("sim", api.pattern("any", kind, check=floats)), backend("other", nn.MatMul))
    g, source = between_bytes(layer)
    assert kinds(run_both(source, "sim", g.feeds).report, "sim") == [kind.name]
    assert "nn.dequantize" not in kinds(ir.compile(source, "other").report, "llvm")


def test_the_c_back_end_takes_a_qdq_sum():
    g, source = between_bytes(lambda g, x, y: g.Add(x, y))
    assert kinds(run_both(source, "c", g.feeds).report, "c") == ["nn.quantized_add"]
