"""The `rocm` back end: its code objects, and its host code on a stand-in for HIP."""

import ctypes
import functools
import gc
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import cuda_driver, hip_runtime
from support.gpu_cases import CASES, Graph, encoder, residual_network
from support.open_networks import N, built

import ir
from ir.api import gpu
from ir.backends.rocm import device as rocm
from ir.codegen.llvm import amdgpu
from ir.dialects import nn
from ir.kernels.gpu import tiling
from ir.tools import compile as compile_tool
from ir.tools import run as run_tool

HEADER = Path("/usr/include/hip/hip_runtime_api.h")
ONLY_ROCM = {"kind": "composite", "devices": ["rocm:1"], "fallback": False}
MACHINES = [("gfx90a", 64), ("gfx942", 64), ("gfx1100", 32), ("gfx1100", 64)]

pytestmark = pytest.mark.skipif(amdgpu.find_linker() is None, reason="needs lld")


@pytest.fixture(scope="session")
def hip_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip")
    return cuda_driver.Library(folder, "libhip_stand_in.so", hip_runtime.SIGNATURES, hip_runtime.ERROR_NAMES), {}


@pytest.fixture
def runtime(hip_library, monkeypatch):
    """Every test must leave it with no fault and nothing allocated."""
    (library, ptx_by_code), translate = hip_library, gpu.to_code_object

    def with_twin(kernels, *machine):
        ptx_by_code[code := translate(kernels, *machine)] = gpu.to_ptx(kernels, "sm_75")
        return code

    monkeypatch.setattr(gpu, "to_code_object", with_twin)
    monkeypatch.setattr(rocm, "LIBRARIES", (str(library.path),))
    library.driver = stand_in = hip_runtime.Runtime(ptx_by_code)
    yield stand_in
    gc.collect()
    assert (stand_in.faults, stand_in.leaks()) == ([], [])


@functools.cache
def kernels_of(build):
    return gpu.generate(Graph(build).block, lambda *_: 1, 128).kernels


def lookup(g):
    return g(nn.Softmax, g(nn.Gather, g.weight(30, 4), g.given(np.array([3, -30]))), axis=1)


def layers(g):
    """Some of ResNet's and of MiniLM's. `python -m benchmarks.gpu_check` takes the real files."""
    return [residual_network(g, size=224, width=64, classes=1000), encoder(g, length=128, width=384, heads=12)]


def other_types(g):
    return [y for name in ("integers", "quantized", "depthwise") for y in CASES[name](g)] + [
        g(nn.Cast, g.input(9), to=element) for element in (ir.api.types.F16, ir.api.types.BF16)
    ]


def described(build, architecture, wavefront):
    kernels = hip_runtime.metadata(gpu.to_code_object(kernels_of(build), architecture, wavefront))
    assert list(kernels) == list(kernels_of(build).values())
    assert {kernel["wavefront_size"] for kernel in kernels.values()} == {wavefront}
    return kernels


@pytest.mark.parametrize(
    ("build", "machine"), [(layers, MACHINES[0]), (layers, MACHINES[2]), (other_types, MACHINES[1])]
)
def test_no_kernel_spills(build, machine):
    assert {name for name, kernel in described(build, *machine).items() if hip_runtime.spills(kernel)} == set()


@pytest.mark.parametrize("machine", MACHINES)
def test_the_largest_tile_does_not_spill(monkeypatch, machine):
    monkeypatch.setattr(tiling, "choose", lambda *_: (tiling.TILES[0], 1))
    (kernel,) = described(lambda g: g(nn.MatMul, g.input(256, 4608), g.input(4608, 256)), *machine).values()
    assert kernel["vgpr_count"] > 64 and not hip_runtime.spills(kernel)


def test_each_architecture_compiles():
    for architecture, sizes in gpu.WAVEFRONTS.items():
        for wavefront in sizes:
            assert described(lookup, architecture, wavefront)


