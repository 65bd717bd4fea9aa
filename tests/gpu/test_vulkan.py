"""The `vulkan` back end on a real driver, under the validation layer."""

import ctypes
import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import decoders, vulkan_tools
from support.gpu_cases import CASES, Graph
from support.open_networks import CHOSEN, GROWING, N, built, check_data_sizes, compiled_once

import ir
from ir import api
from ir.backends.vulkan import Vulkan, limits, memory, recording
from ir.backends.vulkan import device as vulkan
from ir.backends.vulkan import structures as vk
from ir.core.builder import Builder
from ir.core.operation import Block
from ir.core.types import F16, F32, TensorType
from ir.dialects import func, nn
from ir.passes.build_kernels import build_kernels
from ir.runtime.tracing import tracing
from ir.support.location import NameLocation
from ir.tools import compile as compile_tool
from ir.tools import run as run_tool


def only(**options):
    return {"kind": "composite", "devices": [{"kind": "vulkan", **options}], "fallback": False}


def check(graph, target=None):
    model = ir.compile(graph.module(), target=target or only())
    graph.check(list(model.run(graph.inputs).values()))
    return model


@pytest.fixture(scope="session")
def spy_library(tmp_path_factory):
    return vulkan_tools.Spy(tmp_path_factory.mktemp("spy"))


@pytest.fixture
def spy(validation, spy_library, monkeypatch):
    monkeypatch.setattr(vulkan, "LIBRARY", str(spy_library.path))
    spy_library.reset()
    limits._limits_of_all.cache_clear()
    return spy_library


def wave(g):
    return g(nn.Exp, g.input(7, 9))


def diamond(g):
    """Two kernels that don't depend on each other, and one that reads what both wrote."""
    a, b = (g(nn.Softmax, g.input(4, 4), axis=1) for _ in range(2))
    return g(nn.Reduce, g(nn.Concat, [a, b], axis=0), kind="max", axes=[0])


@pytest.mark.parametrize("name", CASES)
def test_values(validated, monkeypatch, name):
    shaders, translate = [], api.gpu.to_spirv
    monkeypatch.setattr(api.gpu, "to_spirv", lambda kernels: shaders.append(translate(kernels)) or shaders[-1])
    model = check(Graph(CASES[name]))
    assert {vulkan_tools.objections(shader.code) for shader in shaders[0].values()} == {None}
    if name == "residual_network":
        assert [copy["to"] for copy in model.report["copies"]] == ["vulkan:0", "cpu:0"]


def test_a_region_is_recorded_once_with_barriers_only_at_hazards(spy, validated):
    graph = Graph(diamond)
    model = ir.compile(graph.module(), target=only())
    runs = []
    for _ in range(2):
        spy.calls.clear()
        graph.check([model(*graph.arrays)])
        runs.append([call.removeprefix("vk") for call in spy.calls])
    recorded = runs[0][runs[0].index("ResetCommandBuffer") : runs[0].index("EndCommandBuffer")]
    assert [call for call in recorded if "Dispatch" in call or "Barrier" in call] == [
        *["CmdDispatch"] * 2,
        "CmdPipelineBarrier",
        "CmdDispatch",
    ]
    assert " ".join(runs[1]).replace("Cmd", "").replace("Pipeline", "") == (
        "BeginCommandBuffer CopyBuffer CopyBuffer Barrier ExecuteCommands Barrier CopyBuffer Barrier "
        "EndCommandBuffer QueueSubmit QueueWaitIdle"
    )


def test_the_validation_layer_notices_a_missing_barrier(spy, validation):
    spy.skipped = {"vkCmdPipelineBarrier": 1}
    check(Graph(diamond))
    assert any("SYNC-HAZARD-READ-AFTER-WRITE" in each and "vkCmdDispatch" in each for each in validation())


def test_spirv_val_notices_a_broken_shader(validation):
    (shader,) = api.gpu.to_spirv(api.gpu.generate(Graph(wave).block, lambda *_: 1, 1).kernels).values()
    assert vulkan_tools.objections(shader.code[:-4])


