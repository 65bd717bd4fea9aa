"""Patterns that ask for layouts, and reshapes inside regions."""

import json

import numpy as np
import pytest
from support.accelerators import as_array, backend, lowered, reasons, regions, run_both
from support.networks import conv, module, placed, weights

import ir
from ir import api
from ir.api import nn, types
from ir.core.sizes import named
from ir.dialects import dev, func
from ir.interp import Interpreter
from ir.support import diagnostics
from ir.tools.run import main as ir_run

TILED = api.Layout(tiles={-2: 4, -1: 8})
BLOCKED = api.Layout(tiles={1: 4})
X = np.arange(2 * 6 * 3 * 5).reshape(2, 6, 3, 5)


def in_layouts(self, region):
    """Runs each step on what its buffers hold."""
    steps = [(step, step.buffers) for step in region.steps]
    names = [buffer.name for buffer in region.parameters]

    def work(arguments):
        given = {name: as_array(each, arguments[-1]) for name, each in zip(names, arguments, strict=False)}

        def array(buffer):
            raw = given[buffer.name].reshape(-1).view(np.uint8)[buffer.offset :][: buffer.type.byte_size]
            return raw.view(api.to_dtype(buffer.type.element)).reshape(buffer.type.shape)

        for step, buffers in steps:
            arrays = {}
            for value, layout, buffer in zip(step.inputs, step.layouts, buffers, strict=False):
                arrays[value] = layout.unpack(array(buffer), value.shape)
                np.testing.assert_array_equal(layout.pack(arrays[value]), array(buffer), "the padding is not zeros")
            for op in step.ops:
                arrays[op.result] = op.evaluate(*map(arrays.get, op.operands))
            array(buffers[-1])[...] = step.layouts[-1].pack(arrays[step.result])

    return api.PythonFunction(lambda *arguments: arguments[-1].issue("call", lambda: work(arguments)))


def convolving(layouts, *others, **members):
    layer = api.pattern("conv", api.optional(nn.Relu), api.optional(nn.Add), nn.Conv, layouts=layouts)
    return backend("sim", layer, *others, codegen=in_layouts, **members)


def residual(at, x):
    a = at("relu")(nn.Relu, conv(at("a"), x, (6, 3, 3, 3), pads=(1, 1, 1, 1)))
    return at("sum")(nn.Add, conv(at("b"), a, (6, 6, 1, 1)), a)


def test_layouts_store_what_their_names_say():
    np.testing.assert_array_equal(api.CHANNELS_LAST.pack(X), X.transpose(0, 2, 3, 1))
    assert BLOCKED.shape(X.shape) == (2, 2, 3, 5, 4)
    assert BLOCKED.pack(X)[1, 1, 2, 3].tolist() == [X[1, 4, 2, 3], X[1, 5, 2, 3], 0, 0]
    panels = api.Layout(innermost=(0,), tiles={1: 2, 0: 2})
    assert panels.pack(np.array([[1, 2, 3], [4, 5, 6]])).tolist() == [[[[1, 4], [2, 5]]], [[[3, 6], [0, 0]]]]


@pytest.mark.parametrize(
    ("layouts", "edges"),
    [
        (api.CHANNELS_LAST, ["transpose", "transpose"]),
        (TILED, ["pad", "reshape", "transpose", "transpose", "reshape", "slice"]),
        (
            {"x": BLOCKED, "weights": api.Layout(tiles={1: 4, 0: 4}), "result": BLOCKED},
            ["pad", "transpose", "reshape", "transpose", "reshape", "slice"],
        ),
    ],
)
def test_a_layout_is_kept_between_steps(plug, layouts, edges):
    plug(convolving(layouts))
    report = run_both(module(residual, (2, 3, 5, 9)), "sim").report
    assert regions(report) == [["a", "relu", "b", "sum"]]
    assert sorted(kind for _, kind in placed(report, "llvm")) == sorted(f"nn.{kind}" for kind in edges)


@pytest.mark.parametrize(("others", "count"), [((), 2), ((nn.Transpose,), 1)])
def test_steps_that_disagree_have_a_conversion_on_either_side(plug, others, count):
    plug(convolving({"x": api.CHANNELS_LAST}, *others))
    assert len(regions(run_both(module(residual, (1, 3, 4, 5)), "sim").report)) == count


def test_a_channels_last_edge_costs_the_host_no_kernel(plug):
    plug(convolving(api.CHANNELS_LAST))

    def layers(at, x):
        return conv(at("c"), conv(at("b"), conv(at("a"), x, (8, 3, 3, 3)), (8, 8, 1, 1)), (8, 8, 3, 3))

    target, source = {"kind": "composite", "devices": ["sim"], "exclude": ["a", "c"]}, module(layers, (1, 3, 9, 9))
    run_both(source, target)
    kernels = [len(lowered(source, each, "fuse").find_all(nn.Fused)) for each in (target, "llvm")]
    assert kernels[0] <= kernels[1] - 1


def test_a_channels_last_model_needs_no_conversion(plug):
    plug(convolving(api.CHANNELS_LAST))

    def layers(at, x):
        y = residual(at, at("in")(nn.Transpose, x, permutation=(0, 3, 1, 2)))
        return at("out")(nn.Transpose, y, permutation=(0, 2, 3, 1))

    assert placed(run_both(module(layers, (1, 4, 5, 3)), "sim").report, "llvm") == []


