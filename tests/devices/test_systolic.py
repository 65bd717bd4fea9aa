"""The back end of examples/systolic."""

import shutil

import numpy as np
import pytest
from support.kernel_cases import convolution, residual
from support.layers import assert_close
from support.offloading import EXAMPLES, install, left_to_host, network_of, run_program

import ir
from ir import api
from ir.api import nn
from ir.support.plugins import temporary_plugin

PLUGIN = EXAMPLES / "systolic" / "graft_systolic" / "backend.py"
PRODUCTS = ("nn.matmul", "nn.conv", "nn.attention")


@pytest.fixture(autouse=True)
def systolic():
    with temporary_plugin():
        api.load_plugin(PLUGIN)
        yield


def attention(n):
    mask = n.input(values=np.where(np.arange(45) < 40, 0, np.finfo(np.float32).min).astype(np.float32))
    return n.build(nn.Attention, *(n.input(2, 3, 45, 20) for _ in range(3)), [mask], scale=0.2)


def small_cnn(n):
    x = n.relu(n.conv(n.input(1, 3, 24, 24), 24, size=3, stride=2, pad=1))
    y = n.conv(n.relu(n.conv(x, 24, size=3, pad=1)), 24, size=3, pad=1)
    return n.linear(n.reshape(n.relu(n.build(nn.Add, x, y)), 1, 24 * 12 * 12), 10)


MODELS = {
    "a product larger than local memory": lambda n: n.relu(n.linear(n.input(301, 1100), 203)),
    "a strided and dilated convolution": convolution((2, 5, 23, 19), 70, size=3, stride=2, dilation=2, pad=1),
    "a grouped convolution": convolution((1, 12, 9, 9), 6, size=3, groups=3),
    "a depthwise convolution": convolution((1, 6, 9, 9), 6, size=3, groups=6, pad=1),
    "a residual block": residual((1, 12, 10, 10)),
    "masked attention": attention,
    "a network": small_cnn,
}


def products_of(model):
    return [op for op in model.report["ops"] if op["op"] in PRODUCTS]


@pytest.mark.parametrize("name", MODELS)
def test_every_product_of_a_float_model_runs_on_the_array(name):
    network = network_of(MODELS[name])
    model = ir.compile(network.module, "systolic", threads=1)
    assert {op["backend"] for op in products_of(model)} == {"systolic"}
    assert_close(model.run(network.inputs), ir.interpret(network.module, network.inputs), 1e-2)


def test_a_calibrated_model_runs_in_int8():
    network, random = network_of(small_cnn), np.random.default_rng(1)
    samples = [{"arg0": random.standard_normal((1, 3, 24, 24), np.float32)} for _ in range(8)]
    model = ir.compile(network.module, "systolic", threads=1, calibration=samples)
    assert {op["backend"] for op in products_of(model)} == {"systolic"}
    assert {op["backend"] for op in model.report["ops"] if op["op"] == "nn.requantize"} == {"systolic"}
    assert_close(model.run(network.inputs), ir.interpret(network.module, network.inputs), 5e-2)


@pytest.mark.parametrize("rounding", ["half_even", "double"])
def test_int8_is_exact(rounding):
    def layer(n):
        a, b = (n.random.integers(-128, 128, shape, np.int8) for shape in ((70, 4000), (4000, 45)))
        sums = n.build(nn.MatMul, n.input(values=a), nn.constant(n.build, b), zero_point=-5)
        factors = [np.float32(2e-4), None] if rounding == "half_even" else [np.int32(1 << 30), np.int32(-11)]
        constants = (None if factor is None else nn.constant(n.build, factor) for factor in factors)
        return n.build(nn.Requantize, sums, *constants, to=api.types.I8, rounding=rounding, zero_point=3, low=-100)

    network = network_of(layer)
    model = ir.compile(network.module, "systolic", threads=1)
    assert [kind for kind, _ in left_to_host(model.report)] == ["nn.requantize"] * (rounding == "double")
    assert_close(model.run(network.inputs), ir.interpret(network.module, network.inputs), 0)


def test_the_back_end_is_short():
    assert len(PLUGIN.read_text().splitlines()) <= 80


def test_the_package_installs_and_is_found_by_its_entry_point(tmp_path):
    source, site = shutil.copytree(EXAMPLES / "systolic", tmp_path / "source"), tmp_path / "site"
    install(source, site)
    command = ("ir-run", EXAMPLES / "layer.mlir", "--target", "systolic", "--random-inputs", "--check", "--explain")
    status, printed = run_program(*command, folder=tmp_path, PYTHONPATH=str(site))
    assert (status, "on systolic:0" in printed) == (0, True), printed
