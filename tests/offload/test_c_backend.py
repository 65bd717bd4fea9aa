"""The `c` back end. `ir-backend check c` covers far more graphs; these are the edges that random data misses."""

import numpy as np
import pytest
from support.accelerators import graph, lowered, reasons, run_both

import ir
from ir.codegen.artifacts import listings
from ir.core.builder import Builder
from ir.core.types import F32, I32, TensorType
from ir.dialects import func, nn
from ir.driver.module import op_of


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


@pytest.mark.parametrize(
    ("element", "dtype"), [("i8", np.int8), ("ui16", np.uint16), ("i32", np.int32), ("i64", np.int64)]
)
def test_integers_wrap_and_never_trap(element, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, 0, 1, 7, -1 if limits.min else 70], dtype)
    a, b = (np.ascontiguousarray(grid).ravel() for grid in np.meshgrid(values, values))
    kinds = ["add", "sub", "mul", "div", "rem", "shift_left", "shift_right"]
    lines = [f"k = constant {limits.min}", *(f"{kind} = {kind} x y" for kind in kinds), "n = abs x", "m = maximum n k"]
    module = graph(";".join([*lines, f"return m {' '.join(kinds)}"]), "x y", f"tensor<36x{element}>")
    found, expected = ir.compile(module, "c").run(inputs := {"arg0": a, "arg1": b}), ir.interpret(module, inputs)
    np.testing.assert_equal(found, expected)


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
        return [build(nn.Cast, build(nn.Relu, build(nn.Add, x, bias)), to=I32)]

    module = module_of([TensorType((2, 3, 8), F32), TensorType((8,), F32)], make)
    (code,) = listings(lowered(module, "c", "compile-regions")).values()
    assert code.decode().endswith("""\
int32_t graft_c_region0(const float *in0, const float *in1, int32_t *out0) {
    /* nn.add, nn.relu, nn.cast: 2x3x8xf32, 8xf32 -> 2x3x8xi32 */
    for (ptrdiff_t i = 0; i < 6; i++) {
        for (ptrdiff_t j = 0; j < 8; j++) {
            const float add_1 = in0[i * 8 + j] + in1[j];
            const float relu_1 = add_1 > 0.0f || isnan(add_1) ? add_1 : 0.0f;
            out0[i * 8 + j] = (int32_t)(int64_t)relu_1;
        }
    }

    return 0;
}
""")
