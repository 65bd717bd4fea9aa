"""The host's own elementary functions and divisions, against NumPy in a wider type."""

import numpy as np
import pytest
from support.layers import Network

import ir
from ir.dialects import nn

NAMES = "sin cos tan asin acos atan sinh cosh asinh acosh atanh expm1 log1p log exp tanh".split()  # noqa: SIM905
OPS = {"log": nn.Log, "exp": nn.Exp, "tanh": nn.Tanh}


def arguments(dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = [
        *(random.uniform(0, end, 2000) for end in (1, 8, 100, 800, 2e5)),
        np.exp(random.uniform(np.log(limits.tiny), np.log(limits.max), 2000)),
        1 + np.outer([1, -1], 2.0 ** -np.arange(24)).ravel(),
        np.arange(0, 60000, 97) * np.pi / 2,
        [0, 1, limits.smallest_subnormal, limits.max, np.inf, np.nan, np.log(limits.max) + 0.5],
    ]
    return np.outer([1, -1], np.concatenate(sizes)).ravel().astype(dtype)


def run(n, *results):
    return ir.compile(n.returning(*results).module).run(n.inputs).values()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_within_four_units_in_the_last_place(dtype):
    n, values = Network(), arguments(dtype)
    x, names = n.input(values=values), NAMES if dtype == np.float64 else NAMES[:-2]
    results = run(n, *(n.build(OPS[name], x) if name in OPS else n.build(nn.Math, x, function=name) for name in names))
    for name, found in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            wanted = getattr(np, name.replace("a", "arc", name[0] == "a"))(values.astype(np.longdouble)).astype(dtype)
        limits = np.finfo(dtype)
        np.testing.assert_allclose(found, wanted, 4 * limits.eps, limits.smallest_subnormal, err_msg=name)
        assert (np.signbit(found) == np.signbit(wanted))[wanted == 0].all(), name


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.float16, np.float32])
def test_quotients_and_remainders_are_exact(dtype):
    n, random = Network(), np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        edges = [0, -0.0, 1, -1, 0.1, np.inf, -np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal]
        drawn = random.standard_normal(90) * 10 ** random.uniform(-5, 4, 90)
    else:
        least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = [0, 1, -1, 3, least, least + 1, greatest - 1, greatest]
        drawn = random.integers(least, greatest, 90) >> random.integers(0, 8 * np.dtype(dtype).itemsize, 90)
    values = np.concatenate([edges, drawn]).astype(dtype)
    a, b = n.input(values=values[:, None]), n.input(values=values)
    results = run(n, n.build(nn.Div, a, b), n.build(nn.Rem, a, b))
    for found, wanted in zip(results, ir.interpret(n.module, n.inputs).values(), strict=True):
        np.testing.assert_array_equal(found, wanted)
        assert (np.signbit(found) == np.signbit(wanted))[wanted == 0].all()
