"""The integer kernels against the interpreter, on random layers and with every microkernel.

For a long run: IR_FUZZ_ROUNDS=20 pytest tests/tflite/test_kernels.py
"""

import os
import re

import numpy as np
import pytest
from support.c_programs import Library, missing_tool
from support.integer_layers import (
    DENSE,
    Bottlenecks,
    Deep,
    DeepAndModerate,
    Layers,
    Matrices,
    Moderate,
    ModerateMatrices,
    ProductsWithTables,
    Rectified,
    Saturating,
    Squares,
    Tables,
    lower,
    target,
)

import ir
from ir.codegen.llvm.objects import assembly
from ir.codegen.llvm.translate import translate
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.types import I8, I32, TensorType
from ir.dialects import func, nn, rt
from ir.kernels.contraction import geometry, saturation
from ir.kernels.contraction.sparse import Sparse
from ir.kernels.cpu.chain import Chain
from ir.target import host
from ir.text import save

SEEDS = range(int(os.environ.get("IR_FUZZ_ROUNDS", "1")))


def listing_of(module, cpu):
    machine, exports = host.MACHINES[cpu], {launch.callee: launch.callee for launch in module.find_all(rt.Launch)}
    return assembly(translate(module, machine, exports).text, machine)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("cpu", "threads"), [("native", 1), ("native", 3), ("x86-64", 1), ("x86-64-v3", 2)])
def test_compiled_here(cpu, threads, seed):
    if cpu != "native" and not host.native_machine().has("avx2"):
        pytest.skip("needs an x86-64 CPU with AVX2")
    layers = Layers([seed, threads, len(cpu)], 8, largest=40 if threads == 1 else 70)
    layers.check(ir.compile(layers.module, target(cpu), threads=threads).run(layers.inputs).values())


@pytest.fixture
def as_if_large(monkeypatch):
    """Small layers are quick to check, but would avoid Winograd's method to spare memory."""
    monkeypatch.setattr(geometry, "_SMALL_LAYER", 0)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.usefixtures("as_if_large")
def test_blocks_that_suit_the_caches(threads, seed):
    layers = Layers([seed, threads, 7], 10)
    assert not any(schedule["is_frugal"] for schedule in layers.schedules("native", "product"))
    layers.check(ir.compile(layers.module, threads=threads).run(layers.inputs).values())


def test_a_deep_sum_in_parts():
    layers = Deep(0, 1)
    assert layers.schedules("x86-64-v3", "product")[0]["parts"] > 1
    layers.check(ir.compile(layers.module, threads=2).run(layers.inputs).values())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("cpu", "threads", "largest", "worst"),
    [("x86-64", 1, 30, False), ("x86-64-v3", 3, 40, False), ("x86-64-v3", 1, 200, True)],
)
@pytest.mark.usefixtures("as_if_large")
def test_winograd_is_exact(cpu, threads, largest, worst, seed):
    if not host.native_machine().has("avx2"):
        pytest.skip("needs an x86-64 CPU with AVX2")
    layers = Squares([seed, threads], 4, largest, worst)
    assert layers.schedules(cpu, "winograd")
    layers.check(ir.compile(layers.module, target(cpu), threads=threads).run(layers.inputs).values())


@pytest.mark.parametrize(("depth", "outputs"), [(229, [4, 4]), (230, [2, 4])])
def test_winograd_stops_short_of_overflow(depth, outputs):
    """The sums of 4 x 4 tiles have 26 bits, and -128 * 127 * 9 * 230 needs 27."""
    x = np.full((1, depth, 18, 18), -128, np.int8)
    function = func.Func.create("main", [TensorType(x.shape, I8)], [TensorType((1, 16, 16, 16), I32)])
    build, module = Builder(function.block), ModuleOp.empty()
    module.block.append(function)
    weights = nn.constant(
        build, np.full((16, depth, 3, 3), 127, np.int8) - np.eye(16, 1, dtype=np.int8)[..., None, None]
    )
    build.op(func.Return, [build(nn.Conv, function.block.arguments[0], weights, None, pads=[0] * 4, **DENSE)])
    assert ir.compile(module, threads=1)(x)[0, 1].tolist() == [[-128 * 127 * 9 * depth] * 16] * 16
    lower(module, "x86-64-v3", "canonicalize,fuse")
    assert [group.schedule["outputs"] for group in module.find_all(nn.Fused) if group.schedule] == [outputs]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("cpu", "threads"), [("x86-64-v3", 1), ("x86-64-v3", 3), ("skylake-avx512", 1)])