@pytest.mark.skipif(not HEADER.exists(), reason="needs libamdhip64-dev")
def test_calls_match_the_header_and_the_library():
    header = subprocess.check_output(["cc", "-E", "-P", "-D__HIP_PLATFORM_AMD__", "-xc", HEADER], text=True)
    declared = {}
    for name, parameters in re.findall(r"hipError_t\s+(hip\w+)\(([^()]*)\);", header):
        narrow = (re.fullmatch(r"\s*(unsigned int|int) \w+", one) for one in parameters.split(","))
        declared[name] = "" if parameters == "void" else "".join("i" if match else "p" for match in narrow)
    called = {
        name: "".join("i" if type == "i32" else "p" for type in re.findall(r"\w+", types))
        for name, types in re.findall(r'declare i32 @"(hip\w+)"\((.*)\)', rocm.RocmDevice().driver().text)
    }
    assert called == hip_runtime.SIGNATURES and called.items() <= declared.items()
    assert all(hasattr(ctypes.CDLL(rocm.RocmDevice().library), name) for name in called)
    assert rocm.RocmDevice().describe(rocm.RocmDevice.out_of_host_memory) == "hipErrorOutOfMemory"


def test_a_run_is_launches_between_copies(runtime):
    graph = Graph(lookup)
    model = ir.compile(graph.module(), target=ONLY_ROCM)
    with pytest.raises(ir.Error, match="an index is out of range for an axis of size 30"):
        model(np.array([3, 30]))
    runtime.calls.clear()
    graph.check([model(*graph.arrays)])
    work = [call for call in runtime.calls if not call.endswith("etDevice")]
    assert work == ["hipMemcpyHtoDAsync", "hipModuleLaunchKernel", *["hipMemcpyDtoHAsync"] * 2, "hipStreamSynchronize"]


def test_run_time_sizes(runtime):
    built(lambda n: n.relu(n.linear(n.input(N, 5), 20)), opens_images=False).check_at([(3,), (0,), (70,)], 1, ONLY_ROCM)


def test_a_failure_at_any_call_leaks_nothing(runtime):
    graph = Graph(lookup)
    model = ir.compile(module := graph.module(), target=ONLY_ROCM)
    model(*graph.arrays)
    calls = list(runtime.calls)
    del model
    # Putting the caller's device back has no way to be tried again.
    for number in {call: number for number, call in enumerate(calls) if not call.endswith("etDevice")}.values():
        gc.collect()
        assert (runtime.faults, runtime.leaks()) == ([], []), f"before call {number}, {calls[number]}"
        runtime.calls.clear()
        runtime.failures = {number: 2}
        with pytest.raises(ir.Error, match="hipErrorOutOfMemory"):
            ir.compile(module, target=ONLY_ROCM)(*graph.arrays)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("rocm:2", "hipErrorInvalidDevice .no AMD GPU has that index"),
        ({"kind": "rocm", "architecture": "gfx1100"}, "hipErrorNoBinaryForGpu .the option 'architecture' must be"),
        ({"kind": "rocm", "architecture": "gfx1"}, "no architecture 'gfx1'; it has gfx900"),
        ({"kind": "rocm", "wavefront": 32}, "must be 64 on gfx90a"),
    ],
)
def test_errors_name_their_cause(runtime, target, message):
    with pytest.raises(ir.Error, match=message):
        ir.compile(Graph(lookup).module(), target=target)(np.array([0, 0]))


def test_compiling_needs_only_lld_and_running_says_what_to_install(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(rocm, "LIBRARIES", ("libamdhip64_absent.so",))
    Graph(lookup).save(model := tmp_path / "lookup.mlir")
    target = json.dumps({"kind": "rocm", "architecture": "gfx942"})
    command = [str(model), "--name=lookup", f"--target={target}", f"-o{tmp_path}", f"--save-stages={tmp_path}"]
    assert not compile_tool.main(command)
    (code,) = tmp_path.glob("*.hsaco")
    assert b"amdgcn-amd-amdhsa--gfx942" in code.read_bytes()
    assert run_tool.main([str(model), "--target=rocm", "--random-inputs"])
    assert "install ROCm" in capsys.readouterr().err
    for name in ("PATH", "ROCM_PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    assert compile_tool.main(command)
    assert "'ld.lld' was not found" in capsys.readouterr().err
