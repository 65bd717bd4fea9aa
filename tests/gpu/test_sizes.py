"""GPU kernels that are compiled once: in the interpreter, on the stand-in driver and on OpenCL."""

import numpy as np
import pytest
from support import cuda_toolkit
from support.kernel_cases import encoder, products
from support.layers import assert_close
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
from support.upstream import mlir_opt, needs_mlir

import ir
from ir import api, text
from ir.backends.cuda.device import CudaDevice
from ir.backends.opencl.device import missing_driver
from ir.core.sizes import Dimension, substitute
from ir.core.sizing import record_dimensions
from ir.dialects import gpu, nn, size
from ir.rewrite import manager
from ir.runtime.tracing import tracing
from ir.target.gpu import Gpu

ONLY_CUDA, ONLY_OPENCL = ({"kind": "composite", "devices": [kind], "fallback": False} for kind in ("cuda", "opencl"))
needs_opencl = pytest.mark.skipif(missing_driver() is not None, reason=str(missing_driver()))


def rows(n):
    x = n.input(N, H, W)
    sums = (n.build(nn.Reduce, x, kind="add", axes=axes) for axes in ([2], [1], [0, 1, 2]))
    return *sums, n.build(nn.Softmax, x, axis=1)


def movement(n):
    x = n.input(N, H, W)
    tail = n.build(nn.Slice, x, starts=[0, 0, W // 2], sizes=[N, H, W - W // 2], steps=[1, 1, 1])
    joined = n.transpose(n.build(nn.Concat, [x, tail], axis=2), 2, 0, 1)
    return n.build(nn.Pad, joined, low=[1, 0, 2], high=[0, 0, 1], value=7.0)


CASES = {
    "encoder": (encoder(N, H, 2, 8), [(1, 1), (2, 19), (0, 5), (2, 0)]),
    "cnn": (small_cnn, [(1, 1, 1), (2, 37, 20), (0, 9, 9)]),
    "open depth": (products((N, H, W), (N, W, 5)), [(2, 3, 0), (1, 7, 530), (2, 0, 4)]),
    "split sum": (lambda n: n.linear(n.input(H, 1024), 8), [(1, 1), (1, 70), (1, 0)]),
    "rows": (rows, [(1, 1, 1), (2, 5, 300), (2, 0, 3), (3, 2, 0)]),
    "movement": (movement, [(1, 1, 1), (2, 3, 7), (2, 0, 3), (3, 2, 0)]),
}


def network(name):
    return built(CASES[name][0], opens_images=name == "cnn")


@pytest.mark.parametrize("name", CASES)
def test_kernels_run_from_their_text(name):
    check_stages(network(name), ONLY_CUDA, ["build-kernels"], CASES[name][1])


@pytest.mark.parametrize("name", CASES)
def test_cuda(driver, name):
    network(name).check_at(CASES[name][1], target=ONLY_CUDA)
    assert "cuModuleLoadData" not in driver.calls[driver.calls.index("cuLaunchKernel") :]


@needs_opencl
@pytest.mark.parametrize("name", ["split sum", "movement"])
def test_opencl(name):
    network(name).check_at([*CASES[name][1], (1, 3000, 9)], target=ONLY_OPENCL)


@pytest.mark.parametrize("name", ["open depth", "rows", "movement"])
def test_vulkan(validated, name):
    network(name).check_at(CASES[name][1], target={**ONLY_OPENCL, "devices": ["vulkan"]})


@needs_opencl
def test_long_sums_stay_accurate():
    def case(n):
        x = n.input(1, W)
        return n.build(nn.Reduce, x, kind="add", axes=[1]), n.build(nn.MatMul, x, n.input(W, 2))

    model, count = compiled_once(built(case, opens_images=False).module, 1, ONLY_OPENCL), 1_000_000
    for total in model(np.full((1, count), 0.1, np.float32), np.ones((count, 2), np.float32)):
        np.testing.assert_allclose(total, count * float(np.float32(0.1)), rtol=1e-5)


def test_later_stages_run():
    stages = ["place-devices", "compile-regions", "plan-memory", "unpacked-api"]
    check_stages(network("split sum"), ONLY_CUDA, stages, [(1, 3), (1, 0)])


@pytest.mark.parametrize("until", ["legalize", "bufferize"])
def test_launches_on_tensors_and_buffers_run(until):
    n = network("movement")
    Gpu().record(n.module)
    module = n.module.clone()
    manager.run(module, until, strict=False)
    module = ir.parse(text.to_text(module))
    for point in CASES["movement"][1]:
        feeds = n.feeds(dict(zip("nhw", point, strict=True)))
        assert_close(ir.interpret(module, feeds), ir.interpret(n.module, feeds))


@pytest.mark.parametrize("model", [CHOSEN, GROWING], ids=["compress", "loop"])
def test_sizes_that_depend_on_data(driver, model):
    report = check_data_sizes(model, "cuda,llvm")
    assert {op["backend"] for op in report["ops"] if op["op"] == "nn.tanh"} == {"cuda"}
    assert "cuda" not in {op["backend"] for op in report["ops"] if op["op"] == "nn.sizes"}


def test_a_lookup_in_an_empty_table_reads_nothing(driver):
    n = built(lambda n: n.build(nn.Gather, n.input(N, 4096), n.input(H, dtype=np.int64)), opens_images=False)
    model, table = compiled_once(n.module, 1, ONLY_CUDA), np.ones((2, 4096), np.float32)
    with pytest.raises(ir.Error, match=r"out of range|empty"):
        model(table[:0], np.array([0]))
    np.testing.assert_array_equal(model(table, np.array([-1, 0])), table)


def outer_sum(n):
    return n.build(nn.Reduce, n.build(nn.Mul, n.input(N, 1), n.input(1, H)), kind="add", axes=[1])


def test_sizes_beyond_31_bits_are_refused_on_entry(driver):
    model = compiled_once(built(outer_sum, opens_images=False).module, 1, ONLY_CUDA)
    driver.calls.clear()
    with pytest.raises(ir.Error, match=r"count elements in 31 bits: it needs .* 'h' is 50000 and 'n' is 50000"):
        model(np.ones((50_000, 1), np.float32), np.ones((1, 50_000), np.float32))
    assert not [call for call in driver.calls if "Memcpy" in call or "Launch" in call]


def test_bounds_make_that_check_needless():
    n = built(outer_sum, opens_images=False)
    record_dimensions(n.module, [Dimension(name, high=1000) for name in "nh"])
    assert not at_stage(n, ONLY_CUDA, "build-kernels").find_all(size.Require)


def test_a_larger_run_splits_its_sums_less():
    main = network("split sum").function
    (first, _) = api.gpu.generate(main.block, lambda *_: 1, 128).launches
    tiles = [substitute(first.kernel.groups, {"h": rows}) for rows in (64, 1 << 20)]
    assert tiles[1] < tiles[0] * (1 << 20) // 64 // 4


@needs_mlir
def test_upstream_verifies_the_kernels():
    module = at_stage(network("split sum"), ONLY_CUDA, "build-kernels")
    checked = mlir_opt(text.to_text(module, text.PrintOptions(generic=True)))
    assert checked.count("gpu.launch_func") == len(module.find_all(gpu.LaunchFunc)) > 0


@pytest.mark.skipif(not cuda_toolkit.find("bin/ptxas"), reason="needs ptxas: pip install nvidia-cuda-nvcc")
@pytest.mark.parametrize("name", ["encoder", "cnn"])
def test_no_kernel_spills(name):
    kernels = api.gpu.generate(network(name).function.block, lambda *_: 1, 128).kernels
    usage = cuda_toolkit.assemble(api.gpu.to_ptx(kernels, "sm_75"), "sm_75")
    assert {kernel for kernel, (_, spilled) in usage.items() if spilled} == set()


@pytest.mark.parametrize("high", [64, None], ids=["bounded", "unbounded"])
def test_an_allocation_limit_holds_where_there_are_bounds(driver, monkeypatch, high):
    def case(n):
        x = n.input(N, 16)
        return n.build(
            nn.MatMul, n.build(nn.Add, n.linear(y := n.linear(n.linear(x, 16), 16), 16), y), n.weights(16, 2)
        )

    monkeypatch.setattr(CudaDevice, "allocation_limit", 5000)
    n = built(case, opens_images=False)
    record_dimensions(n.module, [Dimension("n", high=high)])
    with tracing() as events:
        n.check_at([(1,), (64,)], target=ONLY_CUDA)
    largest = max(event.arguments[0] for event in events if event.name == "allocate")
    assert (largest <= 5000) == (high is not None)
