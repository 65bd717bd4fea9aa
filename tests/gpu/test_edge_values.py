"""Where C, LLVM or a machine leaves a result open, every back end gives the interpreter's."""

import numpy as np
import pytest
from support.gpu_cases import Graph

import ir
from ir.backends.opencl.device import missing_driver
from ir.core.types import F16, F32, I8, I16, I32, I64, UI8, UI16, UI32, UI64
from ir.dialects import nn

OPERATORS = (nn.Add, nn.Sub, nn.Mul, nn.Div, nn.Rem, nn.ShiftLeft, nn.ShiftRight, nn.Maximum, nn.Minimum)
INTEGERS = (I8, UI8, I16, UI16, I32, UI32, I64, UI64)
MAGNITUDES = (0, 0.9, 1, 200.5, 70000, 2**31 - 128, 2**31, 3e9, 2**32, 1e10, 2**63, 1.5e19, 2**64, 1e30, np.inf, np.nan)


@pytest.fixture(params=["llvm", "c", "opencl", "cuda", "vulkan"])
def check(request, monkeypatch):
    backend = request.param
    if backend in ("cuda", "vulkan"):
        request.getfixturevalue("driver" if backend == "cuda" else "validated")
    if backend == "opencl" and missing_driver():
        pytest.skip(missing_driver())
    # The compiler of the `c` back end then traps on whatever C leaves undefined.
    monkeypatch.setenv("CC", "cc -fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error")

    def run(build):
        graph = Graph(build)
        model = ir.compile(graph.module(), target=backend)
        assert backend in {op["backend"] for op in model.report["ops"]}
        assert {op["op"] for op in model.report["ops"] if op["backend"] != backend} <= {"nn.concat"}
        np.testing.assert_equal(model.run(graph.inputs), ir.interpret(graph.module(), graph.inputs))

    return run


def every_pair(g, values):
    return [g.given(np.ascontiguousarray(grid).ravel()) for grid in np.meshgrid(values, values)]


def joined(g, values):
    """As one result, which a GPU makes with one kernel."""
    return g(nn.Concat, values, axis=0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64])
def test_integers_wrap_shift_out_and_never_trap(check, dtype):
    def build(g):
        limits = np.iinfo(dtype)
        numbers = [limits.min, limits.max, 0, 1, -1, -7, limits.bits - 1, limits.bits, limits.bits + 1, 64, 100]
        a, b = every_pair(g, np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype))
        constants = [g.constant(np.array(number).astype(dtype)) for number in (0, -1, limits.bits, limits.min)]
        by_constants = [g(kind, a, constant) for kind in (nn.Div, nn.ShiftRight) for constant in constants]
        return joined(g, [*(g(kind, a, b) for kind in OPERATORS), *by_constants, g(nn.Abs, a), g(nn.Neg, a)])

    check(build)


def test_floats_that_fit_no_integer(check):
    def build(g):
        x = g.given(np.array([sign * magnitude for magnitude in MAGNITUDES for sign in (1, -1)], np.float32))
        return joined(g, [g(nn.Cast, g(nn.Cast, x, to=integer), to=I64) for integer in INTEGERS])

    check(build)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.uint32])
def test_widened_integers_compare_with_constants(check, dtype):
    def build(g):
        x = np.array([0, 1, -1, 7, np.iinfo(dtype).min, np.iinfo(dtype).max]).astype(dtype)
        pairs = [(predicate, bound) for predicate in ("lt", "ge", "eq") for bound in (0, -1, 7)]
        tests = [g(nn.Compare, g(nn.Cast, g.given(x), to=I64), g.constant(n, I64), predicate=p) for p, n in pairs]
        return joined(g, tests)

    check(build)


@pytest.mark.parametrize("check", ["llvm", "opencl", "vulkan"], indirect=True)
def test_every_half_converts_both_ways(check):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float32)
        between = (exact[:-1] + exact[1:]) / 2
    singles = np.concatenate([between, np.nextafter(between, 0), np.float32([65519, 65520, 1e30, 1e-30])])
    check(lambda g: [g(nn.Cast, g.given(halves), to=F32), g(nn.Cast, g.given(singles), to=F16)])


@pytest.mark.parametrize("check", ["llvm", "vulkan"], indirect=True)
def test_a_quotient_of_halves_is_rounded_before_it_is_quantised(check):
    x = np.linspace(-30, 30, 999).astype(np.float16)
    check(lambda g: g(nn.Quantize, g.given(x), g.constant(np.float16(0.013)), g.constant(np.int16(0))))


def test_a_product_is_rounded_before_it_is_added(check):
    x = np.float32(1) + np.arange(1, 33, dtype=np.float32) / 2**12
    check(lambda g: g(nn.Sub, g(nn.Mul, g.given(x), g.given(x)), g.given(x * x)))


def test_extremes_keep_nan(check):
    def build(g):
        a, b = every_pair(g, np.array([np.nan, np.inf, -np.inf, 1.5, -2], np.float32))
        nan = g.constant(np.float32(np.nan))
        pairs = [g(kind, *pair) for kind in (nn.Maximum, nn.Minimum) for pair in ((a, b), (a, nan), (nan, b))]
        return joined(g, [*pairs, g(nn.Clamp, a, low=-1.0, high=1.0), g(nn.Div, a, b)])

    check(build)


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        (UI8, [255, 44, 0, 0, 0]),
        (I32, [-1, 300, -(2**31), -(2**31), -(2**31)]),
        (UI32, [2**32 - 1, 300, 3 * 2**30, 0, 0]),
        (I64, [-1, 300, 3 * 2**30, -(2**63), -(2**63)]),
        (UI64, [2**64 - 1, 300, 3 * 2**30, 3 * 2**62, 2**63]),
    ],
)
def test_the_interpreters_casts_do_not_depend_on_the_machine(to, expected):
    graph = Graph(lambda g: g(nn.Cast, g.given(np.array([-1.5, 300.5, 3 * 2**30, 3 * 2**62, np.nan])), to=to))
    assert ir.interpret(graph.module(), graph.inputs)["out0"].tolist() == expected
