"""Every `nn` op's export is a valid model, which gives the interpreter's results in ONNX Runtime."""

import random
from contextlib import suppress

import numpy as np
import onnx
import pytest
from support.effort import effort
from support.gpu_cases import Graph, residual_network

import ir
from ir import api
from ir.core.sizes import named
from ir.core.types import F32, I8, TensorType
from ir.dialects import nn
from ir.driver.module import op_of
from ir.exporters.onnx import export
from ir.exporters.onnx.graph import NoExport
from ir.tools.backend.cases import Case
from ir.tools.backend.draws import Draw
from ir.tools.backend.fields import draw_op
from ir.tools.run.limits import LAYER_LIMITS, error_of

ort = pytest.importorskip("onnxruntime")

NO_EXPORT = {
    "nn.constant": "it becomes an initializer of the ops that read it",
    "nn.foreign": "only the back end onnxruntime is offered it",
    "nn.statistics": "partition removes it before any op is offered",
    **dict.fromkeys(("nn.fused", "nn.cascade", "nn.unpack", "nn.yield"), "fuse makes it, for the host's kernels"),
}
ROUNDED_AS_IN_ONNX = (nn.Quantize, nn.Requantize, nn.QuantizedAdd, nn.QuantizedAveragePool, nn.QuantizedSoftmax)
CASES_PER_OP = effort(8, 25)


def run(model, feeds):
    onnx.checker.check_model(model, full_check=True)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def exported(case):
    return export(case.ops, case.function.block.arguments, case.ops[-1].results)


def check(case, model):
    op, found = case.ops[-1], run(model, {f"in{at}": array for at, array in enumerate(case.inputs)})
    for array, result in zip(found, op.results, strict=True):
        expected, text = case.array(result), f"{ir.Module(case.module)}"
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype), text
        if expected.dtype.kind == "f":
            assert error_of(array, expected) <= max(LAYER_LIMITS[expected.dtype.name], 1e-7), text
        elif isinstance(op, ROUNDED_AS_IN_ONNX):
            assert abs(array.astype(np.int64) - expected).max() <= 1, text
        else:
            np.testing.assert_array_equal(array, expected, text)


def drawn_cases(kind):
    """As `ir-backend check` draws them, from the op's definition."""
    chance = random.Random(0)
    for _ in range(1500):
        case = Case()
        with suppress(ir.Error, ValueError, IndexError, ZeroDivisionError):
            operands, attributes = draw_op(Draw(case, chance), kind, None)
            op = case.build.op(kind, *operands, **attributes)
            op.verify()
            if all(0 < value.shaped.count < 20_000 for value in (*op.operands, *op.results)):
                case.evaluate(op)
                yield case


def case_of(kind, *arrays, **attributes):
    case = Case()
    operands = [None if array is None else case.leaf(np.asarray(array), False) for array in arrays]
    op = case.build.op(kind, *operands, **attributes)
    with np.errstate(all="ignore"):
        results = op.execute(None, [np.asarray(array) for array in arrays if array is not None])
    case.arrays.update(zip(op.results, map(np.asarray, results), strict=True))
    return case


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def boxes(*shape):
    return np.concatenate([floats(*shape, 2), floats(*shape, 2) + 2], -1)


LENGTHS, EDGES = np.array([1, 9, -2]), np.array([0, 1, -1, 7, -7, 31, 32, 2**31 - 1, -(2**31)], np.int32)
SUPPRESSION = boxes(2, 12), floats(2, 3, 12), np.int64(4), np.float32(0.4)
WRITTEN_CASES = {
    nn.Sizes: [lambda: case_of(nn.Sizes, values=[3, 0, -2])],
    nn.Iota: [lambda: case_of(nn.Iota, count=5)],
    nn.Append: [lambda: case_of(nn.Append, floats(3, 2, 5), floats(3, 2, 2), LENGTHS, axis=2)],
    nn.Update: [
        lambda: case_of(nn.Update, floats(3, 8), floats(2, 3), None, starts=[1, 4]),
        lambda: case_of(nn.Update, floats(3, 8, 2), floats(3, 2, 2), LENGTHS, starts=[0, 4, 0], axis=1),
    ],
    nn.NonMaxSuppression: [
        lambda: case_of(nn.NonMaxSuppression, *SUPPRESSION, None, most=3),
        lambda: case_of(nn.NonMaxSuppression, *SUPPRESSION, np.float32(0.8), most=5),
    ],
    nn.Scatter: [lambda: case_of(nn.Scatter, floats(4, 2), np.array([3, 0, -1, 0]), floats(4, 2) * 2)],
    nn.Cast: [lambda: case_of(nn.Cast, np.float32([np.nan, 1e20, -3.7, 300]), to=I8)],
    nn.Clamp: [lambda: case_of(nn.Clamp, np.float16([-np.inf, 3]), low=-1e30, high=2.0)],
    nn.Math: [
        lambda: case_of(nn.Math, np.float32([1e-9, -3e-9]), function="expm1"),
        lambda: case_of(nn.Math, np.float32([1e-9, -3e-9]), function="log1p"),
    ],
    **{
        kind: [lambda kind=kind: case_of(kind, EDGES[:, None], EDGES)]
        for kind in (nn.Div, nn.Rem, nn.ShiftLeft, nn.ShiftRight)
    },
}