@pytest.mark.usefixtures("as_if_large")
def test_sums_in_halves_are_exact(cpu, threads, seed):
    if not host.native_machine().has(needs := "avx2" if cpu == "x86-64-v3" else "avx512bw"):
        pytest.skip(f"needs the CPU extension {needs}")
    layers = Moderate([seed, threads, len(cpu)], 6, largest=60)
    assert "pmaddubsw_twice" in {schedule["microkernel"] for schedule in layers.schedules(cpu, "product")}
    layers.check(ir.compile(layers.module, target(cpu), threads=threads).run(layers.inputs).values())


@pytest.mark.usefixtures("as_if_large")
def test_an_excess_keeps_its_meaning_at_every_stage():
    layers = ModerateMatrices(3, 3, largest=16)
    lower(layers.module, "x86-64-v3", "canonicalize,fuse")
    assert list(layers.module.find_all(nn.Scatter))
    layers.check(ir.interpret(layers.module, layers.inputs).values())
    lower(layers.module, "x86-64-v3", "legalize")
    layers.check(ir.interpret(layers.module, layers.inputs).values())


def test_an_excess_in_a_deep_sum():
    if not host.native_machine().has("avx2"):
        pytest.skip("needs an x86-64 CPU with AVX2")
    layers = DeepAndModerate(1, 1)
    (schedule,) = layers.schedules("x86-64-v3", "product")
    assert (schedule["parts"] > 1, schedule["microkernel"]) == (True, "pmaddubsw_twice")
    layers.check(ir.compile(layers.module, target("x86-64-v3"), threads=2).run(layers.inputs).values())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["pmaddubsw", "pmaddubsw_twice"])
@pytest.mark.usefixtures("as_if_large")
def test_sums_in_halves_are_exact_where_every_step_has_an_excess(monkeypatch, kind, seed):
    if not host.native_machine().has("avx2"):
        pytest.skip("needs an x86-64 CPU with AVX2")
    monkeypatch.setattr(saturation, "excess_share", lambda _, microkernel: 0 if microkernel.name == kind else 9)
    layers = Saturating([seed, len(kind)], 6)
    assert kind in {schedule["microkernel"] for schedule in layers.schedules("x86-64-v3", "product")}
    layers.check(ir.compile(layers.module, target("x86-64-v3"), threads=1).run(layers.inputs).values())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("cpu", "threads", "largest"), [("x86-64-v3", 1, 40), ("x86-64-v3", 3, 90), ("skylake-avx512", 1, 40)]
)
@pytest.mark.usefixtures("as_if_large")
def test_skipping_zero_points(monkeypatch, cpu, threads, largest, seed):
    if not host.native_machine().has(needs := "avx2" if cpu == "x86-64-v3" else "avx512bw"):
        pytest.skip(f"needs the CPU extension {needs}")
    monkeypatch.setattr(Sparse, "cycles", lambda *_: 0)
    layers = Rectified([seed, threads, len(cpu)], 5, largest)
    assert layers.schedules(cpu, "sparse")
    layers.check(ir.compile(layers.module, target(cpu), threads=threads).run(layers.inputs).values())
    lower(layers.module, cpu, "canonicalize,fuse")
    layers.check(ir.interpret(layers.module, layers.inputs).values())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("cpu", "threads"), [("native", 2), ("x86-64-v3", 1)])
@pytest.mark.usefixtures("as_if_large")
def test_chains(monkeypatch, cpu, threads, seed):
    if not host.native_machine().has("avx2"):
        pytest.skip("needs an x86-64 CPU with AVX2")
    monkeypatch.setattr(Chain, "takes_neighbours", lambda *_: (True, True))
    layers = Bottlenecks([seed, threads], 2)
    assert [bool(each["before"] and each["after"]) for each in layers.schedules(cpu, "chain")] == [True] * 2
    layers.check(ir.compile(layers.module, target(cpu), threads=threads).run(layers.inputs).values())
    lower(layers.module, cpu, "canonicalize,fuse")
    layers.check(ir.interpret(layers.module, layers.inputs).values())


@pytest.mark.parametrize(("cpu", "needs"), [("native", None), ("x86-64-v3", "avx2"), ("x86-64-v4", "avx512bw")])
def test_tables(cpu, needs):
    if needs and not host.native_machine().has(needs):
        pytest.skip(f"needs the CPU extension {needs}")
    layers = Tables(0, 8)
    layers.check(ir.compile(layers.module, target(cpu)).run(layers.inputs).values())
    lower(layers.module, cpu, "canonicalize,fuse,legalize")
    layers.check(ir.interpret(layers.module, layers.inputs).values())