def test_it_records_again_only_when_the_sizes_change(spy, validated):
    n = built(lambda n: n.build(nn.Softmax, n.input(N, 5), axis=1), opens_images=False)
    model, recordings = compiled_once(n.module, 1, only()), []
    for rows in (70, 70, 3, 3, 0, 9000):
        spy.calls.clear()
        feeds = n.feeds({"n": rows})
        np.testing.assert_allclose(*model.run(feeds).values(), *ir.interpret(n.module, feeds).values(), atol=1e-6)
        recordings.append((spy.calls.count("vkResetCommandBuffer"), spy.calls.count("vkCmdDispatch")))
    assert recordings == [(1, 1), (0, 0), (1, 1), (0, 0), (1, 0), (1, 1)]


@pytest.mark.parametrize("model", [CHOSEN, GROWING], ids=["compress", "loop"])
def test_sizes_that_depend_on_data(validated, model):
    report = check_data_sizes(model, "vulkan,llvm")
    assert {op["backend"] for op in report["ops"] if op["op"] == "nn.tanh"} == {"vulkan"}


def test_a_cache_stays_on_the_device(validated, tmp_path):
    proto, feeds = decoders.plain_decoder(layers=1), list(decoders.steps([7, 1, 140, 1]))
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    model = ir.compile(path, "vulkan", carry={"present.*": "past_key_values.*"})
    peer, state = onnxruntime.InferenceSession(proto.SerializeToString()), model.new_state()
    expected = decoders.run_steps(proto, lambda inputs: peer.run(None, inputs), feeds)
    for inputs, (logits, *presents) in zip(feeds, expected, strict=True):
        np.testing.assert_allclose(model.run(inputs, state := state.copy())["logits"], logits, atol=1e-4)
        np.testing.assert_allclose(list(state.read().values()), presents, atol=1e-4)
    assert "carried_vulkan_0" in [pool["name"] for pool in model.report["pools"]]
    assert not [copy for copy in model.report["copies"] if "capacity" in copy.get("size", "")]


def test_an_index_out_of_range_names_its_node(validated):
    text = """func.func @main(%x: tensor<5xf32>, %i: tensor<2xi64>) -> tensor<2xf32> {
      %y = nn.gather %x, %i : (tensor<5xf32>, tensor<2xi64>) -> tensor<2xf32> loc("embedding")
      return %y : tensor<2xf32>
    }"""
    model, x = ir.compile(ir.parse(text), target=only()), np.arange(5, dtype=np.float32)
    for _ in range(2):
        with pytest.raises(ir.Error, match=r"embedding.*an index is out of range for an axis of size 5"):
            model(x, np.array([1, 1 << 40]))
        assert model(x, np.array([1, -1])).tolist() == [1, 4]


def test_a_loop_that_the_driver_cuts_short_is_an_error(validated):
    def total(n):
        n.build.location = NameLocation("total")
        return n.build(nn.Reduce, n.input(N), kind="add", axes=[0])

    model = compiled_once(built(total, opens_images=False).module, 1, only(work_group_size=1, multiprocessors=1))
    for count in (1 << 20, 1000):
        try:
            assert model(np.ones(count, np.float32)).tolist() == [count]
        except ir.Error as failure:  # Lavapipe's limit; a GPU has none.
            assert count > 1 << 16 and "'total': the device's driver cut a long loop short" in str(failure)


@pytest.mark.parametrize(("length", "is_checked"), [(1000, False), (1 << 24, True)])
def test_only_long_loops_are_checked(length, is_checked):
    block = Block()
    x = block.add_argument(TensorType((length,), F32))
    Builder(block).op(func.Return, [Builder(block)(nn.Softmax, x, axis=0)])
    program = api.gpu.program_of(build_kernels(block, api.gpu.Gpu()), block, lambda *_: 1, checks_loops=True)
    assert [api.gpu.STATUS in launch.buffers for launch in program.launches] == [is_checked]


def test_more_work_groups_than_an_axis_takes_and_copies_in_parts(spy, validated):
    count, grids = memory.STAGING_BYTES // 4 + 1001, []
    spy.edits = {"vkCmdDispatch": lambda _, *extents: grids.append([extent % 2**32 for extent in extents])}
    check(Graph(lambda g: g(nn.Neg, g.input(count))), only(work_group_size=16))
    assert count / 16 > 2 * recording.MOST_GROUPS and [grid[1:] for grid in grids] == [[3, 1]]