@pytest.mark.parametrize(
    "kind", [op for op in nn.dialect.ops.values() if op.name not in NO_EXPORT], ids=lambda k: k.name
)
def test_every_op_runs_in_onnx_runtime(kind):
    passed = 0
    for make in WRITTEN_CASES.get(kind, ()):
        check(case := make(), exported(case))
        passed += 1
    for case in drawn_cases(kind) if kind.operand_fields else ():
        # ONNX lacks some types for some ops, and ONNX Runtime more. Its Python binding has no bf16.
        with suppress(NoExport, ort.capi.onnxruntime_pybind11_state.NotImplemented):
            onnx.checker.check_model(model := exported(case), full_check=True)
            if all(value.element != api.types.BF16 for value in case.values):
                check(case, model)
                passed += 1
        if passed >= CASES_PER_OP:
            break
    assert passed >= (1 if kind in WRITTEN_CASES else 5), "give the op a converter, or a reason in NO_EXPORT"


def test_named_sizes_are_dimensions_and_one_model_serves_all():
    case, n, spare = Case(), named("n"), named("spare")
    x = case.function.block.add_argument(TensorType((n, 4), F32))
    rows = case.build(nn.Slice, x, starts=[n - 1, 0], sizes=[(n + 1) // 2, 4], steps=[-2, 1])
    flat = case.build(nn.Reshape, rows, shape=[(n + 1) // 2 * 4])
    places = case.build(nn.Iota, count=n + spare)
    model = export(case.ops, [x], [flat, places])
    assert [dim.dim_param or dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim] == ["n", 4]
    for count in (0, 1, 4, 7):
        found, places = run(model, {"in0": floats(count, 4), "size_of_spare": np.array([2])})
        np.testing.assert_array_equal(found, floats(count, 4)[::-2].reshape(-1))
        assert places.tolist() == list(range(count + 2))


def test_a_check_learns_why_an_op_does_not_export():
    case = case_of(nn.MaxPool, np.zeros((1, 1, 4), np.int64), kernel_shape=[2])
    assert api.to_onnx(api.Match("pool", tuple(case.ops), None, None)).reason == "ONNX's MaxPool takes no i64"
    case = case_of(nn.Compare, floats(3), floats(3), predicate="ne")
    model = api.to_onnx(api.Match("compare", tuple(case.ops), None, None))
    assert [node.op_type for node in model.graph.node] == ["Equal", "Not", "Identity"]


def test_a_quantized_region_is_qdq():
    graph = Graph(residual_network)
    module = ir.quantize(graph.module(), [graph.inputs])
    block = op_of(module).block.first.block
    ops = [op for op in block if op is not block.last and not isinstance(op, nn.Constant)]
    model = export(ops, block.arguments, block.last.operands)
    makers = {node.output[0]: node.op_type for node in model.graph.node}
    products = [node for node in model.graph.node if node.op_type.startswith(("Conv", "MatMul"))]
    assert {makers[name] for node in products for name in node.input[:2]} == {"DequantizeLinear"}
    (found,), (expected,) = run(model, {"in0": graph.arrays[0]}), ir.interpret(module, graph.inputs).values()
    assert error_of(found, expected) < 0.02


def test_a_plug_ins_op_exports_through_legalize():
    class Twice(api.TensorOp):
        x = api.operand(api.constraints.tensor())
        y = api.result(api.constraints.tensor())

        def legalize(self, build):
            return build(nn.Add, self.x, self.x)

    case = Case()
    x = case.leaf(floats(3), False)
    op = case.build.op(api.Dialect("twice", "For a test.").op("twice")(Twice), x, result_types=[x.type])
    np.testing.assert_array_equal(run(export([op], [x], op.results), {"in0": floats(3)})[0], 2 * floats(3))
    assert list(x.users) == [op]
