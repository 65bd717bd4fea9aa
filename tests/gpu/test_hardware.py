"""The `cuda` back end on a real GPU. `python -m benchmarks.gpu` runs these, and then times it."""

import ctypes.util
from pathlib import Path

import numpy as np
import pytest
from support.gpu_cases import CASES, Graph, encoder, residual_network

import ir
from ir import api
from ir.backends.cuda.device import missing_driver
from ir.dialects import nn
from ir.kernels.gpu import tiling

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(missing_driver() is not None, reason="needs an NVIDIA GPU")]

ONLY_CUDA = {"kind": "composite", "devices": ["cuda"], "fallback": False}


def check(build, target=ONLY_CUDA, tolerance=2e-5):
    graph = Graph(build)
    model = ir.compile(graph.module(), target=target)
    for _ in range(3):
        graph.check(list(model.run(graph.inputs).values()), tolerance)
    return model


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    check(CASES[name])


@pytest.mark.parametrize("tile", tiling.TILES, ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_every_tile(tile, monkeypatch, tmp_path):
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tiling, "choose", lambda *_: (tile, 2))
    check(lambda g: g.conv(g.input(2, 24, 33, 31), 131, 3))


def test_full_sized_layers():
    check(lambda g: residual_network(g, size=224, width=64, stages=(1, 1, 1, 1), classes=1000), tolerance=1e-3)
    check(lambda g: encoder(g, length=128, width=384, heads=12, layers=2), tolerance=1e-3)


def test_errors():
    model = check(lambda g: g(nn.Gather, g.weight(30, 4), g.given(np.array([3, -30]))))
    with pytest.raises(ir.Error, match="out of range"):
        model(np.array([3, 30]))
    with pytest.raises(ir.Error, match="CUDA_ERROR_INVALID_DEVICE"):
        check(CASES["movement"], "cuda:999")


def test_pytorch_tensors_stay_on_the_gpu():
    torch = pytest.importorskip("torch", reason="needs PyTorch for the GPU")
    graph = Graph(lambda g: g(nn.Relu, g.linear(g.input(33, 50), 20)))
    model = ir.compile(graph.module(), target={**ONLY_CUDA, "inputs": {"*": "cuda:0"}, "outputs": {"*": "cuda:0"}})
    y = torch.from_dlpack(model(torch.from_numpy(graph.arrays[0] / 2).cuda() * 2))
    assert y.is_cuda and model.report["copies"] == []
    graph.check([y.cpu().numpy()])


def test_cublas():
    if not (library := ctypes.util.find_library("cublas")):
        pytest.skip("needs cuBLAS for the GPU")
    api.load_plugin(Path(__file__).parents[2] / "examples" / "cublas.py")
    model = check(CASES["encoder"], {**ONLY_CUDA, "devices": [{"kind": "cublas", "library": library}, "cuda"]})
    assert {op["backend"] for op in model.report["ops"]} == {"cublas", "cuda"}
