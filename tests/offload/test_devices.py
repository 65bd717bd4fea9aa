"""Placement, copies, waits and hooks, on devices that do nothing until they are awaited."""

import gc

import numpy as np
import pytest
from support.accelerators import (
    LateDevice,
    T,
    assert_same,
    backend,
    copies,
    device,
    graph,
    lowered,
    report_after_placing,
    run_both,
)
from support.effort import effort
from support.random_offload import check_seed

import ir
from ir import api, text
from ir.api import nn
from ir.dialects import dev, mem
from ir.rewrite.passes import DEFAULT_PIPELINE
from ir.target.compiled import compiled_of

X = np.array([-1, 0.5, 1, 2], np.float32)


@pytest.fixture
def trace(plug):
    events = []
    plug(backend("sim", nn.Add, nn.Mul, nn.Relu, device=device("sim", trace=events)))
    return events


def hooks_of_a_run(model, trace, *inputs):
    trace.clear()
    model(*inputs)
    return list(trace)


def pinned(*devices, **pins):
    return {"kind": "composite", "devices": list(devices), "pins": pins}


def test_input_read_on_both_sides_is_copied_once(trace):
    module = graph("h = add a b; d = add b c; e = mul b b; s = sub h d; y = sub s e; return y", "a b c")
    model = run_both(module, pinned("sim", h="llvm"))
    assert [name for name, source, _ in copies(model.report) if source == "cpu:0"] == ["arg1", "arg2"]
    assert hooks_of_a_run(model, trace, X, X, X).count(("copy_in", "sim:0")) == 2


def test_weight_read_on_both_sides_goes_over_at_load(trace):
    module = graph("w = constant [1.,2.,3.,4.]; a = mul x w; h = sub a w; b = add h w; return b")
    model = ir.compile(module, "sim")
    assert trace.count(("copy_in", "sim:0")) == 1
    assert [name for name, *_ in copies(model.report)] == ["arg0", "a", "h", "b"]
    assert hooks_of_a_run(model, trace, X).count(("copy_in", "sim:0")) == 2
    np.testing.assert_array_equal(model(X), X * [1, 2, 3, 4])


def test_same_op_on_two_devices_has_a_kernel_for_each(plug):
    plug(backend("one", nn.Relu), backend("two", nn.Relu))
    module, target = graph("a = relu x; b = relu y; return a b", "x y"), pinned("one", "two", b="two")
    run_both(module, target)
    calls = lowered(module, target, "compile-regions").find_all(dev.Call)
    assert [compiled_of(call.region).symbol for call in calls] == ["graft_one_region0", "graft_two_region0"]


def test_source_lives_until_a_late_copy_ends(trace):
    # `h` is dead once its copy is issued, and `g`, of the same size, is computed before the wait.
    module = graph("h = tanh x; a = relu h; g = exp x; m = matmul g g; y = sub m a; return y", type="tensor<8x8xf32>")
    order = [op.name for op in lowered(module, "sim", "place-devices").block.first.next.block]
    assert order.index("nn.exp") < order.index("dev.wait")
    run_both(module, "sim")


def test_host_and_device_buffers_never_share_storage(trace):
    module = graph("g = tanh x; h = matmul g g; a = relu h; k = exp a; b = relu k; return b", type="tensor<8x8xf32>")
    planned = lowered(module, "sim", "plan-memory")
    pools = {pool.sym_name: pool.device for pool in planned.find_all(mem.Pool)}
    assert sorted(pools.values()) == ["cpu:0", "sim:0"]
    assert all(pools[place.pool] == place.buffer.device for place in planned.find_all(mem.Place))
    run_both(module, "sim")


@pytest.mark.parametrize("failing", ["call", "copy_in", "wait"])
def test_failure_still_closes_and_deactivates(plug, failing):
    trace = []

    def note(self, hook):
        LateDevice.note(self, hook)
        if hook == failing and self.is_broken:
            raise api.DeviceError(42)

    kind = device("sim", trace=trace, note=note, is_broken=False, statuses={42: "too hot"})
    plug(backend("sim", nn.Relu, device=kind))
    model = ir.compile(graph("a = relu x; return a"), "sim")
    kind.is_broken = True
    trace.clear()
    with pytest.raises(ir.RunError, match="status 42: too hot") as caught:
        model(X)
    assert caught.value.status == 42
    hooks = [hook for hook, _ in trace]
    assert hooks[-1] == "deactivate" and hooks.count("open") == hooks.count("close") == (failing != "copy_in")
    kind.is_broken = False
    np.testing.assert_array_equal(model(X), np.maximum(X, 0))


def test_exception_in_a_simulator_names_it(plug):
    plug(backend("sim", nn.Relu, device=None, codegen=lambda self, region: api.PythonFunction(lambda x, y: x.fill(0))))
    with pytest.raises(ir.Error, match=r"back end 'sim' failed while running @sim_region0: ValueError: .*read-only"):
        ir.compile(graph("a = relu x; return a"), "sim")(X)


