"""Decoders with a cache, as ONNX Runtime GenAI builds them and as PyTorch exports them. ONNX Runtime is the oracle."""

from collections import Counter
from functools import partial

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support.decoders import LOWEST, Writer, empty_past, genai_decoder, plain_decoder, run_steps, steps
from support.onnx_graphs import run_both, run_peer
from support.open_networks import compiled_once

import ir
from ir.backends.opencl.device import missing_driver
from ir.dialects import nn
from ir.importers.onnx import import_model
from ir.passes.canonicalize import Canonicalize


def canonical(model, dims=None):
    module = import_model(model, dims=dims or {})
    Canonicalize().run(module)
    return module


def check(model, feeds, threads=1):
    feeds, module = list(feeds), import_model(model, dims={})
    expected = run_steps(model, partial(run_peer, model), feeds)
    for run in partial(ir.interpret, module), ir.compile(module, threads=threads).run:
        found = run_steps(model, lambda inputs, run=run: run(inputs).values(), feeds)
        for number, pair in enumerate(zip(found, expected, strict=True)):
            for result, wanted in zip(*pair, strict=True):
                np.testing.assert_allclose(result, wanted, 1e-4, 1e-4, err_msg=f"step {number}", strict=True)


GENAI = {
    "packed": {},
    "apart, interleaved, partial": {"packed": False, "rotary_interleaved": 1, "depth": 32, "rotated": 16},
    "window, softcap": {"local_window_size": 5, "softcap": 1.5, "scale": 0.4, "kv_heads": 1},
    "sinks": {"sinks": True, "local_window_size": 5},
}


@pytest.mark.parametrize("case", GENAI)
def test_genai_decoder(case):
    check(genai_decoder(layers=1, **GENAI[case]), steps([11, 1, 3, 70, 1]))


def test_sinks_leave_the_cache_where_it_lies():
    (op,) = canonical(genai_decoder(layers=1, sinks=True, local_window_size=5)).find_all(nn.Attention)
    assert (type(op.key.producer), op.window, op.mask, op.has_sinks) == (nn.Append, 5, None, True)


def found_in(model):
    """The one attention of a decoder, and how many there are of each op."""
    module = canonical(model)
    (attention,) = module.find_all(nn.Attention)
    return attention, Counter(op.name for op in module.walk())


@pytest.mark.parametrize("causal", ["compare", "trilu", "slice"])
@pytest.mark.parametrize("window", [0, 5])
def test_a_plain_export_has_the_ops_of_a_fused_one(causal, window):
    fused, fused_ops = found_in(genai_decoder(layers=1, local_window_size=window or -1))
    plain, plain_ops = found_in(plain_decoder(layers=1, causal=causal, window=window, guarded=True))
    assert (plain.causal, plain.window, plain.group) == (fused.causal, fused.window, fused.group) == (True, window, 2)
    assert (
        (plain_ops["nn.rotary"], plain_ops["nn.rms_norm"])
        == (fused_ops["nn.rotary"], fused_ops["nn.rms_norm"])
        == (2, 3)
    )
    assert not plain_ops["nn.reduce"]


@pytest.mark.parametrize("options", [{"window": 5}, {"hidden": -np.inf, "guarded": True, "causal": "trilu"}])
def test_plain_decoder_padded_on_the_left(options):
    padding = (np.arange(40) >= np.array([[0], [35]])).astype(np.int64)
    check(plain_decoder(layers=1, **options), steps([40, 1, 3], batch=2, first_mask=padding), threads=2)


@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_genai_decoder_padded_on_the_right(target, tmp_path):
    """Each row's cache is as ONNX Runtime lays it out, whether it is fed back or carried."""
    if target == "opencl" and (reason := missing_driver()):
        pytest.skip(reason)
    model, is_real = genai_decoder(layers=1, local_window_size=6), np.arange(10) < np.array([[10], [3], [8]])
    onnx.save(model, path := tmp_path / "decoder.onnx")
    feeds = list(steps([10, 1, 1, 1], batch=3, first_mask=is_real.astype(np.int64)))
    expected = run_steps(model, partial(run_peer, model), feeds)
    plain = partial(ir.interpret, ir.load(path, dims={})) if target == "opencl" else ir.compile(path, threads=1).run
    fed_back = run_steps(model, lambda inputs: plain(inputs).values(), feeds)
    carrying = ir.compile(path, target, threads=1, carry={"present.*": "past_key_values.*"})
    for number, (inputs, found, wanted) in enumerate(zip(feeds, fed_back, expected, strict=True)):
        real = slice(None) if number else is_real
        for logits in found[0], carrying.run(inputs)["logits"]:
            np.testing.assert_allclose(logits[real], wanted[0][real], 1e-4, 1e-4)
    for cache in fed_back[-1][1:], carrying.state.read().values():
        np.testing.assert_allclose(list(cache), expected[-1][1:], 1e-4, 1e-4)


