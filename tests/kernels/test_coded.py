"""Products whose weights stay codes of a few bits, against the interpreter."""

import re

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support.c_programs import Library, missing_tool
from support.onnx_graphs import Graph, check, host_kernels

import ir
from ir import text
from ir.backends import opencl
from ir.codegen.llvm.objects import assembly
from ir.codegen.llvm.translate import translate
from ir.core.builder import Builder
from ir.core.dtypes import from_dtype
from ir.core.module import ModuleOp
from ir.core.sizes import named
from ir.core.types import FunctionType, TensorType
from ir.dialects import func, nn, rt
from ir.dialects.nn.blocks import in_blocks, pack_codes
from ir.importers.onnx import import_model
from ir.rewrite import manager
from ir.support.location import NameLocation
from ir.target import host

LAYERS = [
    # bits, block, depth, columns, zero points, whether the input is rounded
    (4, 32, 96, 70, None, True),
    (4, 128, 300, 33, np.uint8, True),
    (8, 16, 40, 17, None, True),
    (8, 64, 64, 5, np.uint8, True),
    (2, 16, 48, 32, np.float32, True),
    (4, 7, 20, 3, None, True),
    (4, 32, 70, 40, None, False),
    (8, 1000, 1000, 9, np.uint8, False),
]


class Products:
    """A function with an input and an output for each layer."""

    def __init__(self, layers, rows, dtype=np.float32, least_share=0):
        """Codes lie from `least_share` of their range up."""
        self.least_share = least_share
        self.random, self.dtype = np.random.default_rng(0), np.dtype(dtype)
        self.function = func.Func.create("main", [])
        self.build = Builder(self.function.block)
        results = [self.layer(rows, *layer) for layer in layers]
        self.build.op(func.Return, results)
        self.arguments = self.function.block.arguments
        self.function.function_type = FunctionType(*(tuple(v.type for v in side) for side in (self.arguments, results)))
        self.module = ModuleOp.empty()
        self.module.block.append(self.function)

    def layer(self, rows, bits, block, depth, columns, zero_points, is_rounded):
        x = self.function.block.add_argument(TensorType((rows, depth), from_dtype(self.dtype)))
        numbers = self.random.integers(self.least_share * (2**bits - 1), 2**bits, (columns, depth))
        codes = pack_codes(in_blocks(numbers, block), bits)
        scales = (self.random.standard_normal(codes.shape[:2]) / 2**bits).astype(self.dtype)
        zeros = zero_points and self.random.uniform(0, 1 << bits, scales.shape).astype(zero_points)
        operands = (None if array is None else nn.constant(self.build, array) for array in (codes, scales, zeros))
        weights = self.build(nn.DequantizeBlocks, *operands, bits=bits, block=block, size=depth)
        x = self.build(nn.Neg, x)
        x = self.build(nn.RoundBlocks, x, block=block) if is_rounded else x
        return self.build(nn.Abs, self.build(nn.MatMul, x, self.build(nn.Transpose, weights, permutation=(1, 0))))

    def inputs(self, rows):
        shapes = {f"arg{x.index}": (rows, x.shape[1]) for x in self.arguments}
        return {name: self.random.standard_normal(shape).astype(self.dtype) for name, shape in shapes.items()}

    def check(self, inputs, outputs, tolerance=1e-5):
        for found, wanted in zip(outputs, ir.interpret(self.module, inputs).values(), strict=True):
            largest = float(wanted[np.isfinite(wanted)].max(initial=0))
            np.testing.assert_allclose(found.astype("f4"), wanted.astype("f4"), 0, tolerance * largest)

    def lowered(self, cpu, passes):
        module = self.module.clone()
        manager.run(module, f"builtin.module(canonicalize,partition{{target={cpu}}},{passes})", strict=False)
        return module


def runnable(cpu):
    if cpu != "native" and not host.native_machine().has("avx2"):
        pytest.skip("needs an x86-64 CPU with AVX2")
    return cpu


@pytest.mark.parametrize(("cpu", "threads"), [("native", 3), ("x86-64-v3", 1), ("x86-64", 1)])
def test_one_compilation_serves_any_number_of_rows(cpu, threads):
    products = Products(LAYERS[:: 1 if cpu != "x86-64" else 3], named("rows"))
    model = ir.compile(products.module, runnable(cpu), threads=threads)
    for rows in (1, 0, 5, 12, 139):
        inputs = products.inputs(rows)
        products.check(inputs, model.run(inputs).values())