def test_two_instances_are_both_launched_before_either_is_awaited(trace):
    module = graph("a = relu x; g = tanh a; h = exp x; b = mul h h; y = sub g b; return y")
    model = run_both(module, "sim:0,sim:1")
    assert [op["device"] for op in model.report["ops"]] == ["sim:0", "cpu:0", "cpu:0", "sim:1", "cpu:0"]
    work = ["copy_in", "open", "call", "close", "copy_out"]
    assert hooks_of_a_run(model, trace, X) == [
        ("activate", "sim:0"), ("activate", "sim:1"),
        *((hook, "sim:0") for hook in work),
        *((hook, "sim:1") for hook in work),
        ("wait", "sim:0"), ("wait", "sim:1"),
        ("deactivate", "sim:1"), ("deactivate", "sim:0"),
    ]  # fmt: skip


def test_dependent_regions_stay_on_the_first_instance(trace):
    report = report_after_placing(graph("a = relu x; h = tanh a; b = add h a; return b"), "sim:1,sim:0")
    assert [op["device"] for op in report["ops"]] == ["sim:1", "cpu:0", "sim:1"]


def test_value_goes_between_instances_through_the_host(trace):
    model = run_both(graph("a = relu x; b = add a a; return b"), pinned("sim:0", "sim:1", b="sim:1"))
    assert copies(model.report)[1:3] == [("a", "sim:0", "cpu:0"), ("a", "cpu:0", "sim:1")]


def test_every_allocation_and_handle_is_released(trace):
    model = ir.compile(graph("w = constant [1.,2.,3.,4.]; a = mul x w; return a"), "sim")
    model(X)
    del model
    gc.collect()
    hooks = [hook for hook, _ in trace]
    assert hooks[0] == "create" and hooks[-1] == "destroy" and hooks.count("allocate") == hooks.count("free") > 0


def test_back_ends_that_share_a_device_keep_values_on_it(plug):
    shared = device("gpu")
    plug(backend("stock", nn.Tanh, nn.Relu, device=shared), backend("custom", nn.Relu, device=shared))
    report = run_both(graph("a = relu x; b = tanh a; c = relu b; return c"), "custom,stock").report
    assert [(op["backend"], op["device"]) for op in report["ops"]] == [
        ("custom", "gpu:0"),
        ("stock", "gpu:0"),
        ("custom", "gpu:0"),
    ]
    assert copies(report) == [("arg0", "cpu:0", "gpu:0"), ("c", "gpu:0", "cpu:0")]


def test_reshape_stays_where_its_source_is(trace):
    module = ir.parse(f"""
        module attributes {{graft.stage = "canonicalize"}} {{
        func.func @main(%x: {T}) -> (tensor<2x2xf32>, tensor<2x2xf32>, {T}) {{
          %a = nn.relu %x : ({T}) -> {T} loc("a")
          %r = nn.reshape %a {{shape = [2, 2]}} : ({T}) -> tensor<2x2xf32> loc("r")
          %s = nn.reshape %x {{shape = [2, 2]}} : ({T}) -> tensor<2x2xf32> loc("s")
          %b = nn.add %r, %s : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32> loc("b")
          %h = nn.tanh %r : (tensor<2x2xf32>) -> tensor<2x2xf32> loc("h")
          return %b, %h, %a : tensor<2x2xf32>, tensor<2x2xf32>, {T}
        }} }}""")
    assert [name for name, *_ in copies(run_both(module, "sim").report)] == ["arg0", "a", "b"]


@pytest.mark.parametrize("pointer_arithmetic", [False, True])
@pytest.mark.parametrize("offset", [0, 4, 16])
@pytest.mark.parametrize("rebase", ["mem.ensure_zero_offset", "mem.view"])
def test_view_stays_where_its_source_is(plug, rebase, offset, pointer_arithmetic):
    plug(backend("sim", nn.Add, nn.Mul, device=device("sim", pointer_arithmetic=pointer_arithmetic)))
    wide = "tensor<8xf32>"
    module = ir.parse(f"""func.func @main(%x: {wide}) -> ({T}, {T}) {{
      %a = nn.add %x, %x : ({wide}, {wide}) -> {wide}
      %v = mem.view %a {{shape = [4], byte_offset = {offset}}} : ({wide}) -> {T} loc("v")
      %z = {rebase} %v : ({T}) -> {T}
      %y = nn.mul %z, %z : ({T}, {T}) -> {T} loc("y")
      return %y, %v : {T}, {T}
    }}""")
    report = run_both(module, {"kind": "composite", "devices": ["sim"], "fallback": False}).report
    assert sorted(copies(report)) == [("arg0", "cpu:0", "sim:0"), ("v", "sim:0", "cpu:0"), ("y", "sim:0", "cpu:0")]


