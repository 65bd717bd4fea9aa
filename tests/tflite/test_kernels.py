"""The integer kernels against the interpreter, on random layers and with every microkernel.

For a long run: IR_FUZZ_ROUNDS=20 pytest tests/tflite/test_kernels.py
"""

import os
import re

import numpy as np
import pytest
from support.c_programs import Library, missing_tool

import ir
from ir.codegen.llvm.objects import assembly
from ir.codegen.llvm.translate import translate
from ir.core.builder import Builder
from ir.core.dtypes import from_dtype, to_dtype
from ir.core.module import ModuleOp
from ir.core.types import I8, I16, I32, UI8, FunctionType, TensorType
from ir.dialects import func, nn, rt
from ir.kernels.contraction import geometry, saturation
from ir.kernels.contraction.sparse import Sparse
from ir.kernels.cpu.chain import Chain
from ir.rewrite import manager
from ir.target import host
from ir.target.parsing import parse_target
from ir.target.target import set_target
from ir.text import save

SEEDS = range(int(os.environ.get("IR_FUZZ_ROUNDS", "1")))
DENSE = {"strides": (1, 1), "dilations": (1, 1)}


class Layers:
    """A function with an input and an output for each of `count` random layers."""

    def __init__(self, seed, count, largest=40):
        self.random, self.largest = np.random.default_rng(seed), largest
        self.function = func.Func.create("main", [])
        self.build = Builder(self.function.block)
        results = [self.epilogue(*self.pick(self.conv, self.conv, self.conv, self.matmul)()) for _ in range(count)]
        self.build.op(func.Return, results)
        arguments = self.function.block.arguments
        self.function.function_type = FunctionType(*(tuple(v.type for v in side) for side in (arguments, results)))
        self.module = ModuleOp.empty()
        self.module.block.append(self.function)
        self.inputs = {f"arg{x.index}": self.integers(x.shape, to_dtype(x.element)) for x in arguments}
        self.wanted = list(ir.interpret(self.module, self.inputs).values())

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def size(self, most):
        return int(self.random.integers(1, most + 1))

    def integers(self, shape, dtype):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def operands(self, shape, weight_shape):
        """Channels first or last, and weights that may be too wide for a byte instruction."""
        element, order = self.pick(I8, UI8), self.pick(range(len(shape)), (0, *range(2, len(shape)), 1))
        x = self.function.block.add_argument(TensorType(tuple(shape[axis] for axis in order), element))
        x = self.build(nn.Transpose, x, permutation=np.argsort(order).tolist())
        weights = self.integers(weight_shape, self.pick(np.int8, np.int8, np.int8, np.uint8))
        weights = weights.astype(np.int16) - 77 if self.size(6) == 1 else weights
        return x, nn.constant(self.build, weights), int(self.integers((), to_dtype(element)))

    def conv(self):
        rank, groups = self.pick(1, 2, 2, 2), self.pick(1, 1, 3, self.size(self.largest))
        depth, columns = (1, self.pick(1, 1, 2)) if groups > 3 else (self.size(self.largest), self.size(self.largest))
        window, strides, dilations = ([self.pick(1, self.size(most)) for _ in range(rank)] for most in (5, 3, 2))
        pads = [self.pick(0, self.size(3)) for _ in range(2 * rank)] if self.size(3) > 1 else [0] * 2 * rank
        least = [max(0, (window[at] - 1) * dilations[at] - pads[at] - pads[rank + at]) for at in range(rank)]
        shape = (self.pick(1, 1, 2), groups * depth, *(low + self.size(self.largest // 2) for low in least))
        x, weights, zero_point = self.operands(shape, (groups * columns, depth, *window))
        bias = self.pick(None, nn.constant(self.build, self.integers(groups * columns, np.int16).astype(np.int32)))
        options = {"strides": strides, "dilations": dilations, "pads": pads, "groups": groups}
        return self.build(nn.Conv, x, weights, bias, zero_point=zero_point, **options), (-1,) + (1,) * rank

    def matmul(self):
        depth, columns = self.size(4 * self.largest), self.size(4 * self.largest)
        rows = self.pick((1,), (self.size(self.largest // 2),), (2, self.size(5)))
        x, weights, zero_point = self.operands((*rows, depth), (depth, columns))
        y = self.build(nn.MatMul, x, weights, zero_point=zero_point)
        bias = nn.constant(self.build, self.integers(columns, np.int16).astype(np.int32))
        return (self.build(nn.Add, y, bias) if self.size(2) == 1 else y), (-1,)

    def epilogue(self, sums, along):
        channels, to = self.pick(1, sums.shape[-len(along)]), self.pick(np.int8, np.uint8)
        zero_point = int(self.integers((), to))
        ends = {"to": from_dtype(np.dtype(to)), "zero_point": zero_point, "low": self.pick(None, zero_point)}

        def factor(low, high, dtype):
            return nn.constant(self.build, self.random.uniform(low, high, channels).astype(dtype).reshape(along))

        match self.size(5):
            case 1:
                return sums
            case 2:
                y = self.build(nn.Requantize, sums, factor(1e-4, 4e-3, np.float32), **ends)
                return self.table(y) if zero_point % 2 else y
        shifts = factor(-13, self.pick(-7, -7, 2), np.int32)
        return self.build(nn.Requantize, sums, factor(1 << 29, 1 << 31, np.int32), shifts, rounding="double", **ends)

    def table(self, x):
        return self.build(nn.Gather, nn.constant(self.build, self.integers(256, self.pick(np.int8, np.uint8))), x)

    def schedules(self, cpu, kernel):
        module = self.module.clone()
        lower(module, cpu, "canonicalize,fuse")
        return [group.schedule for group in module.find_all(nn.Fused) if group.kernel == kernel]

    def check(self, outputs):
        for got, wanted in zip(outputs, self.wanted, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


def target(cpu):
    return {"kind": "composite", "host": {"kind": "llvm", "cpu": cpu}, "devices": []}


def lower(module, cpu, passes):
    set_target(module, parse_target(target(cpu)))
    manager.run(module, f"builtin.module({passes})", strict=False)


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


class Deep(Layers):
    def matmul(self):
        x, weights, zero_point = self.operands((200, 8192), (8192, 70))
        return self.build(nn.MatMul, x, weights, zero_point=zero_point), (-1,)

    conv = matmul


def test_a_deep_sum_in_parts():
    layers = Deep(0, 1)
    assert layers.schedules("x86-64-v3", "product")[0]["parts"] > 1
    layers.check(ir.compile(layers.module, threads=2).run(layers.inputs).values())


class Squares(Layers):
    """Layers that Winograd's method suits. With `worst`, the weights and inputs make the sums as large as can be."""

    def __init__(self, seed, count, largest=40, worst=False):
        self.worst = worst
        super().__init__(seed, count, largest)

    def integers(self, shape, dtype):
        values, limits = super().integers(shape, dtype), np.iinfo(dtype)
        if not self.worst or np.ndim(values) < 4:
            return values
        is_low = self.random.random(shape) < self.pick(0, 0.02, 0.5, 1)
        return np.where(is_low, limits.min, limits.max).astype(dtype)

    def conv(self):
        depth, columns = self.largest // 2 + self.size(self.largest), 15 + self.size(20)
        shape = (self.pick(1, 1, 2), depth, 5 + self.size(14), 7 + self.size(12))
        x, weights, zero_point = self.operands(shape, (columns, depth, 3, 3))
        pads = [self.pick(0, 1, 1, 2) for _ in range(4)]
        window = DENSE | {"dilations": (self.pick(1, 1, 2), self.pick(1, 1, 3)), "pads": pads}
        return self.build(nn.Conv, x, weights, None, zero_point=zero_point, **window), (-1, 1, 1)

    matmul = conv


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


class Moderate(Layers):
    """A few of the weights could overflow 16 bits together, and the inputs are extreme enough that they do."""

    def operands(self, shape, weight_shape):
        x, _, zero_point = super().operands(shape, (1,))
        weights = self.random.normal(0, self.pick(6, 18, 22), weight_shape)
        outliers = self.random.random(weight_shape) < self.pick(0, 0.003)
        weights = np.where(outliers, self.pick(-128, 127), weights.clip(-128, 127))
        return x, nn.constant(self.build, weights.astype(np.int8)), zero_point

    def integers(self, shape, dtype):
        values, limits = super().integers(shape, dtype), np.iinfo(dtype)
        return np.where(values % 4 == 0, limits.min, limits.max).astype(dtype) if np.ndim(values) > 1 else values


class ModerateMatrices(Moderate):
    shapes = (4, 96), (96, 28)

    def matmul(self):
        x, weights, zero_point = self.operands(*self.shapes)
        return self.build(nn.MatMul, x, weights, zero_point=zero_point), (-1,)

    conv = matmul


class DeepAndModerate(ModerateMatrices):
    shapes = (64, 8192), (8192, 40)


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


class Saturating(Layers):
    """Inputs and weights lie at the ends of their types, in long runs or at random."""

    def integers(self, shape, dtype):
        values, limits = super().integers(shape, dtype), np.iinfo(dtype)
        is_low = self.random.random(np.shape(values)) < self.pick(0, 0, 0.5, 1)
        return np.where(is_low, limits.min, limits.max).astype(dtype) if np.ndim(values) > 1 else values

    def operands(self, shape, weight_shape):
        x, _, zero_point = super().operands(shape, (1,))
        weights = self.integers(weight_shape, np.int8)
        weights.flat[0] = 1  # Equal weights would not be packed.
        return x, nn.constant(self.build, weights), zero_point

    def epilogue(self, sums, along):
        return sums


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


class Rectified(Layers):
    """Half of each layer's input is its zero point."""

    def size(self, most):
        return 2 * super().size(most // 2) if most >= self.largest else super().size(most)

    def operands(self, shape, weight_shape):
        x, weights, middle = super().operands(shape, weight_shape)
        to, middle = self.pick(I8, UI8), 128 * (x.element == UI8)
        zero_point = to.bounds[0] + self.pick(0, 0, 37)
        ends = {"to": to, "input_zero_point": middle, "zero_point": zero_point, "low": zero_point}
        return self.build(nn.Requantize, x, nn.constant(self.build, np.float32(2.5)), **ends), weights, zero_point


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


class Bottlenecks(Moderate):
    """A depthwise convolution between two dense ones, with all of them rounding as one framework does."""

    def conv(self):
        channels, expanded = self.pick(5, 16, 24), self.pick(20, 43, 96)
        shape, window = (self.pick(1, 2), channels, 9 + self.size(20), 9 + self.size(20)), self.pick(3, 3, 5)
        x, _, zero_point = self.operands(shape, (1,))
        self.is_fixed_point = self.pick(False, False, True)
        x, zero_point = self.layer(x, zero_point, (expanded, channels, *[self.pick(1, 1, 3)] * 2))
        x, zero_point = self.layer(x, zero_point, (expanded, 1, window, window), self.pick(1, 2))
        return self.layer(x, zero_point, (self.pick(7, 24), expanded, 1, 1))[0], None

    matmul = conv

    def layer(self, x, zero_point, shape, stride=1):
        weights = nn.constant(self.build, self.random.normal(0, 18, shape).astype(np.int8))
        bias = self.random.integers(-3000, 3000, shape[0], np.int32)
        bias[0] = self.pick(0, 2**30 + 1)
        options = {"strides": (stride, stride), "pads": [shape[2] // 2] * 4, "groups": x.shape[1] // shape[1]}
        sums = self.build(nn.Conv, x, weights, nn.constant(self.build, bias), zero_point=zero_point, **DENSE | options)
        to = self.pick(np.int8, np.uint8)
        ends = {"to": from_dtype(np.dtype(to)), "zero_point": int(self.integers((), to))}
        ends["high"] = self.pick(None, int(np.iinfo(to).max) - 9)
        scales = self.random.uniform(0.5, 1, (shape[0], 1, 1))
        if self.is_fixed_point:
            factors = (nn.constant(self.build, np.int32(each)) for each in (scales * (2**31 - 1), -7))
            y = self.build(nn.Requantize, sums, *factors, rounding="double", **ends)
        else:
            y = self.build(nn.Requantize, sums, nn.constant(self.build, np.float32(scales / 128)), **ends)
        return y, ends["zero_point"]

    def epilogue(self, y, along):
        return y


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


class Tables(Layers):
    def matmul(self):
        x, _, _ = self.operands((self.size(5), self.pick(3, 8, 16, 21, 32, 300)), (1,))
        return x, None

    conv = matmul

    def epilogue(self, x, along):
        return self.table(x)


@pytest.mark.parametrize(("cpu", "needs"), [("native", None), ("x86-64-v3", "avx2"), ("x86-64-v4", "avx512bw")])
def test_tables(cpu, needs):
    if needs and not host.native_machine().has(needs):
        pytest.skip(f"needs the CPU extension {needs}")
    layers = Tables(0, 8)
    layers.check(ir.compile(layers.module, target(cpu)).run(layers.inputs).values())
    lower(layers.module, cpu, "canonicalize,fuse,legalize")
    layers.check(ir.interpret(layers.module, layers.inputs).values())


class ProductsWithTables(ModerateMatrices):
    def epilogue(self, sums, along):
        y = self.build(nn.Requantize, sums, nn.constant(self.build, np.float32(2e-3)), to=I8)
        return self.table(y) if len(self.function.block.arguments) > 1 else self.build(nn.Gather, self.ones(), y)

    def ones(self):
        return nn.constant(self.build, np.ones(256, np.int8))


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


class Matrices(Layers):
    """Products whose operands are both inputs, with axes that broadcast."""

    def matmul(self):
        rows, depth, columns = 3 + self.size(self.largest), self.size(self.largest**2 // 4), 3 + self.size(self.largest)
        left, right = self.pick(((), ()), ((3,), (3,)), ((2, 1), (1, 3)), ((2,), ()))
        a, _, zero_point = self.operands((*left, rows, depth), (1,))
        b, _, offset = self.operands((*right, depth, columns), (1,))
        if self.size(2) == 1:
            b = self.build(nn.Sub, self.build(nn.Cast, b, to=I16), nn.constant(self.build, np.int16(offset)))
        return self.build(nn.MatMul, a, b, zero_point=zero_point), (-1,)

    conv = matmul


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