def test_weights_and_intermediates_are_split_at_the_limit(validated, monkeypatch):
    def build(g):
        x = g.input(32, 32)
        kept = [x := g(nn.MatMul, x, g.weight(32, 32)) for _ in range(5)]
        return g(nn.Reduce, g(nn.Concat, kept, axis=0), kind="max", axes=[0])

    monkeypatch.setattr(vulkan.VulkanDevice, "allocation_limit", 8192)
    with tracing() as events:
        check(Graph(build))
    assert max(event.arguments[0] for event in events if event.name == "allocate") == 8192


def test_kernels_keep_to_a_small_device():
    def build(g):
        total = g.linear(g.input(33, 7), 9)
        for _ in range(9):
            total = g(nn.Add, total, g(nn.Softmax, g.input(33, 9), axis=1))
        return total

    small = Vulkan(work_group_size=64, local_memory=2048, storage_buffers=6).gpu(None)
    program = api.gpu.generate(Graph(build).block, lambda *_: 1, small)
    for kernel in program.kernels:
        assert kernel.threads <= 64 and len(kernel.parameters) <= 6
        assert sum(4 * array.size for array in kernel.shared) <= 2048
    offsets = {buffer.offset for buffer in program.lifetimes() if isinstance(buffer, api.gpu.Temporary)}
    assert len(offsets) > 1 and not any(offset % 256 for offset in offsets)


@pytest.mark.parametrize(
    ("options", "build", "reason"),
    [
        ({"int8": False}, lambda g: g(nn.Compare, g.input(3), g.input(3), predicate="lt"), "no integers of 8 bits"),
        ({"int16": False}, lambda g: g(nn.Cast, g.input(3), to=F16), "no integers of 16 bits"),
        ({"int64": False}, lambda g: g(nn.Gather, g.input(3), g.given(np.int32([1]))), "no integers of 64 bits"),
        ({"storage_buffers": 5}, lambda g: g(nn.Concat, [g.input(1) for _ in range(3)], axis=0), "at most 2 tensors"),
        ({"buffer_range": 99}, lambda g: g(nn.Attention, *(g.input(1, 9, 2) for _ in "qkv"), scale=1.0), "324 bytes"),
    ],
)
def test_what_a_device_lacks_is_left_to_the_host(options, build, reason):
    (op,) = check(Graph(build), {"kind": "vulkan", **options}).report["ops"]
    assert op["backend"] == "llvm" and reason in op["declined"][0]["reason"]


def _shrink(spy):
    def lower(_, address, *__):
        vk.Properties.from_address(address).limits.maxComputeWorkGroupInvocations = 16
        vk.Properties.from_address(address).limits.maxStorageBufferRange = 4096

    def drop(_, address, *__):
        vk.Features2.from_address(address).features.shaderInt16 = 0

    spy.edits = {"vkGetPhysicalDeviceProperties": lower, "vkGetPhysicalDeviceFeatures2": drop}


def test_the_device_is_asked_for_its_limits(spy, validated):
    _shrink(spy)
    model = check(Graph(lambda g: [wave(g), g(nn.Cast, g.input(3), to=F16)]), "vulkan")
    assert [op["backend"] for op in model.report["ops"]] == ["vulkan", "llvm"]
    n = built(lambda n: n.relu(n.input(N)), opens_images=False)
    model = compiled_once(n.module, 1, only())
    with pytest.raises(ir.Error, match="needs a buffer of 4100 bytes, and this device allows 4096"):
        model(np.ones(1025, np.float32))
    assert model(np.ones(1024, np.float32)).sum() == 1024


@pytest.mark.parametrize(
    ("threads", "element", "message"),
    [(32, F32, "needs 32 threads in a work-group, and this device allows 16"), (16, F16, "option 'int16' false")],
)
def test_code_for_a_larger_device_is_refused_at_load(spy, validated, threads, element, message):
    limits.device_limits(0)
    _shrink(spy)
    with pytest.raises(ir.Error, match=message):
        check(Graph(lambda g: g(nn.Cast, g(nn.Neg, g.input(3)), to=element)), only(work_group_size=threads))


