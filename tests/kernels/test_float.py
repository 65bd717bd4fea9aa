"""The host's float kernels against the interpreter, for each vector width that this machine can run."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support.c_programs import Library, missing_tool
from support.effort import effort
from support.kernel_cases import CASES, network
from support.layers import Network, assert_close

import ir
from ir import text
from ir.core import metadata
from ir.dialects import nn
from ir.rewrite import manager
from ir.support import diagnostics
from ir.target.host import MACHINES, Host, native_machine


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


@pytest.mark.parametrize("name", list(CASES)[1 :: effort(6, 2)])
def test_schedules_for_avx512(name, monkeypatch):
    """Where the CPU lacks AVX-512, LLVM splits the wide vectors."""
    present = tuple(feature for feature in native_machine().features if feature[0] == "+")
    wide = replace(native_machine(), features=present, vector_bytes=64, registers=32, l2_bytes=1 << 20)
    monkeypatch.setattr(Host, "machine", wide)
    monkeypatch.setenv("IR_CACHE_BYTES", "0")
    network(name).check(threads=2)


@pytest.mark.parametrize(
    ("cpu", "names"),
    [
        ("aarch64", ["ragged winograd", "sparse window", "inverted residual", "masked attention", "narrow groups"]),
        ("cortex-m4", ["first layer", "classifier", "average pool"]),
        ("riscv32", ["classifier", *effort([], ["inverted residual"])]),
        ("c99-clang", ["first layer", "channel shuffle"]),
        ("cortex-m55", ["uneven window", "masked attention", "channel shuffle"]),
    ],
)
def test_other_architectures_under_qemu(cpu, names, tmp_path):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    n = Network()
    n.returning(*(CASES[name](n) for name in names))
    text.save(n.module, tmp_path / "model.mlir")
    written = Library(tmp_path / "model.mlir", tmp_path / "built", cpu).run(*n.inputs.values()).outputs
    wanted = ir.interpret(n.module, n.inputs)
    found = {
        name: np.frombuffer(data, np.float32).reshape(wanted[name].shape)
        for name, data in zip(wanted, written, strict=True)
    }
    assert_close(found, wanted)


@pytest.mark.parametrize(
    ("method", "switch"), [("winograd", "winograd"), ("sparse", "skip_zeros"), ("strassen", "strassen")]
)
def test_each_method_is_reached_and_has_a_switch(method, switch):
    for name in [name for name in CASES if method in name]:
        assert method in network(name).kernels(host("haswell")), name
        assert method not in network(name).kernels(host("haswell", **{switch: False}))


@pytest.mark.parametrize("name", [name for name in CASES if "clipped" in name])
def test_taps_in_the_padding_are_skipped(name):
    assert "clipped" in network(name).kernels(host("haswell"))


@pytest.mark.parametrize("name", ["strided volume", "four axes", "computed weights", "few rows, transposed"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unusual_products_are_contractions(name, dtype):
    assert "product" in network(name, dtype).kernels(host("haswell"))


def test_large_intermediates_are_fused_away():
    assert network("stem").kernels(host("haswell")) == ["chain", "loops"]
    assert network("inverted residual").kernels(host("haswell")) == ["product", "chain", "loops"]
    assert network("attention").kernels(host("haswell")) == ["product", "attention", "product", "rows", "product"]


@pytest.mark.parametrize("special", ["weight", "input"])
def test_skipping_zeros_hides_no_nan(special):
    n = Network()
    values, weights = (n.random.standard_normal(shape).astype(np.float32) for shape in ((50, 256), (256, 96)))
    values[:, 5], values[7] = -1, 0
    if special == "weight":
        weights[5, 9] = np.inf
    else:
        values[3, 200] = np.nan
    n.returning(n.build(nn.MatMul, n.relu(n.input(values=values)), nn.constant(n.build, weights))).check()
    assert ("sparse" in n.kernels(host("haswell"))) == (special == "input")
    assert np.isnan(ir.interpret(n.module, n.inputs)["out0"]).any()


@pytest.mark.parametrize("name", ["ragged winograd", "sparse window", "inverted residual", "masked attention"])
def test_groups_planned_for_another_cpu_are_planned_again(name):
    n = network(name)
    module = n.fused(host("x86-64-v4"))
    del module.attributes[metadata.TARGET]
    remarks = []
    with diagnostics.handling(remarks.append):
        manager.run(module, "builtin.module(legalize)")
    assert ["groups again" in remark.message for remark in remarks] == [True]
    assert_close(ir.compile(module).run(n.inputs), ir.interpret(n.module, n.inputs))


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


@pytest.mark.parametrize("kind", [nn.MaxPool, nn.AveragePool])
def test_a_pool_computes_its_input_as_it_transposes_it(kind):
    n = Network()
    n.returning(n.pool(kind, n.build(nn.Abs, n.input(1, 64, 20, 56)), 3, 1, 1)).check()
    assert n.kernels()[0] == "chain"


@pytest.mark.parametrize("count", [65, 150])
def test_a_concatenation_of_many_parts_is_shared_among_kernels(count):
    types = [f"tensor<3x{1 + at % 3}xf32>" for at in range(count)]
    inputs = {
        f"arg{at}": np.full((3, 1 + at % 3), at, np.float32) + np.float32([[0], [0.25], [0.5]]) for at in range(count)
    }
    wanted = np.concatenate(list(inputs.values()), 1)
    ports = ", ".join(f"%{name}: {type}" for name, type in zip(inputs, types, strict=True))
    result = f"tensor<3x{wanted.shape[1]}xf32>"
    module = ir.parse(f"""
        func.func @main({ports}) -> {result} {{
          %y = nn.concat {", ".join(f"%{name}" for name in inputs)} {{axis = 1}} : ({", ".join(types)}) -> {result}
          return %y : {result}
        }}""")
    fused = text.parse(str(ir.run_passes(module, "builtin.module(canonicalize,fuse)")))
    assert max(len(group.operands) for group in fused.find_all(nn.Fused)) <= 64
    np.testing.assert_array_equal(ir.compile(module).run(inputs)["out0"], wanted)