@pytest.mark.parametrize(("rows", "dtype", "tolerance"), [(1, "f4", 1e-5), (67, "f4", 1e-5), (3, "f2", 4e-3)])
def test_fixed_rows(rows, dtype, tolerance):
    products = Products([LAYERS[1], LAYERS[6]], rows, dtype)
    inputs = products.inputs(rows)
    products.check(inputs, ir.compile(products.module, threads=2).run(inputs).values(), tolerance)


@pytest.mark.parametrize("cpu", ["native", "x86-64-v3"])
def test_the_largest_sums_do_not_overflow(cpu):
    products = Products([(4, 64, 128, 16, None, True), (8, 64, 128, 16, None, True)], 2, least_share=1)
    inputs = {name: np.float32([[1], [-1]]).repeat(128, 1) for name in products.inputs(2)}
    products.check(inputs, ir.compile(products.module, runnable(cpu)).run(inputs).values())


def test_special_values_stay_in_their_rows():
    products = Products(LAYERS[:1], 6)
    (x,) = (inputs := products.inputs(6)).values()
    x[0, 3], x[1, 40], x[2], x[3], x[4, :32] = np.nan, -np.inf, 0, 1e-40, 0
    (y,) = ir.compile(products.module).run(inputs).values()
    assert np.isnan(y[:2]).all() and np.isfinite(y[2:]).all() and not y[2].any()
    products.check(inputs, [y])


@pytest.mark.parametrize("cpu", ["aarch64-dotprod", "aarch64", "cortex-m4", "cortex-m0", "c99-clang"])
def test_under_qemu(cpu, tmp_path):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    products = Products(LAYERS[:6] if cpu == "aarch64-dotprod" else LAYERS[:1], 5)
    text.save(products.module, tmp_path / "model.mlir")
    inputs = products.inputs(5)
    products.check(inputs, Library(tmp_path / "model.mlir", tmp_path / "built", cpu).run(*inputs.values()).outputs)


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [
        ("znver3", r"vpmaddubsw.*ymm"),
        ("x86-64-v4", r"vpmaddubsw.*zmm"),
        ("alderlake", r"vpdpbusd.*ymm"),
        ("znver4", r"vpdpbusd.*zmm"),
        ("aarch64-dotprod", r"sdot.*4b\[3\]"),
    ],
)
def test_each_cpu_gets_its_instruction(cpu, instruction):
    module, machine = Products(LAYERS[:1], 4).lowered(cpu, "fuse,legalize"), host.MACHINES[cpu]
    (launch,) = module.find_all(rt.Launch)
    assert re.search(instruction, assembly(translate(module, machine, {launch.callee: "kernel"}).text, machine))


def test_neon_takes_named_rows_that_are_shorter_than_a_vector():
    products = Products([(8, 4, 4, 3, None, True), (4, 7, 20, 9, np.uint8, True)], named("rows"))
    inputs = products.inputs(6)
    products.check(inputs, ir.interpret(products.lowered("aarch64-dotprod", "fuse,legalize"), inputs).values())


def test_weights_stay_codes_in_every_stage_and_when_fused_again():
    products = Products([(4, 32, 64, 64, np.uint8, True)], 2)
    inputs, fused = products.inputs(2), products.lowered("znver4", "fuse")
    (group,) = fused.find_all(nn.Fused)
    assert sum(value.shaped.byte_size for value in group.operands[1:]) == 64 * (32 + 2 * 5)
    products.check(inputs, ir.interpret(fused, inputs).values())
    group.seal = "broken"
    manager.run(fused, "builtin.module(legalize)")
    assert max(op.y.shaped.byte_size for op in fused.find_all(nn.Constant)) == 64 * 32
    products.check(inputs, ir.interpret(fused, inputs).values())


@pytest.mark.parametrize("target", ["c", "opencl"])
def test_back_ends_take_the_products(target):
    if target == "opencl" and (reason := opencl.missing_driver()):
        pytest.skip(reason)
    products = Products(LAYERS[:2], named("rows"))
    inputs, model = products.inputs(3), ir.compile(products.module, target)
    assert {op["backend"] for op in model.report["ops"] if op["op"] == "nn.matmul"} == {target}
    products.check(inputs, model.run(inputs).values())