def test_device_that_shares_the_hosts_memory_is_awaited_but_not_copied_to(plug):
    trace = []
    plug(backend("sim", nn.Relu, nn.Add, device=device("sim", own_memory=False, trace=trace)))
    model = run_both(graph("a = relu x; h = tanh a; b = add h a; return b"), "sim")
    assert model.report["copies"] == []
    assert [hook for hook, _ in hooks_of_a_run(model, trace, X) if hook in ("call", "wait")] == ["call", "wait"] * 2


def test_properties_may_depend_on_the_instance(plug):
    kind = device("sim", own_memory=property(lambda self: self.index == 1))
    plug(backend("sim", nn.Relu, device=kind))
    report = run_both(graph("a = relu x; b = relu y; return a b", "x y"), "sim:0,sim:1").report
    assert copies(report) == [("arg1", "cpu:0", "sim:1"), ("b", "sim:1", "cpu:0")]


def test_each_operand_says_which_device_it_is_on(plug):
    seen = {}

    class Look(api.Pass):
        name = "look"

        def run(self, module):
            seen["pass"] = [[value.device for value in op.operands] for op in module.walk() if op.name == "dev.call"]

    def codegen(self, region):
        seen["codegen"] = {value.device for op in region.ops for value in op.operands}
        seen["buffers"] = {buffer.device for buffer in region.parameters}
        return api.PythonFunction(print)

    plug(Look, backend("sim", nn.Add, codegen=codegen))
    ir.run_passes(graph("a = add x x; return a"), "partition{target=sim:2},place-devices,look,compile-regions")
    assert seen == {"pass": [["sim:2"]], "codegen": {"sim:2"}, "buffers": {"sim:2"}}


def test_inputs_and_outputs_on_a_device(trace):
    module = graph("k = constant 3.0; a = add x y; h = tanh x; return a h x k", "x y")
    target = {
        "kind": "composite",
        "devices": ["sim"],
        "inputs": {"*": "sim:0", "arg1": "cpu:0"},
        "outputs": {"*": "sim:0"},
    }
    assert sorted(copies(report_after_placing(module, target))) == [
        ("arg0", "sim:0", "cpu:0"), ("arg0", "sim:0", "sim:0"), ("arg1", "cpu:0", "sim:0"), ("h", "cpu:0", "sim:0"),
        ("line 3", "sim:0", "sim:0"),
    ]  # fmt: skip
    inputs = {"arg0": X, "arg1": X * 3}
    assert_same(ir.interpret(lowered(module, target), inputs), ir.interpret(module, inputs))


def test_output_stays_on_the_device(trace):
    module, ports = graph("a = add x x; return a"), {"*": "sim:0"}
    first = ir.compile(module, {"kind": "composite", "devices": ["sim"], "outputs": ports})
    assert first(X).__dlpack_device__()[1] == 0
    assert copies(first.report) == [("arg0", "cpu:0", "sim:0")]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"inputs": {"arg": "sim:0"}}, "the model has no input 'arg'; did you mean 'arg0'"),
        ({"outputs": {"*": "sim:1"}}, r"cannot put output '\*' on 'sim:1': choose from sim:0, cpu:0"),
    ],
)
def test_bad_port_placement(trace, rules, message):
    with pytest.raises(ir.Error, match=message):
        ir.compile(graph("a = add x x; return a"), {"kind": "composite", "devices": ["sim"], **rules})


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"device": device("sim", copy=api.Device.copy)}, "has memory of its own, so it needs the hooks copy"),
        ({"device": device("sim", alignment=24)}, "'alignment' of device sim:0 must be a power of two, not 24"),
        ({"device": device("sim")(0)}, "must be a subclass of api.Device, not an instance"),
        ({"device": device("")}, "needs a name"),
        ({"device": device("sim", driver=lambda self: api.CSource(""))}, "must list the driver's `hooks`"),
        ({"device": device("sim", hooks=("wake",))}, "lists an unknown hook 'wake'"),
        ({"missing": lambda self: "install libsim"}, "back end 'sim' can't run here: install libsim"),
    ],
)
def test_badly_described_device(plug, members, message):
    plug(backend("sim", nn.Add, **members))
    with pytest.raises(ir.Error, match=message):
        ir.compile(graph("a = add x x; return a"), "sim")


def test_every_stage_runs_from_its_text_and_keeps_the_report(trace):
    module = graph("w = constant [1.,2.,3.,4.]; a = mul x w; h = tanh a; e = exp h; b = add e a; return b")
    target = pinned("sim", "c", h="llvm")
    expected, report = ir.interpret(module, {"arg0": X}), ir.compile(module, target, threads=1).report
    for stage in DEFAULT_PIPELINE[1:]:
        parsed = ir.parse(text.to_text(lowered(module, target, stage)))
        model = ir.compile(parsed, threads=1)
        assert_same(model.run({"arg0": X}), expected)
        assert_same(ir.interpret(parsed, {"arg0": X}), expected)
        assert (model.report["ops"], model.report["copies"]) == (report["ops"], report["copies"]), stage


@pytest.mark.parametrize("seed", range(effort(14, 40)))
def test_random_graphs_with_random_claims(seed):
    check_seed(seed)
