"""Caches that a model takes apart and puts together again."""

import numpy as np
import onnx
import pytest
from support.carried_models import CACHE, assert_same, by_hand, saved
from support.decoders import Writer

import ir

HEAD = """cache (float[batch, n, 4] x, float[{0}] "past.x") => (float[batch, n, 4] y, float[{1}] "present.x")
    <int64 zero = {{0}}, int64 one = {{1}}, int64[1] first = {{0}}> {{
    """
TRANSPOSED = (
    HEAD.format("batch, 4, kept", "batch, 4, ?")
    + """past = Transpose<perm = [0, 2, 1]>("past.x")
    all = Concat<axis = 1>(past, x)
    "present.x" = Transpose<perm = [0, 2, 1]>(all)
    scores = MatMul(x, "present.x")
    shares = Softmax(scores)
    y = MatMul(shares, all)
}"""
)
# As in the first exports of GPT-2. The keys are used before the new values exist.
STACKED = (
    HEAD.format("2, batch, kept, 4", "2, batch, ?, 4")
    + """old = Gather("past.x", zero)
    old_keys = Transpose<perm = [0, 2, 1]>(old)
    key = Transpose<perm = [0, 2, 1]>(x)
    keys = Concat<axis = 2>(old_keys, key)
    scores = MatMul(x, keys)
    old_values = Gather("past.x", one)
    value = Tanh(x)
    values = Concat<axis = 1>(old_values, value)
    shares = Softmax(scores)
    y = MatMul(shares, values)
    back = Transpose<perm = [0, 2, 1]>(keys)
    a = Unsqueeze(back, first)
    b = Unsqueeze(values, first)
    "present.x" = Concat<axis = 0>(a, b)
}"""
)
CASES = {
    "transposed": (TRANSPOSED, True),
    "stacked": (STACKED, True),
    "swapped": (STACKED.replace("(a, b)", "(b, a)"), False),
    "dependent": (STACKED.replace("value = Tanh(x)", "peak = ReduceMax(keys)  value = Mul(x, peak)"), False),
}


def check(path, past, steps, is_in_place):
    model = ir.compile(path, threads=1, carry=CACHE)
    for inputs, wanted in zip(steps, by_hand(path, {"past.x": np.zeros(past, np.float32)}, steps), strict=True):
        assert_same(model.run(inputs), wanted)
    text = str(ir.run_passes(ir.load(path, carry=CACHE), "canonicalize,fuse,legalize,bufferize"))
    buffers = [line for line in text.splitlines() if "= memref.alloc" in line and "kept" in line]
    # Attention's partial sums and scratch space are flat.
    assert ("updates = true" in text and not any("x?" in line for line in buffers)) == is_in_place


@pytest.mark.parametrize("name", CASES)
def test_only_a_past_that_ends_where_it_was_is_appended_to(tmp_path, name):
    (text, is_in_place), normal = CASES[name], np.random.default_rng(0).standard_normal
    steps = [{"x": normal((2, count, 4), np.float32) / 2} for count in (3, 1, 2)]
    check(saved(tmp_path, text), (2, 4, 0) if name == "transposed" else (2, 2, 0, 4), steps, is_in_place)


def test_the_optimised_attention_of_gpt2(tmp_path):
    w, options = Writer(), {"num_heads": 2, "unidirectional": 1, "domain": "com.microsoft", "outputs": [1, 1]}
    x, past = w.input("x", ["batch", "n", 16]), w.input("past.x", [2, "batch", 2, "kept", 8])
    results = w.Attention(x, w.weights(16, 48), w.weights(48), None, past, **options)
    for name, value in zip(("y", "present.x"), results, strict=True):
        w.output(name, value, None)
    onnx.save(w.model(), path := tmp_path / "gpt2.onnx")
    check(path, (2, 2, 2, 0, 8), [{"x": w.weights(2, count, 16)} for count in (3, 1, 12)], is_in_place=True)
