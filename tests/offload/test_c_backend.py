"""The `c` back end. `ir-backend check c` covers far more graphs; these are the edges that random data misses."""

import numpy as np
import pytest
from support.accelerators import graph, lowered, reasons, run_both

import ir
from ir import api
from ir.codegen.artifacts import listings
from ir.core.builder import Builder
from ir.core.operation import Block
from ir.core.types import F32, F64, I64, TensorType
from ir.dialects import func, nn
from ir.driver.module import op_of
from ir.kernels.builder.memory import Dense
from ir.target.parsing import parse_target


def module_of(inputs, make):
    """`make(build, *arguments)` gives the results."""
    module = op_of(ir.parse('module attributes {graft.stage = "canonicalize"} {}'))
    function = module.block.append(func.Func.create("main", inputs))
    build = Builder(function.block)
    results = build.op(func.Return, make(build, *function.block.arguments)).operands
    function.function_type = type(function.function_type)(tuple(inputs), tuple(value.type for value in results))
    return ir.Module(module)


def run_in_c(module, inputs=None):
    model = run_both(module, "c", inputs)
    assert {op["backend"] for op in model.report["ops"]} == {"c"}


def test_nan_and_infinity():
    values = np.array([np.nan, np.inf, -np.inf, -0.0, 1.5], np.float32)
    a, b = (np.ascontiguousarray(grid).ravel() for grid in np.meshgrid(values, values))
    body = (
        "k = constant 0x7F800000; a = maximum x y; b = minimum x y; c = relu x; d = div x y; e = sigmoid x; f = mul x k"
    )
    run_in_c(graph(body + "; return a b c d e f", "x y", "tensor<25xf32>"), {"arg0": a, "arg1": b})


def test_products_with_remainders_on_every_axis():
    shapes = [(2, 1, 7, 300), (3, 300, 37), (300, 5)]

    def make(build, a, b, c):
        return [build(nn.MatMul, a, b), build(nn.MatMul, a, c)]

    run_in_c(module_of([TensorType(shape, F32) for shape in shapes], make))


def test_convolutions():
    def make(build, x, dense, grouped, depthwise, bias, line, taps):
        def conv(x, weights, bias, strides, dilations, pads, groups=1):
            return build(nn.Conv, x, weights, bias, strides=strides, dilations=dilations, pads=pads, groups=groups)

        return [
            conv(x, dense, bias, [1, 1], [1, 1], [1, 1, 1, 1]),
            conv(x, grouped, None, [2, 1], [1, 2], [0, 3, 2, 0], 4),
            conv(x, depthwise, None, [2, 3], [2, 1], [4, 4, 0, 5], 32),
            conv(line, taps, bias, [2], [1], [1, 0]),
        ]

    shapes = [(2, 32, 5, 37), (7, 32, 3, 3), (12, 8, 2, 3), (32, 1, 3, 3), (7,), (1, 3, 50), (7, 3, 4)]
    run_in_c(module_of([TensorType(shape, F32) for shape in shapes], make))


def test_half_precision_is_declined():
    report = ir.compile(graph("a = add x x; return a", type="tensor<4xf16>"), "c").report
    assert reasons(report, "a") == [("c", "C has no portable type for f16")]


def test_code_is_readable():
    def make(build, x, bias):
        return [build(nn.Cast, build(nn.Exp, build(nn.Add, x, bias)), to=F64)]

    module = module_of([TensorType((2, 3, 8), F32), TensorType((8,), F32)], make)
    (code,) = listings(lowered(module, "c", "compile-regions")).values()
    assert code.decode().endswith("""\
int32_t graft_c_region0(const float *in0, const float *in1, double *out0) {
    /* nn.add, nn.exp, nn.cast: 2x3x8xf32, 8xf32 -> 2x3x8xf64 */
    for (ptrdiff_t i = 0; i < 6; i++) {
        for (ptrdiff_t j = 0; j < 8; j++) {
            const float in0_1 = in0[i * 8 + j];
            const float in1_1 = in1[j];
            out0[i * 8 + j] = (double)expf(in0_1 + in1_1);
        }
    }

    return 0;
}
""")


@pytest.mark.parametrize(
    ("x", "weights", "groups"),
    [
        ((1, 150528), (150528, 1), None),
        ((2, 1, 2_000_003), (2, 2_000_003, 1), None),
        ((2, 200_000, 1, 2), (4, 100_000, 1, 1), 2),
        ((1, 2, 1, 150_001), (2, 1, 1, 150_000), 2),
        ((1, 1200, 5, 5, 5), (1, 1200, 5, 5, 5), 1),
    ],
    ids=["matmul", "batches", "convolution", "depthwise", "plain_loops"],
)
def test_long_sums_stay_accurate(x, weights, groups):
    def make(build, x, weights):
        if groups is None:
            return [build(nn.MatMul, x, weights)]
        ones = [1] * (len(x.shape) - 2)
        return [build(nn.Conv, x, weights, None, strides=ones, dilations=ones, pads=[0] * 2 * len(ones), groups=groups)]

    model = ir.compile(module_of([TensorType(x, F32), TensorType(weights, F32)], make), "c")
    assert {op["backend"] for op in model.report["ops"]} == {"c"}
    terms = x[-1] if groups is None else np.prod(weights[1:])
    tenths, ones = np.full(x, 0.1, np.float32), np.ones(weights, np.float32)
    np.testing.assert_allclose(model(tenths, ones), terms * 0.1, rtol=1e-5)
    assert np.isposinf(model(np.full(x, np.inf, np.float32), ones)).all()


@pytest.mark.parametrize(
    ("kind", "operands", "attributes"),
    [(nn.Scatter, ((999,), (999,), (999,)), {"kind": "add"}), (nn.TopK, ((99,),), {"count": 50})],
)
def test_generate_needs_no_more_than_the_abstract_methods_of_a_builder(kind, operands, attributes):
    """A back end's builder has no temporaries, and its results start as garbage."""
    types = [TensorType(shape, I64 if at == 1 else F32) for at, shape in enumerate(operands)]
    block = Block(types)
    op = Builder(block).op(kind, *block.arguments, **attributes)
    k = api.CKernelBuilder(parse_target("llvm").host.machine, lambda message: 1)
    arrays = [k.array(f"p{at}", value.element) for at, value in enumerate((*op.operands, op.result))]
    read = set()

    def reader(number):
        return lambda at: read.add(number) or arrays[number].load(at[0])

    op.generate(k, [reader(at) for at in range(len(types))], [Dense(arrays[-1], op.result.shape)])
    assert read == set(range(len(types)))
