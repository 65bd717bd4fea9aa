"""Imported models give TFLite Micro's results: the same bytes for int8, on every host."""

import numpy as np
import pytest
from support.c_programs import Library, missing_tool
from support.effort import crossed, effort
from support.tflite_cases import CASES, build_case, combined_case
from support.tflite_models import Model, assert_same, micro, mlperf_model

import ir
from ir.core.metadata import signature_of
from ir.importers.tflite import import_model
from ir.rewrite import manager

EMULATED = ("cortex-m4", "cortex-m55", "aarch64")
OTHER_CORES = ("cortex-m0", "cortex-m3", "cortex-m7", "cortex-m33", "cortex-m85", "riscv32")
ARENAS = {"ad": 3_984, "ic": 55_984, "kws": 24_272, "vww": 84_000}
INSTRUCTIONS_PER_PRODUCT = {"cortex-m0": 6, "cortex-m3": 2.5, "cortex-m4": 2.5, "cortex-m55": 0.8, "riscv32": 3.2}
IC_PRODUCTS = 12_501_632


def library(path, folder, cpu):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    return Library(path, folder, cpu)


@pytest.mark.parametrize("name", CASES)
def test_case(tmp_path, name):
    model = build_case(name)
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs()
    wanted = micro(path)(*inputs.values())
    assert len(np.unique(wanted[0])) > 2
    assert_same(ir.interpret(ir.load(path), inputs).values(), wanted)
    assert_same(ir.compile(path, threads=1).run(inputs).values(), wanted)


HALVES = [("int8", 0), ("int8", 1), ("float32", 0), ("float32", 1)]


@pytest.mark.parametrize(("cpu", "part"), crossed(EMULATED, HALVES))
def test_cases_on_other_hosts(tmp_path, cpu, part):
    """In halves, since a board's command line has room for only so many file names."""
    dtype, half = part
    model = combined_case([name for name in CASES if name.endswith(dtype)][half::2])
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs().values()
    assert_same(library(path, tmp_path, cpu).run(*inputs).outputs, micro(path, len(model.outputs))(*inputs))


@pytest.mark.parametrize(("cpu", "dtype"), crossed(OTHER_CORES, ["int8", "float32"]))
def test_a_network_on_other_cores(tmp_path, cpu, dtype):
    model = build_case(f"network-{dtype}")
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs().values()
    assert_same(library(path, tmp_path, cpu).run(*inputs).outputs, micro(path)(*inputs))


@pytest.mark.parametrize("scale", [1e-4, 0.004, 0.1, 0.9, 20])
@pytest.mark.parametrize("kind", ["LOGISTIC", "SOFTMAX"])
def test_fixed_point_functions_at_any_scale(tmp_path, kind, scale):
    model = Model()
    model.fraction(kind, model.input((400, 5), scale=scale), **({"Beta": 1.0} if kind == "SOFTMAX" else {}))
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs()
    wanted = micro(path)(*inputs.values())
    assert_same(ir.interpret(ir.load(path), inputs).values(), wanted)
    assert_same(ir.compile(path, threads=1).run(inputs).values(), wanted)


def test_channels_that_meet_only_zeros_are_dropped(tmp_path):
    """Through a depthwise layer, through a pool and a reshape, and between dense layers; but not from an output."""
    model = Model()

    def ignoring(y, unused):
        model.operators[-1][1][1].data[..., unused] = 0
        return y

    x = model.conv(model.conv(model.input((1, 6, 6, 3)), 40, activation="RELU"), 40, depthwise=True)
    x = ignoring(model.conv(x, 32, (1, 1)), np.arange(40) % 3 > 0)
    x = model.reshape(model.pool("AVERAGE_POOL_2D", x, (6, 6), padding="VALID"), (1, 32))
    x = ignoring(model.dense(x, 24, gain=4), slice(0, 25))
    shown = ignoring(model.dense(x, 20, per_channel=True), slice(3, 12))
    model.outputs = [shown, ignoring(model.dense(shown, 5), slice(1, None))]
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs()
    module = import_model(path)
    names = [op.label for op in module.walk() if op.name in ("nn.conv", "nn.matmul")]
    manager.run(module, "builtin.module(canonicalize)")
    layers = [(op.label, op.result.shape[1]) for op in module.walk() if op.name in ("nn.conv", "nn.matmul")]
    assert layers == list(zip(names, [16, 16, 8, 16, 20, 5], strict=True))
    assert_same(ir.compile(path, threads=1).run(inputs).values(), micro(path, 2)(*inputs.values()))


def memory_bytes(built):
    return sum(size for role in ("POOL", "INPUT", "OUTPUT") for size in built.sizes(role))


def samples(path, count):
    """Noise of several strengths, since full-range noise saturates most layers."""
    (port,) = signature_of(import_model(path)).inputs
    random = np.random.default_rng(0)
    for number in range(count):
        noise = random.uniform(-128, 128, port.type.shape) / (1 << number % 4)
        yield np.floor(noise + (random.uniform(-60, 60) if number % 4 else 0)).clip(-128, 127).astype(np.int8)


@pytest.mark.parametrize("name", ARENAS)
def test_mlperf_here(tmp_path, name):
    path = mlperf_model(f"{name}_int8")
    oracle, compiled, from_c = micro(path), ir.compile(path), library(path, tmp_path, "native")
    assert memory_bytes(from_c) <= ARENAS[name]
    for x in samples(path, effort(8, 100)):
        wanted = oracle(x)
        assert_same([compiled(x)], wanted)
        assert_same(from_c.run(x).outputs, wanted)


EACH_CORE_ONCE = [
    *(("ic", cpu) for cpu in INSTRUCTIONS_PER_PRODUCT),
    *[("ad", "cortex-m7"), ("kws", "cortex-m33"), ("kws", "aarch64"), ("vww", "cortex-m85")],
]


@pytest.mark.parametrize(("name", "cpu"), effort(EACH_CORE_ONCE, crossed(ARENAS, EMULATED + OTHER_CORES)))
def test_mlperf_emulated(tmp_path, name, cpu):
    path = mlperf_model(f"{name}_int8")
    oracle, built = micro(path), library(path, tmp_path, cpu)
    for x in samples(path, effort(2, 3)):
        outcome = built.run(x)
        assert_same(outcome.outputs, oracle(x))
    assert memory_bytes(built) <= ARENAS[name]
    if cpu in INSTRUCTIONS_PER_PRODUCT:
        assert 0 < outcome.stack_bytes < 2048
        assert name != "ic" or 0 < outcome.instructions <= INSTRUCTIONS_PER_PRODUCT[cpu] * IC_PRODUCTS


@pytest.mark.parametrize("cpu", ["native", "cortex-m4", "cortex-m55"])
def test_mlperf_float(tmp_path, cpu):
    path = mlperf_model("ic_float")
    x = np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 3)).astype(np.float32)
    y = ir.compile(path)(x) if cpu == "native" else library(path, tmp_path, cpu).run(x).outputs[0]
    np.testing.assert_allclose(y, micro(path)(x)[0], atol=1e-4)
