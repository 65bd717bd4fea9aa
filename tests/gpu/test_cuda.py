"""The `cuda` back end's host code, against the stand-in driver."""

import ctypes
import gc
import json
import pickle
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from support import cuda_driver
from support.carried_models import saved
from support.gpu_cases import CASES, Graph
from support.open_networks import N, built, compiled_once

import ir
from ir import api
from ir.backends.cuda import device as cuda
from ir.backends.gpu.streams import SPARES
from ir.dialects import nn
from ir.runtime.dlpack import DeviceArray, borrow
from ir.support.interface import Tensor
from ir.tools import compile as compile_tool
from ir.tools import run as run_tool

EXAMPLE = Path(__file__).parents[2] / "examples" / "cublas.py"
ONLY_CUDA = {"kind": "composite", "devices": ["cuda"], "fallback": False}


def layer(g):
    return g(nn.Relu, g.linear(g.input(3, 5), 20))


def lookup(g):
    return g(nn.Gather, g.weight(30, 4), g.given(np.array([3, -30])))


def run(model, graph):
    graph.check(list(model.run(graph.inputs).values()))


@pytest.mark.parametrize("case", ["residual_network", "encoder"])
def test_a_run_is_launches_between_copies(driver, case):
    graph = Graph(CASES[case])
    model = ir.compile(graph.module(), target=ONLY_CUDA)
    driver.calls.clear()
    run(model, graph)
    calls = [call for call in driver.calls if not call.startswith("cuCtx")]
    launches = ["cuLaunchKernel"] * calls.count("cuLaunchKernel")
    # The encoder looks words up, so the status of its checks comes back too.
    copies_out = ["cuMemcpyDtoHAsync_v2"] * (2 if case == "encoder" else 1)
    assert calls == [*["cuMemcpyHtoDAsync_v2"] * len(graph.arrays), *launches, *copies_out, "cuStreamSynchronize"]


def test_a_cache_stays_on_the_device_as_it_grows(driver, tmp_path):
    text = """sums (float[2, n] x, float[2, kept] past) => (float[2, 1] y, float[2, ?] present) <int64[1] axis = {1}> {
        present = Concat<axis = 1>(past, x)  y = ReduceSum(present, axis) }"""
    model = ir.compile(saved(tmp_path, text), ONLY_CUDA, carry={"present": "past"})
    assert [model(np.ones((2, count), np.float32))[1, 0] for count in (3, 140)] == [3, 143]
    driver.calls.clear()
    assert model(np.ones((2, 1), np.float32))[1, 0] == 144
    assert [call for call in driver.calls if "Memcpy" in call] == ["cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"]
    assert model.state.read()["past"].tolist() == [[1] * 144] * 2


def test_intermediates_share_scratch_space(driver):
    def chain(g, length):
        x = g.input(64, 64)
        for _ in range(length):
            x = g(nn.MatMul, x, x)
        return x

    reports = [ir.compile(Graph(lambda g, n=n: chain(g, n)).module(), target="cuda").report for n in (4, 12)]
    short, long = ({pool["device"]: pool["bytes"] for pool in report["pools"]}["cuda:0"] for report in reports)
    assert short == long


def test_two_devices_and_another_thread(driver):
    graph = Graph(lambda g: g(nn.Add, g(nn.Softmax, x := layer(g), axis=1), g(nn.Tanh, x)))
    target = {"kind": "composite", "devices": [{"kind": "cuda", "exclude": ["nn.softmax"]}, "cuda:1"]}
    model, outputs = ir.compile(graph.module(), target=target), []
    assert {op["device"] for op in model.report["ops"]} == {"cuda:0", "cuda:1"}
    thread = threading.Thread(target=lambda: outputs.append(model(*graph.arrays)))
    thread.start()
    thread.join()
    graph.check(outputs)


def test_an_index_out_of_range_is_an_error_once(driver):
    graph = Graph(lookup)
    model = ir.compile(graph.module(), target=ONLY_CUDA)
    with pytest.raises(ir.Error, match="an index is out of range for an axis of size 30"):
        model(np.array([3, 30]))
    run(model, graph)