def test_a_failure_at_any_call_leaks_nothing(spy, validation):
    graph = Graph(wave)
    check(graph)
    validation()
    spy.calls.clear()
    check(graph)
    may_fail = ("vkCreate", "vkAllocate", "vkBind", "vkMap", "vkQueueSubmit", "vkEnumerate")
    for number in {call: number for number, call in enumerate(spy.calls) if call.startswith(may_fail)}.values():
        spy.reset()
        spy.skipped = {number: vk.OUT_OF_DEVICE_MEMORY}
        with pytest.raises(ir.Error, match="VK_ERROR_OUT_OF_DEVICE_MEMORY"):
            check(graph)
    assert validation() == []


def test_threads_take_turns(validated):
    graph, outputs = Graph(diamond), []
    model = check(graph)
    threads = [threading.Thread(target=lambda: outputs.extend(model(*graph.arrays) for _ in range(9))) for _ in "ab"]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(outputs) == 18 and all(np.array_equal(each, model(*graph.arrays)) for each in outputs)


def test_a_c_library_with_run_time_sizes(validated, tmp_path):
    n = built(lambda n: n.build(nn.Softmax, n.input(N, 5), axis=1), opens_images=False)
    ir.text.save(n.module, source := tmp_path / "rows.mlir")
    flags = ["--name=rows", "--target=vulkan", "--dim=n=1..99", f"-o{tmp_path}", f"--save-stages={tmp_path}"]
    assert not compile_tool.main([str(source), *flags])
    assert [vulkan_tools.objections(path.read_bytes()) for path in tmp_path.glob("*.spv")] == [None]
    (tmp_path / "serve.c").write_text("""
        #include "rows.h"
        int serve(float *x, float *y) {
            static _Alignas(64) char state[4096];
            rows_devices devices; rows_pools pools = {.state = state};
            rows_inputs inputs = {x}; rows_outputs outputs = {y};
            return graft_vulkan_create(0, &devices.vulkan_0) || rows_init(&pools, &devices)
                || rows_run_sized(&(rows_dims){2}, &inputs, &outputs, &pools, &devices)
                || rows_run_sized(&(rows_dims){70}, &inputs, &outputs, &pools, &devices)
                || rows_deinit(&pools, &devices) || graft_vulkan_destroy(devices.vulkan_0);
        }""")
    command = ["cc", "-shared", "-fPIC", "serve.c", "librows.a", "-l:libvulkan.so.1", "-oserve.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    feeds, y = n.feeds({"n": 70}), np.zeros((70, 5), np.float32)
    assert ctypes.CDLL(tmp_path / "serve.so").serve(feeds["arg0"].ctypes, y.ctypes) == 0
    np.testing.assert_allclose(y, *ir.interpret(n.module, feeds).values(), atol=1e-6)


def test_running_needs_no_compiler(validated, monkeypatch, tmp_path):
    for name in ("PATH", "CC", "IR_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    check(Graph(wave))


def test_errors_name_their_cause(validated, monkeypatch, tmp_path, capfd):
    with pytest.raises(ir.Error, match=r"vulkan:99.*no device has that index"):
        check(Graph(wave), "vulkan:99")
    with pytest.raises(ir.Error, match="'storage_buffers' of back end 'vulkan' must be at least 4"):
        check(Graph(wave), only(storage_buffers=3))
    monkeypatch.setattr(vulkan, "LIBRARY", "libvulkan_absent.so.1")
    Graph(wave).save(model := tmp_path / "wave.mlir")
    assert not compile_tool.main([str(model), "--name=wave", f"--target={json.dumps(only())}", f"-o{tmp_path}"])
    assert run_tool.main([str(model), "--target=vulkan", "--random-inputs"])
    assert "install libvulkan1" in capfd.readouterr().err


def test_it_passes_the_back_end_check(validation, tmp_path):
    command = [Path(sys.executable).with_name("ir-backend"), "check", "vulkan", "--graphs=2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "passed 2 graphs" in done.stdout, done.stdout + done.stderr
    assert vulkan_tools.messages(done.stdout + done.stderr) == []
