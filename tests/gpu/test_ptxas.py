"""NVIDIA's own tools check the PTX and the driver calls."""

import functools
import re
import subprocess

import pytest
from support import cuda_driver, cuda_toolkit
from support.effort import crossed
from support.gpu_cases import CASES, Graph, encoder, residual_network

from ir.api import gpu
from ir.backends.cuda.device import CudaDevice
from ir.dialects import nn
from ir.kernels.gpu import tiling

pytestmark = pytest.mark.skipif(not cuda_toolkit.find("bin/ptxas"), reason="needs ptxas: pip install nvidia-cuda-nvcc")

# The layers of the two models, which decide their kernels. `python -m benchmarks.gpu_check` takes the real files.
MODELS = {
    "resnet50": lambda g: residual_network(g, size=224, width=64, stages=(2, 2, 2, 2), classes=1000),
    "minilm": lambda g: encoder(g, length=128, width=384, heads=12, words=30522),
}


@functools.cache
def kernels_of(build):
    return gpu.generate(Graph(build).block, lambda *_: 1, 128).kernels


@pytest.mark.parametrize(("model", "architecture"), crossed(MODELS, ["sm_75", "sm_90"]))
def test_no_kernel_spills(model, architecture):
    usage = cuda_toolkit.assemble(gpu.to_ptx(kernels_of(MODELS[model]), architecture), architecture)
    assert {name for name, (_, spilled) in usage.items() if spilled} == set()


def test_the_largest_tile_does_not_spill(monkeypatch):
    monkeypatch.setattr(tiling, "choose", lambda *_: (tiling.TILES[0], 1))
    kernels = kernels_of(lambda g: g(nn.Relu, g.conv(g.input(8, 56, 57, 57), 250, 3)))
    assert [spilled for _, spilled in cuda_toolkit.assemble(gpu.to_ptx(kernels, "sm_75"), "sm_90").values()] == [0]


@pytest.mark.parametrize("tile", tiling.TILES[:2])
def test_a_long_sum_leaves_registers_for_two_work_groups(monkeypatch, tile):
    monkeypatch.setattr(tiling, "choose", lambda *_: (tile, 1))
    kernels = kernels_of(lambda g: g(nn.MatMul, g.input(256, 4608), g.input(4608, 256)))
    ((registers, _),) = cuda_toolkit.assemble(gpu.to_ptx(kernels, "sm_75"), "sm_90").values()
    assert 2 * tile.threads * registers <= 65536


@pytest.mark.parametrize("case", ["integers", "quantized", "half_precision", "depthwise", "long_reductions"])
def test_other_types_and_schedules_assemble(case):
    assert cuda_toolkit.assemble(gpu.to_ptx(kernels_of(CASES[case]), "sm_75"), "sm_75")


@pytest.mark.parametrize("architecture", gpu.ARCHITECTURES)
def test_each_architecture_assembles(architecture):
    ptx = gpu.to_ptx(kernels_of(CASES["shared_values"]), architecture)
    assert f".target {architecture}\n" in ptx
    # ptxas 13 makes code for nothing older than sm_75, but takes older PTX, as the driver does.
    assert cuda_toolkit.assemble(ptx, f"sm_{max(75, int(architecture.removeprefix('sm_')))}")


def test_the_default_ptx_suits_the_driver_of_cuda_11():
    version = re.search(r"\.version (\d+)\.(\d+)", gpu.to_ptx(kernels_of(CASES["half_precision"]), "sm_75"))
    assert (int(version[1]), int(version[2])) <= (7, 0)


def test_driver_calls_match_the_header():
    """Each function that we or the stand-in name is one that `cuda.h` declares, with arguments of the same widths."""
    header = subprocess.check_output(["cc", "-E", "-P", cuda_toolkit.find("include/cuda.h")], text=True)
    declared = {}
    for name, parameters in re.findall(r"CUresult\s+(cu\w+)\(([^()]*)\);", header):
        narrow = (re.fullmatch(r"\s*(unsigned int|int|CUdevice|CUresult) \w+", one) for one in parameters.split(","))
        declared[name] = "" if parameters == "void" else "".join("i" if match else "p" for match in narrow)
    called = {
        name: "".join("i" if type == "i32" else "p" for type in re.findall(r"\w+", types))
        for name, types in re.findall(r'declare i32 @"(cu\w+)"\((.*)\)', CudaDevice().driver().text)
    }
    assert "cuLaunchKernel" in called
    assert called.items() <= declared.items()
    assert called.items() <= cuda_driver.SIGNATURES.items()