def test_errors_have_the_drivers_names(driver):
    graph = Graph(layer)
    with pytest.raises(ir.Error, match=r"cuda:2.*CUDA_ERROR_INVALID_DEVICE"):
        ir.compile(graph.module(), target="cuda:2")(*graph.arrays)
    model = ir.compile(graph.module(), target="cuda")
    driver.failures = {"cuLaunchKernel": 700}
    with pytest.raises(ir.Error, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        model(*graph.arrays)
    with pytest.raises(ir.Error, match=r"CUDA_ERROR_INVALID_PTX.*'architecture' may be newer"):
        ir.compile(graph.module(), target={"kind": "cuda", "architecture": "sm_100"})
    driver.failures = {"cuInit": 100}
    with pytest.raises(ir.Error, match="cannot start: CUDA_ERROR_NO_DEVICE"):
        ir.compile(graph.module(), target="cuda")(*graph.arrays)


def test_a_failure_at_any_call_leaks_nothing(driver):
    graph = Graph(lookup)
    module = ir.run_passes(graph.module(), "builtin.module(canonicalize,partition{target=cuda})")
    model = ir.compile(module)
    run(model, graph)
    calls = list(driver.calls)
    del model
    # A call that releases something has no way to be tried again.
    for number in (number for number, call in enumerate(calls) if call != "cuCtxPopCurrent_v2"):
        gc.collect()
        assert (driver.faults, driver.leaks()) == ([], []), f"before call {number}, {calls[number]}"
        driver.calls.clear()
        driver.failures = {number: 2}
        with pytest.raises(ir.Error, match="CUDA_ERROR_OUT_OF_MEMORY"):
            ir.compile(module)(*graph.arrays)


class ForeignTensor:
    """Another library's tensor on the GPU."""

    def __init__(self, driver, array, device=0, offset=0):
        self.address, self.streams = driver.allocate(offset + array.nbytes, device), []
        driver.memory(self.address + offset, array.nbytes)[:] = array.reshape(-1).view(np.uint8)
        self.shape = array.shape
        self._export = DeviceArray(self.address + offset, Tensor("x", array.shape, "float32", 4), (2, device))
        self.__dlpack_device__ = self._export.__dlpack_device__

    def __dlpack__(self, *, stream=None, **options):
        self.streams.append(stream)
        return self._export.__dlpack__(**options)


def test_dlpack_tensors_stay_on_the_gpu(driver):
    graph = Graph(layer)
    model = ir.compile(graph.module(), target={**ONLY_CUDA, "inputs": {"*": "cuda:0"}, "outputs": {"*": "cuda:0"}})
    x, elsewhere = ForeignTensor(driver, graph.arrays[0]), ForeignTensor(driver, graph.arrays[0], device=1)
    driver.calls.clear()
    y = model(x)
    assert not [call for call in driver.calls if "Memcpy" in call]
    assert y.__dlpack_device__() == (2, 0)
    assert driver._objects[x.streams[-1]][0] == "stream"
    for wrong in (elsewhere, graph.arrays[0]):
        with pytest.raises(ir.Error, match="must be on cuda:0"):
            model(wrong)
    del model
    gc.collect()
    graph.check([read_back(driver, y)])
    driver.free(x.address)
    driver.free(elsewhere.address)


def read_back(driver, y):
    exported = borrow(y)
    return driver.memory(exported.data, 4 * np.prod(exported.shape)).view(np.float32).reshape(exported.shape)


def test_a_plain_target_takes_inputs_where_they_are(driver):
    graph = Graph(lambda g: g(nn.Add, layer(g), g.input(3, 20)))
    model = pickle.loads(pickle.dumps(ir.compile(graph.module(), target="cuda")))
    first, second = (ForeignTensor(driver, array) for array in graph.arrays)
    graph.check([read_back(driver, y := model(first, arg1=second))])
    assert (y.device, model.report["copies"]) == ("cuda:0", [])
    graph.check([read_back(driver, y := model.run({"arg0": graph.arrays[0], "arg1": second})["out0"])])
    assert [copy["to"] for copy in model.report["copies"]] == ["cuda:0"]
    driver.calls.clear()
    graph.check([read_back(driver, y := model(first, second))])
    graph.check([model(*graph.arrays)])
    assert "cuModuleLoadData" not in driver.calls
    with pytest.raises(ir.Error, match=r"'arg0' must be on cpu:0, but is on cuda:1"):
        model(elsewhere := ForeignTensor(driver, graph.arrays[0], device=1), second)
    for tensor in (first, second, elsewhere):
        driver.free(tensor.address)


def test_a_misaligned_input_is_copied_on_the_gpu(driver):
    graph = Graph(layer)
    x = ForeignTensor(driver, graph.arrays[0], offset=4)
    graph.check([read_back(driver, ir.compile(graph.module(), target="cuda")(x))])
    assert driver.calls.count("cuMemcpyDtoDAsync_v2") == 1 and "cuMemcpyDtoHAsync_v2" not in driver.calls
    driver.free(x.address)


def test_an_aligned_view_costs_nothing(driver):
    text = """func.func @main(%x: tensor<16xf32>) -> tensor<4xf32> {
      %a = nn.add %x, %x : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
      %v = mem.view %a {shape = [4], byte_offset = 16} : (tensor<16xf32>) -> tensor<4xf32>
      %z = mem.ensure_zero_offset %v : (tensor<4xf32>) -> tensor<4xf32>
      %y = nn.mul %z, %z : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    model = ir.compile(ir.parse(text), target="cuda")
    driver.calls.clear()
    assert model(np.arange(16, dtype=np.float32)).tolist() == [64, 100, 144, 196]
    assert [call for call in driver.calls if "Memcpy" in call] == ["cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"]


def test_outputs_reuse_memory_once_other_streams_are_done_with_it(driver):
    graph = Graph(lambda g: [x := layer(g), g(nn.Neg, x), g(nn.Reduce, x, kind="max", axes=[1])])
    model = ir.compile(graph.module(), target={**ONLY_CUDA, "outputs": {"*": "cuda:0"}})
    kept = model(*graph.arrays)
    model(*graph.arrays)
    driver.calls.clear()
    for _ in range(3):
        model(graph.arrays[0] * 2)
    assert not {"cuMemAlloc_v2", "cuMemFree_v2"} & set(driver.calls)
    assert driver.calls.count("cuCtxSynchronize") == 9
    graph.check([read_back(driver, y) for y in kept])
    many = [model(*graph.arrays) for _ in range(SPARES)]
    driver.calls.clear()
    many.clear()
    assert driver.calls.count("cuMemFree_v2") == 2 * SPARES


def test_a_failed_run_leaves_nothing_queued(driver):
    """A copy that was still waiting would read the caller's input after the call had returned."""
    graph = Graph(layer)
    model = ir.compile(graph.module(), target="cuda")
    driver.failures = {"cuLaunchKernel": 1}
    with pytest.raises(ir.Error, match="CUDA_ERROR_INVALID_VALUE"):
        model(*graph.arrays)
    assert [queue for kind, _, queue in driver._objects.values() if kind == "stream"] == [[]]


def test_my_library_else_the_gpu_else_the_host(driver):
    graph = Graph(
        lambda g: g(nn.Cumulative, g(nn.Softmax, g(nn.Add, x := g.input(4, 6), x), axis=1), kind="add", axis=0)
    )
    devices = [{"kind": "c", "exclude": ["nn.softmax", "nn.cumulative"]}, "cuda:1"]
    model = ir.compile(graph.module(), target={"kind": "composite", "devices": devices})
    run(model, graph)
    assert [(op["backend"], op["device"]) for op in model.report["ops"]] == [
        ("c", "cpu:0"),
        ("cuda", "cuda:1"),
        ("llvm", "cpu:0"),
    ]


def test_cublas_shares_the_device_and_the_stream(driver, library):
    def build(g):
        hidden = g(nn.Relu, g.linear(g.input(2, 3, 5), 7))
        return g(nn.Tanh, g(nn.MatMul, hidden, g.input(2, 7, 4)))

    api.load_plugin(EXAMPLE)
    graph = Graph(build)
    devices = [{"kind": "cublas", "library": str(library.path)}, "cuda"]
    model = ir.compile(graph.module(), target={**ONLY_CUDA, "devices": devices})
    assert driver.calls.count("cuStreamCreate") == driver.calls.count("cublasCreate_v2") == 1
    driver.calls.clear()
    run(model, graph)
    work = [call for call in driver.calls if not call.startswith(("cuCtx", "cuMemcpyHtoD"))]
    assert work == [*["cublasSgemmStridedBatched", "cuLaunchKernel"] * 2, "cuMemcpyDtoHAsync_v2", "cuStreamSynchronize"]
    assert len(model.report["copies"]) == 3
    driver.failures = {"cublasSgemmStridedBatched": 13}
    with pytest.raises(ir.Error, match="CUBLAS_STATUS_EXECUTION_FAILED"):
        run(model, graph)
    driver.failures = {"cublasSetStream_v2": 1}
    with pytest.raises(ir.Error, match="CUBLAS_STATUS_NOT_INITIALIZED"):
        ir.compile(graph.module(), target={**ONLY_CUDA, "devices": devices})
    with pytest.raises(ir.Error, match="pip install nvidia-cublas"):
        ir.compile(graph.module(), target={"kind": "cublas", "library": "libcublas_absent.so"})


def test_a_c_library_runs_on_the_driver(driver, library, tmp_path):
    graph = Graph(layer)
    graph.save(tmp_path / "layer.mlir")
    assert not compile_tool.main([str(tmp_path / "layer.mlir"), "--name=layer", "--target=cuda", f"-o{tmp_path}"])
    source = """
        #include "layer.h"
        int serve(float *x, float *y) {
            layer_devices devices; layer_pools pools = {0}; layer_inputs inputs = {x}; layer_outputs outputs = {y};
            static _Alignas(64) char state[4096];
            pools.state = state;
            return graft_cuda_create(0, &devices.cuda_0) || layer_init(&pools, &devices)
                || layer_run(&inputs, &outputs, &pools, &devices) || layer_deinit(&pools, &devices)
                || graft_cuda_destroy(devices.cuda_0);
        }"""
    (tmp_path / "serve.c").write_text(source)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "serve.c", "liblayer.a", library.path, "-oserve.so"], cwd=tmp_path, check=True
    )
    y = np.zeros((3, 20), np.float32)
    assert ctypes.CDLL(tmp_path / "serve.so").serve(graph.arrays[0].ctypes, y.ctypes) == 0
    graph.check([y])