def test_only_a_product_that_a_back_end_takes_has_float_weights():
    products = Products(LAYERS[:2], 3)
    next(iter(products.module.find_all(nn.MatMul))).location = NameLocation("first")
    module = products.module.clone()
    manager.run(module, "builtin.module(canonicalize,partition{target=c exclude=first})")
    kept, taken = module.find_all(nn.MatMul)
    assert nn.DequantizeBlocks.behind(kept.b) and taken.b.constant.dtype == np.float32


@pytest.mark.parametrize(("dtype", "bytes_each"), [(np.float16, 2), (ml_dtypes.bfloat16, 2), (np.float32, 4)])
def test_weights_that_were_half_precision_are_stored_so(dtype, bytes_each):
    g = Graph()
    x, weights = g.input(g.normal(1, 256) / 16), g.Cast(g.normal(256, 128, dtype=dtype), to=TensorProto.FLOAT)
    y = g.MatMul(g.Relu(x) if dtype == np.float16 else x, weights)
    module = import_model(g.model(y))
    manager.run(module, "builtin.module(canonicalize,partition{target=znver3},fuse)", strict=False)
    assert [op.y.element.byte_size for op in module.find_all(nn.Constant)] == [bytes_each]
    check(g, y)


@pytest.mark.parametrize("kind", ["blocks", "f32", "f16", "another table"])
def test_a_tied_table_is_held_once(kind):
    g, ids = Graph(), [[0, 2049, 1000, -1]]
    if kind == "blocks":
        numbers = g.random.integers(-8, 8, (2050, 72), np.int8)
        table = head = g.DequantizeLinear(numbers, g.normal(2050, 9) / 64, axis=1, block_size=8)
    else:
        table = (g.normal(2050, 72) / 8).astype("f2" if kind == "f16" else "f4").astype("f4")
        head = np.concatenate([table[:-1], table[:1]]) if kind == "another table" else table
    y = g.Gemm(g.Reshape(g.Gather(table, g.input(ids)), [4, 72]), head, transB=1)
    module = import_model(g.model(y))
    manager.run(module, "builtin.module(canonicalize,fuse)", strict=False)
    assert len({op.value for op in module.find_all(nn.Constant)}) == (2 if kind in ("blocks", "another table") else 1)
    check(g, y, tolerance=1e-4)


@pytest.mark.parametrize("kind", ["f16", "tied f16", "one scale", "by row", "by column"])
@pytest.mark.parametrize("use", ["gather", "matmul", "gemm"])
def test_weights_that_are_widened_by_a_node_stay_narrow(kind, use):
    g, shape = Graph(), (300, 260)
    if "f16" in kind:
        stored = (g.normal(*shape) / 8).astype("f2")
        table = g.Cast(stored, to=TensorProto.FLOAT)
    else:
        axis = int(kind == "by column")
        count, stored = () if kind == "one scale" else (shape[axis],), g.random.integers(0, 256, shape, np.uint8)
        zero_points = np.uint8(g.random.integers(100, 150, count))
        table = g.DequantizeLinear(stored, np.float32(g.random.random(count) / 999), zero_points, axis=axis)
    if use == "gather":
        y = g.Gather(table, g.input([0, 299, -7]))
        y = g.Gemm(y, table, transB=1) if kind == "tied f16" else y
    else:
        y = g.Gemm(g.input(g.normal(3, shape[use == "gemm"])), table, transB=int(use == "gemm"))
    check(g, y, tolerance=1e-4)
    module = import_model(g.model(y))
    manager.run(module, "builtin.module(canonicalize,fuse)", strict=False)
    held = sum({op.value: op.y.shaped.byte_size for op in module.find_all(nn.Constant)}.values())
    has_scale_for_each_term = (kind, use) in (("by row", "matmul"), ("by column", "gemm"))
    assert (held < 1.6 * stored.nbytes) != has_scale_for_each_term


def test_weights_from_outside_a_branch_and_with_other_users():
    g = Graph()
    x, numbers = g.input(g.normal(3, 64)), g.random.integers(-8, 8, (64, 64), np.int8)
    weights = g.DequantizeLinear(numbers, g.normal(2, 64) / 32, axis=0, block_size=32)
    y, total = g.MatMul(x, weights), g.Add(weights, g.input(g.normal(64)))
    sides = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node("MatMul", [operand.name, weights.name], [side])], side, [], [y._replace(name=side).info]
        )
        for side, operand in (("then", x), ("else", y))
    }
    g.nodes.append(helper.make_node("If", [g.input(False).name], ["z"], **sides))
    assert host_kernels(g.model(y._replace(name="z"))).count("coded") == 2
    check(g, y._replace(name="z"), total, tolerance=1e-4)
