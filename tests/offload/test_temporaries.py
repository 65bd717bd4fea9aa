"""What passes between a region's steps is planned like any other buffer, unless a plug-in counts on one block."""

import numpy as np
import pytest
from support.accelerators import backend, device, graph, lowered, run_both
from support.tflite_models import mlperf_model

import ir
from ir import api
from ir.analysis.checker import check_plan
from ir.api import nn
from ir.dialects import dev

needs_compiler = pytest.mark.skipif(bool(api.missing_compiler()), reason="needs a C compiler")

# The intermediates take 1, 1 and 2 KiB. First fit puts the third beyond the second.
CHAIN = """
!one = tensor<1x256xf32>
!two = tensor<2x256xf32>
module attributes {graft.stage = "canonicalize"} {
  func.func @main(%x: !one, %w: !two) -> !two {
    %a = nn.add %x, %x : (!one, !one) -> !one loc("a")
    %b = nn.add %a, %x : (!one, !one) -> !one loc("b")
    %c = nn.add %b, %w : (!one, !two) -> !two loc("c")
    %y = nn.add %c, %w : (!two, !two) -> !two loc("y")
    return %y : !two
  }
}
"""
ADD = "static void add(int n, int m, const float *a, const float *b, float *y) {\n"
ADD += "for (int i = 0; i < n; i++) y[i] = a[i % m] + b[i]; }\n"


def calls(region, spell):
    return [
        f"add({step.result.shaped.count}, {step.inputs[0].shaped.count}, {', '.join(map(spell, step.buffers))});"
        for step in region.steps
    ]


def passing_arguments(self, region):
    return api.CSource(ADD + region.c_function(calls(region, lambda buffer: buffer.c_argument)))


def using_offsets(self, region):
    lines = calls(region, lambda buffer: f"(float *)((char *){buffer.name} + {buffer.offset})")
    return api.CSource(ADD + region.c_function(lines))


def naming_the_block(self, region):
    region.scratch(64, (0, 0))
    return api.CSource(ADD + region.c_function(["scratch[0] = 1;", *calls(region, lambda buffer: buffer.c_argument)]))


def defining_the_function(self, region):
    body = "".join(calls(region, lambda buffer: buffer.c_argument))
    head = f"int32_t {region.symbol}(const float *in0, const float *in1, float *out0, uint8_t *scratch)"
    return api.CSource(f"{ADD}{head} {{ {body} return 0; }}")


def with_the_documented_signature(self, region):
    program = [step.buffers for step in region.steps]

    def run(in0, in1, out0, scratch):
        def array(buffer):
            memory = {"in0": in0, "in1": in1, "out0": out0, "scratch": scratch}[buffer.name]
            return np.ndarray(buffer.type.shape, np.float32, memory, buffer.offset)

        for a, b, y in program:
            np.add(array(a), array(b), out=array(y))

    return api.PythonFunction(run)


def buffers_of(model):
    return {pool["name"]: [buffer["name"] for buffer in pool["buffers"]] for pool in model.report["pools"]}


def workspace(model):
    return sum(pool["bytes"] for pool in model.report["pools"])


@needs_compiler
@pytest.mark.parametrize("target", ["c", "adder", "stepper"])
def test_intermediates_are_packed_tightly_and_named(plug, target):
    plug(
        backend("adder", nn.Add, device=None, codegen=passing_arguments),
        backend("stepper", nn.Add, device=None, stepwise=True),
    )
    model = run_both(ir.parse(CHAIN), target)
    if target == "c":  # It computes each pair of equal shapes in one loop.
        assert (workspace(model), buffers_of(model)) == (1024, {"workspace": ["b"]})
    else:
        assert (workspace(model), buffers_of(model)) == (3072, {"workspace": ["a", "b", "c"]})


@needs_compiler
def test_intermediates_may_lie_in_different_pools(plug):
    plug(backend("adder", nn.Add, device=None, codegen=passing_arguments))
    model = run_both(ir.parse(CHAIN), "adder", pools=["tcm:2048", "sram:2048"])
    assert all(buffers_of(model).values())


