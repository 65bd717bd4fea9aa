"""The host's float kernels against the interpreter, for each vector width that this machine can run."""

import math

import numpy as np
import pytest
from support.kernel_cases import CASES, network
from support.layers import Network

import ir
from ir.dialects import nn
from ir.target.host import MACHINES, native_machine


def host(cpu="native", **options):
    return {"kind": "composite", "host": {"kind": "llvm", "cpu": cpu, **options}, "devices": []}


NARROWER = [
    cpu
    for cpu in ("haswell", "x86-64")
    if native_machine().is_x86 and MACHINES[cpu].vector_bytes < native_machine().vector_bytes
]


@pytest.mark.parametrize("name", CASES)
def test_this_machine(name):
    network(name).check(threads=2)


@pytest.mark.parametrize("name", list(CASES)[::2])
def test_narrower_vectors_and_other_thread_counts(name):
    number = list(CASES).index(name) // 2
    cpus = NARROWER or ["native"]
    network(name).check(host(cpus[number % len(cpus)]), threads=(1, 3, 7)[number % 3])


@pytest.mark.parametrize("name", ["dilated", "depthwise", "masked attention", "classifier"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 4e-3), (np.float64, 1e-12)])
def test_other_precisions(name, dtype, tolerance):
    network(name, dtype).check(tolerance=tolerance)


def test_winograd_has_a_switch():
    assert "winograd" in network("winograd").kernels(host("haswell"))
    assert "winograd" not in network("winograd").kernels(host("haswell", winograd=False))


def test_large_intermediates_are_fused_away():
    assert network("stem").kernels(host("haswell")) == ["chain", "loops"]
    assert network("inverted residual").kernels(host("haswell")) == ["product", "chain", "loops"]
    assert network("attention").kernels(host("haswell")) == ["product", "attention", "product", "rows", "product"]


SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-30, -1e-30, 3e38, -3e38, 88.7, 88.8, -85.9]


@pytest.mark.parametrize("kind", [nn.Exp, nn.Erf, nn.Tanh, nn.Sigmoid, nn.Relu])
def test_approximations_are_close_and_keep_special_values(kind):
    n = Network()
    values = np.concatenate([np.linspace(-20, 20, 4001), SPECIAL]).astype(np.float32)
    n.returning(n.build(kind, n.input(values=values)))
    found, wanted = ir.compile(n.module)(values), ir.interpret(n.module, n.inputs)["out0"]
    np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-37)


def test_nan_spreads_through_max_pool_and_softmax_as_in_the_interpreter():
    n = Network()
    values = n.random.standard_normal((1, 20, 6, 40)).astype(np.float32)
    values[0, 3, 2, 7], values[0, 9, 0, 0], values[0, 11, 5, 39] = np.nan, np.inf, -np.inf
    x = n.input(values=values)
    n.returning(n.pool(nn.MaxPool, x, 3, 2, 1), n.build(nn.Softmax, x, axis=3)).check()
