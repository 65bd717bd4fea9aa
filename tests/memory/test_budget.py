"""A pool's size is a budget: layers run by rows to meet it, and give the same bytes."""

import functools
import json
import re

import numpy as np
import pytest
from support.c_programs import Library, missing_tool
from support.effort import effort
from support.onnx_graphs import Graph
from support.random_chains import cascade_everything, random_chain

import ir
from ir import text
from ir.analysis.html import render
from ir.analysis.report_text import explain
from ir.dialects import nn
from ir.driver.lowering import lower
from ir.driver.module import op_of
from ir.driver.options import Options
from ir.importers.onnx import import_model
from ir.passes.cascades.stages import Stage
from ir.passes.fuse import generators_of

POISONED = "legalize,bufferize,plan-memory{poison=true}"
needs_board = pytest.mark.skipif(bool(missing_tool("cortex-m4")), reason=str(missing_tool("cortex-m4")))


def in_bytes(outputs):
    return [array.tobytes() for array in (outputs.values() if isinstance(outputs, dict) else outputs)]


def both_ways(module, seed, **options):
    """Fused, as it is and with all the cascades that it can have; and the kernels of their stages."""
    whole = lower(module, Options(**options), "fuse")
    kernels = cascade_everything(by_rows := whole.clone(), seed)
    assert kernels
    return ir.Module(whole), ir.Module(by_rows), kernels


