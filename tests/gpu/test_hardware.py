"""The `cuda` back end on a real GPU. `python -m benchmarks.gpu` runs these, and then times it."""

import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.gpu_cases import CASES, Graph, encoder, residual_network

import ir
from ir import api
from ir.backends.cuda.device import missing_driver
from ir.dialects import nn
from ir.kernels.gpu import tiling
from ir.target.backend import BACKENDS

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
def test_every_tile(tile, monkeypatch):
    monkeypatch.setenv("IR_CACHE_BYTES", "0")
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


def test_threads_take_turns():
    graph = Graph(CASES["residual_network"])
    model = ir.compile(graph.module(), target=ONLY_CUDA)
    with ThreadPoolExecutor(4) as pool:
        for output in pool.map(lambda _: model(*graph.arrays), range(8)):
            graph.check([output])


@pytest.fixture
def torch():
    module = pytest.importorskip("torch", reason="needs PyTorch for the GPU")
    if not module.cuda.is_available():
        pytest.skip("needs a build of PyTorch for the GPU")
    return module


def layer(g):
    return g(nn.Relu, g.linear(g.input(33, 50), 20))


def delay(torch):
    """Keeps the current stream busy for some milliseconds."""
    square = torch.ones(4096, 4096, device="cuda")
    for _ in range(8):
        square @ square


@pytest.mark.parametrize("own_stream", [False, True])
def test_pytorch_inputs_are_awaited_and_stay_on_the_gpu(torch, own_stream):
    graph = Graph(layer)
    model, half = ir.compile(graph.module(), target="cuda"), torch.from_numpy(graph.arrays[0] / 2).cuda()
    model(half)
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        delay(torch)
        y = torch.from_dlpack(model(half * 2))
    assert y.is_cuda and model.report["copies"] == []
    graph.check([y.cpu().numpy()])


def test_an_output_outlasts_its_readers_and_its_model(torch):
    graph = Graph(layer)
    model, x = ir.compile(graph.module(), target="cuda"), torch.from_numpy(graph.arrays[0]).cuda()
    other = -x
    with torch.cuda.stream(torch.cuda.Stream()):
        y = torch.from_dlpack(model(x))
        delay(torch)
        copy = y.clone()
    del y
    model(other)
    last = torch.from_dlpack(model(x))
    del model
    gc.collect()
    torch.cuda.synchronize()
    for output in (copy, last):
        graph.check([output.cpu().numpy()])


def test_cublas():
    api.load_plugin(Path(__file__).parents[2] / "examples" / "cublas.py")
    if reason := BACKENDS.get("cublas")().missing() or api.missing_compiler():
        pytest.skip(f"on the GPU: {reason}")
    model = check(CASES["encoder"], {**ONLY_CUDA, "devices": ["cublas", "cuda"]})
    assert {op["backend"] for op in model.report["ops"]} == {"cublas", "cuda"}
