"""Regions with named sizes: partitioning, the `c` back end, and plug-ins that do and don't declare them."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest
from support.accelerators import as_array, backend
from support.data_sizes import parsed
from support.guards import guarded
from support.kernel_cases import encoder, products
from support.open_networks import (
    CHOSEN,
    GROWING,
    H,
    N,
    W,
    at_stage,
    built,
    check_data_sizes,
    check_stages,
    compiled_once,
    small_cnn,
)

import ir
from ir import api
from ir.core.sizes import Dimension, UnknownSize, maximum, minimum, named, substitute
from ir.core.sizing import record_dimensions
from ir.dialects import dev, nn, size
from ir.importers.onnx import import_model
from ir.rewrite import manager
from ir.support.plugins import temporary_plugin
from ir.target.c_sizes import HELPERS
from ir.target.first_fit import ScratchSlots
from ir.target.parsing import parse_target
from ir.target.target import set_target

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STAGES = ["partition", "place-devices", "compile-regions", "plan-memory", "unpacked-api"]


def backends_of(report):
    return {op["op"]: op["backend"] for op in report["ops"]}


@needs_compiler
@pytest.mark.parametrize(
    ("case", "points"),
    [
        (encoder(N, H, 2, 8), [(1, 1), (3, 41), (0, 5), (2, 0)]),
        (small_cnn, [(1, 1, 1), (2, 37, 20), (0, 9, 9)]),
        (products((N, H, W), (N, W, 5)), [(2, 3, 0), (1, 7, 300), (2, 0, 4)]),
    ],
    ids=["encoder", "cnn", "open depth"],
)
def test_c_is_compiled_once(case, points):
    n = built(case, opens_images=case is small_cnn)
    with guarded() as guards:
        report = n.check_at(points, target="c,llvm").report
        guards.check()
    assert backends_of(report)["nn.matmul"] == "c"
    check_stages(n, "c,llvm", STAGES, points[1:2])


@needs_compiler
def test_c_keeps_a_long_sum_accurate():
    model = compiled_once(built(products((1, W), (W, 2)), opens_images=False).module, 1, "c")
    for count in (10, 500_000):
        total = model(np.full((1, count), 0.1, np.float32), np.ones((count, 2), np.float32))
        np.testing.assert_allclose(total, count * float(np.float32(0.1)), rtol=1e-5)


@needs_compiler
@pytest.mark.parametrize("text", [CHOSEN, GROWING], ids=["compress", "loop"])
def test_c_takes_sizes_that_depend_on_data(text):
    assert backends_of(check_data_sizes(text, "c,llvm"))["nn.tanh"] == "c"


@needs_compiler
def test_c_expressions_agree_with_the_algebra(tmp_path):
    a, b = named("a b"), named("a_b")
    sizes = [
        a,
        3 * a * b - 2 * b - 7,
        (a - 9) // 2,
        (a - 9) // (b - 3),
        100 // (b - 4),
        minimum(a, b) * maximum(a - 1, 2),
    ]
    values = f"int64_t {api.c_size(a)} = 2, {api.c_size(b)} = 4;"
    prints = "".join(f'printf("%d ", (int)(10 * {api.c_size(each)}));' for each in sizes)
    source = f"#include <stdint.h>\n#include <stdio.h>\n{HELPERS}int main(void) {{ {values} {prints} }}"
    subprocess.run(["cc", "-Wall", "-Werror", "-xc", "-", "-o", tmp_path / "sizes"], input=source.encode(), check=True)
    found = subprocess.run([tmp_path / "sizes"], capture_output=True, check=True).stdout.split()
    assert list(map(int, found)) == [10 * substitute(each, {"a b": 2, "a_b": 4}) for each in sizes]


def test_scratch_slots_are_shared_only_where_that_is_safe_at_every_size():
    slots = ScratchSlots(16)
    first, second = slots.take(64 * N, (0, 1)), slots.take(64 * N, (1, 2))
    assert (first, second) == (0, 64 * N)
    assert slots.take(16 * N, (2, 3)) == first
    assert slots.take(16 * H, (4, 4)) == 128 * N
    assert slots.take(64 * N, None) == 128 * N + 16 * H


def elementwise_simulator(seen, **members):
    """Takes run-time sizes, on a device that does nothing until it is awaited."""

    def codegen(self, region):
        def work(buffers, device):
            arrays = dict(zip((*region.inputs, *region.outputs), (as_array(b, device) for b in buffers), strict=True))
            seen.append([array.shape for array in arrays.values()])
            for op in region.ops:
                result = op.evaluate(*(arrays[value] for value in op.operands))
                arrays.setdefault(op.result, np.array(result))[...] = result

        return api.PythonFunction(lambda *given: given[-1].issue("call", lambda: work(given[:-1], given[-1])))

    kinds = (nn.Relu, nn.Tanh, nn.Mul, nn.Neg)
    return backend("open", *kinds, takes_runtime_sizes=True, codegen=codegen, **members)


def test_a_python_function_gets_the_true_shapes():
    seen, n = [], built(lambda n: n.reshape(n.relu(n.input(N, 3, H)), 3 * N, H), opens_images=False)
    with temporary_plugin(elementwise_simulator(seen)):
        report = n.check_at([(2, 5), (0, 4), (90, 70)], target="open,llvm").report
        check_stages(n, "open,llvm", STAGES, [(2, 5), (0, 4)])
    assert [shapes[0] for shapes in seen] == [(2, 3, 5), (0, 3, 4), (90, 3, 70)]
    assert [copy["size"] for copy in report["copies"]] == ["12 * h * n"] * 2


@pytest.mark.parametrize("text", [CHOSEN, GROWING], ids=["compress", "loop"])
def test_a_late_device_takes_sizes_that_depend_on_data(text):
    with temporary_plugin(elementwise_simulator([])):
        assert backends_of(check_data_sizes(text, "open,llvm"))["nn.tanh"] == "open"


def test_estimates_are_made_at_typical_sizes():
    shapes, n = [], built(lambda n: n.relu(n.input(N, 3)), opens_images=False)
    record_dimensions(n.module, [Dimension("n", typical=1000)])
    with temporary_plugin(
        elementwise_simulator([], estimate=lambda self, match: shapes.append(match.result.shape) or 1)
    ):
        (op,) = n.check_at([(2,)], target="open,llvm").report["ops"]
    assert shapes == [(1000, 3)]
    assert "to copy 24,000 bytes" in op["declined"][0]["reason"]


def partitioned(module, target):
    set_target(module, parse_target(target))
    manager.run(module, "partition,place-devices", strict=False, verify_each=True)
    return module


def test_no_region_moves_ahead_of_a_definition_or_a_check():
    """Only `k` ties the second region to the host's ops, and the device's work is issued as early as it can be."""
    type = 'tensor<?xf32, {sizes = ["k"]}>'
    text = f"""func.func @main(%x: tensor<i64>) -> (tensor<f32>, {type}) {{
      %square = nn.mul %x, %x : (tensor<i64>, tensor<i64>) -> tensor<i64>
      %number = mem.to_scalar %square : (tensor<i64>) -> i64
      %count = arith.index_cast %number : i64 to index
      size.define %count {{dimension = "k", most = 9}} : (index) -> ()
      size.require {{condition = "k >= 1", message = "needs an element"}} : () -> ()
      %y = nn.cast %x {{to = f32}} : (tensor<i64>) -> tensor<f32>
      %z = nn.broadcast %y {{shape = ["k"]}} : (tensor<f32>) -> {type}
      return %y, %z : tensor<f32>, {type}
    }}"""
    with temporary_plugin(backend("open", nn.Mul, nn.Cast, nn.Broadcast, takes_runtime_sizes=True)):
        module = partitioned(ir.text.parse(text), "open,llvm")
    order = [op.name for op in module.walk() if isinstance(op, dev.Call | size.Define | size.Require)]
    assert order == ["dev.call", "size.define", "size.require", "dev.call"]
    assert [each.tolist() for each in ir.interpret(module, {"arg0": np.array(2)}).values()] == [2, [2] * 4]


def test_a_call_mentions_the_names_that_only_its_region_has():
    n = built(
        lambda n: (n.relu(n.input(N)), n.build(nn.Reduce, n.build(nn.Iota, count=N), kind="add", axes=[0])),
        opens_images=False,
    )
    module = partitioned(n.module.clone(), "cuda,llvm")
    (call,) = (call for call in module.find_all(dev.Call) if not call.inputs)
    assert call.sizes == (N,) and call.result.shaped.is_static
    call.sizes = ()
    with pytest.raises(ir.Error, match=r"needs `sizes` = \['n'\]"):
        call.verify()


@needs_compiler
@pytest.mark.parametrize("stage", ["partition", "compile-regions"])
def test_a_saved_stage_takes_shapes_for_some_inputs(stage):
    n = built(lambda n: n.build(nn.Add, n.input(N, 1), n.input(1, H)), opens_images=False)
    model = ir.compile(at_stage(n, "c,llvm", stage), shapes={"arg0": (2, 1)})
    x, y = n.feeds({"n": 2, "h": 5}).values()
    np.testing.assert_array_equal(model(x, y), x + y)


def fixed_shapes(seen):
    def check(match):
        seen.extend(value.shape for value in (*match.inputs, match.result))

    return backend("fixed", api.pattern("any", api.Elementwise, check=check))


def test_a_back_end_with_fixed_shapes_gets_a_version_for_each(tmp_path):
    source, seen = parsed("(float[n, 2] x) => (float[n, 2] y) { y = Relu(x) }"), []
    onnx.save(source, tmp_path / "model.onnx")
    with temporary_plugin(fixed_shapes(seen)):
        with pytest.raises(UnknownSize, match="back end 'fixed' takes only fixed shapes, and 'n' is known only at run"):
            partitioned(import_model(source, dims={}), "fixed,llvm")
        model = ir.compile(tmp_path / "model.onnx", "fixed,llvm")
        for rows in (3, 5):
            np.testing.assert_array_equal(model(np.full((rows, 2), -1, np.float32)), np.zeros((rows, 2)))
    assert {(3, 2), (5, 2)} <= set(seen)
    assert all(type(extent) is int for shape in seen for extent in shape)


def test_a_back_end_with_fixed_shapes_leaves_sizes_from_data_to_the_host():
    source, seen = parsed(CHOSEN.replace("[n", "[3")), []
    module = import_model(source, dims={})
    feeds = {"x": np.ones((3, 4), np.float32), "keep": np.array([True, False, True])}
    with temporary_plugin(fixed_shapes(seen)):
        model = ir.compile(module, "fixed,llvm")
        np.testing.assert_allclose(model.run(feeds)["y"], np.full((2, 4), np.tanh(12)), 1e-6)
    ops = {op["op"]: op for op in model.report["ops"]}
    assert ops["nn.relu"]["backend"] == "fixed"
    assert "depends on data, and the back end takes only fixed shapes" in ops["nn.tanh"]["declined"][0]["reason"]
    assert all(type(extent) is int for shape in seen for extent in shape)