def test_each_layer_is_checked_out_of_its_layout(plug, tmp_path):
    plug(convolving(TILED))
    module(residual, (1, 3, 4, 5)).save(path := tmp_path / "model.mlir")
    flags = ["--target", "sim", "--random-inputs", "--check", "--per-layer", "--report", tmp_path / "report.json"]
    assert ir_run(list(map(str, [path, *flags]))) == 0
    rows = [row for row in json.loads((tmp_path / "report.json").read_text())["layers"] if row["backend"] == "sim"]
    assert [row["op"] for row in rows] == ["conv+relu", "conv+add"]
    assert all(row["error_so_far"] < 1e-5 for row in rows)


def test_a_step_that_is_handed_back_has_no_layout(plug):
    plug(convolving(TILED, review=lambda self, matches: [(match, api.Miss("full")) for match in matches]))
    report = run_both(module(residual, (1, 3, 4, 5)), "sim").report
    assert [name for name, _ in placed(report, "llvm")] == ["a", "relu", "b", "sum"]
    assert reasons(report, "a") == [("sim", "full")]


def by_interpreting(self, region):
    """Runs the region's own ops, markers too, which work at any size."""
    count = len(region.inputs)

    def run(*arrays):
        main = func.Func.create("main", [value.type for value in region.inputs], [y.type for y in region.outputs])
        copies = dict(zip(region.inputs, main.block.arguments, strict=True))
        for op in region.block:
            main.block.append(op.clone(copies))
        whole = api.ModuleOp.empty()
        whole.block.append(main)
        interpreter = Interpreter(whole)
        interpreter.sizes = dict(self.sizes)
        for output, result in zip(arrays[count:], interpreter.call(main, arrays[:count]), strict=True):
            output[...] = result

    return api.PythonFunction(run)


def test_opened_convolutions_in_tiles_have_named_sizes(plug):
    dense = api.pattern("dense", api.optional(nn.Relu), api.optional(nn.Add), nn.MatMul, layouts=TILED)
    members = {"prepare": (api.expand(nn.Conv),), "precision": types.F16, "takes_runtime_sizes": True, "sizes": {}}
    plug(backend("sim", dense, codegen=by_interpreting, device=None, **members))

    def layers(at, x):
        return conv(at("c"), residual(at, x), (4, 3, 3, 2), groups=2, strides=(2, 1), pads=(1, 0, 1, 0))

    source, remarks = module(layers, (named("batch"), 3, named("height"), 5)), []
    with diagnostics.handling(remarks.append):
        model = ir.compile(source, "sim", threads=1)
        for batch, height in ((1, 1), (2, 7)):
            members["sizes"].update(batch=batch, height=height)
            x = np.random.default_rng(0).uniform(-1, 1, (batch, 3, height, 5)).astype("f")
            (expected,) = ir.interpret(source, {"arg0": x}).values()
            np.testing.assert_allclose(model(x), expected, atol=5e-3 * abs(expected).max())
    assert len(regions(model.report)) == 2 and not remarks


def test_a_tensor_without_the_axes_is_declined(plug):
    plug(backend("sim", api.pattern("relu", nn.Relu, layouts=TILED)))
    report = run_both(module(lambda at, x: at("a")(nn.Relu, x), (5,)), "sim").report
    assert reasons(report, "a") == [("sim", "tensor<5xf32> has too few axes for the layout of pattern 'relu'")]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: api.Layout("NHWC"), "takes a list of axes"),
        (lambda: api.Layout((1, 1)), "only once"),
        (lambda: api.Layout(tiles={0: 0}), "positive sizes"),
        (lambda: api.pattern("p", nn.Conv, layouts=[TILED]), "must be an api.Layout"),
        (lambda: api.pattern("p", nn.Conv, layouts={"w": TILED}), "'w', which is not one of x, weights, bias, result"),
    ],
)
def test_faulty_layouts_are_named(make, message):
    with pytest.raises(ir.Error, match=message):
        make()


def classifier(at, x):
    image = at("relu")(nn.Relu, x)
    rows = at("flatten")(nn.Reshape, image, shape=(2, 6))
    y = at("b")(nn.MatMul, at("a")(nn.MatMul, rows, weights(at(""), (6, 6))), weights(at(""), (6, 6)))
    return at("sum")(nn.Add, at("c")(nn.Relu, y), rows)


@pytest.mark.parametrize("memory", [{}, {"device": None}])
@pytest.mark.parametrize(("stepwise", "calls"), [(False, 2), (True, 1)])
def test_a_reshape_joins_its_neighbours_region(plug, stepwise, calls, memory):
    plug(backend("sim", nn.Relu, nn.MatMul, nn.Add, stepwise=stepwise, **memory))
    source = module(classifier, (2, 3, 2))
    assert regions(run_both(source, "sim").report) == [["relu", "flatten", "a", "b", "c", "sum"]]
    assert len(lowered(source, "sim", "compile-regions").find_all(dev.Call)) == calls


def test_a_reshape_that_the_host_reads_stays_outside(plug):
    plug(backend("sim", nn.Relu, nn.MatMul))
    assert regions(run_both(module(classifier, (2, 3, 2)), "sim").report) == [["a", "b", "c"], ["relu"]]