@pytest.mark.parametrize("cpu", ["native", "cortex-m4", "cortex-m55"])
def test_tables_after_products(cpu):
    layers = ProductsWithTables(0, 2)
    if cpu == "native":
        layers.check(ir.compile(layers.module).run(layers.inputs).values())
    lower(layers.module, cpu, "fuse")
    if cpu != "native":
        assert [group.kernel for group in layers.module.find_all(nn.Fused)] == ["product"] * 2
    lower(layers.module, cpu, "legalize")
    layers.check(ir.interpret(layers.module, layers.inputs).values())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("threads", "largest"), [(1, 12), (3, 90)])
def test_two_matrices(threads, largest, seed):
    layers = Matrices([seed, threads], 6, largest)
    layers.check(ir.compile(layers.module, threads=threads).run(layers.inputs).values())
    assert len(layers.schedules("native", "product")) == 6


def check_emulated(layers, folder, cpu):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    save(layers.module, folder / "layers.mlir")
    layers.check(Library(folder / "layers.mlir", folder, cpu).run(*layers.inputs.values()).outputs)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55", "aarch64"])
def test_emulated(tmp_path, cpu, seed):
    check_emulated(Layers([seed, len(cpu)], 10, largest=24), tmp_path, cpu)


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m3", "riscv32", "c99-clang"])
def test_cores_with_no_packed_arithmetic(tmp_path, cpu):
    check_emulated(Layers([0, len(cpu)], 6, largest=20), tmp_path, cpu)


@pytest.mark.parametrize(("kind", "kernel"), [(Squares, "winograd"), (Matrices, "product")])
@pytest.mark.usefixtures("as_if_large")
def test_emulated_methods(tmp_path, kind, kernel):
    layers = kind(0, 2, largest=20)
    assert layers.schedules("aarch64", kernel)
    check_emulated(layers, tmp_path, "aarch64")


@pytest.mark.parametrize(("kind", "kernel"), [(Squares, "winograd"), (Matrices, "product")])
@pytest.mark.usefixtures("as_if_large")
def test_methods_with_the_widest_vectors(kind, kernel):
    layers = kind(0, 1, largest=24)
    assert layers.schedules("skylake-avx512", kernel)
    for passes in ("canonicalize,fuse", "legalize"):
        lower(layers.module, "skylake-avx512", passes)
        layers.check(ir.interpret(layers.module, layers.inputs).values())
    assert re.search("vpmaddwd.*zmm", listing_of(layers.module, "skylake-avx512"))


@pytest.mark.parametrize("seed", SEEDS)
def test_emulated_tables(tmp_path, seed):
    check_emulated(Tables(seed, 8), tmp_path, "aarch64")


@pytest.mark.parametrize("seed", SEEDS)
def test_emulated_dot_products(tmp_path, seed):
    check_emulated(Layers(seed, 6, largest=24), tmp_path, "aarch64-dotprod")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("cpu", ["cascadelake", "alderlake", "cortex-m4", "cortex-m55"])
def test_every_stage_interprets(cpu, seed):
    """A group's body keeps its meaning, and its kernel stays inside its buffers."""
    layers = Layers([seed, len(cpu), 1], 5, largest=10)
    for passes in ("canonicalize,fuse", "legalize"):
        lower(layers.module, cpu, passes)
        layers.check(ir.interpret(layers.module, layers.inputs).values())


@pytest.mark.parametrize(
    ("cpu", "instructions"),
    [
        ("x86-64-v3", ["vpmaddwd.*ymm", "vpmuldq"]),
        ("skylake-avx512", ["vpmaddwd.*zmm"]),
        ("cascadelake", ["vpdpbusd.*zmm"]),
        ("alderlake", ["vpdpbusd.*ymm"]),
        ("aarch64", ["smlal", "sqrdmulh"]),
        ("cortex-m4", ["smlad", "sxtb16", "smmlar"]),
        ("cortex-m55", ["vmlava.s8", "vqrdmulh"]),
    ],
)
def test_instructions(cpu, instructions):
    function = func.Func.create("main", [TensorType((6, 64), I8)], [TensorType((6, 16), I8)])
    build, module = Builder(function.block), ModuleOp.empty()
    module.block.append(function)
    sums = build(nn.MatMul, function.block.arguments[0], nn.constant(build, np.eye(64, 16, dtype=np.int8)))
    factors = (nn.constant(build, np.full(16, value, np.int32) + np.arange(16, dtype=np.int32)) for value in (9, -20))
    build.op(func.Return, [build(nn.Requantize, sums, *factors, to=I8, rounding="double")])
    lower(module, cpu, "canonicalize,fuse,legalize")
    listing = listing_of(module, cpu)
    assert [pattern for pattern in instructions if not re.search(pattern, listing)] == []