def one_layer(inputs, **attributes):
    """A model of one `GroupQueryAttention`, with two heads of 16. `inputs` has arrays by position."""
    w = Writer()
    feeds = {f"x{at}": np.asarray(array) for at, array in inputs.items()}
    for name, array in feeds.items():
        w.input(name, array.shape, onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
    names = [f"x{at}" if at in inputs else None for at in range(max(inputs) + 1)]
    options = {"num_heads": 2, "kv_num_heads": 1, "domain": "com.microsoft", "outputs": [1, 1, 1]} | attributes
    for name, value in zip(("y", "keys", "values"), w.GroupQueryAttention(*names, **options), strict=True):
        w.output(name, value, None)
    return w.model(), feeds


def layer_inputs(batch, past, length):
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    caches = {at: normal((batch, 1, past, 16)) for at in (3, 4)}
    lengths = {5: np.full(batch, past + length - 1, np.int32), 6: np.int32(past + length)}
    return {0: normal((batch, length, 64)), **caches, **lengths, 7: normal((32, 8)), 8: normal((32, 8))}


@pytest.mark.parametrize("sizes", [(2, 0, 5), (1, 4, 3), (2, 6, 1)])
@pytest.mark.parametrize("attributes", [{"softcap": 2.0}, {"smooth_softmax": 1}, {"causal": 0}], ids=str)
def test_positions_and_biases(sizes, attributes):
    (batch, past, length), random = sizes, np.random.default_rng(1)
    bias = random.standard_normal((1, 2, length, past + length), np.float32)
    given = layer_inputs(*sizes) | {9: random.integers(0, 20, (batch, length)), 10: bias}
    model, feeds = one_layer(given, do_rotary=1, **attributes)
    for found, wanted in zip(ir.interpret(import_model(model), feeds).values(), run_peer(model, feeds), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-4, 1e-4)


def test_a_padded_past_is_as_it_was_for_a_later_reader(tmp_path):
    model, feeds = one_layer(layer_inputs(2, 4, 1) | {5: np.int32([4, 1])})
    model.graph.node.append(onnx.helper.make_node("Neg", ["x3"], ["old"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("old", onnx.TensorProto.FLOAT, None))
    for port in model.graph.input[1:3]:
        port.type.tensor_type.shape.dim[2].dim_param = "past"
    onnx.save(model, path := tmp_path / "layer.onnx")
    past = {name: feeds.pop(name) for name in ("x3", "x4")}
    carrying = ir.compile(path, threads=1, carry={"keys": "x3", "values": "x4"})
    np.testing.assert_array_equal(carrying.run(feeds, carrying.new_state(past))["old"], -past["x3"])


def test_each_head_is_normalised_before_it_is_rotated():
    """ONNX Runtime is given heads that NumPy has normalised."""
    given, gains = layer_inputs(1, 3, 2), np.random.default_rng(2).random((2, 16), np.float32)
    heads = given[0].reshape(1, 2, 4, 16).copy()
    heads[:, :, :3] *= gains[[0, 0, 1]] / np.sqrt((heads[:, :, :3] ** 2).mean(-1, keepdims=True) + 0.5)
    model, feeds = one_layer(given | {14: gains[0], 15: gains[1]}, do_rotary=1, qk_norm_epsilon=0.5)
    expected = run_peer(*one_layer(given | {0: heads.reshape(1, 2, 64)}, do_rotary=1))
    for found, wanted in zip(ir.interpret(import_model(model), feeds).values(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, 1e-4, 1e-4)


@pytest.mark.parametrize("first", [0, 1], ids=["all", "keys and values"])
def test_packed_heads_mean_what_separate_ones_do(first):
    def model(*operands):
        w = Writer()
        w.output("y", w.MultiHeadAttention(*operands, num_heads=2, domain="com.microsoft"), None)
        return w.model()

    parts, bias = Writer().weights(3, 2, 5, 16), Writer().weights(48)
    packed = np.stack(parts[first:].reshape(-1, 2, 5, 2, 8), 3)
    operands = [*parts[:first], packed, None, None][:3]
    (found,) = ir.interpret(import_model(model(*operands, bias)), {}).values()
    np.testing.assert_allclose(found, run_peer(model(*parts, bias), {})[0], 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ({5: np.int32([7])}, {}, "seqlens_k is out of range"),
        ({6: np.int32(3)}, {}, "a buffer of fixed size is not supported"),
        ({12: np.float32([1])}, {}, "input 'k_scale' is not supported"),
        ({}, {"sliding_window_cache": 1}, "sliding_window_cache is not supported"),
        ({}, {"kv_num_heads": 3}, "cannot divide 2 heads among 3"),
    ],
)
def test_refusals(inputs, attributes, message):
    model, feeds = one_layer(layer_inputs(1, 4, 1) | inputs, **attributes)
    with pytest.raises(ir.Error, match=message):
        ir.interpret(import_model(model), feeds)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embeddings_and_cross_attention(interleaved):
    w, fused = Writer(), {"domain": "com.microsoft"}
    feeds = {"x": w.weights(2, 5, 32), "by_head": w.weights(2, 2, 5, 16), "at": w.random.integers(0, 9, (2, 5))}
    for name, array in feeds.items():
        w.input(name, array.shape, onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
    whole, part = ([w.weights(20, pairs) for _ in range(2)] for pairs in (8, 4))
    results = [
        w.RotaryEmbedding("x", "at", *whole, interleaved=interleaved, **fused),
        w.RotaryEmbedding("by_head", [3], *part, interleaved=interleaved, rotary_embedding_dim=8, num_heads=2, **fused),
        w.MultiHeadAttention("x", w.weights(2, 2, 7, 16), w.weights(2, 2, 7, 16), w.weights(96), num_heads=2, **fused),
    ]
    for number, value in enumerate(results):
        w.output(f"y{number}", value, None)
    for found in run_both(w.model(), feeds):
        for result, wanted in zip(found, run_peer(w.model(), feeds), strict=True):
            np.testing.assert_allclose(result, wanted, 1e-5, 1e-5)


@pytest.mark.parametrize("attributes", [{}, {"softcap": 3.0, "left_window_size": 4}])
def test_onnx_attention_with_a_past(attributes):
    w = Writer()
    parts = [w.input(name, ["batch", "new", width]) for name, width in {"q": 64, "k": 32, "v": 32}.items()]
    past = [w.input(name, ["batch", 2, "past", 16]) for name in ("keys", "values")]
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    for name, value in zip(
        "xyz", w.Attention(*parts, None, *past, is_causal=1, outputs=[1] * 3, **heads, **attributes), strict=True
    ):
        w.output(name, value, None)
    module = canonical(w.model(25))
    (op,) = module.find_all(nn.Attention)
    assert (op.causal, op.group, op.masks, op.window, op.softcap) == (True, 2, (), *((5, 3) if attributes else (0, 0)))
    assert set(op.value.users) == {op, op.parent.terminator}
    feeds = {name: w.weights(1, 3, 64 if name == "q" else 32) for name in parts} | {
        name: w.weights(1, 2, 6, 16) for name in past
    }
    expected = ReferenceEvaluator(w.model(25)).run(None, feeds)
    np.testing.assert_allclose(ir.interpret(module, feeds)["x"], expected[0], 1e-5, 1e-5)


def test_fixed_shapes_fold_the_mask_and_still_give_its_band():
    model = plain_decoder(layers=1, window=5)
    feeds = {name: np.ones((1, 2, 9, 16), np.float32) for name in empty_past(model)} | list(steps([9, 12]))[1]
    module = import_model(model, shapes={name: array.shape for name, array in feeds.items()})
    Canonicalize().run(module)
    (op,) = module.find_all(nn.Attention)
    assert (op.causal, op.window, op.group, len(list(module.find_all(nn.Rotary)))) == (True, 5, 2, 2)
    np.testing.assert_allclose(ir.compile(module, "c").run(feeds)["logits"], run_peer(model, feeds)[0], 1e-4, 1e-4)


def chosen(seen, fill=LOWEST):
    return lambda w, behind: w.Where(seen(w, behind), 0.0, np.float32(fill))


MASKS = {
    "causal": (chosen(lambda w, behind: w.GreaterOrEqual(behind, 0)), (True, 0, False)),
    "one key ahead": (chosen(lambda w, behind: w.GreaterOrEqual(behind, -1)), (False, 0, False)),
    "not its own key": (chosen(lambda w, behind: w.Greater(behind, 0)), (True, 0, True)),
    "a mild penalty": (chosen(lambda w, behind: w.GreaterOrEqual(behind, 0), -3), (False, 0, False)),
    "a window alone": (chosen(lambda w, behind: w.Less(behind, 3)), (False, 0, False)),
    "a window with a hole": (
        chosen(lambda w, behind: w.And(w.Less(behind, 4), w.Xor(w.Less(behind, 0), w.Not(w.Equal(behind, 1))))),
        (True, 4, True),
    ),
    "a position bias": (
        lambda w, behind: w.Where(w.Less(behind, 0), LOWEST, w.Gather(w.weights(40), w.Abs(behind))),
        (True, 0, True),
    ),
    "a product": (lambda w, behind: w.Mul(w.Cast(w.Less(behind, 0), to=1), LOWEST), (True, 0, False)),
}


@pytest.mark.parametrize("name", MASKS)
def test_only_a_mask_that_hides_later_keys_is_causal(name):
    w, (mask, band) = Writer(), MASKS[name]
    query, key = w.input("query", ["new", 8]), w.Concat(w.input("past", ["old", 8]), "query", axis=0)
    old, total = (w.Gather(w.Shape(each), 0) for each in ("past", key))
    behind = w.Sub(w.Unsqueeze(w.Range(old, total, 1), [1]), w.Range(0, total, 1))
    scores = w.Add(w.MatMul(query, w.Transpose(key)), mask(w, behind))
    w.output("y", w.MatMul(w.Softmax(scores), key), None)
    module, feeds = canonical(w.model()), {"query": w.weights(7, 8), "past": w.weights(2, 8)}
    (op,) = module.find_all(nn.Attention)
    assert (op.causal, op.window, op.masked_band) == band
    np.testing.assert_allclose(ir.interpret(module, feeds)["y"], run_peer(w.model(), feeds)[0], 1e-5, 1e-5)


@pytest.mark.parametrize("negated", [1, 0])
def test_interleaved_rotation_is_found_and_a_mere_swap_is_not(negated):
    w = Writer()
    x, cos, sin = (w.input(name, ["n", 8]) for name in ("x", "cos", "sin"))
    parts = [w.Unsqueeze(w.Slice(x, [first], [8], [1], [2]), [2]) for first in (0, 1)]
    parts[1] = w.Neg(parts[1]) if negated else parts[1]
    w.output("y", w.Add(w.Mul(w.Reshape(w.Concat(*parts[::-1], axis=2), [0, 8]), sin), w.Mul(cos, x)), None)
    module, feeds = canonical(w.model()), {name: w.weights(3, 8) for name in (x, cos, sin)}
    assert [op.interleaved for op in module.find_all(nn.Rotary)] == [True] * negated
    np.testing.assert_allclose(ir.interpret(module, feeds)["y"], run_peer(w.model(), feeds)[0], 1e-5, 1e-5)


@pytest.mark.parametrize("make", [genai_decoder, plain_decoder])
@pytest.mark.parametrize("most", [1, 8])
def test_names_that_can_only_be_one(make, most):
    model = make(layers=1)
    dims = {"batch_size": (1, 1), "sequence_length": (1, most), "past_sequence_length": (0, 32)}
    module = canonical(model, dims)
    (op,) = module.find_all(nn.Attention)
    assert (op.group, len(list(module.find_all(nn.Rotary)))) == (2, 2)
    feeds = list(steps([most, 1]))
    found = run_steps(model, lambda inputs: ir.interpret(module, inputs).values(), feeds)
    np.testing.assert_allclose(found[1][0], run_steps(model, partial(run_peer, model), feeds)[1][0], 1e-4, 1e-4)


def test_a_half_precision_cache_is_carried_as_it_is(tmp_path):
    given = {at: x.astype(np.float16) if x.dtype.kind == "f" else x for at, x in layer_inputs(1, 0, 12).items()}
    model, feeds = one_layer(given, do_rotary=1)
    for port in model.graph.output:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    for port in model.graph.input[1:3]:
        port.type.tensor_type.shape.dim[2].dim_param = "past"
    onnx.save(model, path := tmp_path / "layer.onnx")
    carrying = compiled_once(ir.load(path, carry={"keys": "x3", "values": "x4"}), threads=1)
    for total in 12, 24:
        feeds |= {"x5": np.int32([total - 1]), "x6": np.array(total, np.int32)}
        found = carrying.run({name: x for name, x in feeds.items() if name not in ("x3", "x4")})["y"]
        wanted, feeds["x3"], feeds["x4"] = run_peer(model, feeds)
        np.testing.assert_allclose(found, wanted, 1e-2, 1e-2, strict=True)
