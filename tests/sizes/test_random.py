"""The random ops: their distributions, and when they repeat."""

import math

import numpy as np
import pytest
from support.data_sizes import parsed, runners
from support.sized_library import SizedLibrary, saved_model

import ir
from ir.importers.onnx import import_model

COUNT = 40_000


def draws(text, feeds=None, threads=2):
    interpreted, compiled = (run(feeds or {}) for run in runners(parsed(text, 22), threads=threads))
    for name, found in compiled.items():
        np.testing.assert_allclose(found.astype("f8"), interpreted[name].astype("f8"), 2e-3, 1e-5)
    return list(compiled.values())


def assert_follows(samples, cumulative):
    """By the Kolmogorov-Smirnov test, at a level of 0.001; and neighbours are not correlated."""
    flat = samples.astype("f8").ravel()
    expected = np.array([cumulative(x) for x in np.sort(flat)])
    assert abs(expected - (np.arange(flat.size) + 0.5) / flat.size).max() < 1.95 / math.sqrt(flat.size)
    assert abs(np.corrcoef(flat[1:], flat[:-1])[0, 1]) < 4 / math.sqrt(flat.size)


@pytest.mark.parametrize(("code", "dtype"), [(1, "f4"), (10, "f2"), (11, "f8")])
def test_uniform_and_normal(code, dtype):
    unit, uniform, normal = draws(
        f"""(float[n, 4] x) => (a, b, c) {{
            a = RandomUniform<shape = [{COUNT}], dtype = {code}>()
            b = RandomUniformLike<low = -2.0, high = 6.0, dtype = {code}>(x)
            c = RandomNormalLike<mean = 1.0, scale = 3.0, dtype = {code}>(x)
        }}""",
        {"x": np.zeros((COUNT // 4, 4), "f4")},
    )
    assert (unit.dtype, uniform.dtype, normal.dtype, normal.shape) == (dtype, dtype, dtype, (COUNT // 4, 4))
    assert 0 <= unit.min() < unit.max() < 1
    assert_follows(unit, lambda x: x)
    assert_follows(uniform, lambda x: (x + 2) / 8)
    assert_follows(normal, lambda x: (1 + math.erf((x - 1) / 3 / math.sqrt(2))) / 2)
    assert abs(np.corrcoef(unit, uniform.ravel())[0, 1]) < 0.02


def test_bernoulli_multinomial_and_dropout():
    chances = np.float32([0, 0.1, 0.3, 0.6, 0])
    text = f"""(float[n, 5] p, float[1, 5] logits) => (coins, classes, kept, mask)
        <float rate = {{0.25}}, bool on = {{1}}> {{
        coins = Bernoulli<dtype = 9>(p)
        classes = Multinomial<sample_size = {COUNT}>(logits)
        kept, mask = Dropout(p, rate, on)
    }}"""
    with np.errstate(divide="ignore"):
        feeds = {"p": np.tile(chances, (COUNT, 1)), "logits": np.log(chances)[None] + 90}
    coins, classes, kept, mask = draws(text, feeds)
    for shares in coins.mean(0), np.bincount(classes[0], minlength=5) / COUNT:
        np.testing.assert_allclose(shares, chances, 0.05)
    assert abs(mask.mean() - 0.75) < 0.005
    np.testing.assert_allclose(kept, feeds["p"] * mask / 0.75, 1e-6)


def test_a_fresh_model_repeats_and_each_run_differs():
    text = """(int64[1] k) => (a, b, c) {
        x = ConstantOfShape(k)
        a = RandomNormalLike(x)
        b = RandomNormalLike(x)
        c = RandomNormal<shape = [8], seed = 5.0>()
    }"""

    def sequence(threads, dims, text=text):
        model = ir.compile(import_model(parsed(text), dims=dims), threads=threads)
        return np.concatenate([y for k in (3, 3, 50_000, 3) for y in model.run({"k": np.array([k])}).values()])

    first = sequence(1, {})
    assert len(set(first[:28])) == 28
    # With a bound, no run is repeated for a greater capacity.
    np.testing.assert_array_equal(first, sequence(2, {"x_size": (0, 50_000)}))
    assert (first != sequence(1, {}, text.replace("5.0", "6.0"))).sum() == 4 * 8


@pytest.mark.parametrize("count", [3, 30])
def test_each_step_of_a_loop_draws_anew(count):
    (rows,) = draws(f"""() => (rows) <int64 n = {{{count}}}> {{
        rows = Loop<body = b (int64 i, bool on) => (on, o) {{ o = RandomUniform<shape = [2], seed = 1.0>() }}>(n, )
    }}""")
    assert len(set(rows.ravel())) == 2 * count


@pytest.mark.parametrize("cpu", ["native", "cortex-m4", "c99-32"])
def test_a_library_draws_what_the_jit_does(tmp_path, cpu):
    path = saved_model(tmp_path, "(float[n] x) => (a, b) { a = RandomUniformLike(x) b = RandomNormalLike(x) }")
    library, model = SizedLibrary(path, tmp_path, "--dim", "n=0..40", cpu=cpu), ir.compile(path)
    arrays = [np.zeros(n, "f4") for n in (40, 40, 3)]
    for run, x in zip(library.runs(*((x.shape, x) for x in arrays)), arrays, strict=True):
        np.testing.assert_allclose(run.outputs, model(x), 1e-5, 1e-6)


def test_the_bits_are_those_of_splitmix64():
    module = ir.parse("""func.func @main(%key: tensor<i64>, %at: tensor<2xi64>) -> tensor<2xi64> {
        %0 = nn.random_bits %key, %at : (tensor<i64>, tensor<2xi64>) -> tensor<2xi64>
        return %0 : tensor<2xi64>
    }""")
    bits = ir.compile(module)(np.array(0), np.arange(2))
    assert bits.view("u8").tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