def test_running_needs_no_c_compiler(driver, monkeypatch, tmp_path):
    for name in ("PATH", "CC", "IR_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    graph = Graph(layer)
    run(ir.compile(graph.module(), target=ONLY_CUDA), graph)


def test_compiling_needs_no_driver_and_running_says_what_to_install(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(cuda, "LIBRARY", "libcuda_absent.so.1")
    Graph(layer).save(model := tmp_path / "layer.mlir")
    target = json.dumps({"kind": "cuda", "architecture": "sm_90"})
    options = ["--name=layer", f"--target={target}", f"-o{tmp_path}", f"--save-stages={tmp_path / 'stages'}"]
    assert not compile_tool.main([str(model), *options])
    (ptx,) = (tmp_path / "stages").glob("*.ptx")
    assert ".target sm_90" in ptx.read_text()
    assert run_tool.main([str(model), "--target=cuda", "--random-inputs"])
    assert "install NVIDIA's driver" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [({"architecture": "sm_1"}, "no architecture 'sm_1'; it has sm_60"), ({"multiprocessors": 0}, "at least 1")],
)
def test_bad_options(options, message):
    with pytest.raises(ir.Error, match=message):
        ir.compile(Graph(layer).module(), target={"kind": "cuda", **options})


def test_the_stand_in_notices_breaches():
    driver, word = cuda_driver.Driver(), ctypes.c_uint64()
    result = ctypes.addressof(word)
    driver.call("cuMemAlloc_v2", result, 8)
    driver.call("cuInit", 0)
    driver.call("cuMemAlloc_v2", result, 8)
    driver.call("cuDevicePrimaryCtxRetain", result, 0)
    driver.call("cuCtxPushCurrent_v2", word.value)
    driver.call("cuStreamCreate", result, 0)
    for size, device in ((4, 0), (8, 1)):
        driver.call("cuMemcpyHtoDAsync_v2", driver.allocate(size, device), result, 8, word.value)
        driver.call("cuStreamSynchronize", word.value)
    complaints = ["cuInit comes first", "no context is current", "beyond an allocation", "another context"]
    assert all(complaint in fault for complaint, fault in zip(complaints, driver.faults, strict=True))
    assert driver.leaks() == ["stream", "allocation", "allocation", "context", "push"]


def test_a_shared_library_is_linked_without_the_driver_and_knows_it_when_loaded(driver, library, monkeypatch, tmp_path):
    graph = Graph(layer)
    graph.save(source := tmp_path / "layer.mlir")
    target = json.dumps({**ONLY_CUDA, "inputs": {"*": "cuda:0"}})
    monkeypatch.setattr(cuda, "LIBRARY", "libcuda_absent.so.1")
    assert not compile_tool.main([str(source), "--name=layer", f"--target={target}", "--shared", f"-o{tmp_path}"])
    with pytest.raises(ir.Error, match=r"libcuda_absent\.so\.1: cannot open"):
        ir.compile(tmp_path / "liblayer.so")
    monkeypatch.setattr(cuda, "LIBRARY", cuda_driver.SONAME)
    assert not compile_tool.main([str(source), "--name=layer", f"--target={target}", "--shared", f"-o{tmp_path}"])
    model, x = ir.compile(tmp_path / "liblayer.so"), ForeignTensor(driver, graph.arrays[0])
    graph.check([model(x)])
    assert driver._objects[x.streams[-1]][0] == "stream"
    driver.failures = {"cuLaunchKernel": 700}
    with pytest.raises(ir.Error, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        model(x)
    driver.free(x.address)


@pytest.mark.parametrize(
    "target", ["cuda", "cuda:1", {"kind": "composite", "devices": ["cuda:1"], "inputs": {"*": "cuda:1"}}]
)
def test_managed_memory_is_on_every_gpu(driver, target):
    graph = Graph(layer)
    x = ForeignTensor(driver, graph.arrays[0], device=int(target != "cuda"))
    x.__dlpack_device__ = lambda: (13, 0)
    y = ir.compile(graph.module(), target=target)(x)
    graph.check([y if isinstance(y, np.ndarray) else read_back(driver, y)])
    assert len(x.streams) == 1 and x.streams[0] is not None
    driver.free(x.address)


def test_a_region_with_several_pools_leaks_none(driver, monkeypatch):
    def build(g):
        x = g.input(32, 32)
        return g(nn.MatMul, g(nn.MatMul, g(nn.MatMul, x, x), x), g(nn.Softmax, x, axis=1))

    monkeypatch.setattr(cuda.CudaDevice, "allocation_limit", 4096)
    graph = Graph(build)
    run(model := ir.compile(graph.module(), target=ONLY_CUDA), graph)
    assert max(len(content) for kind, _, content in driver._objects.values() if kind == "allocation") == 4096
    del model
    driver.failures = {"cuModuleLoadData": 218}
    with pytest.raises(ir.Error, match="CUDA_ERROR_INVALID_PTX"):
        ir.compile(graph.module(), target=ONLY_CUDA)


def test_dlpack_tensors_of_any_size_share_one_model(driver):
    n = built(lambda n: n.relu(n.linear(n.input(N, 5), 20)), opens_images=False)
    model = compiled_once(n.module, 1, {**ONLY_CUDA, "inputs": {"*": "cuda:0"}, "outputs": {"*": "cuda:0"}})
    for rows in (3, 70, 1):
        feeds = n.feeds({"n": rows})
        x = ForeignTensor(driver, feeds["arg0"])
        np.testing.assert_allclose(read_back(driver, y := model(x)), *ir.interpret(n.module, feeds).values(), atol=1e-5)
        assert y.__dlpack_device__() == (2, 0)
        driver.free(x.address)