@needs_compiler
@pytest.mark.parametrize(
    "codegen", [using_offsets, naming_the_block, defining_the_function, with_the_documented_signature]
)
def test_code_that_counts_on_one_block_gets_one(plug, codegen):
    plug(backend("adder", nn.Add, device=None, codegen=codegen))
    model = run_both(ir.parse(CHAIN), "adder")
    assert len(buffers_of(model)["workspace"]) == 1
    if codegen is with_the_documented_signature:
        assert workspace(model) == 3072


def test_a_model_that_is_offloaded_whole_fits_two_small_pools(plug):
    layer = api.pattern("layer", nn.Requantize, api.optional(nn.Add), nn.Conv | nn.MatMul)
    pool = api.pattern("pool", api.TensorOp, reads=["clamps"])
    plug(backend("whole", layer, pool, device=None, stepwise=True))
    path, x = mlperf_model("ic_int8"), np.random.default_rng(0).integers(-128, 128, (1, 32, 32, 3), np.int8)
    model = ir.compile(path, "whole", pools=["tcm:40000", "sram:40000"])
    assert {op["backend"] for op in model.report["ops"]} == {"whole"}
    assert sum(pool["bytes"] for pool in model.report["pools"]) <= 3 * 32 * 32 * 16
    np.testing.assert_array_equal(model(x), ir.compile(path)(x))


BETWEEN_HOST_OPS = "h = tanh x; a = relu h; b = add a a; c = mul b b; d = relu c; y = tanh d; z = matmul y y; return z"
MATRIX = "tensor<16x16xf32>"


@pytest.mark.parametrize("memory", ["host", "shared", "own"])
def test_steps_reuse_a_spent_input_and_an_output_yet_to_come(plug, memory):
    kind = None if memory == "host" else device("sim", own_memory=memory == "own")
    plug(backend("sim", nn.Add, nn.Mul, nn.Relu, device=kind, stepwise=True))
    module = graph(BETWEEN_HOST_OPS, type=MATRIX)
    model = run_both(module, "sim")
    (pool,) = (pool for pool in model.report["pools"] if "b" in buffers_of(model)[pool["name"]])
    spans = [buffer for buffer in pool["buffers"] if buffer["name"] in "abc" or memory == "own"]
    assert len({buffer["offset"] for buffer in spans}) == 2
    assert pool["bytes"] < 4 * 1024

    x = np.linspace(-1, 1, 256, dtype=np.float32).reshape(16, 16)
    buffered = ir.run_passes(
        module, "builtin.module(partition{target=sim},place-devices,compile-regions,fuse,legalize)"
    )
    poisoned = ir.run_passes(buffered, "builtin.module(bufferize,plan-memory{poison})")
    np.testing.assert_allclose(ir.compile(poisoned)(x), model(x), rtol=1e-5)


def test_the_checker_refuses_a_plan_that_a_longer_lifetime_breaks(plug):
    plug(backend("sim", nn.Add, device=None, stepwise=True))
    planned = lowered(ir.parse(CHAIN), "sim", "plan-memory")
    (call,) = planned.find_all(dev.Call)
    assert call.lifetimes[-6:] == (0, 1, 1, 2, 2, 3)
    call.lifetimes = (*call.lifetimes[:-6], 0, 2, 1, 2, 2, 3)
    with pytest.raises(ir.Error, match="overlaps a live buffer"):
        check_plan(planned)


def test_nothing_is_reused_while_the_host_runs_beside_the_device(plug):
    plug(backend("sim", nn.Add, nn.Mul, nn.Relu, device=device("sim", own_memory=False), stepwise=True))
    body = "h = tanh x; a = relu h; b = add a a; c = mul b b; g = exp x; m = matmul g g; y = sub m c; return y"
    run_both(graph(body, type=MATRIX), "sim")


def test_a_long_region_keeps_its_parameters_few(plug):
    plug(backend("sim", nn.Relu, stepwise=True))
    body = "".join(f"v{n + 1} = relu v{n};" for n in range(600)) + "return v600"
    assert workspace(run_both(graph(body, "v0"), "sim")) < 200