def conv(g, x, outputs, channels, taps=1, dilation=1, **attributes):
    weights = g.normal(outputs, channels, taps, taps) / (taps * channels**0.5)
    return g.Conv(
        x, weights, g.normal(outputs), pads=[taps // 2 * dilation] * 4, dilations=[dilation] * 2, **attributes
    )


def mobile_graph(side=32):
    """Its widest tensors lie between a convolution's input and a residual sum."""
    g = Graph()
    x = g.Relu(conv(g, g.input(g.normal(1, 3, side, side)), 8, 3, 3))
    wide = g.Relu(conv(g, g.Relu(conv(g, x, 32, 8)), 32, 1, 3, group=32))
    x = g.MaxPool(g.Add(x, conv(g, wide, 8, 32)), kernel_shape=[2, 2], strides=[2, 2])
    return g, g.GlobalAveragePool(conv(g, x, 16, 8, 3, strides=[2, 2]))


@functools.cache
def mobile(is_int8=False, side=32):
    g, y = mobile_graph(side)
    module = ir.Module(import_model(g.model(y)))
    return ir.quantize(module, [g.feeds]) if is_int8 else module, g.feeds


def pool_bytes(model):
    return [pool["bytes"] for pool in model.report["pools"]]


def least_bytes(module, pools="sram:1", **options):
    with pytest.raises(ir.Error, match="does not fit") as caught:
        ir.compile(module, threads=1, pools=pools, **options)
    return int(re.search(r"it needs (\d+) bytes", str(caught.value))[1])


@functools.cache
def least_for_mobile(is_int8):
    return least_bytes(mobile(is_int8=is_int8)[0])


@pytest.mark.parametrize("seed", [0, 3, *effort([], [1, 2])])
def test_random_cascades_give_the_same_bytes(seed):
    module, feeds = random_chain(seed, is_int8=seed % 2)
    whole, by_rows, _ = both_ways(module, seed, threads=1 + seed // 2)
    assert in_bytes(ir.compile(ir.run_passes(by_rows, POISONED)).run(feeds)) == in_bytes(ir.compile(whole).run(feeds))


@pytest.mark.parametrize("seed", [101, 102])
def test_a_cascade_touches_only_rows_that_it_holds(seed):
    """The interpreter checks every access of the kernels, and starts scratch space as poison."""
    module, feeds = random_chain(seed, is_int8=seed % 2, small=True)
    whole, by_rows, _ = both_ways(module, seed, target="cortex-m4")
    found, wanted = (ir.interpret(ir.run_passes(each, "legalize"), feeds) for each in (by_rows, whole))
    assert in_bytes(found) == in_bytes(wanted)


@needs_board
@pytest.mark.parametrize(("cpu", "seed"), [("cortex-m4", 8), *effort([], [("cortex-m4", 7)]), ("cortex-m55", 9)])
def test_random_cascades_give_the_same_bytes_on_a_microcontroller(cpu, seed, tmp_path):
    module, feeds = random_chain(seed, is_int8=seed % 2, small=True)
    outputs = []
    for name, each in zip("ab", both_ways(module, seed, target=cpu), strict=False):
        ir.run_passes(each, POISONED).save(tmp_path / f"{name}.mlir")
        outputs.append(Library(tmp_path / f"{name}.mlir", tmp_path / name, cpu).run(*feeds.values()).outputs)
    assert in_bytes(outputs[0]) == in_bytes(outputs[1])


@pytest.mark.parametrize(
    ("kernel", "taps", "dilation", "side"),
    [
        ("winograd", 3, 1, 30),
        ("winograd", 3, 2, 37),
        ("sparse", 1, 1, 13),
        ("product", 5, 1, 19),
        ("clipped", 3, 9, 14),
    ],
)
def test_each_method_keeps_its_rounding(kernel, taps, dilation, side):
    """The sums are long enough for subtotals, and the sides leave partial tiles."""
    g, channels = Graph(), 448 if kernel == "sparse" else 48
    x = conv(g, g.input(g.normal(2, 8, side, side)), channels, 8)
    y = conv(g, g.Relu(x) if kernel == "sparse" else x, 128 if kernel == "sparse" else 48, channels, taps, dilation)
    whole, by_rows, kernels = both_ways(import_model(g.model(y)), 0, threads=1)
    assert kernel in kernels
    assert in_bytes(ir.compile(by_rows).run(g.feeds)) == in_bytes(ir.compile(whole).run(g.feeds))


@pytest.mark.parametrize("is_int8", [False, True])
def test_a_stripe_at_an_edge_is_given_as_many_rows_as_any_other(is_int8):
    """A band moves into the image there, whether the padding is an attribute or, for integers, an op."""
    module = lower(op_of(mobile(is_int8)[0]).clone(), Options(threads=1), "fuse")
    stages = [Stage.of(group, generators_of(module), 1) for group in module.find_all(nn.Fused)]
    reader = next(each for each in stages if any(op.groups > 1 for op in each.group.find_all(nn.Conv)))
    source = next(each for each in stages if each.result in reader.group.operands)
    spans = reader.reads(reader.group.operands.index(source.result), source)
    assert (spans[0], spans[5], spans[-1]) == ((0, 3), (4, 7), (29, 32))


@pytest.mark.parametrize("is_int8", [False, True])
def test_the_least_size_that_the_error_gives_is_the_least_that_fits(is_int8):
    module, feeds = mobile(is_int8=is_int8)
    whole, least = ir.compile(module, threads=1), least_for_mobile(is_int8)
    assert "trade" not in whole.report
    assert least < pool_bytes(whole)[0] / 2
    assert least_bytes(module, f"sram:{least - 1}") == least
    tight = ir.compile(module, threads=1, pools=f"sram:{least}")
    assert pool_bytes(tight) == [least]
    assert in_bytes(tight.run(feeds)) == in_bytes(whole.run(feeds))


def test_a_larger_pool_buys_less_added_work():
    module, _ = mobile(is_int8=True)
    (whole,), least = pool_bytes(ir.compile(module, threads=1)), least_for_mobile(True)
    reports = [ir.compile(module, threads=1, pools=f"sram:{size}").report for size in (least, whole - 1, whole)]
    assert reports[0]["trade"]["added_work"] > reports[1]["trade"]["added_work"]
    assert "trade" not in reports[2]


def test_several_pools_are_one_budget():
    module, feeds = mobile(is_int8=True)
    whole = ir.compile(module, threads=1)
    rest = least_bytes(module, "fast:2048,slow:1")
    model = ir.compile(module, threads=1, pools=f"fast:2048,slow:{rest}")
    assert 0 < pool_bytes(model)[0] <= 2048
    assert rest < least_for_mobile(True)
    assert in_bytes(model.run(feeds)) == in_bytes(whole.run(feeds))


def test_the_error_says_that_named_sizes_keep_layers_whole(tmp_path):
    g, y = mobile_graph(side=8)
    model = g.model(y)
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ir.Error, match="named sizes cannot run by rows"):
        ir.compile(path, dims={"batch": (1, 4)}, pools="sram:1")


def test_branches_are_reordered_so_that_each_can_roll():
    """The model takes the layers of two wide branches in turn, with whole-image ops between them."""
    g = Graph()
    x = g.input(g.normal(1, 4, 32, 16))
    wide = [g.Tanh(conv(g, x, 64, 4, 3))]
    x = g.Softmax(x, axis=2)
    wide += [g.Tanh(conv(g, x, 64, 4, 3))]
    ends = [g.Softmax(conv(g, each, 2, 64, 3, strides=[4, 4]), axis=2) for each in wide]
    module = ir.Module(import_model(g.model(g.Add(*ends))))
    least = least_bytes(module)
    model = ir.compile(module, threads=1, pools=f"sram:{least}")
    assert model.report["trade"]["reordered"]
    assert least < 64 * 32 * 16 * 4 / 2
    assert in_bytes(model.run(g.feeds)) == in_bytes(ir.compile(module, threads=1).run(g.feeds))


def test_a_model_with_carried_state_meets_its_budget():
    g = Graph()
    x, past = (g.input(g.normal(1, 4, 32, 16)) for _ in range(2))
    present = g.Tanh(conv(g, g.Tanh(conv(g, g.Add(x, past), 64, 4, 3)), 4, 64, 3))
    model = g.model(g.GlobalMaxPool(present), present)
    module, carry = ir.Module(import_model(model)), {model.graph.output[1].name: model.graph.input[1].name}
    whole = ir.compile(module, threads=1, carry=carry)
    tight = ir.compile(module, threads=1, carry=carry, pools=f"sram:{least_bytes(module, carry=carry)}")
    assert pool_bytes(tight)[0] < pool_bytes(whole)[0] / 2
    for _ in range(3):
        frame = g.normal(1, 4, 32, 16)
        assert tight(frame).tobytes() == whole(frame).tobytes()


def test_regions_stay_whole_beside_the_hosts_cascades():
    g = Graph()
    x = g.AveragePool(g.input(g.normal(1, 16, 32, 16)), kernel_shape=[3, 3], pads=[1] * 4)
    x = g.MaxPool(x, kernel_shape=[4, 4], strides=[4, 4])
    module = ir.Module(import_model(g.model(g.MatMul(g.Flatten(x), g.normal(512, 8)))))
    target = {"kind": "composite", "host": "llvm", "devices": [{"kind": "c"}]}
    whole = ir.compile(module, target, threads=1)
    tight = ir.compile(module, target, threads=1, pools=f"sram:{least_bytes(module, target=target)}")
    assert any("region" in op for op in tight.report["ops"])
    assert tight.report["trade"]["cascades"]
    assert in_bytes(tight.run(g.feeds)) == in_bytes(whole.run(g.feeds))


def test_the_saved_stage_parses_runs_and_resumes(tmp_path):
    module, feeds = mobile(is_int8=True)
    least = least_for_mobile(True)
    lower(op_of(module).clone(), Options(threads=1, pools=f"sram:{least}", save_stages=tmp_path), "legalize")
    stage, wanted = ir.load(tmp_path / "06-fit-memory.mlir"), in_bytes(ir.interpret(module, feeds))
    assert "nn.cascade" in str(stage)
    assert in_bytes(ir.interpret(stage, feeds)) == wanted
    resumed = ir.compile(stage)
    assert pool_bytes(resumed) == [least]
    assert in_bytes(resumed.run(feeds)) == in_bytes(ir.compile(module, threads=1).run(feeds))
    assert "trade" not in ir.compile(stage, pools="sram:10000000").report


def test_a_cascade_with_an_edited_group_is_fused_again():
    module, feeds = mobile(is_int8=True, side=12)
    whole, by_rows, _ = both_ways(op_of(module).clone(), 0, threads=1)
    op_of(by_rows).find_all(nn.Cascade)[0].groups[1].seal = "edited"
    assert in_bytes(ir.compile(by_rows).run(feeds)) == in_bytes(ir.compile(whole).run(feeds))


def test_a_group_that_needs_all_rows_is_refused_in_a_cascade():
    module = lower(op_of(mobile(side=8)[0]).clone(), Options(threads=1), "fuse")
    nn.Cascade.around(module.find_all(nn.Fused)[-1:], [1])
    with pytest.raises(ir.Error, match="cannot be computed by rows"):
        ir.compile(ir.Module(module))


@needs_board
def test_a_microcontroller_saves_memory_unasked_and_reports_it(tmp_path):
    module, feeds = mobile(is_int8=True, side=48)
    text.save(op_of(module), model := tmp_path / "model.mlir")
    thrifty = Library(model, tmp_path / "thrifty", "cortex-m4", "--report", tmp_path / "report.json")
    whole = Library(model, tmp_path / "whole", "cortex-m4", "--pools", "sram:1000000")
    found, wanted = (each.run(*feeds.values()) for each in (thrifty, whole))
    np.testing.assert_array_equal(found.outputs[0], wanted.outputs[0])
    assert thrifty.sizes("POOL")[0] < whole.sizes("POOL")[0] / 3
    assert found.instructions < 1.05 * wanted.instructions
    assert thrifty.section_bytes[0] < 1.3 * whole.section_bytes[0]
    report = json.loads((tmp_path / "report.json").read_text())
    rolling = f"{report['trade']['cascades'][0]['rolling_bytes']:,}"
    for shown in (explain(report), render(report)):
        assert "more work for a peak of about" in shown
        assert rolling in shown
